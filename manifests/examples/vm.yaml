# Virtual machines. It needs KubeVirt, and CDI for the disk that is kept.
apiVersion: nodepool.dev/v1alpha1
kind: Pool
metadata:
  name: vms
spec:
  users: [{kind: Group, name: developers}]
  limits: {cpu: "16", memory: 32Gi}
  sharing: Fair
  # A workload may name only what its label does, and is its creator's alone.
  allowedSecrets: []
  allowedServiceAccounts: []
  allowedPriorityClasses: []
  allowedTolerations: []
  privateWorkloads: true
  labels:
  - name: ubuntu-vm
    minReady: 1
    vm:
      image: quay.io/containerdisks/ubuntu:24.04
      cpu: 2
      memory: 2Gi
  - name: builder-vm
    description: With a scratch disk, a disk that outlives it, and SSH on a node port
    vm:
      image: quay.io/containerdisks/ubuntu:24.04
      cpu: 4
      memory: 8Gi
      user: builder
      disks:
      - {name: scratch, size: 40Gi}
      - {name: results, size: 5Gi, keep: true}
      service: {type: NodePort}
      cloudInit:
        packages: [build-essential]
