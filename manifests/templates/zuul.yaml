{{- /* The launcher for Zuul. Its account has no right but what a pool gives to its users. */}}
{{- if (.Values.zuul).enabled }}
{{- $zuul := .Values.zuul }}
apiVersion: v1
kind: ServiceAccount
metadata: {name: nodepool-zuul, namespace: nodepool-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: nodepool-zuul}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodepool-viewer}
subjects: [{kind: ServiceAccount, name: nodepool-zuul, namespace: nodepool-system}]
---
# While no replica is registered, a Nodepool beside them fails the requests for our labels.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: nodepool-zuul, namespace: nodepool-system}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: nodepool-zuul}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: nodepool-zuul
  namespace: nodepool-system
  labels: {app.kubernetes.io/name: nodepool-zuul}
spec:
  replicas: {{ $zuul.replicas }}
  # A launcher that cannot connect exits, and so does not replace one that works.
  minReadySeconds: 30
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 100%}
  selector:
    matchLabels: {app.kubernetes.io/name: nodepool-zuul}
  template:
    metadata:
      labels: {{ merge (dict "app.kubernetes.io/name" "nodepool-zuul") .Values.podLabels | toJson }}
    spec:
      serviceAccountName: nodepool-zuul
      enableServiceLinks: false
      {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" }}
      {{ $key }}: {{ get $.Values $key | toJson }}
      {{- end }}
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {app.kubernetes.io/name: nodepool-zuul}
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
      - name: launcher
        image: {{ quote .Values.image }}
        imagePullPolicy: {{ .Values.imagePullPolicy }}
        command:
        - /usr/local/bin/kubectl-nodepool
        - zuul
        - {{ required "name Zuul's ZooKeeper with --set zuul.zookeeper=HOST:PORT" $zuul.zookeeper | print "--zookeeper=" | quote }}
        - --zookeeper-ca=/tls/ca.crt
        - --zookeeper-cert=/tls/tls.crt
        - --zookeeper-key=/tls/tls.key
        args: {{ toJson $zuul.args }}
        resources: {{ toJson $zuul.resources }}
        volumeMounts: [{name: tls, mountPath: /tls, readOnly: true}]
        securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
      volumes:
      - name: tls
        secret:
          secretName: {{ required "name the Secret with ZooKeeper's client certificate with --set zuul.secretName=NAME" $zuul.secretName | quote }}
{{- end }}
