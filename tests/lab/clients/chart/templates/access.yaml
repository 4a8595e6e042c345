apiVersion: v1
kind: ServiceAccount
metadata: {name: site}
---
# What a controller with leader election asks for.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: site}
rules:
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
- {apiGroups: [""], resources: [events], verbs: [create, patch]}
- {apiGroups: [""], resources: [pods, endpoints], verbs: [get, list, watch]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: site}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: site}
subjects: [{kind: ServiceAccount, name: site, namespace: "{{ .Release.Namespace }}"}]
