# shellcheck shell=bash disable=SC2034  # The other files read these.
# Names, places and addresses, and the facts that a running lab keeps about itself.

LAB_NAME=${LAB_NAME:-nodepool-lab}
CHECKOUT=$(realpath "$LAB_SRC/../..")
LABS_DIR=$(realpath -m "${TMPDIR:-/tmp}")/nodepool-labs-$EUID
LAB_DIR=$LABS_DIR/$LAB_NAME
CACHE=$(realpath -m "${XDG_CACHE_HOME:-$HOME/.cache}")/nodepool-lab

ADMIN_KUBECONFIG=$LAB_DIR/super-admin.conf
CONTAINERD_SOCKET=$LAB_DIR/containerd.sock

NEWEST_KUBERNETES=1.34.3
NODE_IP=10.200.0.1
POD_RANGE=10.244.0.0/16
SERVICE_RANGE=10.96.0.0/16

# A proxy may be needed for downloads, but knows no way into the lab.
if [[ ${HTTPS_PROXY:-}${https_proxy:-} ]]; then
  NO_PROXY=127.0.0.1,$NODE_IP,$POD_RANGE,$SERVICE_RANGE,${NO_PROXY:-${no_proxy:-localhost}}
  export NO_PROXY no_proxy=$NO_PROXY
fi

check_settings() {
  [[ $LAB_NAME =~ ^[a-z0-9]([-a-z0-9]{0,30}[a-z0-9])?$ ]] ||
    die "LAB_NAME must be at most 32 lower-case letters, digits and inner dashes, not '$LAB_NAME'"
  [[ $KUBERNETES_VERSION =~ ^1\.[0-9]+\.[0-9]+$ ]] ||
    die "LAB_KUBERNETES must be a whole version such as 1.30.3, not '$KUBERNETES_VERSION'"
  (umask 077 && mkdir -p "$LABS_DIR")
  [[ -O $LABS_DIR && ! -L $LABS_DIR ]] || die "$LABS_DIR belongs to someone else; set TMPDIR"
}

remember() { echo "$2" >"$LAB_DIR/facts/$1"; }

# Prints nothing for an unknown fact.
recall() { [[ ! -e $LAB_DIR/facts/$1 ]] || echo "$(<"$LAB_DIR/facts/$1")"; }

running_version() { recall kubernetes | grep . || echo $NEWEST_KUBERNETES; }

KUBERNETES_VERSION=${LAB_KUBERNETES:-$(running_version)}

# is_at_least MINOR: whether the lab's Kubernetes is 1.MINOR or later.
is_at_least() { (($(cut -d. -f2 <<<"$KUBERNETES_VERSION") >= $1)); }

is_full() { [[ $(recall mode) == full ]]; }

# A short name for whatever is on stdin.
digest() { sha256sum | cut -c1-12; }
