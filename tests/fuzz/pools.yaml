# What the fuzzed reviews are judged by: a label of each kind, under each sort of policy.
apiVersion: nodepool.dev/v1alpha1
kind: Pool
metadata: {name: a}
spec:
  limits: {nodes: 10, cpu: "16"}
  maxNode: {cpu: "8"}
  allowedImages: ["debian:*"]
  defaults:
    requests: {cpu: 500m, memory: 512Mi}
  labels:
  - name: p
    dynamicLabels: {team: "{request.requestor_data[team]}"}
    pod: {image: "debian:12", privileged: true, env: [{name: A, value: b}]}
  - {name: v, vm: {image: "debian:disk"}}
  - {name: s, namespace: {}}
---
apiVersion: nodepool.dev/v1alpha1
kind: Pool
metadata: {name: b}
spec:
  enforcement: Warn
  podSecurity: restricted
  requiredLabels: [team]
  labels:
  - {name: p, labels: {team: a}, pod: {image: "debian:12"}}
