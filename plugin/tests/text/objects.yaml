# What the API server would hold. AGO_n stands for the time n hours and half a minute ago.
apiVersion: nodepool.dev/v1alpha1
kind: Pool
metadata: {name: ci, uid: pool-ci}
spec:
  users: [{kind: Group, name: developers}]
  limits: {cpu: "8", nodes: "10"}
  labels:
    - {name: small, description: A shell, minReady: 1, pod: {image: busybox}, resources: {requests: {cpu: 500m}}}
    - {name: dind, description: Docker in Docker, pod: {image: "docker:dind", privileged: true}}
    - {name: scratch, namespace: {}}
    - {name: ubuntu, vm: {image: ubuntu, cpu: 2, memory: 4Gi}}
status:
  used: {cpu: "3"}
  nodes: 3
  labels: [{name: small, ready: 1}, {name: ubuntu, problem: KubeVirt is not installed}]
---
apiVersion: nodepool.dev/v1alpha1
kind: PoolQuota
metadata: {name: each}
spec: {perUser: true, limits: {cpu: "2"}}
---
apiVersion: nodepool.dev/v1alpha1
kind: PoolQuota
metadata: {name: shared}
spec: {pools: [ci], limits: {memory: 16Gi}}
status: {used: {memory: 1Gi}, nodes: 3}
---
apiVersion: v1
kind: Pod
metadata:
  name: small-x7k2p9qd
  namespace: ci
  uid: pod-1
  creationTimestamp: AGO_3
  labels: {nodepool.dev/label: small, nodepool.dev/leased: "true", nodepool.dev/request: job-1}
  annotations:
    nodepool.dev/holder: alice
    nodepool.dev/pool-uid: pool-ci
    nodepool.dev/request-id: job-1
    nodepool.dev/tags: '{"job":"42"}'
    nodepool.dev/started: AGO_3
    nodepool.dev/ready-at: AGO_3
    nodepool.dev/held-since: AGO_2
    nodepool.dev/hold: '{"reason":"flaky test","for":[{"kind":"User","name":"bob"}],"ttl":"8h"}'
spec:
  nodeName: host-1
  containers: [{name: small, image: busybox, resources: {requests: {cpu: 1500m, memory: 1Gi}}}]
status: {phase: Running, podIP: 10.0.0.7, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: small-b4n8w2zt
  namespace: ci
  uid: pod-2
  creationTimestamp: AGO_2
  labels: {nodepool.dev/label: small, nodepool.dev/leased: "true", nodepool.dev/warm: "true"}
  annotations: {nodepool.dev/pool-uid: pool-ci}
spec:
  containers: [{name: small, image: busybox, resources: {requests: {cpu: 500m}}}]
status: {phase: Pending}
---
apiVersion: v1
kind: Pod
metadata:
  name: dind-m3c6r5vh
  namespace: ci
  uid: pod-3
  creationTimestamp: AGO_1
  labels: {nodepool.dev/label: dind, nodepool.dev/leased: "true", nodepool.dev/request: job-2}
  annotations:
    nodepool.dev/holder: bob
    nodepool.dev/pool-uid: pool-ci
    nodepool.dev/request-id: job-2
    nodepool.dev/priority: "5"
    nodepool.dev/waiting: '{"reason":"pool \"ci\" has no room for 6 cpu (limit 8)","place":1}'
spec:
  schedulingGates: [{name: nodepool.dev/quota}]
  containers: [{name: dind, image: "docker:dind", resources: {requests: {cpu: "6"}}}]
status: {phase: Pending}
---
apiVersion: nodepool.dev/v1alpha1
kind: NodeSandbox
metadata:
  name: k8s-d9f2g7hj
  namespace: ci
  uid: 5a1d0c3e
  creationTimestamp: AGO_1
  labels: {nodepool.dev/label: k8s, nodepool.dev/leased: "true"}
  annotations:
    nodepool.dev/holder: alice
    nodepool.dev/pool-uid: pool-ci
    nodepool.dev/type: cluster
    nodepool.dev/started: AGO_1
spec: {workers: 1}
status: {members: [{name: control-plane, ready: true}, {name: worker-1}]}
