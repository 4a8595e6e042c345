# shellcheck shell=bash
# Installs what the lab runs: pinned conda-forge packages into the cache, and Debian's packages for the full mode.

CONDA_PACKAGES=(kubernetes-{server,client,node}"==$KUBERNETES_VERSION" etcd==3.4.16
  kubernetes-helm==4.2.0 actionlint==1.7.12)
RATTLER_VERSION=0.30.0
TOOLS_PREFIX=$CACHE/tools-$(digest <<<"${CONDA_PACKAGES[*]}")
# shellcheck disable=SC2034  # The other files read it.
TOOLS=$TOOLS_PREFIX/bin

install_tools() {
  local mode=$1
  mkdir -p "$CACHE"
  if [[ $mode == full ]]; then
    install_debian_packages containerd:containerd runc:runc containernetworking-plugins:/usr/lib/cni/bridge \
      busybox-static:/usr/share/doc/busybox-static iptables:iptables iproute2:ip python3:python3
  fi
  command -v python3 >/dev/null || die "the lab needs python3"
  [[ -e $TOOLS_PREFIX/complete ]] || (install_conda_packages)
}

# Each argument is PACKAGE:PROOF, where the proof is a command or a path that the package provides.
install_debian_packages() {
  local wanted missing=()
  for wanted; do
    [[ -e ${wanted#*:} ]] || command -v "${wanted#*:}" >/dev/null || missing+=("${wanted%%:*}")
  done
  ((${#missing[@]})) || return 0
  command -v apt-get >/dev/null || die "the full lab needs Debian's ${missing[*]}; \`up --light\` does not"
  say "installing ${missing[*]}"
  logged "$CACHE/apt.log" apt-get update
  logged "$CACHE/apt.log" env DEBIAN_FRONTEND=noninteractive \
    apt-get install --yes --no-install-recommends -o DPkg::Lock::Timeout=300 "${missing[@]}"
}

install_conda_packages() {
  local log=$CACHE/tools.log venv=$CACHE/rattler
  lock "$CACHE/tools.lock"
  [[ ! -e $TOOLS_PREFIX/complete ]] || return 0
  say "installing Kubernetes $KUBERNETES_VERSION, etcd, helm and actionlint into $CACHE"
  rm -rf "$TOOLS_PREFIX" "$log"
  if command -v micromamba >/dev/null; then
    logged "$log" micromamba create --yes --prefix "$TOOLS_PREFIX" --override-channels --channel conda-forge \
      "${CONDA_PACKAGES[@]}"
  else
    if ((EUID == 0)) && ! python3 -c 'import ensurepip' 2>/dev/null; then
      install_debian_packages python3-venv:/usr/share/doc/python3-venv
    fi
    logged "$log" python3 -m venv --clear "$venv"
    logged "$log" "$venv/bin/pip" install "py-rattler==$RATTLER_VERSION"
    logged "$log" "$venv/bin/python" "$LAB_SRC/lib/conda_install.py" "$TOOLS_PREFIX" "${CONDA_PACKAGES[@]}"
  fi
  touch "$TOOLS_PREFIX/complete"
}
