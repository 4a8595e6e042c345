# shellcheck shell=bash
# Adds KubeVirt's API to the lab, and the stand-in that carries it out.

KUBEVIRT_MANIFESTS=$LAB_SRC/guests/kubevirt
VIRT_API_PORT=8443

start_guests() {
  local schemas=("$CHECKOUT"/../shared/data/kubevirt/*.crd.json) manifest
  if [[ -e ${schemas[0]} ]]; then
    say "starting the stand-in for KubeVirt, with KubeVirt's real schemas"
  else
    say "starting the stand-in for KubeVirt, with schemaless CRDs"
    schemas=("$KUBEVIRT_MANIFESTS/schemaless-crds.yaml")
  fi
  for manifest in "${schemas[@]}" "$KUBEVIRT_MANIFESTS"/{instancetype-crds,cdi-crds,rbac,admission}.yaml; do
    apply <"$manifest"
  done
  await_crds

  stop kubevirt
  logged "$LAB_DIR/logs/setup.log" kube delete --ignore-not-found mutatingwebhookconfiguration virt-api-mutator
  (umask 077 && kube config view --raw -o json >"$LAB_DIR/kubevirt.json")
  spawn_standin kubevirt kubevirt.json "$GUEST_ROOT" pki "$NODE_IP" $VIRT_API_PORT
  sed "s|NODE_IP|$NODE_IP|; s|VIRT_API_PORT|$VIRT_API_PORT|; s|CA_BUNDLE|$(base64 -w0 "$LAB_DIR/pki/ca.crt")|" \
    "$KUBEVIRT_MANIFESTS/api-service.yaml" | apply
  await 120 "KubeVirt's subresource API" kube get --raw /apis/subresources.kubevirt.io/v1
  await 60 "KubeVirt's mutator" kube get mutatingwebhookconfiguration virt-api-mutator
  await 60 "KubeVirt's admission rules" refuses_invalid_vm
  await 60 "KubeVirt's part of the edit ClusterRole" role_covers edit virtualmachineinstances/portforward
  remember guests on
}

refuses_invalid_vm() {
  local vm='{"apiVersion": "kubevirt.io/v1", "kind": "VirtualMachine", "metadata": {"name": "probe"},
    "spec": {"template": {"spec": {"domain": {"devices": {}}}}}}'
  [[ $(kube --namespace kubevirt create --dry-run=server -f - <<<"$vm" 2>&1) == *"running and runStrategy"* ]]
}

apply_guest_pool() {
  local pool=$LAB_SRC/guests/pool.yaml
  [[ -e $pool ]] || return 0
  await 30 "the pool of guests to be accepted" kube apply --server-side --force-conflicts -f "$pool"
  kube wait --for=condition=Ready pool/guests --timeout=120s >/dev/null ||
    die "pool guests is not ready: $(kube get pool/guests -o 'jsonpath={.status.conditions[*].message}')"
}
