# The daily totals that `kubectl nodepool usage` reads. They belong to no namespace, so no right that a user has in one
# reaches them.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: usagedays.nodepool.dev}
spec:
  group: nodepool.dev
  scope: Cluster
  names: {kind: UsageDay, plural: usagedays, singular: usageday}
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - {name: Through, type: string, jsonPath: .through}
    schema:
      openAPIV3Schema:
        description: What was used on one day in UTC. Its name is the date. Only the keeper writes it.
        type: object
        x-kubernetes-preserve-unknown-fields: true
        required: [format]
        properties:
          format: {type: integer, description: The version of the format.}
          through: {type: string, description: Everything before this time has been counted.}
          rows:
            description: The totals of each pool, tenant, user and label.
            type: array
            items: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: nodepool-usage-writer}
rules:
- {apiGroups: [nodepool.dev], resources: [usagedays], verbs: [get, list, create, update, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: nodepool-usage-writer}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodepool-usage-writer}
subjects: [{kind: ServiceAccount, name: nodepool-webhook, namespace: nodepool-system}]
