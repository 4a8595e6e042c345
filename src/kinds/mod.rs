//! What differs between a pod, a VM and a sandbox: bare form, injection, charge, gate and health.

pub mod pod;
pub mod sandbox;
pub mod vm;

use kube::core::ApiResource;

use crate::{Span, keys, object};

/// The Kubernetes object that a node is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    #[default]
    Pod,
    Vm,
    Sandbox,
}

/// What a user gets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum NodeType {
    #[default]
    Pod,
    /// A pod in a namespace of its own.
    IsolatedPod,
    Namespace,
    Vm,
    Cluster,
}

impl Kind {
    pub const ALL: [Self; 3] = [Self::Pod, Self::Vm, Self::Sandbox];

    pub fn api_version(self) -> &'static str {
        match self {
            Self::Pod => "v1",
            Self::Vm => "kubevirt.io/v1",
            Self::Sandbox => keys::API_VERSION,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Pod => "Pod",
            Self::Vm => "VirtualMachine",
            Self::Sandbox => "NodeSandbox",
        }
    }

    pub fn resource(self) -> ApiResource {
        object::resource(self.api_version(), self.name())
    }

    /// How the names of the things that the keeper makes for such a node begin. Users may not use these.
    pub fn furniture_prefix(self) -> &'static str {
        match self {
            Self::Pod => "nodepool-pod-",
            Self::Vm => "nodepool-vm-",
            Self::Sandbox => "nodepool-sandbox-",
        }
    }

    /// The name of the Role, RoleBinding, ServiceAccount, Secret and Service of the node `id`.
    pub fn furniture(self, id: &str) -> String {
        format!("{}{id}", self.furniture_prefix())
    }
}

impl NodeType {
    pub fn kind(self) -> Kind {
        match self {
            Self::Pod => Kind::Pod,
            Self::Vm => Kind::Vm,
            Self::IsolatedPod | Self::Namespace | Self::Cluster => Kind::Sandbox,
        }
    }

    /// The word that `list` shows.
    pub fn name(self) -> &'static str {
        match self {
            Self::Pod | Self::IsolatedPod => "pod",
            Self::Namespace => "namespace",
            Self::Vm => "vm",
            Self::Cluster => "cluster",
        }
    }

    /// The launch timeout, for pools that set none.
    pub fn launch_timeout(self) -> Span {
        match self {
            Self::Pod | Self::IsolatedPod | Self::Namespace => Span::minutes(5),
            Self::Vm => Span::minutes(10),
            Self::Cluster => Span::minutes(20),
        }
    }
}
