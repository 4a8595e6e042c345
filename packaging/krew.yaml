apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: nodepool
spec:
  version: v@VERSION@
  shortDescription: Get disposable pods, namespaces, VMs and clusters
  description: |
    Asks a cluster's pools for nodes by label, waits in their queue, gets you
    into them, and releases them when their lease ends. Admins use it to
    install, check and remove the admission webhook that keeps the pools.
  caveats: |
    The cluster needs nodepool's webhook: kubectl nodepool install --help
    For completion, run once: kubectl nodepool completion install
