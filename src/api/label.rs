//! A label: one kind of node that a pool offers.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::{ClusterLabel, Subject, VmLabel};
use crate::api::NodeType;
use crate::values::{Amounts, Quantity, Span};

/// A piece of a Kubernetes or KubeVirt object, kept as written. The webhook checks it, not the CRD.
pub type Fragment = Map<String, Value>;

api_enum! { pub enum PullPolicy { IfNotPresent, Always, Never } }
api_enum! { pub enum Day { Mon, Tue, Wed, Thu, Fri, Sat, Sun } }

api_struct! {
    /// Exactly one of `pod`, `namespace`, `vm` and `cluster` must be set.
    pub struct Label {
        /// What users ask for.
        pub name: String,
        /// A line for `kubectl nodepool labels`.
        pub description: String,
        /// Who may use this label, if not all of the pool's users. A Secret, ServiceAccount or claim that only such labels name is for their users alone.
        pub users: Vec<Subject>,
        /// How many warm nodes to keep.
        pub min_ready: u32,
        /// With this above `minReady`, the stock grows up to it with demand: to the most requests in any one launch time of the last hour.
        pub max_ready: Option<u32>,
        /// Hours of the week with another `minReady`. Where they overlap, the highest counts.
        pub schedule: Vec<Hours>,
        /// Warm nodes older than this are replaced. Default: never.
        pub max_ready_age: Option<Span>,
        /// A request is the label's, else the pool's default. A limit is the label's, else the pool's default, else the request. Zero cancels a default. For a namespace, the envelope of all that runs inside.
        pub resources: Resources,
        /// Charged to quota, but never put on the workload.
        pub extra_resources: Amounts,
        /// Kubernetes labels for the node.
        pub labels: BTreeMap<String, String>,
        /// Kubernetes labels whose values are templates over the request, such as `{request.requestor}`.
        pub dynamic_labels: BTreeMap<String, String>,
        /// Annotations for the node.
        pub annotations: BTreeMap<String, String>,
        /// The Python interpreter that `inventory` names. Default: auto.
        pub python_path: Option<String>,
        /// The shell type that `inventory` names.
        pub shell_type: Option<String>,
        /// The node is a pod.
        pub pod: Option<PodLabel>,
        /// The node is an empty namespace.
        pub namespace: Option<NamespaceLabel>,
        /// The node is a KubeVirt virtual machine.
        pub vm: Option<VmLabel>,
        /// The node is a kubeadm cluster of virtual machines.
        pub cluster: Option<ClusterLabel>,
    }
}

api_struct! {
    pub struct Hours {
        /// The days on which they begin. Default: every day.
        pub days: Vec<Day>,
        /// When they begin, as HH:MM. Default: 00:00.
        pub from: Option<String>,
        /// When they end, as HH:MM: on the next day, unless it is after `from`. Default: 00:00.
        pub to: Option<String>,
        /// An IANA time zone, such as Europe/Berlin. Default: UTC.
        pub time_zone: Option<String>,
        /// How many warm nodes to keep at least.
        pub min_ready: u32,
    }
}

api_struct! {
    pub struct Resources {
        /// Requests, by resource name.
        pub requests: Amounts,
        /// Limits, by resource name.
        pub limits: Amounts,
    }
}

api_struct! {
    pub struct PodLabel {
        /// The container's image. Required, unless `spec` is given.
        pub image: String,
        /// When to pull the image. Default: IfNotPresent.
        pub image_pull_policy: Option<PullPolicy>,
        /// Secrets of the pool's namespace to pull with.
        pub image_pull_secrets: Vec<SecretName>,
        /// The container's command. Default: idle until released.
        pub command: Vec<String>,
        /// Arguments for `command`, or for the image's entrypoint.
        pub args: Vec<String>,
        /// Run the image's own command instead of idling.
        pub entrypoint: bool,
        /// Environment variables, as in a container.
        pub env: Vec<Fragment>,
        /// Run the container privileged. This makes the label's users root on the host.
        pub privileged: Option<bool>,
        /// Names or patterns (`svc-*`) of containers that run privileged, such as a Docker-in-Docker service in a runner's pod. No other may. This too makes the label's users root on the host.
        pub privileged_containers: Vec<String>,
        /// False runs the pod in a user namespace, where its root is not the host's.
        pub host_users: Option<bool>,
        /// Give the pod a namespace of its own.
        pub own_namespace: bool,
        /// As in a pod.
        pub node_selector: BTreeMap<String, String>,
        /// As in a pod.
        pub tolerations: Vec<Fragment>,
        /// As in a pod.
        pub scheduler_name: Option<String>,
        /// As in a pod.
        pub runtime_class_name: Option<String>,
        /// As in a pod.
        pub priority_class_name: Option<String>,
        /// As in a pod. A host path named here is granted to the label's users.
        pub volumes: Vec<Fragment>,
        /// As in a container.
        pub volume_mounts: Vec<Fragment>,
        /// As in a container. A request waits for it.
        pub readiness_probe: Option<Fragment>,
        /// A whole pod spec, instead of every field above but `ownNamespace` and `privilegedContainers`. Commands run in its first container. What it sets beyond the pool's Pod Security level is granted.
        pub spec: Option<Fragment>,
    }
}

