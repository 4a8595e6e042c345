{{- if .Values.monitoring.prometheus }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {name: nodepool-webhook, namespace: nodepool-system, labels: {{ toJson .Values.monitoring.labels }}}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: nodepool-webhook}
  podMetricsEndpoints: [{port: metrics}]
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {name: nodepool, namespace: nodepool-system, labels: {{ toJson .Values.monitoring.labels }}}
spec: {{ .Files.Get "monitoring/alerts.yaml" | fromYaml | toJson }}
{{- end }}
{{- if .Values.monitoring.grafana }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: nodepool-dashboard, namespace: nodepool-system, labels: {grafana_dashboard: "1"}}
data:
  nodepool.json: {{ .Files.Get "monitoring/grafana.json" | toJson }}
{{- end }}
