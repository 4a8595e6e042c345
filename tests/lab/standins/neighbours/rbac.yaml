# The neighbours' accounts, with the rights over pods that the real ones have.
---
# Multus, outside kube-system as on OpenShift. It may update, and not patch.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "multus"}
rules:
- {apiGroups: [""], resources: [pods, pods/status], verbs: [get, list, watch, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "multus"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "multus"}
subjects: [{kind: ServiceAccount, namespace: openshift-multus, name: multus}]
---
# EKS's controller of network interfaces.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "eks:vpc-resource-controller"}
rules:
- {apiGroups: [""], resources: [pods], verbs: [get, list, watch, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "eks:vpc-resource-controller"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "eks:vpc-resource-controller"}
subjects: [{kind: User, name: "eks:vpc-resource-controller"}]
---
# What drains EKS's managed node groups.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "eks:node-manager"}
rules:
- {apiGroups: [""], resources: [pods], verbs: [get, list, watch, delete]}
- {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "eks:node-manager"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "eks:node-manager"}
subjects: [{kind: User, name: "eks:node-manager"}]
---
# Karpenter, in a namespace of its own.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "karpenter"}
rules:
- {apiGroups: [""], resources: [pods], verbs: [get, list, watch, delete]}
- {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "karpenter"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "karpenter"}
subjects: [{kind: ServiceAccount, namespace: karpenter, name: karpenter}]
---
# The cluster autoscaler only evicts.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "cluster-autoscaler"}
rules:
- {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "cluster-autoscaler"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "cluster-autoscaler"}
subjects: [{kind: ServiceAccount, namespace: kube-system, name: cluster-autoscaler}]
---
# The Multiarch Tuning Operator's controller.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "pod-placement-controller"}
rules:
- {apiGroups: [""], resources: [pods], verbs: [get, list, watch, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "pod-placement-controller"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "pod-placement-controller"}
subjects: [{kind: ServiceAccount, namespace: openshift-multiarch-tuning-operator, name: pod-placement-controller}]
---
# To be bound by whoever may run privileged pods under OpenShift's constraints.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "system:openshift:scc:privileged"}
rules:
- {apiGroups: [security.openshift.io], resources: [securitycontextconstraints], resourceNames: [privileged], verbs: [use]}
---
# An administrator as managed clusters make them: by a binding, and in no special group.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: lab-owner}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: User, name: owner@lab.test}]
