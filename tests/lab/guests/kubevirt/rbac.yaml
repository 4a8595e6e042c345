# The accounts of KubeVirt 1.9 and CDI, each with its real verbs on the resources that the lab has, and the rights that
# KubeVirt adds to Kubernetes' own roles.
apiVersion: v1
kind: Namespace
metadata: {name: kubevirt}
---
apiVersion: v1
kind: Namespace
metadata: {name: cdi}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: kubevirt-controller, namespace: kubevirt}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: kubevirt-controller}
rules:
- {apiGroups: [kubevirt.io, cdi.kubevirt.io], resources: ["*"], verbs: ["*"]}
- apiGroups: [instancetype.kubevirt.io]
  resources: [virtualmachineinstancetypes, virtualmachineclusterinstancetypes]
  verbs: [get, list, watch]
- {apiGroups: [""], resources: [pods, services, persistentvolumeclaims], verbs: [get, list, watch, create, update, patch, delete]}
- {apiGroups: [""], resources: [pods/status], verbs: [patch]}
- {apiGroups: [""], resources: [pods/eviction, secrets], verbs: [create]}
- {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: kubevirt-controller}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubevirt-controller}
subjects: [{kind: ServiceAccount, name: kubevirt-controller, namespace: kubevirt}]
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: kubevirt-handler, namespace: kubevirt}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: kubevirt-handler}
rules:
- {apiGroups: [kubevirt.io], resources: [virtualmachineinstances], verbs: [list, watch, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: kubevirt-handler}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubevirt-handler}
subjects: [{kind: ServiceAccount, name: kubevirt-handler, namespace: kubevirt}]
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: kubevirt-apiserver, namespace: kubevirt}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: kubevirt-apiserver}
rules:
- {apiGroups: [kubevirt.io], resources: [virtualmachines, virtualmachineinstances], verbs: [get, list, watch, update, patch]}
- {apiGroups: [kubevirt.io], resources: [virtualmachines/status], verbs: [patch]}
- {apiGroups: [""], resources: [pods], verbs: [get, list, patch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: kubevirt-apiserver}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubevirt-apiserver}
subjects: [{kind: ServiceAccount, name: kubevirt-apiserver, namespace: kubevirt}]
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: cdi-sa, namespace: cdi}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: cdi-sa}
rules:
- {apiGroups: [cdi.kubevirt.io], resources: ["*"], verbs: ["*"]}
- {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, list, watch, create, update, patch, delete]}
# Not CDI's own: the stand-in reads an import's login in its importer pod's place.
- {apiGroups: [""], resources: [secrets], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: cdi-sa}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cdi-sa}
subjects: [{kind: ServiceAccount, name: cdi-sa, namespace: cdi}]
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
