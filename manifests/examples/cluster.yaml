# A kubeadm cluster from Cluster API's node image for KubeVirt, which has kubeadm and containerd. It needs KubeVirt.
apiVersion: nodepool.dev/v1alpha1
kind: Pool
metadata:
  name: clusters
spec:
  users: [{kind: Group, name: developers}]
  limits: {cpu: "24", memory: 48Gi}
  labels:
  - name: k8s
    cluster:
      controlPlane: {image: "quay.io/capk/ubuntu-2404-container-disk:v1.32.1", cpu: 2, memory: 4Gi}
      workers: {count: 2, max: 5}
      # Calico takes its range from kubeadm. Its default tunnel, IP in IP, would not pass the cluster's NetworkPolicy
      # on every host network, so it is switched to VXLAN, on a port that the host cluster is unlikely to use.
      postCommands:
      - |
        [ -e /etc/kubernetes/admin.conf ] || exit 0
        curl -fsSL https://raw.githubusercontent.com/projectcalico/calico/v3.29.1/manifests/calico-vxlan.yaml | kubectl apply -f -
        kubectl -n kube-system set env daemonset/calico-node FELIX_VXLANPORT=6789
