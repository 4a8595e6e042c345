# shellcheck shell=bash
# etcd, the API server, the controller manager and the scheduler.

# A socket file in the lab's private folder: etcd names it after this address.
ETCD_URL=unix://etcd:2379

kube() { inside "$TOOLS/kubectl" --kubeconfig "$ADMIN_KUBECONFIG" --cache-dir "$LAB_DIR/kubectl-cache" "$@"; }

apply() { logged "$LAB_DIR/logs/setup.log" kube apply --server-side --force-conflicts -f -; }

await_crds() { await 60 "the CRDs" kube wait --for=condition=Established crd --all --timeout=0; }

start_control_plane() {
  remember api-address "$1"
  remember api-port "$2"
  spawn etcd "$TOOLS/etcd" --data-dir etcd --unsafe-no-fsync --quota-backend-bytes $((8 << 30)) \
    --listen-client-urls $ETCD_URL --advertise-client-urls $ETCD_URL --listen-peer-urls unix://etcd:2380
  make_identities
  start_apiserver
  local unthrottled=(--leader-elect=false --secure-port 0 --kube-api-qps 2000 --kube-api-burst 4000)
  # The grace period keeps a busy machine from being taken for a lost node.
  spawn controller-manager "$TOOLS/kube-controller-manager" --kubeconfig controller-manager.conf "${unthrottled[@]}" \
    --use-service-account-credentials --root-ca-file pki/ca.crt --service-account-private-key-file pki/sa.key \
    --node-monitor-grace-period 1h --flex-volume-plugin-dir "$LAB_DIR/volume-plugins"
  spawn scheduler "$TOOLS/kube-scheduler" --kubeconfig scheduler.conf "${unthrottled[@]}"
}

# Each component gets the identity that it has in a real cluster, so that admission rules about them can be tested.
make_identities() {
  local config=$LAB_DIR/kubeadm.yaml log=$LAB_DIR/logs/setup.log
  local format=v1beta4 quick_keys='encryptionAlgorithm: ECDSA-P256'
  is_at_least 31 || format=v1beta3 quick_keys='featureGates: {PublicKeysECDSA: true}'
  cat >"$config" <<END
apiVersion: kubeadm.k8s.io/$format
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: $NODE_IP}
nodeRegistration: {name: "$LAB_NAME", criSocket: "unix://$CONTAINERD_SOCKET"}
---
apiVersion: kubeadm.k8s.io/$format
kind: ClusterConfiguration
kubernetesVersion: v$KUBERNETES_VERSION
certificatesDir: "$LAB_DIR/pki"
$quick_keys
networking: {serviceSubnet: $SERVICE_RANGE}
apiServer: {certSANs: [127.0.0.1, virt-api.kubevirt.svc]}
END
  logged "$log" inside "$TOOLS/kubeadm" init phase certs all --config "$config"
  logged "$log" inside "$TOOLS/kubeadm" init phase kubeconfig all --config "$config" --kubeconfig-dir "$LAB_DIR"
  # kubeadm refuses a loopback address.
  sed -i "s|server: .*|server: $(api_url)|" "$LAB_DIR"/*.conf
}

api_url() { echo "https://$(recall api-address):$(recall api-port)"; }

start_apiserver() {
  local reach=(--advertise-address "$NODE_IP")
  is_full || reach=(--advertise-address 127.0.0.1 --bind-address 127.0.0.1 --endpoint-reconciler-type none)
  spawn apiserver "$TOOLS/kube-apiserver" "${reach[@]}" --secure-port "$(recall api-port)" --etcd-servers $ETCD_URL \
    --service-cluster-ip-range "$SERVICE_RANGE" --allow-privileged \
    --authorization-mode Node,RBAC --enable-admission-plugins NodeRestriction \
    --admission-control-config-file "$LAB_SRC/guests/kubevirt/pod-security.yaml" \
    --tls-cert-file pki/apiserver.crt --tls-private-key-file pki/apiserver.key --client-ca-file pki/ca.crt \
    --service-account-key-file pki/sa.pub --service-account-signing-key-file pki/sa.key \
    --service-account-issuer https://kubernetes.default.svc --service-account-max-token-expiration 48h \
    --kubelet-client-certificate pki/apiserver-kubelet-client.crt \
    --kubelet-client-key pki/apiserver-kubelet-client.key --kubelet-preferred-address-types InternalIP \
    --proxy-client-cert-file pki/front-proxy-client.crt --proxy-client-key-file pki/front-proxy-client.key \
    --requestheader-client-ca-file pki/front-proxy-ca.crt --requestheader-allowed-names front-proxy-client \
    --requestheader-username-headers X-Remote-User --requestheader-group-headers X-Remote-Group \
    --requestheader-extra-headers-prefix X-Remote-Extra-
  await 180 "the API server" kube get --raw /readyz
}

restart_apiserver() {
  stop apiserver
  # In full mode the recorded process is its parent, which ends first.
  await 60 "the API server's port to close" is_closed "$(recall api-port)"
  start_apiserver
}

is_closed() { ! inside bash -c ": </dev/tcp/127.0.0.1/$1"; }

await_controllers() {
  await 120 "the default ServiceAccount" kube get serviceaccount default
  await 120 "the edit ClusterRole" role_covers edit pods/exec
  await 120 "the edit ClusterRole" role_covers edit pods/log
  await 120 "the admin ClusterRole" role_covers admin pods/log
}

role_covers() { [[ $(kube get clusterrole "$1" -o 'jsonpath={.rules[*].resources}') == *"\"$2\""* ]]; }

# token_kubeconfig NAMESPACE ACCOUNT: prints a kubeconfig, as JSON, that acts as a ServiceAccount for two days, which is
# the most that this API server, like GKE's, allows.
token_kubeconfig() {
  local token
  token=$(kube --namespace "$1" create token "$2" --duration 48h)
  cat <<END
{"apiVersion": "v1", "kind": "Config", "current-context": "lab",
 "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab", "namespace": "$1"}}],
 "clusters": [{"name": "lab", "cluster": {"server": "$(api_url)",
   "certificate-authority-data": "$(base64 -w0 "$LAB_DIR/pki/ca.crt")"}}],
 "users": [{"name": "lab", "user": {"token": "$token"}}]}
END
}
