# The webhook writes each caBundle itself, so none is rendered here.
# The keeper adds a mutating entry, POOL.namespaces.nodepool.dev, for each pool that has a namespaceSelector.
# The annotation stops AKS from editing the namespace selectors, which an upgrade would then conflict with.
# Each `admin.` entry takes exactly the requests that the entry before it leaves out: those of someone whom only the
# authorizer knows for an admin of the cluster. Keep their two conditions opposite.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: nodepool
  annotations: {admissions.enforcer/disabled: "true"}
webhooks:
- name: workloads.nodepool.dev
  admissionReviewVersions: [v1]
  clientConfig:
    service: {namespace: nodepool-system, name: nodepool-webhook, path: /mutate}
  failurePolicy: Fail
  sideEffects: None
  reinvocationPolicy: IfNeeded
  namespaceSelector:
    matchExpressions: [{key: nodepool.dev/pool, operator: Exists}]
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  - {apiGroups: [kubevirt.io], apiVersions: [v1], resources: [virtualmachines], operations: [CREATE]}
  matchConditions:
  - name: not-a-mirror-pod
    expression: >-
      !('system:nodes' in request.userInfo.groups)
  - name: not-an-admin-by-binding
    expression: >-
      !(object.metadata.?labels[?'nodepool.dev/label'].hasValue()
      && request.userInfo.username != 'system:serviceaccount:nodepool-system:nodepool-webhook'
      && !request.userInfo.groups.exists(group, group in ['system:masters', 'kubeadm:cluster-admins', 'system:nodes'])
      && authorizer.group('nodepool.dev').resource('nodes').check('administer').allowed())
- name: admin.workloads.nodepool.dev
  admissionReviewVersions: [v1]
  clientConfig:
    service: {namespace: nodepool-system, name: nodepool-webhook, path: /admin/mutate}
  failurePolicy: Fail
  sideEffects: None
  reinvocationPolicy: IfNeeded
  namespaceSelector:
    matchExpressions: [{key: nodepool.dev/pool, operator: Exists}]
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  - {apiGroups: [kubevirt.io], apiVersions: [v1], resources: [virtualmachines], operations: [CREATE]}
  matchConditions:
  - name: an-admin-by-binding
    expression: >-
      object.metadata.?labels[?'nodepool.dev/label'].hasValue()
      && request.userInfo.username != 'system:serviceaccount:nodepool-system:nodepool-webhook'
      && !request.userInfo.groups.exists(group, group in ['system:masters', 'kubeadm:cluster-admins', 'system:nodes'])
      && authorizer.group('nodepool.dev').resource('nodes').check('administer').allowed()
- name: sandboxes.nodepool.dev
  admissionReviewVersions: [v1]
  clientConfig:
    service: {namespace: nodepool-system, name: nodepool-webhook, path: /mutate}
  failurePolicy: Fail
  sideEffects: None
  reinvocationPolicy: IfNeeded
  rules:
  - {apiGroups: [nodepool.dev], apiVersions: [v1alpha1], resources: [nodesandboxes], operations: [CREATE]}
  matchConditions:
  - name: not-an-admin-by-binding
    expression: >-
      !(object.metadata.?labels[?'nodepool.dev/label'].hasValue()
      && request.userInfo.username != 'system:serviceaccount:nodepool-system:nodepool-webhook'
      && !request.userInfo.groups.exists(group, group in ['system:masters', 'kubeadm:cluster-admins', 'system:nodes'])
      && authorizer.group('nodepool.dev').resource('nodes').check('administer').allowed())
- name: admin.sandboxes.nodepool.dev
  admissionReviewVersions: [v1]
  clientConfig:
    service: {namespace: nodepool-system, name: nodepool-webhook, path: /admin/mutate}
  failurePolicy: Fail
  sideEffects: None
  reinvocationPolicy: IfNeeded
  rules:
  - {apiGroups: [nodepool.dev], apiVersions: [v1alpha1], resources: [nodesandboxes], operations: [CREATE]}
  matchConditions:
  - name: an-admin-by-binding
    expression: >-
      object.metadata.?labels[?'nodepool.dev/label'].hasValue()
      && request.userInfo.username != 'system:serviceaccount:nodepool-system:nodepool-webhook'
      && !request.userInfo.groups.exists(group, group in ['system:masters', 'kubeadm:cluster-admins', 'system:nodes'])
      && authorizer.group('nodepool.dev').resource('nodes').check('administer').allowed()
