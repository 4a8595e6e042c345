# A pool that two teams and a lone user share. AGO_n is as in objects.yaml.
apiVersion: nodepool.dev/v1alpha1
kind: Pool
metadata: {name: ci, uid: pool-ci}
spec:
  sharing: Fair
  limits: {cpu: "8"}
  labels:
    - {name: small, pod: {image: busybox}}
    - name: host
      pod:
        spec:
          containers: [{name: host, image: busybox, volumeMounts: [{name: run, mountPath: /host}]}]
          volumes: [{name: run, hostPath: {path: /run}}]
    - {name: large, pod: {spec: {containers: [{name: large, image: busybox, resources: {requests: {cpu: "8"}}}]}}}
---
apiVersion: nodepool.dev/v1alpha1
kind: PoolQuota
metadata: {name: web}
spec: {users: [{kind: Group, name: web}], guarantee: {cpu: "4"}, limits: {cpu: "7"}}
---
apiVersion: nodepool.dev/v1alpha1
kind: PoolQuota
metadata: {name: ml}
spec: {users: [{kind: User, name: bob}], guarantee: {cpu: "2"}, weight: 3}
---
apiVersion: v1
kind: Pod
metadata:
  name: build-4xkqz
  namespace: ci
  uid: pod-1
  creationTimestamp: AGO_2
  ownerReferences: [{kind: Job, name: build, controller: true}]
  annotations: {nodepool.dev/creator: alice, nodepool.dev/groups: '["web"]'}
spec: {containers: [{name: main, resources: {requests: {cpu: "6"}}}]}
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: build-done1
  namespace: ci
  uid: pod-2
  creationTimestamp: AGO_3
  ownerReferences: [{kind: Job, name: build, controller: true}]
  annotations: {nodepool.dev/creator: alice, nodepool.dev/groups: '["web"]'}
spec: {containers: [{name: main, resources: {requests: {cpu: "6"}}}]}
status: {phase: Succeeded}
---
apiVersion: v1
kind: Pod
metadata:
  name: cache-6d4b75cb6d-9fj2m
  namespace: ci
  uid: pod-3
  creationTimestamp: AGO_2
  labels: {pod-template-hash: 6d4b75cb6d}
  ownerReferences: [{kind: ReplicaSet, name: cache-6d4b75cb6d, controller: true}]
  annotations: {nodepool.dev/creator: carol}
spec: {containers: [{name: main, resources: {requests: {cpu: "1"}}}]}
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata: {name: virt-launcher-x, namespace: ci, uid: pod-4, creationTimestamp: AGO_1, labels: {kubevirt.io: virt-launcher}}
spec: {containers: [{name: compute}]}
status: {phase: Succeeded}
---
apiVersion: v1
kind: Pod
metadata:
  name: small-m3c6r5vh
  namespace: ci
  uid: pod-5
  creationTimestamp: AGO_1
  labels: {nodepool.dev/label: small, nodepool.dev/leased: "true", nodepool.dev/request: job-2}
  annotations:
    nodepool.dev/holder: alice
    nodepool.dev/groups: '["web"]'
    nodepool.dev/pool-uid: pool-ci
    nodepool.dev/priority: "1000"
    nodepool.dev/waiting: '{"reason":"pool \"ci\" has no room for 2 cpu (limit 8)","place":1}'
spec:
  schedulingGates: [{name: nodepool.dev/quota}]
  containers: [{name: small, resources: {requests: {cpu: "2"}}}]
status: {phase: Pending}
