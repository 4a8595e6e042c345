# The stand-in's account, and the rights that KubeVirt adds to Kubernetes' own roles.
apiVersion: v1
kind: Namespace
metadata: {name: kubevirt}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: kubevirt-controller, namespace: kubevirt}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: kubevirt-controller}
rules:
- apiGroups: [kubevirt.io]
  resources: [virtualmachines, virtualmachines/status, virtualmachineinstances]
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [instancetype.kubevirt.io]
  resources: [virtualmachineinstancetypes, virtualmachineclusterinstancetypes]
  verbs: [get]
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch, create, delete]
- apiGroups: [""]
  resources: [persistentvolumeclaims]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: kubevirt-controller}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubevirt-controller}
subjects: [{kind: ServiceAccount, name: kubevirt-controller, namespace: kubevirt}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubevirt.io:view
  labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}
rules:
- apiGroups: [kubevirt.io, instancetype.kubevirt.io]
  resources: [virtualmachines, virtualmachineinstances, virtualmachineinstancetypes]
  verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubevirt.io:edit
  labels: {rbac.authorization.k8s.io/aggregate-to-edit: "true"}
rules:
- apiGroups: [kubevirt.io, instancetype.kubevirt.io]
  resources: [virtualmachines, virtualmachineinstances, virtualmachineinstancetypes]
  verbs: [create, update, patch, delete]
- apiGroups: [subresources.kubevirt.io]
  resources: [virtualmachines/portforward, virtualmachineinstances/portforward]
  verbs: [get]
