# This folder is the chart, so that its templates read base/ itself and there is no second copy.
apiVersion: v2
name: nodepool
description: Disposable pods, namespaces, VMs and clusters by label, under policy and quota
version: 0.2.0
appVersion: 0.2.0
