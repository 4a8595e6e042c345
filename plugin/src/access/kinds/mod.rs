//! How each type of node is entered. A new type is a file here and a line in [`entrance`].

mod cluster;
mod namespace;
mod pod;
mod vm;

use anyhow::Result;
use nodepool::api::{Member, NodeType};
use nodepool::node::Node;

use super::{pod_exec::Container, tunnel::Port};
use crate::cluster::Url;
use crate::nodes::Handle;

/// All that the commands know of a type of node. No field has a default, so a new type cannot leave one out.
pub struct Entrance {
    /// How `exec`, `cp` and Ansible run commands on it.
    pub login: Login,
    /// The log that the API server keeps, of a container or else the main one. With none, `logs` reads the journal.
    pub log: Option<fn(&Handle, Option<String>) -> Url>,
    /// One of its ports, given `--member`.
    pub port: fn(&Handle, Option<&str>, u16) -> Result<Port>,
    /// Whom its kubeconfig acts as.
    pub identity: Identity,
    /// The API that it is leased for. With one, `run` starts its command here with a kubeconfig, and not on the node.
    pub api: Option<Api>,
    /// Whether it is several machines, which can be scaled and are each a host to Ansible.
    pub has_members: bool,
}

/// A way to run commands on a node.
pub enum Login {
    /// Kubernetes' exec, in the container that this finds, given `--member`.
    Exec(fn(&Handle, Option<&str>) -> Result<Container>),
    /// SSH to its port 22, with the keys in its Secret.
    Ssh,
    /// It has no machine.
    None,
}

/// Where a node's credentials come from.
pub enum Identity {
    /// A ServiceAccount that the keeper makes once it is asked to.
    OnDemand,
    /// The ServiceAccount that its own namespace has from the start.
    Sandbox,
    /// The kubeconfig in its Secret.
    Stored,
}

/// A Kubernetes API that a node gives its holder.
pub struct Api {
    /// The node's port that serves it; with none, the caller's own API server does.
    pub port: Option<u16>,
    /// Something that the node's credentials may read, to show that they work.
    pub probe: fn(&Node) -> Url,
}

/// The table of types.
pub fn entrance(node: &Node) -> &'static Entrance {
    match node.r#type {
        NodeType::Pod => &pod::PLAIN,
        NodeType::IsolatedPod => &pod::ISOLATED,
        NodeType::Namespace => &namespace::ENTRANCE,
        NodeType::Vm => &vm::ENTRANCE,
        NodeType::Cluster => &cluster::ENTRANCE,
    }
}

/// The members that a node has so far, control plane first; `None` if its type has none.
pub fn members(node: &Node) -> Option<&[Member]> {
    Some(&node.sandbox.as_ref().filter(|_| entrance(node).has_members)?.status.members)
}
