# What `kubectl nodepool version` reads, as any viewer.
apiVersion: v1
kind: ConfigMap
metadata: {name: nodepool-version, namespace: nodepool-system}
data: {version: 0.2.0}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: nodepool-version, namespace: nodepool-system}
rules:
- {apiGroups: [""], resources: [configmaps], resourceNames: [nodepool-version], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: nodepool-version, namespace: nodepool-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nodepool-version}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}]
