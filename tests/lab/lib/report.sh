# shellcheck shell=bash
# What the lab tells its user, all of it on stderr.

say() { echo "lab: $*" >&2; }

die() {
  say "$@"
  exit 1
}

misuse() {
  say "$@"
  usage >&2
  exit 2
}

# logged FILE CMD...: runs a program quietly, and shows the end of its output if it fails.
logged() {
  local log=$1
  shift
  "$@" >>"$log" 2>&1 && return
  tail -n 15 "$log" >&2
  die "\`$*\` failed; its output is in $log"
}

point_to_logs() {
  say "up failed. The logs are in $LAB_DIR/logs until the next \`$0 up\` or \`$0 down\`."
}
