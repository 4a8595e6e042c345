apiVersion: v1
kind: ServiceAccount
metadata: {name: nodepool-webhook, namespace: nodepool-system}
---
# What the webhook and the keeper may do everywhere. It reads no Secret here, and never escalates.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: nodepool-webhook}
rules:
- {apiGroups: [nodepool.dev], resources: [pools, poolquotas, nodesandboxes], verbs: [get, list, watch]}
- {apiGroups: [nodepool.dev], resources: [pools, pools/status, poolquotas/status], verbs: [patch]}
# A sandbox may outlive its pool's bindings, and must still lose its finalizer.
- {apiGroups: [nodepool.dev], resources: [nodesandboxes], verbs: [patch, delete]}
- {apiGroups: [""], resources: [pods], verbs: [list, watch]}
- {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [kubevirt.io], resources: [virtualmachines], verbs: [list, watch]}
- apiGroups: [instancetype.kubevirt.io]
  resources: [virtualmachineinstancetypes, virtualmachineclusterinstancetypes]
  verbs: [list, watch]
- {apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings], verbs: [create]}
- apiGroups: [rbac.authorization.k8s.io]
  resources: [rolebindings]
  resourceNames: [nodepool-keeper, nodepool-gates, nodepool-users, nodepool-admins]
  verbs: [get, patch, delete]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [clusterroles]
  resourceNames: [nodepool-keeper, nodepool-gates, nodepool-user, nodepool-admin]
  verbs: [bind]
# To publish its CA, and the pools' selectors.
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  resourceNames: [nodepool]
  verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: nodepool-webhook}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodepool-webhook}
subjects: [{kind: ServiceAccount, name: nodepool-webhook, namespace: nodepool-system}]
---
# Its certificates and its election.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: nodepool-webhook, namespace: nodepool-system}
rules:
- {apiGroups: [""], resources: [secrets], verbs: [create]}
- {apiGroups: [""], resources: [secrets], resourceNames: [nodepool-webhook-tls], verbs: [get, list, watch, update]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [nodepool-keeper], verbs: [get, list, watch, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: nodepool-webhook, namespace: nodepool-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nodepool-webhook}
subjects: [{kind: ServiceAccount, name: nodepool-webhook, namespace: nodepool-system}]
---
# The keeper binds this to itself in each pool's and each sandbox's namespace. An account can hand out only what it
# has, so this holds everything that a node's own Role can.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: nodepool-keeper}
rules:
- apiGroups: [""]
  resources: [pods, pods/exec, pods/attach, pods/portforward, pods/log, pods/ephemeralcontainers, services, endpoints,
    configmaps, secrets, persistentvolumeclaims, serviceaccounts, serviceaccounts/token, events, resourcequotas,
    resourcequotas/status, limitranges]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
- apiGroups: [apps]
  resources: [deployments, deployments/scale, replicasets, replicasets/scale, statefulsets, statefulsets/scale]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
- {apiGroups: [""], resources: [pods/status, replicationcontrollers], verbs: [get, list, watch]}
- {apiGroups: [apps], resources: [daemonsets, controllerrevisions], verbs: [get, list, watch]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch]}
- apiGroups: [batch]
  resources: [jobs, cronjobs]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
- apiGroups: [autoscaling]
  resources: [horizontalpodautoscalers]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
- apiGroups: [networking.k8s.io]
  resources: [ingresses, networkpolicies]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [roles, rolebindings]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
- {apiGroups: [nodepool.dev], resources: [nodesandboxes], verbs: [get, create]}
- {apiGroups: [nodepool.dev], resources: [nodes], verbs: [enter, confine, own]}
- apiGroups: [kubevirt.io, cdi.kubevirt.io, clone.kubevirt.io, export.kubevirt.io, instancetype.kubevirt.io,
    pool.kubevirt.io, snapshot.kubevirt.io]
  resources: ["*"]
  verbs: [list]