# Starting a halted VM puts it at its gate.
- name: starts.nodepool.dev
  admissionReviewVersions: [v1]
  clientConfig:
    service: {namespace: nodepool-system, name: nodepool-webhook, path: /mutate}
  failurePolicy: Fail
  sideEffects: None
  reinvocationPolicy: IfNeeded
  namespaceSelector:
    matchExpressions: [{key: nodepool.dev/pool, operator: Exists}]
  rules:
  - {apiGroups: [kubevirt.io], apiVersions: [v1], resources: [virtualmachines], operations: [UPDATE]}
  matchConditions:
  - name: not-the-keeper
    expression: >-
      request.userInfo.username != 'system:serviceaccount:nodepool-system:nodepool-webhook'
  - name: spec-changes
    expression: >-
      object.spec != oldObject.spec
# Stamps its author into a pod template, where a pool shares fairly. Scaling and the controllers' copies never come here.
- name: authors.nodepool.dev
  admissionReviewVersions: [v1]
  clientConfig:
    service: {namespace: nodepool-system, name: nodepool-webhook, path: /mutate}
  failurePolicy: Fail
  sideEffects: None
  reinvocationPolicy: IfNeeded
  namespaceSelector:
    matchExpressions: [{key: nodepool.dev/seal, operator: Exists}]
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [replicationcontrollers], operations: [CREATE, UPDATE]}
  - {apiGroups: [apps], apiVersions: [v1], resources: [deployments, replicasets, statefulsets, daemonsets], operations: [CREATE, UPDATE]}
  - {apiGroups: [batch], apiVersions: [v1], resources: [jobs, cronjobs], operations: [CREATE, UPDATE]}
  matchConditions:
  - name: not-a-controllers-copy
    expression: >-
      !(request.userInfo.username in ['system:kube-controller-manager',
      'system:serviceaccount:kube-system:deployment-controller', 'system:serviceaccount:kube-system:cronjob-controller'])
  - name: template-changes
    expression: >-
      oldObject == null || object.spec.?template != oldObject.spec.?template
      || object.spec.?jobTemplate.?spec.?template != oldObject.spec.?jobTemplate.?spec.?template
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: nodepool
  annotations: {admissions.enforcer/disabled: "true"}
webhooks:
# The side effect is a note, kept for a few seconds, that the workload is about to appear.
- name: workloads.nodepool.dev
  admissionReviewVersions: [v1]
  clientConfig:
    service: {namespace: nodepool-system, name: nodepool-webhook, path: /validate}
  failurePolicy: Fail
  sideEffects: NoneOnDryRun
  namespaceSelector:
    matchExpressions: [{key: nodepool.dev/pool, operator: Exists}]
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  - {apiGroups: [kubevirt.io], apiVersions: [v1], resources: [virtualmachines, virtualmachineinstances], operations: [CREATE]}
  matchConditions:
  - name: not-a-mirror-pod
    expression: >-
      !('system:nodes' in request.userInfo.groups)
  - name: not-an-admin-by-binding
    expression: >-
      !(object.metadata.?labels[?'nodepool.dev/label'].hasValue()
      && request.userInfo.username != 'system:serviceaccount:nodepool-system:nodepool-webhook'
      && !request.userInfo.groups.exists(group, group in ['system:masters', 'kubeadm:cluster-admins', 'system:nodes'])
      && authorizer.group('nodepool.dev').resource('nodes').check('administer').allowed())
- name: admin.workloads.nodepool.dev
  admissionReviewVersions: [v1]
  clientConfig:
    service: {namespace: nodepool-system, name: nodepool-webhook, path: /admin/validate}
  failurePolicy: Fail
  sideEffects: NoneOnDryRun
  namespaceSelector:
    matchExpressions: [{key: nodepool.dev/pool, operator: Exists}]
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  - {apiGroups: [kubevirt.io], apiVersions: [v1], resources: [virtualmachines, virtualmachineinstances], operations: [CREATE]}
  matchConditions:
  - name: an-admin-by-binding
    expression: >-
      object.metadata.?labels[?'nodepool.dev/label'].hasValue()
      && request.userInfo.username != 'system:serviceaccount:nodepool-system:nodepool-webhook'
      && !request.userInfo.groups.exists(group, group in ['system:masters', 'kubeadm:cluster-admins', 'system:nodes'])
      && authorizer.group('nodepool.dev').resource('nodes').check('administer').allowed()
