apiVersion: nodepool.dev/v1alpha1
kind: Pool
metadata:
  name: demo
spec:
  users: [{kind: User, name: alice}, {kind: User, name: bob}]
  limits: {nodes: 3}
  defaults:
    requests: {cpu: 50m, memory: 32Mi}
    limits: {cpu: "1", memory: 64Mi}
  labels:
  - name: small
    pod: {image: "localhost/busybox:lab"}
  - name: dind
    users: [{kind: User, name: alice}]
    resources: {requests: {cpu: 100m, memory: 128Mi}}
    pod: {image: "localhost/busybox:lab", privileged: true}
