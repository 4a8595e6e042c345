//! `Pool`: one namespace, its policy and limits, and the labels that it offers.

use std::collections::BTreeMap;

use serde_json::Value;
use wildmatch::WildMatch;

use super::{Custom, Label, NodeType, Resources, Selector, Spec, Subject, User};
use crate::values::{Amounts, Span};

/// A Pool, with its metadata and status.
pub type Pool = Custom<PoolSpec>;

/// The type of the condition that tells of the namespaces which a pool selects.
pub const SELECTING: &str = "Selecting";
/// The reason of the `Ready` condition of a pool that cannot have its own namespace.
pub const NAMESPACE_UNAVAILABLE: &str = "NamespaceUnavailable";

impl Spec for PoolSpec {
    const KIND: &str = "Pool";
    type Status = PoolStatus;
}

api_enum! { pub enum WhenFull { Deny, Queue } }
api_enum! { pub enum Sharing { Priority, Fair } }
api_enum! { pub enum Enforcement { Enforce, Warn } }
api_enum! { pub enum PodSecurity { #[serde(rename = "baseline")] Baseline, #[serde(rename = "restricted")] Restricted } }

api_struct! {
    /// One namespace, its policy and limits, and the kinds of node that it offers.
    pub struct PoolSpec {
        /// The namespace of the pool's nodes; created if missing, and immutable. Default: the pool's name.
        pub namespace: Option<String>,
        /// The pool also governs the namespaces whose labels match, but binds no users and leases no nodes there. Default: none.
        pub namespace_selector: Option<Selector>,
        /// The value of the label nodepool_provider_name. Default: the pool's name.
        pub provider: Option<String>,
        /// The value of the label nodepool_pool_name. Default: the pool's name.
        pub pool_name: Option<String>,
        /// Among pools with the same label, lower is tried first. Default: 100.
        pub priority: Option<i32>,
        /// Who may request nodes. The keeper binds them in the namespace.
        pub users: Vec<Subject>,
        /// Who may use every label and act on anyone's node. Cluster admins may act on them too.
        pub admins: Vec<Subject>,
        /// The most that may be requested in total, by resource name; `nodes` counts workloads.
        pub limits: Amounts,
        /// What happens to a pod or VM that a user submits when there is no room. The plugin's requests queue. Default: Deny.
        pub when_full: WhenFull,
        /// Who gets the next room. Priority: the highest priority, then the oldest. Fair: tenants within their guarantees, then the one that has borrowed least. Default: Priority.
        pub sharing: Sharing,
        /// Lets a tenant take its guarantee back by ending borrowers' preemptible nodes; `{}` turns it on. Needs `sharing: Fair`. Default: off.
        pub reclaim: Option<Reclaim>,
        /// Shared accounts that may act for tenants.
        pub delegates: Vec<Delegate>,
        /// The key of a Kubernetes label by which a delegate's pod names its tenant.
        pub tenant_label: Option<String>,
        /// Warn gives workloads labels and warnings only: no gate, no denial, no changed resources. Default: Enforce.
        pub enforcement: Enforcement,
        /// The Pod Security Standard that pods must meet, apart from what their label grants. Default: baseline.
        pub pod_security: PodSecurity,
        /// Resources for containers and VMs that state none.
        pub defaults: Resources,
        /// The largest request or limit of any one workload.
        pub max_node: Amounts,
        /// Registries (`quay.io`, `quay.io/team`) or patterns (`*.example.com/ci/*`) that images must match. Default: any.
        pub allowed_images: Vec<String>,
        /// Names or patterns (`ci-*`) of the Secrets that workloads may name, beside their label's. `[]` allows none. Default: any.
        pub allowed_secrets: Option<Vec<String>>,
        /// The same for ServiceAccounts. `default` is always allowed.
        pub allowed_service_accounts: Option<Vec<String>>,
        /// The same for priority classes. Only a label can grant a system class.
        pub allowed_priority_classes: Option<Vec<String>>,
        /// The same for the taints that workloads may tolerate, each as KEY or KEY=VALUE.
        pub allowed_tolerations: Option<Vec<String>>,
        /// Only its creator and the admins may change, delete or enter a user's own pod or VM, as with a leased node. Default: false.
        pub private_workloads: bool,
        /// Secrets and ConfigMaps for the accounts of CI runners that make their own pods.
        pub runners: Vec<super::Runner>,
        /// Keys of Kubernetes labels that every workload must carry.
        pub required_labels: Vec<String>,
        /// How long nodes are kept.
        pub lease: Lease,
        /// The highest priority that a request may have; higher is served first. Default: 100.
        pub max_priority: Option<i32>,
        /// How many requested or warm nodes may be starting at once. Default: any number.
        pub max_launching: Option<u32>,
        /// How many workloads one holder may have waiting at their gates. Default: 2000.
        pub max_queued: Option<u32>,
        /// How many times in all the plugin tries to launch a request here. Default: 3.
        pub launch_retries: Option<u32>,
        /// How long a node may take to become ready. Default: 5m for pods and namespaces, 10m for VMs, 20m for clusters.
        pub launch_timeout: Option<Span>,
        /// Free-form facts about the pool's nodes, passed on by `inventory`.
        pub node_attributes: BTreeMap<String, Value>,
        /// The kinds of node on offer.
        pub labels: Vec<Label>,
    }
}

api_struct! {
    pub struct Reclaim {
        /// How long a request waits before anything is ended for it. Default: 2m.
        pub after: Option<Span>,
        /// How long a node runs before it may be chosen. Default: 5m.
        pub min_runtime: Option<Span>,
        /// How long a node runs on once it is chosen. Default: 30s.
        pub notice: Option<Span>,
    }
}

api_struct! {
    pub struct Delegate {
        /// The accounts.
        pub users: Vec<Subject>,
        /// Names or patterns (`team-*`) of the tenants that they may act for.
        pub tenants: Vec<String>,
    }
}

api_struct! {
    pub struct Lease {
        /// The lease of a node that asks for none. Default: 4h, or `max` if that is shorter.
        pub default: Option<Span>,
        /// The longest lease, extensions included. Default: 24h, or `default` if that is longer.
        pub max: Option<Span>,
        /// The longest that a node may stay on hold. Default: 72h.
        pub max_hold: Option<Span>,
        /// How long a node that died is kept for its logs. Default: 10m.
        pub keep_failed: Option<Span>,
    }
}

api_struct! {
    /// What the keeper last saw.
    pub struct PoolStatus {
        /// `Ready` is true once the pool's users can request nodes. `Selecting` is false while a selected namespace has a problem.
        pub conditions: Vec<Condition>,
        /// The pool's namespace.
        pub namespace: String,
        /// How many namespaces it governs by its namespaceSelector.
        pub joined_namespaces: Option<u32>,
        /// The sum over every workload whose gate is open and that has not finished.
        pub used: Amounts,
        /// How many workloads that is.
        pub nodes: Option<u32>,
        /// How many requests are waiting.
        pub queued: Option<u32>,
        /// Labels that have warm nodes or a problem.
        pub labels: Vec<LabelStatus>,
    }
}

api_struct! {
    pub struct Condition {
        /// `Ready` or `Selecting`.
        pub r#type: String,
        /// `True` or `False`.
        pub status: String,
        /// The cause, in one word.
        pub reason: String,
        /// The cause, and the way out.
        pub message: String,
        /// The generation of the pool that this is about.
        pub observed_generation: i64,
        /// When `status` last changed.
        pub last_transition_time: String,
    }
}

api_struct! {
    pub struct LabelStatus {
        /// The label.
        pub name: String,
        /// How many warm nodes are ready.
        pub ready: u32,
        /// Why nodes of this label cannot start, or why its warm nodes are of no use.
        pub problem: String,
    }
}

impl Pool {
    /// The namespace of its nodes.
    pub fn namespace(&self) -> &str {
        self.spec.namespace.as_deref().unwrap_or(self.name())
    }

    /// The value of the label `nodepool_provider_name`.
    pub fn provider(&self) -> &str {
        self.spec.provider.as_deref().unwrap_or(self.name())
    }

    /// Its place among pools with the same label; lower is tried first.
    pub fn priority(&self) -> i32 {
        self.spec.priority.unwrap_or(100)
    }

    /// The highest priority that a request may have.
    pub fn max_priority(&self) -> i32 {
        self.spec.max_priority.unwrap_or(100)
    }

    /// How many times in all a launch is tried.
    pub fn launch_attempts(&self) -> u32 {
        self.spec.launch_retries.unwrap_or(3).max(1)
    }

    /// How long a node of this type may take to become ready.
    pub fn launch_timeout(&self, node_type: NodeType) -> Span {
        self.spec.launch_timeout.unwrap_or(node_type.launch_timeout())
    }

    /// Whether `privateWorkloads` is in force. Under `Warn` nothing is denied.
    pub fn keeps_workloads_private(&self) -> bool {
        self.spec.private_workloads && self.spec.enforcement == Enforcement::Enforce
    }

    /// Whether `user` may act for the tenant of this name.
    pub fn delegates(&self, tenant: &str, user: &User) -> bool {
        let theirs = self.spec.delegates.iter().filter(|delegate| user.is_among(&delegate.users));
        theirs.flat_map(|delegate| &delegate.tenants).any(|pattern| WildMatch::new(pattern).matches(tenant))
    }

    /// The terms of reclaim, if it is in force.
    pub fn reclaim(&self) -> Option<&Reclaim> {
        self.spec.reclaim.as_ref().filter(|_| self.spec.sharing == Sharing::Fair)
    }

    /// The label of this name.
    pub fn label(&self, name: &str) -> Option<&Label> {
        self.spec.labels.iter().find(|label| label.name == name)
    }

    /// The status's `Ready` condition.
    pub fn ready_condition(&self) -> Option<&Condition> {
        self.condition("Ready")
    }

    /// The status's condition of this type.
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.status.conditions.iter().find(|condition| condition.r#type == kind)
    }

    /// Whether its users can request nodes.
    pub fn is_ready(&self) -> bool {
        !self.is_deleting() && self.ready_condition().is_some_and(|condition| condition.status == "True")
    }
}

impl Reclaim {
    /// How long a request waits before anything is ended for it.
    pub fn after(&self) -> Span {
        self.after.unwrap_or(Span::minutes(2))
    }

    /// How long a node runs before it may be chosen.
    pub fn min_runtime(&self) -> Span {
        self.min_runtime.unwrap_or(Span::minutes(5))
    }

    /// How long a node runs on once it is chosen.
    pub fn notice(&self) -> Span {
        self.notice.unwrap_or(Span(30))
    }
}

impl Lease {
    /// The lease of a node that asks for none.
    pub fn default_ttl(&self) -> Span {
        self.default.unwrap_or(Span::hours(4)).min(self.max_ttl())
    }

    /// The longest lease.
    pub fn max_ttl(&self) -> Span {
        self.max.unwrap_or(Span::hours(24).max(self.default.unwrap_or_default()))
    }

    /// The longest hold.
    pub fn longest_hold(&self) -> Span {
        self.max_hold.unwrap_or(Span::hours(72))
    }

    /// How long a node that died is kept.
    pub fn failed_kept(&self) -> Span {
        self.keep_failed.unwrap_or(Span::minutes(10))
    }
}
