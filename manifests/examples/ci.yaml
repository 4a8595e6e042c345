# Nodes for a CI service: kubectl nodepool run builder --with db=postgres --copy-in .:/workspace -- make test
apiVersion: nodepool.dev/v1alpha1
kind: Pool
metadata:
  name: pipelines
spec:
  users:
  - {kind: ServiceAccount, namespace: runners, name: pull-requests}
  - {kind: ServiceAccount, namespace: runners, name: releases}
  admins:
  - {kind: Group, name: platform}
  limits: {nodes: 40, cpu: "64", memory: 128Gi}
  sharing: Fair
  # Short, so that what a lost job leaves goes soon; a failure on hold stays for a working day.
  lease: {default: 1h, max: 6h, maxHold: 24h}
  # Beside what its label names, a job's own pod may use the cache's Secrets and nothing else.
  allowedSecrets: [cache-*]
  allowedServiceAccounts: []
  allowedPriorityClasses: []
  allowedTolerations: []
  privateWorkloads: true
  labels:
  - name: builder
    description: Compilers and the usual tools
    minReady: 3
    maxReadyAge: 12h
    resources:
      requests: {cpu: "2", memory: 4Gi}
    pod: {image: "buildpack-deps:bookworm"}
  - name: postgres
    description: An empty database, in a pod that other pods can reach
    resources:
      requests: {cpu: 500m, memory: 512Mi}
    pod:
      image: "postgres:17"
      entrypoint: true
      env: [{name: POSTGRES_HOST_AUTH_METHOD, value: trust}]
      readinessProbe:
        tcpSocket: {port: 5432}
        periodSeconds: 1
  - name: image-builder
    description: Docker, privileged, and so not for pull requests
    users:
    - {kind: ServiceAccount, namespace: runners, name: releases}
    resources:
      requests: {cpu: "4", memory: 8Gi}
    pod: {image: "docker:dind", privileged: true, entrypoint: true}
  - name: staging
    description: A namespace to deploy into
    resources:
      requests: {cpu: "4", memory: 8Gi}
    namespace: {maxPods: 20}
