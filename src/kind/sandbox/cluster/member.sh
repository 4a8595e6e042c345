#!/bin/sh
# Makes this guest a member of its cluster. Everything that varies is in the files beside this one.
# The first line of /run/nodepool/progress says how far it has come; after a failure, the end of its log follows.
set -u
here=/etc/nodepool log=/var/log/nodepool.log served=/run/nodepool
export KUBECONFIG=/etc/kubernetes/admin.conf

tell() {
  { echo "$1"; [ "$1" != failed ] || tail -n 15 $log; } >$served/.next
  mv $served/.next $served/progress
}

step() {
  tell "$1"
  shift
  "$@" >>$log 2>&1 </dev/null || { echo "$*: exit status $?" >>$log; tell failed; exit 1; }
}

commands() {
  for file in "$here/$1"-*; do
    [ ! -e "$file" ] || step "running $1Commands" sh -e "$file"
  done
}

mkdir -p $served
tell starting
# cloud-init is written in Python, so every guest has it.
systemd-run --quiet --unit nodepool-progress python3 -m http.server --directory $served 6445

commands pre
if [ -e $here/control-plane ]; then
  sed -i "s/@IMAGE_VERSION@/$(kubeadm version -o short)/" $here/kubeadm.yaml
  step "running kubeadm init" kubeadm init --config $here/kubeadm.yaml --skip-token-print
  [ ! -e $here/cni ] || step "installing the network plugin" kubectl apply -f "$(cat $here/cni)"
else
  step "running kubeadm join" kubeadm join --config $here/kubeadm.yaml
fi
commands post
tell 'done'
