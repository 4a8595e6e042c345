# shellcheck shell=bash
# The lab's one node: containerd, the kubelet and kube-proxy in namespaces of their own, or else a stand-in.

# Two kubelets under one cgroup would kill each other's pods.
CGROUP=$LAB_NAME-$(digest <<<"$LAB_DIR")

can_run_containers() { ((EUID == 0)) && unshare --net --mount --pid --fork true 2>/dev/null; }

start_namespaces() {
  detach namespaces unshare --net --mount --pid --fork --mount-proc --kill-child "$LAB_SRC/lib/init.sh" "$NODE_IP"
  await 30 "the lab's namespaces" test -e "$LAB_DIR/namespaces-ready"
}

start_node() {
  configure_containerd
  configure_kubelet
  make_cgroups
  spawn containerd containerd --config containerd.toml
  await 60 containerd lab_ctr version
  busybox_image "$LAB_DIR/image" localhost/busybox:lab | import_image
  spawn kubelet "$TOOLS/kubelet" --config kubelet.yaml --kubeconfig kubelet.conf --root-dir "$LAB_DIR/kubelet" \
    --cert-dir kubelet-pki --hostname-override "$LAB_NAME" --node-ip "$NODE_IP"
  # Conntrack's settings belong to the whole machine. Without masquerading, a pod's call to a Service would be
  # answered straight across the bridge, which works only on kernels that filter bridged traffic.
  spawn kube-proxy "$TOOLS/kube-proxy" --kubeconfig "$ADMIN_KUBECONFIG" --hostname-override "$LAB_NAME" \
    --cluster-cidr "$POD_RANGE" --masquerade-all --iptables-min-sync-period 0 --oom-score-adj 0 \
    --conntrack-max-per-core 0 --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0
}

start_standin_node() {
  "$TOOLS/kubectl" --kubeconfig "$LAB_DIR/kubelet.conf" config view --raw -o json >"$LAB_DIR/kubelet.json"
  spawn_standin kubelet kubelet.json "$LAB_NAME" "v$KUBERNETES_VERSION" "$POD_RANGE"
}

spawn_standin() { spawn "$1" env PYTHONPATH="$LAB_SRC" python3 -B -u -m "standins.$1" "${@:2}"; }

lab_ctr() { ctr --address "$CONTAINERD_SOCKET" --namespace k8s.io "$@"; }

import_image() { logged "$LAB_DIR/logs/setup.log" lab_ctr images import -; }

has_image() { [[ $(lab_ctr images list --quiet "name==$1") ]]; }

# The OOM settings here and in the kubelet, and KubeletInUserNamespace, let the node run without CAP_SYS_RESOURCE.
configure_containerd() {
  cat >"$LAB_DIR/containerd.toml" <<END
version = 2
root = "$LAB_DIR/containerd"
[grpc]
address = "$CONTAINERD_SOCKET"
[plugins."io.containerd.internal.v1.opt"]
path = "$LAB_DIR/containerd-opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/busybox:lab"
restrict_oom_score_adj = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/usr/lib/cni"
conf_dir = "$LAB_DIR/cni"
END
  mkdir "$LAB_DIR/cni"
  cat >"$LAB_DIR/cni/lab.conflist" <<END
{"cniVersion": "1.0.0", "name": "lab", "plugins": [{"type": "bridge", "isGateway": true, "hairpinMode": true,
 "ipam": {"type": "host-local", "subnet": "$POD_RANGE", "routes": [{"dst": "0.0.0.0/0"}]}}]}
END
}

configure_kubelet() {
  cat >"$LAB_DIR/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: "unix://$CONTAINERD_SOCKET"
cgroupDriver: cgroupfs
cgroupRoot: /$CGROUP
podLogsDir: "$LAB_DIR/logs/pods"
volumePluginDir: "$LAB_DIR/volume-plugins"
failSwapOn: false
oomScoreAdj: 0
resolvConf: ""
maxPods: 250
kubeAPIQPS: 500
kubeAPIBurst: 1000
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: "0%", imagefs.available: "0%"}
featureGates: {KubeletInUserNamespace: true}
authentication: {x509: {clientCAFile: "$LAB_DIR/pki/ca.crt"}}
authorization: {mode: AlwaysAllow}
END
}

cgroup_hierarchies() { findmnt --noheadings --list --types cgroup,cgroup2 --output TARGET; }

make_cgroups() {
  local hierarchy file
  for hierarchy in $(cgroup_hierarchies); do
    mkdir -p "$hierarchy/$CGROUP"
    for file in "$hierarchy"/cpuset.{cpus,mems}; do
      [[ ! -e $file ]] || cat "$file" >"$hierarchy/$CGROUP/${file##*/}"
    done
  done
}

# A cgroup stays busy for a moment after its processes are killed.
remove_cgroups() {
  local hierarchy deadline=$((SECONDS + 60))
  for hierarchy in $(cgroup_hierarchies); do
    while [[ -d $hierarchy/$CGROUP ]] && ! find "$hierarchy/$CGROUP" -depth -type d -delete 2>/dev/null; do
      ((SECONDS < deadline)) || die "cannot remove the cgroup $hierarchy/$CGROUP"
      sleep .2
    done
  done
}
