labels: [{name: a, min-ready: 3, max-ready-age: 60}]
tenant-resource-limits: [{tenant-name: t, max-servers: 2, max-ram: 512}]
providers:
- name: k
  driver: kubernetes
  context: "%(NODEPOOL_A)"
  pools:
  - name: main
    default-label-cpu: 0.5
    labels:
    - &a {name: a, type: pod, image: i, memory: 010, storage: 1_000, privileged: yes, env: [{name: A, value: "1:30"}]}
    - {<<: *a, name: b, dynamic-labels: {t: "{request.id}"}}
