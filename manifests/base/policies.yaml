# Who may change or delete a node, or with `privateWorkloads` a user's own pod or VM. The API server decides this by
# itself, so it holds with the webhook down.
# One expression can afford two authorizer checks, and a third is an error. A variable has an allowance of its own, and
# is evaluated only when it is needed.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: nodepool-ownership}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchExpressions: [{key: nodepool.dev/pool, operator: Exists}]
    resourceRules:
    - apiGroups: [""]
      apiVersions: [v1]
      resources: [pods, pods/status, pods/resize, pods/ephemeralcontainers]
      operations: [UPDATE, DELETE]
    - apiGroups: [kubevirt.io]
      apiVersions: [v1]
      resources: [virtualmachines, virtualmachineinstances]
      operations: [UPDATE, DELETE]
    - {apiGroups: [nodepool.dev], apiVersions: [v1alpha1], resources: [nodesandboxes], operations: [UPDATE, DELETE]}
  matchConditions:
  - name: not-kubelet-or-keeper
    expression: >-
      !('system:nodes' in request.userInfo.groups)
      && request.userInfo.username != 'system:serviceaccount:nodepool-system:nodepool-webhook'
  # A leased node, a user's own workload, what KubeVirt makes of either, or any slow deletion.
  - name: someones
    expression: >-
      ['nodepool.dev/leased', 'nodepool.dev/node', 'kubevirt.io', 'cdi.kubevirt.io']
      .exists(key, oldObject.metadata.?labels[?key].hasValue())
      || oldObject.metadata.?annotations[?'nodepool.dev/creator'].hasValue() || oldObject.kind == 'VirtualMachineInstance'
      || request.operation == 'DELETE' && request.options.?gracePeriodSeconds.orValue(0) > 60
  variables:
  - name: nodes
    expression: authorizer.group('nodepool.dev').resource('nodes').namespace(request.namespace)
  - name: leased
    expression: oldObject.metadata.?labels[?'nodepool.dev/leased'].hasValue()
  - name: node
    expression: variables.leased || oldObject.metadata.?labels[?'nodepool.dev/node'].hasValue()
  - name: creator
    expression: oldObject.metadata.?annotations[?'nodepool.dev/creator'].orValue('')
  # Admission puts the pool's label on every pod but KubeVirt's and CDI's own.
  - name: ofKubeVirt
    expression: >-
      oldObject.kind == 'VirtualMachineInstance' || !oldObject.metadata.?labels[?'nodepool.dev/pool'].hasValue()
      && ['kubevirt.io', 'cdi.kubevirt.io'].exists(key, oldObject.metadata.?labels[?key].hasValue())
  - name: anothers
    expression: >-
      !variables.node && namespaceObject.metadata.?labels[?'nodepool.dev/private-workloads'].hasValue()
      && (variables.ofKubeVirt || variables.creator != '' && variables.creator != request.userInfo.username)
  - name: holder
    expression: "variables.leased ? oldObject.metadata.?annotations[?'nodepool.dev/holder'].orValue('') : ''"
  - name: guest
    expression: >-
      variables.leased && oldObject.metadata.?annotations[?'nodepool.dev/hold'].hasValue()
      && variables.nodes.name(oldObject.kind + '/' + oldObject.metadata.name).check('enter').allowed()
  - name: everywhere
    expression: >-
      authorizer.group(request.resource.group).resource(request.resource.resource)
      .subresource(has(request.subResource) ? request.subResource : '')
  - name: mayEverywhere
    expression: >-
      variables.everywhere.check(request.operation.lowerAscii()).allowed()
      || request.operation == 'UPDATE' && variables.everywhere.check('patch').allowed()
  - name: admin
    expression: variables.nodes.check('administer').allowed()
  # Whoever an admin has bound to the ClusterRole nodepool-controller.
  - name: namedController
    expression: variables.nodes.check('maintain').allowed()
  # The names of Kubernetes' own accounts, and of those that EKS, AKS and GKE add.
  - name: platformName
    expression: >-
      request.userInfo.username.startsWith('system:') || request.userInfo.username.startsWith('eks:')
      || request.userInfo.username in ['aksService', 'cluster-autoscaler']
  # Admins, and the cluster's own machinery. Many people have `edit` everywhere, so that alone is not enough.
  - name: trusted
    expression: >-
      request.userInfo.username.startsWith('system:serviceaccount:kube-system:')
      || request.userInfo.username == 'system:kube-controller-manager'
      || variables.platformName && variables.mayEverywhere
      || variables.admin || variables.namedController
  validations:
  - expression: "!variables.node || request.userInfo.username == variables.holder || variables.guest || variables.trusted"
    reason: Forbidden
    messageExpression: >-
      '"' + oldObject.metadata.name + '" '
      + (variables.holder != '' ? 'is held by "' + variables.holder + '"'
      : variables.leased ? 'is warm and not yet held by anyone' : 'is part of a node')
      + '; only its holder and the pool admins may change or release it'
  # The API server itself drops the grace period of a pod that is not running, or whose spec has none.
  - expression: >-
      !variables.node || request.operation != 'DELETE'
      || (request.options.?gracePeriodSeconds.orValue(1) != 0
      || oldObject.kind == 'Pod' && (!has(dyn(oldObject).spec.nodeName)
      || dyn(oldObject).status.phase in ['Failed', 'Succeeded']
      || dyn(oldObject).spec.?terminationGracePeriodSeconds.orValue(1) == 0))
      && request.options.?propagationPolicy.orValue('') != 'Orphan' && !request.options.?orphanDependents.orValue(false)
      || variables.trusted
    reason: Forbidden
    message: a node may not be force-deleted or orphan what belongs to it; use `kubectl nodepool release`
  - expression: >-
      !variables.node || request.operation != 'UPDATE'
      || ['nodepool.dev/cleanup', 'orphan'].all(name,
      (name in object.metadata.?finalizers.orValue([])) == (name in oldObject.metadata.?finalizers.orValue([])))
      || variables.trusted
    reason: Forbidden
    message: the finalizers nodepool.dev/cleanup and orphan are reserved on a node; leave them as they are
  # A kubelet never shortens a grace period once it has begun.
  - expression: >-
      request.operation != 'DELETE' || oldObject.kind != 'Pod' || request.options.?gracePeriodSeconds.orValue(0) <= 60
      || request.options.gracePeriodSeconds <= dyn(oldObject).spec.?terminationGracePeriodSeconds.orValue(0)
      || !variables.node && !namespaceObject.metadata.?labels[?'nodepool.dev/sandbox'].hasValue()
      || variables.trusted
    reason: Forbidden
    message: a node's grace period is at most 60 seconds; leave out --grace-period
  - expression: >-
      request.operation != 'UPDATE' || object.metadata.?annotations[?'nodepool.dev/forced'].orValue('') != 'now'
      || oldObject.metadata.?annotations[?'nodepool.dev/forced'].orValue('') == 'now' || variables.trusted
    reason: Forbidden
    message: only the pool's admins may force a node to end at once
  - expression: "!variables.anothers || variables.trusted"
    reason: Forbidden
    messageExpression: >-
      '"' + oldObject.metadata.name + '" '
      + (variables.ofKubeVirt ? 'is part of a VM; change or delete the VM instead'
      : 'was created by "' + variables.creator + '"; only its creator and the pool admins may change or delete it')
  # Or anyone's ReplicaSet could take it, and then delete it. A pod that a controller made may be adopted again.
  - expression: >-
      !variables.anothers || variables.ofKubeVirt || request.operation != 'UPDATE'
      || oldObject.metadata.?annotations[?'author.nodepool.dev/seal'].hasValue()
      || object.metadata.?ownerReferences.orValue([]).all(owner,
      oldObject.metadata.?ownerReferences.orValue([]).exists(known, known.uid == owner.uid))
    reason: Forbidden
    message: in this pool only its creator may give a workload an owner
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: nodepool-ownership}
spec: {policyName: nodepool-ownership, validationActions: [Deny]}
---
# What the keeper made for a node is the keeper's, even where others have `edit`.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: nodepool-furniture}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchExpressions: [{key: nodepool.dev/pool, operator: Exists}]
    resourceRules:
    - apiGroups: [""]
      apiVersions: [v1]
      resources: [secrets, serviceaccounts, serviceaccounts/token, services, persistentvolumeclaims, pods/eviction]
      operations: [CREATE, UPDATE, DELETE]
    - {apiGroups: [rbac.authorization.k8s.io], apiVersions: [v1], resources: [roles, rolebindings], operations: [CREATE, UPDATE, DELETE]}
    - {apiGroups: [networking.k8s.io], apiVersions: [v1], resources: [networkpolicies], operations: [CREATE, UPDATE, DELETE]}
    - {apiGroups: [cdi.kubevirt.io], apiVersions: [v1beta1], resources: [datavolumes], operations: [CREATE, UPDATE, DELETE]}
  matchConditions:
  - name: not-kubelet-or-keeper
    expression: >-
      !('system:nodes' in request.userInfo.groups)
      && request.userInfo.username != 'system:serviceaccount:nodepool-system:nodepool-webhook'
  variables:
  - name: nodes
    expression: authorizer.group('nodepool.dev').resource('nodes').namespace(request.namespace)
  - name: subresource
    expression: "has(request.subResource) ? request.subResource : ''"
  - name: target
    expression: "dyn(object != null ? object : oldObject)"
  # Its own name, and the name of what it would draw a token or a copy from.
  - name: names
    expression: >-
      [string(variables.subresource != '' ? request.name : variables.target.metadata.name),
      string(variables.target.metadata.?annotations[?'kubernetes.io/service-account.name'].orValue('')),
      string(variables.target.?spec.?dataSource.?name.orValue('')),
      string(variables.target.?spec.?dataSourceRef.?name.orValue('')),
      string(variables.target.?spec.?source.?pvc.?name.orValue(''))]
  - name: ours
    expression: variables.names.exists(name, name.matches('^nodepool-(pod|vm|sandbox)-'))
  - name: mayEverywhere
    expression: >-
      authorizer.group(request.resource.group).resource(request.resource.resource).subresource(variables.subresource)
      .check(request.operation.lowerAscii()).allowed()
      || request.operation == 'UPDATE'
      && authorizer.group(request.resource.group).resource(request.resource.resource).check('patch').allowed()
  - name: admin
    expression: variables.nodes.check('administer').allowed()
  # Whoever an admin has bound to the ClusterRole nodepool-controller.
  - name: namedController
    expression: variables.nodes.check('maintain').allowed()
  # The names of Kubernetes' own accounts, and of those that EKS, AKS and GKE add.
  - name: platformName
    expression: >-
      request.userInfo.username.startsWith('system:') || request.userInfo.username.startsWith('eks:')
      || request.userInfo.username in ['aksService', 'cluster-autoscaler']
  # A StatefulSet's claims are its author's, though the controller creates them.
  - name: trusted
    expression: >-
      request.userInfo.username == 'system:kube-controller-manager'
      || variables.platformName && variables.mayEverywhere
      && request.userInfo.username != 'system:serviceaccount:kube-system:statefulset-controller'
      || variables.admin || variables.namedController
  # The holder of a namespace node may write RoleBindings there, and may be an admin of the pool.
  - name: holdersBinding
    expression: >-
      request.resource.resource == 'rolebindings' && namespaceObject.metadata.?labels[?'nodepool.dev/sandbox'].hasValue()
      && !variables.mayEverywhere && !variables.namedController
  validations:
  - expression: "!variables.holdersBinding || !(variables.names[0] in ['nodepool-keeper', 'nodepool-admins'])"
    reason: Forbidden
    message: the RoleBindings nodepool-keeper and nodepool-admins are the keeper's; leave them as they are
  - expression: >-
      !variables.holdersBinding || request.operation == 'DELETE'
      || variables.target.?subjects.orValue([]).all(subject,
      subject.kind == 'ServiceAccount' && subject.?namespace.orValue('') in ['', request.namespace]
      || subject.kind == 'Group' && subject.name == 'system:serviceaccounts:' + request.namespace)
    reason: Forbidden
    message: >-
      a RoleBinding in a node's namespace may name only the ServiceAccounts of that namespace;
      let people in with `kubectl nodepool hold --for`
  # Its rights would last for as long as it did.
  - expression: >-
      !variables.holdersBinding || request.operation == 'DELETE' || variables.target.metadata.?finalizers.orValue([])
      .all(name, oldObject != null && name in oldObject.metadata.?finalizers.orValue([]))
    reason: Forbidden
    message: a RoleBinding in a node's namespace may have no finalizer; remove it
  - expression: "!variables.ours || variables.subresource != '' || variables.trusted"
    reason: Forbidden
    message: names that begin with nodepool-pod-, nodepool-vm- or nodepool-sandbox- are reserved for what belongs to a node
  # The keeper builds a cluster's members from its Secret, past every rule, so a pool's admins may not write one.
  - expression: >-
      !variables.ours || request.resource.resource != 'secrets' || request.operation == 'DELETE' || !variables.admin
      || variables.mayEverywhere
    reason: Forbidden
    message: only the keeper writes the Secrets of a node; use a name of your own
  # They would draw any address's traffic to the holder's pods, from the whole cluster.
  - expression: >-
      request.resource.resource != 'services' || request.operation == 'DELETE'
      || !namespaceObject.metadata.?labels[?'nodepool.dev/sandbox'].hasValue()
      || variables.target.spec.?externalIPs.orValue([]).all(address,
      oldObject != null && address in dyn(oldObject).spec.?externalIPs.orValue([]))
      || variables.platformName && variables.mayEverywhere || variables.namedController
    reason: Forbidden
    message: a Service in a node's namespace may not have externalIPs; use a NodePort or a LoadBalancer
  # A node's own token may not renew itself.
  - expression: >-
      !variables.ours || variables.subresource != 'token' || variables.trusted
      || variables.nodes.name(request.name).check('enter').allowed()
      && request.userInfo.username != 'system:serviceaccount:' + request.namespace + ':' + request.name
    reason: Forbidden
    message: only the holder of a node and the pool admins may get a token for it
  - expression: >-
      variables.subresource != 'eviction' || variables.trusted
      || variables.target.?deleteOptions.?gracePeriodSeconds.orValue(1) != 0
      && variables.target.?deleteOptions.?propagationPolicy.orValue('') != 'Orphan'
      && !variables.target.?deleteOptions.?orphanDependents.orValue(false)
      || !variables.nodes.name('Pod/' + request.name).check('enter').allowed()
    reason: Forbidden
    message: a node may not be force-deleted or orphan what belongs to it; use `kubectl nodepool release`
  - expression: >-
      variables.subresource != 'eviction' || variables.target.?deleteOptions.?gracePeriodSeconds.orValue(0) <= 60
      || variables.trusted || !variables.nodes.name('Pod/' + request.name).check('enter').allowed()
    reason: Forbidden
    message: a node's grace period is at most 60 seconds; leave out --grace-period
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: nodepool-furniture}
spec: {policyName: nodepool-furniture, validationActions: [Deny]}
---
# RBAC cannot match names by a prefix. The Role of a pool's runner has `confine` on a resource, and `own` on the first
# word of each name that it may write.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: nodepool-runners}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchExpressions: [{key: nodepool.dev/pool, operator: Exists}, {key: nodepool.dev/sandbox, operator: DoesNotExist}]
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [secrets, configmaps], operations: [CREATE, UPDATE, DELETE]}
  matchConditions:
  - name: not-the-keeper
    expression: >-
      request.userInfo.username != 'system:serviceaccount:nodepool-system:nodepool-webhook'
  variables:
  - name: nodes
    expression: authorizer.group('nodepool.dev').resource('nodes').namespace(request.namespace)
  - name: target
    expression: "dyn(object != null ? object : oldObject)"
  - name: words
    expression: string(variables.target.metadata.name).split('-')
  - name: marked
    expression: variables.nodes.name(request.resource.resource).check('confine').allowed()
  - name: ownsAll
    expression: >-
      variables.nodes.name(request.resource.resource + '/*').check('own').allowed()
      || variables.nodes.check('administer').allowed()
  - name: confined
    expression: variables.marked && !variables.ownsAll
  - name: ownsName
    expression: >-
      size(variables.words) > 1
      && variables.nodes.name(request.resource.resource + '/' + variables.words[0]).check('own').allowed()
  validations:
  - expression: "!variables.confined || variables.ownsName"
    reason: Forbidden
    messageExpression: >-
      'a runner may write only the ' + request.resource.resource + ' whose names match a WORD-* that it has in its '
      + "pool's spec.runners; use such a name, or ask the pool's admin to add " + variables.words[0] + '-*'
  # Kubernetes would fill it with the token of any account.
  - expression: >-
      !variables.confined || request.operation == 'DELETE'
      || variables.target.?type.orValue('') != 'kubernetes.io/service-account-token'
    reason: Forbidden
    message: a runner may not make a Secret for a ServiceAccount's token; use the token that its pod is given
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: nodepool-runners}
spec: {policyName: nodepool-runners, validationActions: [Deny]}
