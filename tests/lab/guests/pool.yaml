# The pool of `lab up --guests`. Its VMs are run by the stand-in for KubeVirt.
apiVersion: nodepool.dev/v1alpha1
kind: Pool
metadata:
  name: guests
spec:
  users: [{kind: Group, name: "system:authenticated"}]
  limits: {nodes: 10, cpu: "12"}
  labels:
  - name: vm
    description: Debian, with systemd
    vm: {image: "localhost/guest:lab", cpu: 1, memory: 512Mi}
  - name: k8s
    description: A kubeadm control plane and one worker
    cluster:
      controlPlane: {image: "localhost/guest:lab", cpu: 2, memory: 2Gi}
      workers: {count: 1, cpu: 1, memory: 1Gi}
      podCidr: 10.32.0.0/16
      serviceCidr: 10.33.0.0/16