- {apiGroups: [kubevirt.io], resources: [virtualmachines], verbs: [get, create, patch, delete]}
- {apiGroups: [kubevirt.io], resources: [virtualmachineinstances], verbs: [get, patch]}
- apiGroups: [subresources.kubevirt.io]
  resources: [virtualmachines/portforward, virtualmachineinstances/portforward, virtualmachineinstances/console,
    virtualmachineinstances/vnc]
  verbs: [get]
- apiGroups: [subresources.kubevirt.io]
  resources: [virtualmachineinstances/reset, virtualmachineinstances/softreboot]
  verbs: [update]
- {apiGroups: [cdi.kubevirt.io], resources: [datavolumes], verbs: [get, list, create, patch]}
# To let a cluster's members clone from their pool's namespace.
- {apiGroups: [cdi.kubevirt.io], resources: [datavolumes/source], verbs: [create]}
---
# The keeper binds this to itself in each namespace that a pool selects, to open gates and say why they are shut.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: nodepool-gates}
rules:
- {apiGroups: [""], resources: [pods], verbs: [patch]}
- {apiGroups: [""], resources: [events], verbs: [create]}
- {apiGroups: [kubevirt.io], resources: [virtualmachines], verbs: [patch]}
---
# Bound to a pool's users in its namespace. Admission cannot guard a read, so nothing here shows what is inside a node;
# the policy nodepool-ownership keeps `patch` and `delete` to one's own nodes.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: nodepool-user}
rules:
- {apiGroups: [""], resources: [pods], verbs: [get, list, watch, create, patch, delete]}
# It shows no more than the pod does. Runners poll it until it answers 404, which no grant by name would outlast.
- {apiGroups: [""], resources: [pods/status], verbs: [get]}
- {apiGroups: [kubevirt.io], resources: [virtualmachines], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [nodepool.dev], resources: [nodesandboxes], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [""], resources: [events], verbs: [get, list, watch]}
---
# Bound to a pool's admins in its namespace and its sandboxes'. No `nodes` resource exists: the two verbs are what the
# admission policies and match conditions ask the authorizer about.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: nodepool-admin}
rules:
- {apiGroups: [nodepool.dev], resources: [nodes], verbs: [enter, administer]}
- {apiGroups: [""], resources: [pods], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [""], resources: [pods/exec, pods/attach, pods/portforward, serviceaccounts/token], verbs: [get, create]}
- {apiGroups: [""], resources: [pods/ephemeralcontainers], verbs: [patch]}
- {apiGroups: [""], resources: [pods/log, pods/status, services], verbs: [get]}
- {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, create, update, patch, delete]}
- {apiGroups: [""], resources: [events], verbs: [get, list, watch]}
- {apiGroups: [kubevirt.io], resources: [virtualmachines], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [kubevirt.io], resources: [virtualmachineinstances], verbs: [get]}
- apiGroups: [subresources.kubevirt.io]
  resources: [virtualmachines/portforward, virtualmachineinstances/portforward, virtualmachineinstances/console,
    virtualmachineinstances/vnc]
  verbs: [get]
- apiGroups: [subresources.kubevirt.io]
  resources: [virtualmachineinstances/reset, virtualmachineinstances/softreboot]
  verbs: [update]
- {apiGroups: [nodepool.dev], resources: [nodesandboxes], verbs: [get, list, watch, create, patch, delete]}
---
# For a controller of the platform that the admission policies do not know by name. Bound to it, this lets it do to
# nodes what its other rights allow. It gives no right by itself, and no way into a node.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: nodepool-controller}
rules:
- {apiGroups: [nodepool.dev], resources: [nodes], verbs: [maintain]}
---
# Lets the viewers see what is on offer, and what was used. The plugin works for nobody else.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: nodepool-viewer}
rules:
- {apiGroups: [nodepool.dev], resources: [pools, poolquotas, usagedays], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: nodepool-viewer}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodepool-viewer}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}]
