apiVersion: v1
kind: Namespace
metadata:
  name: nodepool-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
