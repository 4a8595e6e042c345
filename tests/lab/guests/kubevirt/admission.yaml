# A stand-in for those of KubeVirt's admission rules that nodepool's VMs could break.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: kubevirt-stand-in}
spec:
  matchConstraints:
    resourceRules:
    - apiGroups: [kubevirt.io]
      apiVersions: [v1]
      operations: [CREATE, UPDATE]
      resources: [virtualmachines, virtualmachineinstances]
  variables:
  - name: isVM
    expression: request.kind.kind == 'VirtualMachine'
  - name: instance
    expression: "variables.isVM ? object.spec.template.spec : object.spec"
  - name: volumes
    expression: variables.instance.?volumes.orValue([])
  - name: disks
    expression: variables.instance.?domain.?devices.?disks.orValue([])
  - name: filesystems
    expression: variables.instance.?domain.?devices.?filesystems.orValue([])
  - name: cloudInits
    expression: >-
      variables.volumes.filter(v, has(v.cloudInitNoCloud) || has(v.cloudInitConfigDrive))
      .map(v, has(v.cloudInitNoCloud) ? v.cloudInitNoCloud : v.cloudInitConfigDrive)
  validations:
  - message: exactly one of running and runStrategy must be set
    expression: "!variables.isVM || has(object.spec.running) != has(object.spec.runStrategy)"
  - message: invalid runStrategy
    expression: >-
      object.spec.?runStrategy.orValue('Halted') in
      ['Always', 'RerunOnFailure', 'Once', 'Manual', 'Halted', 'WaitAsReceiver']
  - message: inline cloud-init user data exceeds the 2048 byte limit; use secretRef for larger data
    expression: >-
      variables.cloudInits.all(c, size(bytes(c.?userData.orValue(''))) <= 2048 &&
      size(c.?userDataBase64.orValue('').replace('=', '').replace('\n', '')) * 3 / 4 <= 2048)
  - message: a cloud-init volume must have only one source of user data
    expression: >-
      variables.cloudInits.all(c, size([has(c.userData), has(c.userDataBase64), has(c.secretRef)].filter(x, x)) <= 1)
  - message: the instancetype conflicts with the VM's own cpu or memory
    expression: >-
      !has(object.spec.instancetype) || !(
      variables.instance.?domain.?memory.?guest.hasValue() ||
      ['sockets', 'cores', 'threads'].exists(key, key in variables.instance.?domain.?cpu.orValue({})) ||
      ['cpu', 'memory'].exists(key, key in variables.instance.?domain.?resources.?requests.orValue({}) ||
      key in variables.instance.?domain.?resources.?limits.orValue({})))
  - message: every disk must have exactly one volume of its name
    expression: variables.disks.all(d, variables.volumes.exists_one(v, v.name == d.name))
  - message: every volume must have exactly one disk or filesystem of its name
    expression: >-
      variables.volumes.all(v, variables.disks.exists_one(d, d.name == v.name) ||
      variables.filesystems.exists_one(f, f.name == v.name))
  - message: every entry of dataVolumeTemplates must be referenced by a volume
    expression: >-
      object.spec.?dataVolumeTemplates.orValue([]).all(t, variables.volumes.exists(v,
      v.?dataVolume.?name.orValue('') == t.metadata.name ||
      v.?persistentVolumeClaim.?claimName.orValue('') == t.metadata.name))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: kubevirt-stand-in}
spec:
  policyName: kubevirt-stand-in
  validationActions: [Deny]
