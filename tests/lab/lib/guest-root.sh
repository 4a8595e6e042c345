# shellcheck shell=bash
# Builds the root file system that every guest boots, once, into the cache. Running guests have it as their lower
# layer, so it is named after its inputs and never changed.

GUEST_SUITE=bookworm
GUEST_PACKAGES=(systemd systemd-sysv dbus cloud-init openssh-server sudo tar curl openssl ca-certificates
  containerd containernetworking-plugins iptables iproute2 conntrack procps)
GUEST_CACHE=$CACHE/guests

# Sets GUEST_ROOT.
build_guest_root() {
  local base inputs
  base=$GUEST_CACHE/debian-$(digest <<<"$GUEST_SUITE ${GUEST_PACKAGES[*]}")
  inputs=$(cd "$LAB_SRC" && find guests/{root,shims} lib/{guest-root,images}.sh -type f -exec sha256sum {} + |
    LC_ALL=C sort)
  GUEST_ROOT=$GUEST_CACHE/root-$(digest <<<"$base $TOOLS $inputs")
  [[ ! -d $GUEST_ROOT ]] || return 0
  install_debian_packages debootstrap:debootstrap debian-archive-keyring:/usr/share/keyrings/debian-archive-keyring.gpg
  # The roots hold setuid programs.
  install -d -m 700 "$GUEST_CACHE"
  (
    lock "$GUEST_CACHE/lock"
    build_once "$base" bootstrap_debian
    build_once "$GUEST_ROOT" assemble_guest "$base"
  )
}

# build_once FOLDER BUILDER ARG...: the folder appears only when it is complete.
build_once() {
  local folder=$1 partial=$GUEST_CACHE/partial
  [[ ! -d $folder ]] || return 0
  rm -rf --one-file-system "$partial" "$GUEST_CACHE"/image*
  "$2" "$partial" "${@:3}"
  mv "$partial" "$folder"
}

bootstrap_debian() {
  local root=$1 log=$GUEST_CACHE/bootstrap.log mirror
  # Nothing that is mounted or started in the new root outlives its step.
  local private=(env DEBIAN_FRONTEND=noninteractive unshare --mount --pid --fork --kill-child)
  say "installing Debian for the guests; this takes a minute or two, once"
  # shellcheck disable=SC2016  # apt expands it.
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
  logged "$log" "${private[@]}" debootstrap --variant=minbase $GUEST_SUITE "$root" ${mirror:+"$mirror"}
  printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$root/usr/sbin/policy-rc.d"
  echo force-unsafe-io >"$root/etc/dpkg/dpkg.cfg.d/unsafe-io"
  cp /etc/hosts "$root/etc/hosts"
  logged "$log" "${private[@]}" chroot "$root" sh -ec "mount -t proc -o ro proc /proc; apt-get update
    apt-get install --yes --no-install-recommends ${GUEST_PACKAGES[*]}; apt-get clean"
  rm -rf "$root"/var/lib/apt/lists/* "$root"/usr/share/{doc,man,locale}/*
}

assemble_guest() {
  local root=$1 base=$2 images name
  say "building the guests' root"
  cp -a "$base" "$root"
  cp -r --remove-destination "$LAB_SRC/guests/root/." "$root"
  make_anonymous "$root"
  choose_services "$root"

  install "$TOOLS"/{kubelet,kubectl} "$root/usr/bin/"
  install "$TOOLS/kubeadm" "$root/usr/lib/guest/"
  mkdir -p "$root"/usr/lib/guest/images/{boot,node,control-plane}
  busybox_image "$GUEST_CACHE/image" localhost/busybox:lab >"$root/usr/lib/guest/images/boot/busybox.tar"
  images=$("$TOOLS/kubeadm" config images list --kubernetes-version "v$KUBERNETES_VERSION")
  for name in $images; do add_kubeadm_image "$root" "$name"; done
  sed -i "s|PAUSE_IMAGE|$(grep /pause: <<<"$images")|" "$root/etc/containerd/config.toml"
}

# Removes what would make two guests the same machine, and every reason to call out.
make_anonymous() {
  local root=$1 file
  rm -f "$root"/etc/{cloud/cloud.cfg.d/90_dpkg.cfg,ssh/ssh_host_*,resolv.conf} "$root/var/lib/dbus/machine-id"
  for file in machine-id resolv.conf apt/sources.list; do : >"$root/etc/$file"; done
  echo '127.0.0.1 localhost' >"$root/etc/hosts"
  sed -i -E '/^ *- (apt[-_]configure|apt[-_]pipelining|grub[-_]dpkg|locale)$/d' "$root/etc/cloud/cloud.cfg"
}

# Masks whatever would touch the machine's clock, disks, consoles or kernel.
choose_services() {
  local root=$1 unit
  for unit in {apt-daily,apt-daily-upgrade,fstrim,e2scrub_all}.timer {e2scrub_reap,console-getty,getty-static}.service \
    systemd-{timesyncd,binfmt,modules-load,networkd-wait-online}.service proc-sys-fs-binfmt_misc.automount \
    systemd-journald-audit.socket sys-kernel-{debug,tracing,config}.mount; do
    ln -sf /dev/null "$root/etc/systemd/system/$unit"
  done
  chroot "$root" systemctl --quiet enable kubelet containerd ssh
}

# Builds one of the images that kubeadm asks for, under that name: busybox, plus the real program or a shim.
add_kubeadm_image() {
  local root=$1 name=$2 program=${2##*/} image=$GUEST_CACHE/image role=node
  program=${program%:*}
  add_busybox "$image"
  mkdir -p "$image/usr/local/bin"
  case $program in
    pause | coredns) install "$LAB_SRC/guests/shims/$program" "$image/usr/local/bin/" ;;
    kube-proxy | etcd)
      install "$LAB_SRC/guests/shims/$program" "$image/usr/local/bin/"
      install "$TOOLS/$program" "$image/usr/local/bin/$program.real"
      ;;
    *) install "$TOOLS/$program" "$image/usr/local/bin/" ;;
  esac
  case $program in
    kube-proxy) add_iptables "$root" "$image" ;;
    kube-* | etcd)
      role=control-plane
      # ldd calls these programs static, but they need the loader, which the shell's libraries include.
      add_libraries "$image" /bin/sh
      ;;
  esac
  pack_image "$image" "$name" "{\"Env\": [\"PATH=/usr/local/bin:/bin\"], \"Entrypoint\": [\"$program\"]}" \
    >"$root/usr/lib/guest/images/$role/$program.tar"
  rm -rf "$image"
}

add_iptables() {
  local root=$1 image=$2 name
  # shellcheck disable=SC2016  # The guest's shell expands it.
  chroot "$root" sh -ec 'set -- /usr/sbin/xtables-nft-multi /usr/lib/*/xtables/*.so
    { printf "%s\n" "$@"; ldd "$@" | grep -oE "/[^ ]+ \(" | cut -d" " -f1; } | cut -c2- | sort -u | tar -ch -T -' |
    tar -x -C "$image"
  for name in ip{,6}tables{,-save,-restore}; do ln -s /usr/sbin/xtables-nft-multi "$image/usr/local/bin/$name"; done
}
