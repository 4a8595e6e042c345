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
# One team may not take every GPU.
apiVersion: nodepool.dev/v1alpha1
kind: PoolQuota
metadata:
  name: vision
spec:
  pools: [research]
  users: [{kind: Group, name: vision}]
  limits: {nvidia.com/gpu: "6"}
---
# Nor may one person.
apiVersion: nodepool.dev/v1alpha1
kind: PoolQuota
metadata:
  name: each-researcher
spec:
  pools: [research]
  perUser: true
  limits: {nodes: 4, nvidia.com/gpu: "2"}