- name: sandboxes.nodepool.dev
  admissionReviewVersions: [v1]
  clientConfig:
    service: {namespace: nodepool-system, name: nodepool-webhook, path: /validate}
  failurePolicy: Fail
  sideEffects: NoneOnDryRun
  rules:
  - {apiGroups: [nodepool.dev], apiVersions: [v1alpha1], resources: [nodesandboxes], operations: [CREATE]}
  matchConditions:
  - name: not-an-admin-by-binding
    expression: >-
      !(object.metadata.?labels[?'nodepool.dev/label'].hasValue()
      && request.userInfo.username != 'system:serviceaccount:nodepool-system:nodepool-webhook'
      && !request.userInfo.groups.exists(group, group in ['system:masters', 'kubeadm:cluster-admins', 'system:nodes'])
      && authorizer.group('nodepool.dev').resource('nodes').check('administer').allowed())
- name: admin.sandboxes.nodepool.dev
  admissionReviewVersions: [v1]
  clientConfig:
    service: {namespace: nodepool-system, name: nodepool-webhook, path: /admin/validate}
  failurePolicy: Fail
  sideEffects: NoneOnDryRun
  rules:
  - {apiGroups: [nodepool.dev], apiVersions: [v1alpha1], resources: [nodesandboxes], operations: [CREATE]}
  matchConditions:
  - name: an-admin-by-binding
    expression: >-
      object.metadata.?labels[?'nodepool.dev/label'].hasValue()
      && request.userInfo.username != 'system:serviceaccount:nodepool-system:nodepool-webhook'
      && !request.userInfo.groups.exists(group, group in ['system:masters', 'kubeadm:cluster-admins', 'system:nodes'])
      && authorizer.group('nodepool.dev').resource('nodes').check('administer').allowed()
# Only changes to what we govern come here, so finalizers go and Jobs finish with the webhook down.
- name: updates.nodepool.dev
  admissionReviewVersions: [v1]
  clientConfig:
    service: {namespace: nodepool-system, name: nodepool-webhook, path: /validate}
  failurePolicy: Fail
  sideEffects: None
  namespaceSelector:
    matchExpressions: [{key: nodepool.dev/pool, operator: Exists}]
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods, pods/status, pods/resize, pods/ephemeralcontainers], operations: [UPDATE]}
  - {apiGroups: [kubevirt.io], apiVersions: [v1], resources: [virtualmachines], operations: [UPDATE]}
  - {apiGroups: [nodepool.dev], apiVersions: [v1alpha1], resources: [nodesandboxes], operations: [UPDATE]}
  matchConditions:
  - name: not-kubelet-or-keeper
    expression: >-
      !('system:nodes' in request.userInfo.groups)
      && request.userInfo.username != 'system:serviceaccount:nodepool-system:nodepool-webhook'
  # Nor does a held node's short heartbeat, so a job lives on while we cannot be reached. The ownership policy guards it.
  - name: governed-change
    expression: >-
      object.?spec != oldObject.?spec
      || object.metadata.?labels != oldObject.metadata.?labels
      || [[object, oldObject], [oldObject, object]].exists(pair, pair[0].metadata.?annotations.orValue({}).exists(key,
      key.startsWith('nodepool.dev/') && pair[0].metadata.annotations[?key] != pair[1].metadata.?annotations[?key]
      && !(key == 'nodepool.dev/heartbeat' && object.metadata.?annotations[?key].orValue('').size() <= 128
      && object.metadata.?labels[?'nodepool.dev/leased'].hasValue()
      && !object.metadata.?labels[?'nodepool.dev/warm'].hasValue())))
      || object.metadata.?labels[?'nodepool.dev/leased'].hasValue()
      && (object.metadata.?ownerReferences != oldObject.metadata.?ownerReferences
      || object.kind == 'NodeSandbox' && object.?status != oldObject.?status)
