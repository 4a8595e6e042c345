# The API server's admission configuration. The stand-in's launchers are privileged, which KubeVirt's are not, so
# Pod Security must not judge them.
apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
- name: PodSecurity
  configuration:
    apiVersion: pod-security.admission.config.k8s.io/v1
    kind: PodSecurityConfiguration
    exemptions:
      usernames: ["system:serviceaccount:kubevirt:kubevirt-controller"]
