{{- /* Takes one of the viewers' bindings and the values, and prints it with the viewers given, else with those it has. */}}
{{- define "nodepool.viewers" }}
{{- $binding := first . }}
{{- $viewers := (last .).viewers }}
{{- $live := lookup "rbac.authorization.k8s.io/v1" "ClusterRoleBinding" "" "nodepool-viewer" }}
{{- if kindIs "slice" $viewers }}
{{- $_ := set $binding "subjects" $viewers }}
{{- else if or $live (lookup "apps/v1" "Deployment" "nodepool-system" "nodepool-webhook") }}
{{- $_ := set $binding "subjects" ($live.subjects | default list) }}
{{- end }}
{{- toYaml $binding }}
{{- end }}
