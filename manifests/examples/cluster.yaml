# A kubeadm cluster from Cluster API's node image for KubeVirt, which has kubeadm and containerd. It needs KubeVirt.
apiVersion: nodepool.dev/v1alpha1
kind: Pool
metadata:
  name: clusters
spec:
  users: [{kind: Group, name: developers}]
  limits: {cpu: "24", memory: 48Gi}
  sharing: Fair
  # A workload may name only what its label does, and is its creator's alone.
  allowedSecrets: []
  allowedServiceAccounts: []
  allowedPriorityClasses: []
  allowedTolerations: []
  privateWorkloads: true
  labels:
  - name: k8s
    cluster:
      controlPlane: {image: "quay.io/capk/ubuntu-2404-container-disk:v1.34.1", cpu: 2, memory: 4Gi}
      workers: {count: 2, max: 5}
      # Calico takes its range from kubeadm. Its tunnel gets a port of its own, in case the host cluster uses VXLAN too.
      postCommands:
      - |
        [ -e /etc/kubernetes/admin.conf ] || exit 0
        curl -fsSL https://raw.githubusercontent.com/projectcalico/calico/v3.31.0/manifests/calico-vxlan.yaml | kubectl apply -f -
        kubectl -n kube-system set env daemonset/calico-node FELIX_VXLANPORT=6789
