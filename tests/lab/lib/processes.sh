# shellcheck shell=bash
# The lab's long-lived processes. Each is recorded with its start time, so a recycled pid is never taken for ours.

STARTED=()

# Prints what tells a live process from every other that has had its pid.
identity() {
  local stat fields
  read -r stat 2>/dev/null <"/proc/$1/stat" || return 1
  read -ra fields <<<"${stat##*) }"
  [[ ${fields[0]} != Z ]] && echo "$1 ${fields[19]} $(</proc/sys/kernel/random/boot_id)"
}

pid_of() {
  local pid _
  read -r pid _ 2>/dev/null <"$LAB_DIR/pids/$1" && echo "$pid"
}

alive() {
  local pid
  pid=$(pid_of "$1") && [[ $(identity "$pid") == "$(<"$LAB_DIR/pids/$1")" ]]
}

# detach NAME CMD...: starts a process in a session of its own, holding none of our files.
detach() {
  local name=$1 file fd
  shift
  (
    cd "$LAB_DIR" || exit
    for file in "/proc/$BASHPID/fd/"*; do
      fd=${file##*/}
      ((fd <= 2)) || exec {fd}>&-
    done
    exec setsid env --default-signal "$@"
  ) </dev/null >>"$LAB_DIR/logs/$name.log" 2>&1 &
  identity $! >"$LAB_DIR/pids/$name" || die "$name did not start; see $LAB_DIR/logs/$name.log"
  disown
  STARTED+=("$name")
}

# spawn NAME CMD...: the same, inside the lab's namespaces if it has any.
spawn() {
  local name=$1 enter=()
  shift
  if is_full; then
    enter=(nsenter --net="$(namespace_file net)" --mount="$(namespace_file mnt)"
      --pid="$(namespace_file pid_for_children)" env --chdir="$LAB_DIR")
  fi
  detach "$name" "${enter[@]}" "$@"
}

namespace_file() { echo "/proc/$(pid_of namespaces)/ns/$1"; }

# Runs a command in the foreground, in the lab's network.
inside() {
  if is_full; then nsenter --net="$(namespace_file net)" -- "$@"; else "$@"; fi
}

stop() {
  local name=$1 deadline=$((SECONDS + 60))
  if alive "$name"; then kill -KILL -- "-$(pid_of "$name")" 2>/dev/null || true; fi
  while alive "$name"; do
    ((SECONDS < deadline)) || die "$name (pid $(pid_of "$name")) does not end"
    sleep .1
  done
  rm -f "$LAB_DIR/pids/$name"
}

stop_all() {
  local record
  stop namespaces
  for record in "$LAB_DIR"/pids/*; do stop "${record##*/}"; done
}

# await SECONDS WHAT CMD...: retries a command, and gives up early if a process that we started has ended.
await() {
  local limit=$1 what=$2 start=$SECONDS output name
  shift 2
  until output=$("$@" 2>&1); do
    for name in "${STARTED[@]}"; do
      alive "$name" && continue
      tail -n 15 "$LAB_DIR/logs/$name.log" >&2
      die "$name ended while we waited for $what"
    done
    ((SECONDS - start < limit)) || die "gave up waiting for $what after $limit s${output:+: $output}"
    sleep .3
  done
}

# Holds a lock until the calling shell ends.
lock() {
  exec 9>"$1"
  flock --nonblock 9 && return
  say "waiting for another lab command, which holds $1"
  flock 9
}

free_port() {
  python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'
}
