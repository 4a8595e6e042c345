# Above every workload, since none of those in a pool can start without it; below the cluster's own components.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: nodepool-webhook}
value: 1000000000
description: The nodepool admission webhook and keeper.
---
# A flood of pod creations must not starve the keeper's watches and its Lease.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: nodepool-webhook}
spec:
  matchingPrecedence: 1000
  priorityLevelConfiguration: {name: workload-high}
  distinguisherMethod: {type: ByNamespace}
  rules:
  - subjects:
    - {kind: ServiceAccount, serviceAccount: {name: nodepool-webhook, namespace: nodepool-system}}
    resourceRules:
    - {apiGroups: ["*"], resources: ["*"], verbs: ["*"], namespaces: ["*"], clusterScope: true}
---
apiVersion: v1
kind: Service
metadata:
  name: nodepool-webhook
  namespace: nodepool-system
  labels: {app.kubernetes.io/name: nodepool-webhook}
spec:
  selector: {app.kubernetes.io/name: nodepool-webhook}
  ports:
  - {name: https, port: 443, targetPort: https}
  - {name: metrics, port: 8080, targetPort: metrics}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: nodepool-webhook, namespace: nodepool-system}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: nodepool-webhook}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: nodepool-webhook
  namespace: nodepool-system
  labels: {app.kubernetes.io/name: nodepool-webhook}
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 100%}
  selector:
    matchLabels: {app.kubernetes.io/name: nodepool-webhook}
  template:
    metadata:
      labels: {app.kubernetes.io/name: nodepool-webhook}
    spec:
      serviceAccountName: nodepool-webhook
      priorityClassName: nodepool-webhook
      enableServiceLinks: false
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        matchLabelKeys: [pod-template-hash]
        labelSelector:
          matchLabels: {app.kubernetes.io/name: nodepool-webhook}
      # The image names its user. OpenShift picks another, and refuses a pod that asks for one.
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: webhook
        image: nodepool-webhook
        imagePullPolicy: IfNotPresent
        env:
        - name: NODEPOOL_NAMESPACE
          valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
        # The allocator gives freed memory back at once, which takes a quarter off the peak under a flood.
        - {name: MIMALLOC_PURGE_DELAY, value: "0"}
        ports:
        - {name: https, containerPort: 8443}
        - {name: metrics, containerPort: 8080}
        readinessProbe:
          httpGet: {path: /readyz, port: metrics}
          periodSeconds: 1
          timeoutSeconds: 5
        livenessProbe:
          httpGet: {path: /healthz, port: metrics}
          timeoutSeconds: 5
          failureThreshold: 6
        resources:
          requests: {cpu: 100m, memory: 64Mi}
          limits: {memory: 256Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
