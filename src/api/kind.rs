//! The table of kinds: the objects that a node can be, and what users get as one.

use kube::core::ApiResource;

use crate::raw::{keys, object};
use crate::values::Span;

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

struct Row {
    api_version: &'static str,
    name: &'static str,
    plural: &'static str,
    prefix: &'static str,
}

impl Kind {
    /// Every kind.
    pub const ALL: [Self; 3] = [Self::Pod, Self::Vm, Self::Sandbox];

    const fn row(self) -> Row {
        let (api_version, name, plural, prefix) = match self {
            Self::Pod => ("v1", "Pod", "pods", "nodepool-pod-"),
            Self::Vm => ("kubevirt.io/v1", "VirtualMachine", "virtualmachines", "nodepool-vm-"),
            Self::Sandbox => (keys::API_VERSION, "NodeSandbox", "nodesandboxes", "nodepool-sandbox-"),
        };
        Row { api_version, name, plural, prefix }
    }

    /// The kind that is served as this group's `plural`.
    pub fn served_as(group: &str, plural: &str) -> Option<Self> {
        let group_of = |row: Row| row.api_version.split_once('/').unwrap_or_default().0;
        Self::ALL.into_iter().find(|kind| kind.row().plural == plural && group_of(kind.row()) == group)
    }

    /// The object's `apiVersion`.
    pub fn api_version(self) -> &'static str {
        self.row().api_version
    }

    /// The object's `kind`.
    pub fn name(self) -> &'static str {
        self.row().name
    }

    /// Where such objects are served.
    pub fn resource(self) -> ApiResource {
        object::resource(self.api_version(), self.name())
    }

    /// How the names of a node's dependents, which the keeper makes for it, begin. Users may not use these.
    pub fn dependent_prefix(self) -> &'static str {
        self.row().prefix
    }

    /// The name of the Role, RoleBinding, ServiceAccount, Secret and Service of the node `id`.
    pub fn dependent_name(self, id: &str) -> String {
        format!("{}{id}", self.dependent_prefix())
    }
}

impl NodeType {
    /// The object that stands for such a node.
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
