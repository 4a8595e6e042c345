#!/usr/bin/env bash
# PID 1 of the full lab, started in its folder with the node's address. When it ends, so does everything in the lab.
set -euo pipefail

ip link set lo up
ip link add node0 type bridge
ip address add "$1/24" dev node0
ip link set node0 up
# A dead end: nothing leaves the lab, but Service addresses need some default route.
ip route add default dev node0

mount --make-rshared /
# The kubelet tunes these for the whole machine, so it gets copies.
mkdir sysctl
for key in vm/{overcommit_memory,panic_on_oom} kernel/{panic,panic_on_oops,keys/root_maxkeys,keys/root_maxbytes}; do
  [[ -e /proc/sys/$key ]] || continue
  cat "/proc/sys/$key" >"sysctl/${key##*/}"
  mount --bind "sysctl/${key##*/}" "/proc/sys/$key"
done
for private in /run /var/log /var/lib/cni /var/lib/kubelet; do
  mkdir -p $private
  mount -t tmpfs tmpfs $private
done

mkdir logs/pods
touch namespaces-ready
# While it waits, the shell reaps orphans.
sleep infinity &
wait
