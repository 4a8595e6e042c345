# Sends KubeVirt's subresource API to the stand-in. The lab fills in the capitals.
apiVersion: v1
kind: Service
metadata: {name: virt-api, namespace: kubevirt}
spec:
  ports: [{name: https, port: 443}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: virt-api
  namespace: kubevirt
  labels: {kubernetes.io/service-name: virt-api}
addressType: IPv4
endpoints: [{addresses: [NODE_IP], conditions: {ready: true}}]
ports: [{name: https, port: VIRT_API_PORT}]
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.subresources.kubevirt.io}
spec:
  group: subresources.kubevirt.io
  version: v1
  groupPriorityMinimum: 1000
  versionPriority: 15
  service: {name: virt-api, namespace: kubevirt}
  caBundle: CA_BUNDLE
