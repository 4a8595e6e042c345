apiVersion: apps/v1
kind: Deployment
metadata: {name: site}
spec:
  selector: {matchLabels: {part: site}}
  template:
    metadata: {labels: {part: site}}
    spec:
      serviceAccountName: site
      containers:
      - name: web
        image: {{ .Values.image }}
        envFrom: [{configMapRef: {name: site}}, {secretRef: {name: site}}]
        readinessProbe: {httpGet: {port: 80}, periodSeconds: 1}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: store}
spec:
  serviceName: store
  selector: {matchLabels: {part: store}}
  template:
    metadata: {labels: {part: store}}
    spec:
      containers: [{name: store, image: "{{ .Values.image }}"}]
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: report}
spec:
  schedule: "@yearly"
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: OnFailure
          containers: [{name: report, image: "{{ .Values.image }}", command: [date]}]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: site}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: site}
  maxReplicas: 2
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: site}
spec:
  selector: {matchLabels: {part: site}}
  minAvailable: 1
---
apiVersion: v1
kind: ConfigMap
metadata: {name: site}
data: {COLOUR: green}
---
apiVersion: v1
kind: Secret
metadata: {name: site}
stringData: {PASSWORD: made-up}
---
# The lab has no storage, so nothing mounts it.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: uploads}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 100Mi}}
