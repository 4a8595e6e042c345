apiVersion: batch/v1
kind: Job
metadata:
  name: schema
  annotations: {helm.sh/hook: "pre-install,pre-upgrade", helm.sh/hook-delete-policy: hook-succeeded}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: schema, image: "{{ .Values.image }}", command: [echo, migrated]}]
---
apiVersion: v1
kind: Pod
metadata:
  name: visit
  annotations: {helm.sh/hook: test}
spec:
  restartPolicy: Never
  containers: [{name: visit, image: "{{ .Values.image }}", command: [wget, -O-, $(SITE_SERVICE_HOST)]}]
