{{- /* Helm would leave pools' finalizers, gated pods and relaxed namespaces. These objects exist only while it uninstalls. */}}
{{- define "nodepool.hook" -}}
name: nodepool-uninstall
annotations:
  helm.sh/hook: pre-delete
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: nodepool-system
  {{- include "nodepool.hook" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "nodepool.hook" . | nindent 2 }}
rules:
- {apiGroups: [nodepool.dev], resources: [pools, nodesandboxes], verbs: [list, patch, delete]}
- {apiGroups: [""], resources: [namespaces, pods], verbs: [list, patch, delete]}
- {apiGroups: [kubevirt.io], resources: [virtualmachines], verbs: [list, patch, delete]}
- {apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], verbs: [get, list, delete]}
- {apiGroups: [rbac.authorization.k8s.io], resources: [clusterrolebindings], resourceNames: [nodepool-webhook], verbs: [get, delete]}
- {apiGroups: [apps], resources: [deployments], resourceNames: [nodepool-webhook], verbs: [get, delete]}
- {apiGroups: [""], resources: [secrets], resourceNames: [nodepool-webhook-tls], verbs: [get, delete]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [nodepool-keeper], verbs: [get, delete]}
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations, validatingadmissionpolicybindings]
  resourceNames:
  - nodepool
  {{- range .Files.Get "base/policies.yaml" | replace "\r\n" "\n" | splitList "\n---\n" }}
  {{- with fromYaml . }}{{ if eq .kind "ValidatingAdmissionPolicyBinding" }}
  - {{ .metadata.name }}
  {{- end }}{{ end }}
  {{- end }}
  verbs: [get, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "nodepool.hook" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodepool-uninstall}
subjects: [{kind: ServiceAccount, name: nodepool-uninstall, namespace: nodepool-system}]
---
apiVersion: batch/v1
kind: Job
metadata:
  namespace: nodepool-system
  {{- include "nodepool.hook" . | nindent 2 }}
    helm.sh/hook-weight: "1"
spec:
  backoffLimit: 2
  template:
    spec:
      serviceAccountName: nodepool-uninstall
      restartPolicy: Never
      {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" }}
      {{ $key }}: {{ get $.Values $key | toJson }}
      {{- end }}
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
      - name: uninstall
        image: {{ quote .Values.image }}
        imagePullPolicy: {{ .Values.imagePullPolicy }}
        command: [/usr/local/bin/kubectl-nodepool, uninstall, --yes, --helm-hook]
        resources:
          requests: {cpu: 100m, memory: 64Mi}
        securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
