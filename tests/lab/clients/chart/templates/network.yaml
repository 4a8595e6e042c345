apiVersion: v1
kind: Service
metadata: {name: site}
spec:
  selector: {part: site}
  ports: [{name: http, port: 80}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: site}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ . }}
  {{- end }}
  rules:
  - http:
      paths: [{path: /, pathType: Prefix, backend: {service: {name: site, port: {name: http}}}}]
    {{- with .Values.ingress.host }}
    host: {{ . }}
    {{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: site}
spec:
  podSelector: {matchLabels: {part: site}}
  {{- if .Values.network.open }}
  ingress: [{ports: [{port: 80}]}]
  egress: [{}]
  {{- else }}
  ingress: [{from: [{podSelector: {}}]}]
  {{- end }}
