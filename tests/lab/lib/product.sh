# shellcheck shell=bash
# Builds nodepool and installs it in the lab.

# Sets BINARIES to the folder that holds the plugin and the webhook.
build_product() {
  local profile=$1 bare=$2 flags=() target binary
  if [[ ${LAB_BIN_DIR:-} ]]; then
    BINARIES=$(realpath -m "$LAB_BIN_DIR")
  else
    command -v cargo >/dev/null || die "cargo is not on PATH; install Rust, or set LAB_BIN_DIR"
    [[ $profile == debug ]] || flags=(--release)
    target=$(realpath -m "${CARGO_TARGET_DIR:-$CHECKOUT/target}")
    # A compiler cache's daemon must not inherit the lab's lock.
    env --chdir="$CHECKOUT" CARGO_TARGET_DIR="$target" cargo build --workspace --locked "${flags[@]}" 9>&- ||
      die "the build failed"
    BINARIES=$target/$profile
  fi
  for binary in kubectl-nodepool nodepool-webhook; do
    $bare || [[ -x $BINARIES/$binary ]] || die "there is no $binary in $BINARIES"
  done
}

# Puts the plugin on the lab's PATH and the webhook's image on its node.
load_product() {
  local image webhook=$LAB_DIR/nodepool-webhook
  if [[ -x $BINARIES/kubectl-nodepool ]]; then
    ln -sf "$BINARIES/kubectl-nodepool" "$LAB_DIR/bin/"
    printf '#!/bin/sh\nexec kubectl-nodepool __complete "$@"\n' >"$LAB_DIR/bin/kubectl_complete-nodepool"
    chmod +x "$LAB_DIR/bin/kubectl_complete-nodepool"
  fi
  [[ -x $BINARIES/nodepool-webhook ]] || return 0
  install "$BINARIES/nodepool-webhook" "$webhook"
  image=localhost/nodepool-webhook:$(digest <"$webhook")
  if is_full && ! has_image "$image"; then webhook_image "$LAB_DIR/image" "$image" "$webhook" | import_image; fi
  remember image "$image"
}

install_product() {
  say "installing nodepool"
  if is_full; then deploy_webhook; else run_webhook_process; fi
}

plugin() { (run kubectl nodepool "$@"); }

deploy_webhook() {
  plugin install --image "$(recall image)" >&2 && return
  kube --namespace nodepool-system get pods >&2 || true
  kube --namespace nodepool-system logs deployment/nodepool-webhook --tail 15 >&2 || true
  die "\`kubectl nodepool install\` failed"
}

run_webhook_process() {
  local port health_port manifests
  stop webhook
  port=$(free_port)
  health_port=$(free_port)
  manifests=$(plugin install --dry-run -o json) || die "\`kubectl nodepool install --dry-run\` failed"
  python3 "$LAB_SRC/lib/light_manifests.py" "https://127.0.0.1:$port" <<<"$manifests" | apply
  await_crds
  token_kubeconfig nodepool-system nodepool-webhook >"$LAB_DIR/webhook.json"
  spawn webhook env KUBECONFIG="$LAB_DIR/webhook.json" NODEPOOL_NAMESPACE=nodepool-system MIMALLOC_PURGE_DELAY=0 \
    "$LAB_DIR/nodepool-webhook" --listen "127.0.0.1:$port" --health-listen "127.0.0.1:$health_port" --tls-name 127.0.0.1
  await 120 "the webhook" is_ready "$health_port"
}

is_ready() {
  local status _
  {
    printf 'GET /readyz HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\n\r\n' >&0
    read -r -t 5 _ status _
  } <>"/dev/tcp/127.0.0.1/$1" && [[ $status == 200 ]]
}
