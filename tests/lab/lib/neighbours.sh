# shellcheck shell=bash
# Starts and stops the stand-ins for the add-ons that share a real cluster with nodepool.

# start_neighbours [NAMESPACE...]: those named are under OpenShift's constraints.
start_neighbours() {
  say "starting the stand-ins for other add-ons"
  apply <"$LAB_SRC/standins/neighbours/rbac.yaml"
  (umask 077 && kube config view --raw -o json >"$LAB_DIR/neighbours.json")
  spawn_standin neighbours neighbours.json pki "$@"
  await 120 "the neighbours' webhooks" labels_namespaces
}

stop_neighbours() {
  [[ -e $LAB_DIR/pids/neighbours ]] || return 0
  logged "$LAB_DIR/logs/setup.log" kube delete mutatingwebhookconfigurations,validatingwebhookconfigurations \
    --selector lab.test/neighbour
  stop neighbours
}

labels_namespaces() {
  local namespace='{"apiVersion": "v1", "kind": "Namespace",
    "metadata": {"name": "probe", "labels": {"nodepool.dev/pool": "probe"}}}'
  [[ $(kube create --dry-run=server --validate=false -o json -f - <<<"$namespace") == *lab.test/crowded* ]]
}
