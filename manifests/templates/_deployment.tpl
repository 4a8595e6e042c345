{{- /* Takes base/deployment.yaml's Deployment and the values, and prints the one with the other applied. */}}
{{- define "nodepool.deployment" }}
{{- $deployment := first . }}
{{- $values := last . }}
{{- $template := $deployment.spec.template }}
{{- $container := first $template.spec.containers }}

{{- $_ := set $deployment.spec "replicas" $values.replicas }}
{{- $_ = set $container "image" (required "no image is published; build one and give it with --set image=REGISTRY/NAME:TAG" $values.image) }}
{{- $_ = set $container "imagePullPolicy" $values.imagePullPolicy }}
{{- $_ = set $container "env" (concat $container.env $values.env) }}
{{- $_ = mergeOverwrite $container.resources $values.resources }}
{{- $_ = merge $template.metadata.labels $values.podLabels }}
{{- with $values.podAnnotations }}{{ $_ = set $template.metadata "annotations" . }}{{ end }}
{{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
{{- with get $values $key }}{{ $_ = set $template.spec $key . }}{{ end }}
{{- end }}

{{- range $port := $container.ports }}
{{- $number := get ($values.ports | default dict) $port.name | default $port.containerPort | int }}
{{- if ne $number (int $port.containerPort) }}
{{- $_ = set $port "containerPort" $number }}
{{- $variable := get (dict "https" "NODEPOOL_LISTEN" "metrics" "NODEPOOL_HEALTH_LISTEN") $port.name }}
{{- $_ = set $container "env" (append $container.env (dict "name" $variable "value" (printf "[::]:%d" $number))) }}
{{- end }}
{{- end }}

{{- if $values.hostNetwork }}
{{- $_ = set $template.spec "hostNetwork" true }}
{{- $_ = set $template.spec "dnsPolicy" "ClusterFirstWithHostNet" }}
{{- /* A new replica cannot start beside an old one that has its ports, and there may be no spare machine. */}}
{{- $_ = set $deployment.spec.strategy "rollingUpdate" (dict "maxUnavailable" 1 "maxSurge" 0) }}
{{- $ranges := $values.keeperRanges | default (list "0.0.0.0/0") | join "," }}
{{- $_ = set $container "env" (append $container.env (dict "name" "NODEPOOL_KEEPER_RANGES" "value" $ranges)) }}
{{- end }}

{{- with $values.tls.secretName }}
{{- $_ = set $template.spec "volumes" (list (dict "name" "tls" "secret" (dict "secretName" .))) }}
{{- $_ = set $container "volumeMounts" (list (dict "name" "tls" "mountPath" "/tls" "readOnly" true)) }}
{{- $_ = set $container "env" (append $container.env (dict "name" "NODEPOOL_TLS_DIR" "value" "/tls")) }}
{{- end }}

{{- toYaml $deployment }}
{{- end }}
