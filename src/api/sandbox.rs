//! `NodeSandbox`: a node with a namespace of its own.

use super::{Custom, Spec};

/// A NodeSandbox, with its metadata and status.
pub type NodeSandbox = Custom<SandboxSpec>;

impl Spec for SandboxSpec {
    const KIND: &str = "NodeSandbox";
    type Status = SandboxStatus;
}

api_enum! { pub enum Phase { Building, Ready, Failed } }

api_struct! {
    /// A node with a namespace of its own: empty, with one pod, or with a cluster. The Kubernetes label nodepool.dev/label says which.
    pub struct SandboxSpec {
        /// How many workers a cluster should have. Default: its label's count.
        pub workers: Option<u32>,
    }
}

api_struct! {
    /// Written by the keeper alone.
    pub struct SandboxStatus {
        /// The sandbox's own namespace.
        pub namespace: String,
        /// Absent until the gate opens.
        pub phase: Option<Phase>,
        /// What it is waiting for, or why it failed.
        pub message: String,
        /// The pod's address, or the URL of the cluster's API.
        pub address: String,
        /// The machine that the pod or the control plane runs on.
        pub host: String,
        /// How many workers are charged to quota.
        pub workers: Option<u32>,
        /// A cluster's VMs, the control plane first.
        pub members: Vec<Member>,
    }
}

api_struct! {
    pub struct Member {
        /// The name of the VM in the sandbox's namespace, and of its Node in the cluster.
        pub name: String,
        /// Whether its Node is Ready.
        pub ready: bool,
    }
}