api_struct! {
    pub struct SecretName {
        /// The Secret's name.
        pub name: String,
    }
}

api_struct! {
    pub struct NamespaceLabel {
        /// Secrets of the pool's namespace to copy in, for pulling images. The holder can read them.
        pub image_pull_secrets: Vec<SecretName>,
        /// How many pods the namespace may hold. Default: 50.
        pub max_pods: Option<u32>,
        /// How many Services it may hold. Default: 200.
        pub max_services: Option<u32>,
        /// How many of them may be load balancers. If set, it is charged as `services.loadbalancers`. Default: 4.
        pub max_load_balancers: Option<u32>,
        /// How many node ports they may take, load balancers' included. If set, it is charged as `services.nodeports`. Default: 32.
        pub max_node_ports: Option<u32>,
        /// How many PersistentVolumeClaims it may hold. Default: 100.
        pub max_claims: Option<u32>,
        /// How much storage they may request in all. If set, it is charged as `requests.storage`. Default: 1Ti.
        pub max_storage: Option<Quantity>,
        /// How many Ingresses it may hold. Default: 20.
        pub max_ingresses: Option<u32>,
        /// Patterns of the hosts that they may name, in which `{namespace}` stands for the node's: `*.{namespace}.ci.example.com`. Only `*` allows an Ingress of a class to serve every host. Default: none.
        pub ingress_hosts: Vec<String>,
        /// Keys or patterns of the annotations for controllers that they may have. Default: none.
        pub ingress_annotations: Vec<String>,
        /// The holder may write any NetworkPolicy, also one that lets other nodes in or lifts the cluster's limits on egress. Default: only those that let in the namespace's own pods.
        pub any_network_policy: bool,
        /// More rights for the holder, in other API groups. The keeper's account must have them too.
        pub rules: Vec<AccessRule>,
    }
}

api_struct! {
    pub struct AccessRule {
        /// As in a Role, but not `*`, the core group, or those of RBAC, networking and nodepool.
        pub api_groups: Vec<String>,
        /// As in a Role.
        pub resources: Vec<String>,
        /// As in a Role.
        pub verbs: Vec<String>,
    }
}

impl NamespaceLabel {
    /// What stands for the node's namespace in `ingressHosts`.
    pub const PLACEHOLDER: &str = "{namespace}";

    /// The bounds that can be charged, by their names in a ResourceQuota, each with its field.
    pub const CHARGED: [(&str, &str); 3] = [
        ("services.loadbalancers", "maxLoadBalancers"),
        ("services.nodeports", "maxNodePorts"),
        ("requests.storage", "maxStorage"),
    ];

    /// Those of [`Self::CHARGED`] that the label sets. A roomy default would fill a pool if it were charged.
    pub fn stated_bounds(&self) -> Amounts {
        let stated = [self.max_load_balancers.map(count), self.max_node_ports.map(count), self.max_storage];
        Self::CHARGED.into_iter().zip(stated).filter_map(|((name, _), most)| Some((name, most?))).collect()
    }

    /// What the namespace may hold, by the names of a ResourceQuota.
    pub fn bounds(&self) -> Amounts {
        let [(balancers, _), (ports, _), (storage, _)] = Self::CHARGED;
        let bounds = [
            ("pods", count(self.max_pods.unwrap_or(50))),
            ("services", count(self.max_services.unwrap_or(200))),
            (balancers, count(self.max_load_balancers.unwrap_or(4))),
            (ports, count(self.max_node_ports.unwrap_or(32))),
            ("count/ingresses.networking.k8s.io", count(self.max_ingresses.unwrap_or(20))),
            ("persistentvolumeclaims", count(self.max_claims.unwrap_or(100))),
            (storage, self.max_storage.or("1Ti".parse().ok()).unwrap_or_default()),
        ];
        bounds.into_iter().collect()
    }
}

fn count(count: u32) -> Quantity {
    Quantity::whole(count.into())
}

impl Label {
    /// The most warm nodes that it ever keeps.
    pub fn most_ready(&self) -> u32 {
        self.schedule.iter().map(|hours| hours.min_ready).chain(self.max_ready).fold(self.min_ready, u32::max)
    }

    /// What a user of this label gets.
    pub fn node_type(&self) -> NodeType {
        match self {
            Self { cluster: Some(_), .. } => NodeType::Cluster,
            Self { vm: Some(_), .. } => NodeType::Vm,
            Self { namespace: Some(_), .. } => NodeType::Namespace,
            Self { pod: Some(PodLabel { own_namespace: true, .. }), .. } => NodeType::IsolatedPod,
            _ => NodeType::Pod,
        }
    }
}
