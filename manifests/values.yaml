# The webhook's image, as REGISTRY/NAME:TAG. None is published: docs/install.md says how to build one.
image: ""
imagePullPolicy: IfNotPresent
# As in a pod: [{name: SECRET}], of Secrets in nodepool-system.
imagePullSecrets: []
replicas: 2
# Merged over those of base/deployment.yaml.
resources: {}

# As in a pod. Constraints given here replace the spread over hosts.
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []
podLabels: {}
podAnnotations: {}

# Who may read Pools and PoolQuotas, as every user of a pool must: [{kind: Group, name: developers}]. Unset, an upgrade
# keeps those who may now, and a new install or `helm template` takes the group system:authenticated.
viewers: null

# For a control plane that cannot reach pods' addresses, as on EKS with an overlay network. Each replica then takes a
# machine of its own, on which both ports must be free.
hostNetwork: false
ports: {https: 8443, metrics: 8080}
# With hostNetwork: the address ranges that the keeper's calls to cluster nodes come from. With none, any address may
# ask a cluster's members how far their set-up has come.
keeperRanges: []

# More variables, as in a container. docs/operating.md lists the webhook's.
env: []

tls:
  # A Secret in nodepool-system with tls.crt, tls.key and ca.crt, such as cert-manager makes, for the name
  # nodepool-webhook.nodepool-system.svc. With none, the webhook makes and rotates its own certificate.
  secretName: ""

monitoring:
  # A PodMonitor and a PrometheusRule; these need the Prometheus operator.
  prometheus: false
  # The dashboard, in a ConfigMap that Grafana's sidecar finds.
  grafana: false
  # For the PodMonitor and the PrometheusRule, if Prometheus selects by label.
  labels: {}

# The launcher for Zuul. Its account, nodepool-zuul in nodepool-system, must be among a pool's users: see docs/migrating.md.
zuul:
  enabled: false
  # As HOST:PORT,HOST:PORT, and then Zuul's /CHROOT if it has one.
  zookeeper: ""
  # A Secret in nodepool-system with ca.crt, tls.crt and tls.key, for a client of that ZooKeeper.
  secretName: ""
  replicas: 2
  # More flags of `kubectl nodepool zuul`, such as --pool=ci or --credentials-server=URL.
  args: []
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 256Mi}
