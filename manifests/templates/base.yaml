{{- /* Everything that kustomize would give. Helm itself makes the namespace that holds the release. */}}
{{- range $file := (.Files.Get "base/kustomization.yaml" | fromYaml).resources }}
{{- if not (and (eq $file "namespace.yaml") (eq $.Release.Namespace "nodepool-system")) }}
{{- range $.Files.Get (print "base/" $file) | replace "\r\n" "\n" | splitList "\n---\n" }}
---
{{ if eq (fromYaml .).kind "Deployment" }}{{ include "nodepool.deployment" (list (fromYaml .) $.Values) }}{{ else }}{{ . }}{{ end }}
{{- end }}
{{- end }}
{{- end }}
