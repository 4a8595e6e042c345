//! A label: one kind of node that a pool offers.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::{ClusterLabel, Subject, VmLabel};
use crate::api::NodeType;
use crate::values::{Amounts, Span};

/// A piece of a Kubernetes or KubeVirt object, kept as written. The webhook checks it, not the CRD.
pub type Fragment = Map<String, Value>;

api_enum! { pub enum PullPolicy { IfNotPresent, Always, Never } }

api_struct! {
    /// Exactly one of `pod`, `namespace`, `vm` and `cluster` must be set.
    pub struct Label {
        /// What users ask for.
        pub name: String,
        /// A line for `kubectl nodepool labels`.
        pub description: String,
        /// Who may use this label, if not all of the pool's users.
        pub users: Vec<Subject>,
        /// How many warm nodes to keep.
        pub min_ready: u32,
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
        /// A whole pod spec, instead of every field above but `ownNamespace`. Commands run in its first container. What it sets beyond the pool's Pod Security level is granted.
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
    }
}

impl Label {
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
