# Two teams share a pool. A workload must fit the pool and every quota that covers it.
apiVersion: nodepool.dev/v1alpha1
kind: Pool
metadata:
  name: research
spec:
  users:
  - {kind: Group, name: vision}
  - {kind: Group, name: speech}
  limits: {cpu: "96", memory: 384Gi, nvidia.com/gpu: "8"}
  sharing: Fair
  # A team gets its guarantee back by ending nodes that others requested with --preemptible.
  reclaim: {}
  lease: {default: 8h, max: 72h}
  # A workload may name only what its label does, and is its creator's alone.
  allowedSecrets: []
  allowedServiceAccounts: []
  allowedPriorityClasses: []
  allowedTolerations: []
  privateWorkloads: true
  labels:
  - name: python
    resources:
      requests: {cpu: "2", memory: 8Gi}
    pod: {image: "python:3.13"}
  - name: python-gpu
    resources:
      requests: {cpu: "8", memory: 32Gi, nvidia.com/gpu: "1"}
    pod:
      image: "python:3.13"
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
---
# One team is sure of half the pool, and may borrow what is idle, but not every GPU.
apiVersion: nodepool.dev/v1alpha1
kind: PoolQuota
metadata:
  name: vision
spec:
  pools: [research]
  users: [{kind: Group, name: vision}]
  guarantee: {cpu: "48", memory: 192Gi, nvidia.com/gpu: "4"}
  limits: {nvidia.com/gpu: "6"}
---
# The other is sure of a quarter, and borrows twice as much when both want more.
apiVersion: nodepool.dev/v1alpha1
kind: PoolQuota
metadata:
  name: speech
spec:
  pools: [research]
  users: [{kind: Group, name: speech}]
  guarantee: {cpu: "24", memory: 96Gi, nvidia.com/gpu: "2"}
  weight: 2
---
# No one person may take much.
apiVersion: nodepool.dev/v1alpha1
kind: PoolQuota
metadata:
  name: each-researcher
spec:
  pools: [research]
  perUser: true
  limits: {nodes: 4, nvidia.com/gpu: "2"}