# Holders, admins and whoever drains nodes never come here.
- name: entries.nodepool.dev
  admissionReviewVersions: [v1]
  clientConfig:
    service: {namespace: nodepool-system, name: nodepool-webhook, path: /validate}
  failurePolicy: Fail
  sideEffects: None
  namespaceSelector:
    matchExpressions: [{key: nodepool.dev/pool, operator: Exists}]
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods/exec, pods/attach, pods/portforward, pods/proxy], operations: [CONNECT]}
  - {apiGroups: [""], apiVersions: [v1], resources: [pods/eviction], operations: [CREATE]}
  matchConditions:
  - name: not-holder-or-admin
    expression: >-
      !authorizer.group('nodepool.dev').resource('nodes').namespace(request.namespace)
      .name('Pod/' + request.name).check('enter').allowed()
  - name: not-a-drain
    expression: >-
      request.subResource != 'eviction'
      || !authorizer.group('').resource('pods').subresource('eviction').check('create').allowed()
# Warnings only, so it fails open.
- name: templates.nodepool.dev
  admissionReviewVersions: [v1]
  clientConfig:
    service: {namespace: nodepool-system, name: nodepool-webhook, path: /validate}
  failurePolicy: Ignore
  sideEffects: None
  timeoutSeconds: 3
  namespaceSelector:
    matchExpressions: [{key: nodepool.dev/pool, operator: Exists}]
  rules:
  - {apiGroups: [apps], apiVersions: [v1], resources: [deployments, statefulsets, daemonsets], operations: [CREATE, UPDATE]}
  - {apiGroups: [batch], apiVersions: [v1], resources: [jobs, cronjobs], operations: [CREATE, UPDATE]}
  matchConditions:
  - name: spec-changes
    expression: >-
      oldObject == null || object.spec != oldObject.spec
# What the holder of a namespace node writes about its network. Whoever has the right in every namespace is no holder.
- name: networks.nodepool.dev
  admissionReviewVersions: [v1]
  clientConfig:
    service: {namespace: nodepool-system, name: nodepool-webhook, path: /validate}
  failurePolicy: Fail
  sideEffects: None
  namespaceSelector:
    matchExpressions: [{key: nodepool.dev/pool, operator: Exists}, {key: nodepool.dev/sandbox, operator: Exists}]
  rules:
  - {apiGroups: [networking.k8s.io], apiVersions: [v1], resources: [networkpolicies], operations: [CREATE, UPDATE, DELETE]}
  - {apiGroups: [networking.k8s.io], apiVersions: [v1], resources: [ingresses], operations: [CREATE, UPDATE]}
  - {apiGroups: [""], apiVersions: [v1], resources: [services], operations: [CREATE, UPDATE]}
  matchConditions:
  - name: not-the-keeper
    expression: >-
      request.userInfo.username != 'system:serviceaccount:nodepool-system:nodepool-webhook'
  - name: governed-change
    expression: >-
      request.resource.resource == 'services'
      ? object.spec.?type.orValue('') == 'ExternalName' && (oldObject == null || object.spec != oldObject.spec)
      : request.operation != 'UPDATE' || object.?spec != oldObject.?spec
      || object.metadata.?annotations != oldObject.metadata.?annotations
  - name: not-the-platform
    expression: >-
      !authorizer.group(request.resource.group).resource(request.resource.resource)
      .check(request.operation.lowerAscii()).allowed()
      && !(request.operation == 'UPDATE'
      && authorizer.group(request.resource.group).resource(request.resource.resource).check('patch').allowed())
- name: pools.nodepool.dev
  admissionReviewVersions: [v1]
  clientConfig:
    service: {namespace: nodepool-system, name: nodepool-webhook, path: /validate}
  failurePolicy: Fail
  sideEffects: None
  rules:
  - {apiGroups: [nodepool.dev], apiVersions: [v1alpha1], resources: [pools, poolquotas], operations: [CREATE, UPDATE]}
  matchConditions:
  - name: spec-changes
    expression: >-
      oldObject == null || object.?spec != oldObject.?spec
