//! What the watches have shown of the cluster, at one moment. Cloning one is cheap.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;
use serde_json::Value;

use super::abridge;
use crate::api::{Enforcement, Kind, Pool};
use crate::node::{Health, Node};
use crate::policy::{Catalog, Offer, Policy};
use crate::raw::{
    Json, Meta,
    keys::{self, POD_SECURITY_LABEL},
};

/// They quote the names of finalizers, which users choose.
const MAX_OBSTACLES: usize = 2000;

/// The workloads of one namespace, by kind and name.
pub type Workloads = BTreeMap<(Kind, String), Arc<Entry>>;

/// The catalog, the workloads and the namespaces at one moment.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub catalog: Arc<Catalog>,
    /// By namespace: everything in pools' namespaces, and the members of sandboxes.
    pub workloads: BTreeMap<String, Arc<Workloads>>,
    /// The namespaces where the webhook is on, and those that are to join a pool or are leaving one.
    pub namespaces: Arc<BTreeMap<String, Namespace>>,
    /// Pools' namespaces whose workloads have not all been listed yet.
    pub unlisted: BTreeSet<(Kind, String)>,
    pub has_kubevirt: bool,
}

/// A node, with what only the watcher can know of it.
#[derive(Clone, Debug)]
pub struct Entry {
    pub node: Node,
    /// When it first appeared. It orders nodes that were created within one second.
    pub seen: Timestamp,
    /// When its heartbeat last changed, by our own clock: a client's clock is never trusted.
    pub renewed: Timestamp,
    /// Since when [`Node::is_provisioned`] has held, if it does.
    pub furnished: Option<Timestamp>,
    /// Since when it has been [`crate::node::Health::Troubled`], if it is.
    pub troubled: Option<Timestamp>,
    pub helper: Option<Helper>,
    /// Whether `node` lacks some of what its object says. It is enough to decide on, but not to copy from.
    pub abridged: bool,
    /// Its user's groups as JSON, if they are so many that `node` has only those that a quota names. Records share it.
    pub all_groups: Option<Arc<str>>,
}

impl Entry {
    /// The cause of its trouble, once that has lasted too long to pass.
    pub fn lasting_trouble(&self, now: Timestamp) -> Option<&str> {
        let Health::Troubled { cause, patience } = &self.node.health else { return None };
        (now >= patience.after(self.troubled?)).then_some(cause)
    }
}

/// A pod of KubeVirt's, which is not a workload of its own.
#[derive(Clone, Debug)]
pub struct Helper {
    /// The leased VM that it runs.
    pub of: Option<String>,
}

/// A namespace that concerns us.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Namespace {
    pub uid: String,
    /// Empty while the webhook is off there.
    pub pool: String,
    /// The UID of the sandbox that it was made for.
    pub sandbox: Option<String>,
    /// While it terminates: what holds it up, if anything does yet.
    pub terminating: Option<String>,
    /// Whether Kubernetes' own Pod Security check may be on.
    pub checks_pod_security: bool,
    /// See [`keys::SEAL`].
    pub seal: Option<String>,
    /// See [`keys::PRIVATE`].
    pub private: bool,
    /// See [`keys::JOINED`].
    pub joined: bool,
    /// What [`Catalog::selecting`] said when the namespace was last listed or changed.
    pub selected_by: Vec<String>,
}

impl Namespace {
    /// Reads a stored Namespace.
    pub fn read(object: &Value) -> Self {
        let obstacles = object["status"]["conditions"].items().iter().filter(|condition| condition["status"] == "True");
        let mut obstacles = obstacles.map(|condition| condition["message"].text()).collect::<Vec<_>>().join("; ");
        abridge::clip(&mut obstacles, MAX_OBSTACLES);
        Self {
            uid: object.uid().to_owned(),
            pool: object.label(keys::POOL).unwrap_or_default().to_owned(),
            sandbox: object.label(keys::SANDBOX).map(str::to_owned),
            checks_pod_security: object.label(POD_SECURITY_LABEL) != Some("privileged"),
            seal: object["metadata"]["labels"][keys::SEAL].some_text().map(str::to_owned),
            private: object.label(keys::PRIVATE).is_some(),
            joined: object.label(keys::JOINED).is_some(),
            selected_by: Vec::new(),
            terminating: object.is_deleting().then_some(obstacles),
        }
    }

    /// The name of the pool that it has joined.
    pub fn joined_pool(&self) -> Option<&str> {
        Some(self.pool.as_str()).filter(|pool| self.joined && !pool.is_empty() && self.sandbox.is_none())
    }

    /// Whether it has left its pool, and is still to be put back as it was.
    pub fn is_leaving(&self) -> bool {
        self.joined && self.pool.is_empty()
    }
}

impl Snapshot {
    /// The workload of this kind and name.
    pub fn entry(&self, kind: Kind, namespace: &str, name: &str) -> Option<&Entry> {
        self.workloads.get(namespace)?.get(&(kind, name.to_owned())).map(Arc::as_ref)
    }

    /// Every workload, KubeVirt's pods included.
    pub fn entries(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.workloads.values().flat_map(|workloads| workloads.values())
    }

    /// The workloads of a namespace, without KubeVirt's pods.
    pub fn entries_in<'a>(&'a self, namespace: &str) -> impl Iterator<Item = &'a Entry> + use<'a> {
        let entries = self.workloads.get(namespace).into_iter().flat_map(|workloads| workloads.values());
        entries.map(Arc::as_ref).filter(|entry| entry.helper.is_none())
    }

    /// The workloads of every namespace that a pool governs, without KubeVirt's pods.
    pub fn workloads_of<'a>(&'a self, pool: &'a Pool) -> impl Iterator<Item = &'a Arc<Entry>> {
        let namespaces = self.catalog.namespaces_of(pool).filter_map(|namespace| self.workloads.get(namespace));
        namespaces.flat_map(|workloads| workloads.values()).filter(|entry| entry.helper.is_none())
    }

    /// Whether the pool's namespace lacks the Pod Security label that its privileged labels need.
    pub fn refuses_privileged_labels(&self, policy: &Policy) -> bool {
        self.namespaces.get(policy.pool.namespace()).is_some_and(|namespace| namespace.checks_pod_security)
            && policy.pool.spec.enforcement == Enforcement::Enforce
            && policy.offers().any(Offer::is_privileged)
    }

    /// Whether every workload of a pool's namespace is known.
    pub fn is_listed(&self, namespace: &str) -> bool {
        !self.unlisted.iter().any(|(_, unlisted)| unlisted == namespace)
    }
}
