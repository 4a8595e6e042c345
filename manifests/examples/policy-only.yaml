# Policy and quota for a namespace that exists already. With no labels, the pool offers no nodes.
# Offer the namespace first: kubectl label namespace builds nodepool.dev/adopt=true
apiVersion: nodepool.dev/v1alpha1
kind: Pool
metadata:
  name: builds
spec:
  # Denies and changes nothing. Once `kubectl nodepool audit` finds nothing, make it Enforce.
  enforcement: Warn
  # A Job's pods wait their turn, and are not refused.
  whenFull: Queue
  limits: {cpu: "40", memory: 80Gi}
  sharing: Fair
  maxNode: {cpu: "8", memory: 16Gi}
  defaults:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {cpu: "2", memory: 2Gi}
  podSecurity: restricted
  allowedImages: [registry.example.com, quay.io/example]
  requiredLabels: [example.com/team]
  allowedSecrets: [builds-*]
  allowedServiceAccounts: [builder]
  allowedPriorityClasses: []
  allowedTolerations: [dedicated=builds]
  privateWorkloads: true
