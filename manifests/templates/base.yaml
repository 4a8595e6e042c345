{{- /* Everything that kustomize would give. Helm itself makes the namespace that holds the release. */}}
{{- $enforce := "pod-security.kubernetes.io/enforce" }}
{{- range $file := (.Files.Get "base/kustomization.yaml" | fromYaml).resources }}
{{- if not (and (eq $file "namespace.yaml") (eq $.Release.Namespace "nodepool-system")) }}
{{- range $.Files.Get (print "base/" $file) | replace "\r\n" "\n" | splitList "\n---\n" }}
---
{{- $object := fromYaml . }}
{{- if eq $object.kind "Deployment" }}
{{ include "nodepool.deployment" (list $object $.Values) }}
{{- else if and (hasSuffix "RoleBinding" $object.kind) (has $object.metadata.name (list "nodepool-viewer" "nodepool-version")) }}
{{ include "nodepool.viewers" (list $object $.Values) }}
{{- else if and (eq $object.kind "Namespace") $.Values.hostNetwork }}
{{- $_ := set $object.metadata.labels $enforce "privileged" }}
{{ toYaml $object }}
{{- else }}
{{ . }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- if and .Values.hostNetwork (eq .Release.Namespace "nodepool-system") }}
{{- $level := lookup "v1" "Namespace" "" "nodepool-system" | dig "metadata" "labels" $enforce "privileged" }}
{{- if ne $level "privileged" }}
{{- fail (printf "Pod Security %s forbids hostNetwork; run `kubectl label namespace nodepool-system --overwrite %s=privileged`" $level $enforce) }}
{{- end }}
{{- end }}
