# shellcheck shell=bash
# Builds one-layer container images from folders, with no Docker and no registry.

# pack_image ROOT NAME CONFIG: prints an archive for `ctr images import`. CONFIG is the image's run-time JSON.
pack_image() {
  local root=$1 name=$2 config=$3 work
  work=$(mktemp -d "$root.XXXXXX")
  tar -C "$root" --owner=0 --group=0 -cf "$work/layer.tar" .
  cat >"$work/config.json" <<END
{"architecture": "$(dpkg --print-architecture)", "os": "linux", "config": $config,
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum <"$work/layer.tar" | cut -d' ' -f1)"]}}
END
  echo "[{\"Config\": \"config.json\", \"RepoTags\": [\"$name\"], \"Layers\": [\"layer.tar\"]}]" >"$work/manifest.json"
  tar -C "$work" -cf - config.json manifest.json layer.tar
  rm -rf "$work"
}

add_busybox() {
  local root=$1 applet
  mkdir -p "$root"/{bin,etc,root,tmp}
  chmod 1777 "$root/tmp"
  cp /bin/busybox "$root/bin/"
  for applet in $(/bin/busybox --list); do
    [[ $applet == busybox ]] || ln -s busybox "$root/bin/$applet"
  done
  printf '%s\n' root:x:0:0::/root:/bin/sh nobody:x:65534:65534::/:/bin/false >"$root/etc/passwd"
  printf '%s\n' root:x:0: nogroup:x:65534: >"$root/etc/group"
}

# add_libraries ROOT PROGRAM: copies the shared libraries that the program needs.
add_libraries() {
  local root=$1 library
  for library in $(ldd "$2" 2>/dev/null | grep -oE '/[^ ]+ \(' | cut -d' ' -f1); do
    install -D "$library" "$root$library"
  done
}

# busybox_image SCRATCH NAME: prints an image that idles until SIGTERM, so it can be the pause image too.
busybox_image() {
  local root=$1
  add_busybox "$root"
  pack_image "$root" "$2" '{"Env": ["PATH=/bin"], "Cmd": ["/bin/sh", "-c", "trap exit TERM; sleep 2147483647 & wait"]}'
  rm -rf "$root"
}

# webhook_image SCRATCH NAME BINARY
webhook_image() {
  local root=$1
  install -D "$3" "$root/nodepool-webhook"
  add_libraries "$root" "$3"
  pack_image "$root" "$2" '{"User": "65532:65532", "Entrypoint": ["/nodepool-webhook"]}'
  rm -rf "$root"
}
