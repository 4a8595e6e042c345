# A first pool. `kubectl explain pool.spec` describes every field.
apiVersion: nodepool.dev/v1alpha1
kind: Pool
metadata:
  name: ci
spec:
  users:
  - {kind: Group, name: developers}
  limits: {nodes: 10, cpu: "8", memory: 16Gi}
  # When the pool is full, the next room goes to whoever has the least.
  sharing: Fair
  defaults:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {cpu: "2", memory: 1Gi}
  # What a user's own pod may name, beside what its label does. Add names or patterns, such as ci-*.
  allowedSecrets: []
  allowedServiceAccounts: []
  allowedPriorityClasses: []
  allowedTolerations: []
  # Users may not change, delete or enter each other's own pods.
  privateWorkloads: true
  labels:
  - name: small
    description: A shell in a plain container
    minReady: 1
    pod: {image: "debian:12"}
  - name: dind
    description: Docker in a privileged container, which makes its users root on the host
    resources:
      requests: {cpu: "1", memory: 2Gi}
    pod: {image: "docker:dind", privileged: true, entrypoint: true}
  - name: scratch
    description: An empty namespace
    resources:
      requests: {cpu: "2", memory: 4Gi}
    namespace: {}
