tenant-resource-limits:
  - tenant-name: %(NODEPOOL_SITE)
    max-servers: 3
labels:
  - name: isolated
  - name: scratch
  - name: shared
providers:
  - name: %(NODEPOOL_SITE)
    driver: kubernetes
    pools:
      - name: default
        max-servers: 5
        default-label-memory: 32
        labels:
          - name: isolated
            type: pod
            image: %(NODEPOOL_IMAGE)
            env: [{name: GREETING, value: hello}]
            dynamic-labels:
              tenant: "{request.tenant_name}"
              job: "{request.requestor_data[job_name]}"
          - name: scratch
            type: namespace
  - name: %(NODEPOOL_SITE)-shared
    driver: openshiftpods
    context: shared
    pools:
      - name: ci
        labels:
          - name: shared
            image: %(NODEPOOL_IMAGE)
