//! The snapshot as watches keep it up to date, with the running totals that admission reads.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    sync::Arc,
};

use jiff::Timestamp;
use serde_json::Value;

use crate::api::{Kind, User};
use crate::kind::vm;
use crate::node::{Health, Node, Tenure};
use crate::policy::{Catalog, Shortfall, Usage, usage};
use crate::raw::{Json, Meta, keys};
use crate::state::{Entry, Helper, Namespace, Snapshot};
use crate::values::{Amounts, Span};

/// How long room is kept for a workload that was admitted but has not appeared; its create may have failed after us.
const RESERVATION: Span = Span(5);

/// One replica's view of the cluster.
#[derive(Default)]
pub struct Index {
    snapshot: Snapshot,
    /// What is running or about to: open gates, gates that the keeper has yet to look at, and reservations. Warm nodes
    /// give way, so they are left out.
    taken: Usage,
    reservations: VecDeque<(Timestamp, Claim)>,
    /// From a sandbox's own namespace to the namespace and name of the sandbox.
    sandboxes: HashMap<String, (String, String)>,
}

/// The room that a new workload wants.
#[derive(Clone, Debug)]
pub struct Claim {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
    pub user: Option<User>,
    pub charge: Amounts,
}

impl Index {
    /// An index with no workloads yet.
    pub fn new(catalog: Catalog) -> Self {
        Self { snapshot: Snapshot { catalog: Arc::new(catalog), ..Snapshot::default() }, ..Self::default() }
    }

    /// What it holds now.
    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    /// The pools and quotas.
    pub fn catalog(&self) -> &Catalog {
        &self.snapshot.catalog
    }

    /// The sandbox whose own namespace this is.
    pub fn sandbox_of(&self, namespace: &str) -> Option<&Node> {
        let (home, name) = self.sandboxes.get(namespace)?;
        self.snapshot.entry(Kind::Sandbox, home, name).map(|entry| &entry.node)
    }

    /// Changes pools or quotas. A namespace that is new to the catalog counts as unlisted until [`Index::mark_listed`].
    pub fn edit_catalog(&mut self, edit: impl FnOnce(&mut Catalog)) {
        let before = Arc::clone(&self.snapshot.catalog);
        edit(Arc::make_mut(&mut self.snapshot.catalog));
        let after = Arc::clone(&self.snapshot.catalog);
        let namespaces = |catalog: &Catalog| {
            catalog
                .pools()
                .map(|policy| (policy.pool.name().to_owned(), policy.pool.namespace().to_owned()))
                .collect::<Vec<_>>()
        };
        let specs = |catalog: &Catalog| {
            catalog.quotas.iter().map(|(name, quota)| (name.clone(), quota.spec.clone())).collect::<Vec<_>>()
        };
        let (old, new) = (namespaces(&before), namespaces(&after));
        if old == new && specs(&before) == specs(&after) {
            return;
        }
        for (_, namespace) in new.iter().filter(|(_, namespace)| before.pool_in(namespace).is_none()) {
            self.snapshot.unlisted.extend([Kind::Pod, Kind::Vm].map(|kind| (kind, namespace.clone())));
        }
        self.snapshot.unlisted.retain(|(_, namespace)| after.pool_in(namespace).is_some());
        for (_, namespace) in old.iter().filter(|(_, namespace)| after.pool_in(namespace).is_none()) {
            // Sandboxes stay, since their finalizers need the keeper.
            self.retain(|node| node.namespace != *namespace || node.kind() == Kind::Sandbox);
        }
        self.taken = Usage::default();
        for entry in self.snapshot.entries() {
            count(&mut self.taken, &after, entry, Usage::add);
        }
        self.reservations.clear();
    }

    /// Notes that every workload of this kind in these namespaces has been applied.
    pub fn mark_listed(&mut self, kind: Kind, listed: impl Fn(&str) -> bool) {
        self.snapshot.unlisted.retain(|(of, namespace)| *of != kind || !listed(namespace));
    }

    /// Notes whether the cluster serves VirtualMachines.
    pub fn set_kubevirt(&mut self, installed: bool) {
        self.snapshot.has_kubevirt = installed;
    }

    /// Changes the namespaces where the webhook is on.
    pub fn edit_namespaces(&mut self, edit: impl FnOnce(&mut BTreeMap<String, Namespace>)) {
        edit(Arc::make_mut(&mut self.snapshot.namespaces));
    }

    /// Records a workload, if it is any of our business. Returns whether it was.
    pub fn apply(&mut self, kind: Kind, object: &Value, now: Timestamp) -> bool {
        let namespace = object.namespace();
        if kind != Kind::Sandbox && self.catalog().pool_in(namespace).is_none() && object.label(keys::SANDBOX).is_none()
        {
            return false;
        }
        let mut node = Node::read(kind, object);
        if kind == Kind::Vm && object.annotation(keys::EXTRA_CHARGE).is_none() {
            // It is older than its pool, so admission never stamped its instancetype's size.
            node.charge
                .add(&self.catalog().instancetype_size(namespace, &object["spec"]["instancetype"]).unwrap_or_default());
        }
        let helper = (kind == Kind::Pod && vm::is_helper_pod(object))
            .then(|| Helper { of: object.label(keys::NODE).map(str::to_owned) });
        self.put(node, helper, now);
        true
    }

    /// Records a workload that has been read already.
    pub fn put(&mut self, node: Node, helper: Option<Helper>, now: Timestamp) {
        let (kind, catalog) = (node.kind(), Arc::clone(&self.snapshot.catalog));
        let old = self.remove(kind, &node.namespace, &node.id).filter(|old| old.node.uid == node.uid);
        let same = |claim: &Claim| claim.name == node.id && claim.namespace == node.namespace && claim.kind == kind;
        while let Some(index) = self.reservations.iter().position(|(_, claim)| same(claim)) {
            self.unreserve(index);
        }
        if kind == Kind::Sandbox {
            self.sandboxes.insert(node.work_namespace(), (node.namespace.clone(), node.id.clone()));
        }
        let seen = old.as_ref().map_or(now, |old| old.seen);
        let furnished = node.is_provisioned().then(|| old.as_ref().and_then(|old| old.furnished).unwrap_or(now));
        let troubled = matches!(node.health, Health::Troubled { .. })
            .then(|| old.as_ref().and_then(|old| old.troubled).unwrap_or(now));
        let renewed = old.filter(|old| old.node.heartbeat == node.heartbeat).map_or(now, |old| old.renewed);
        let entry = Entry { node, seen, renewed, furnished, troubled, helper };
        count(&mut self.taken, &catalog, &entry, Usage::add);
        let workloads = self.snapshot.workloads.entry(entry.node.namespace.clone()).or_default();
        Arc::make_mut(workloads).insert((kind, entry.node.id.clone()), Arc::new(entry));
    }

    /// Forgets a workload, and returns its record.
    pub fn remove(&mut self, kind: Kind, namespace: &str, name: &str) -> Option<Arc<Entry>> {
        let workloads = Arc::make_mut(self.snapshot.workloads.get_mut(namespace)?);
        let entry = workloads.remove(&(kind, name.to_owned()))?;
        if workloads.is_empty() {
            self.snapshot.workloads.remove(namespace);
        }
        if kind == Kind::Sandbox {
            self.sandboxes.remove(&entry.node.work_namespace());
        }
        count(&mut self.taken, &self.snapshot.catalog, &entry, Usage::subtract);
        Some(entry)
    }

    /// Drops workloads, such as those that a new list no longer shows.
    pub fn retain(&mut self, keep: impl Fn(&Node) -> bool) {
        for gone in self.snapshot.entries().filter(|entry| !keep(&entry.node)).cloned().collect::<Vec<_>>() {
            self.remove(gone.node.kind(), &gone.node.namespace, &gone.node.id);
        }
    }

    /// Where a claim does not fit now. If it fits and is to be `kept`, its room is reserved.
    pub fn claim(&mut self, claim: Claim, kept: bool, now: Timestamp) -> Vec<Shortfall> {
        while self.reservations.front().is_some_and(|(until, _)| *until <= now) {
            self.unreserve(0);
        }
        let catalog = Arc::clone(&self.snapshot.catalog);
        let Some(policy) = catalog.pool_in(&claim.namespace) else { return Vec::new() };
        let limits = usage::limits(&catalog, &policy.pool, claim.user.as_ref());
        let short = self.taken.shortfalls(&limits, &claim.charge);
        // A second create of one name will fail, and must take nothing.
        let is_new = self.snapshot.entry(claim.kind, &claim.namespace, &claim.name).is_none();
        if short.is_empty() && kept && is_new {
            self.taken.add(&limits, &claim.charge);
            self.reservations.push_back((RESERVATION.after(now), claim));
        }
        short
    }

    fn unreserve(&mut self, index: usize) {
        let catalog = &self.snapshot.catalog;
        if let Some((_, claim)) = self.reservations.remove(index)
            && let Some(policy) = catalog.pool_in(&claim.namespace)
        {
            self.taken.subtract(&usage::limits(catalog, &policy.pool, claim.user.as_ref()), &claim.charge);
        }
    }
}

fn count(taken: &mut Usage, catalog: &Catalog, entry: &Entry, change: fn(&mut Usage, &[usage::Limit], &Amounts)) {
    let node = &entry.node;
    // A request's nodes queue, so they claim nothing until their gates open.
    let about_to_open = node.gated
        && node.other_gate.is_none()
        && node.waiting.is_none()
        && node.ticket.is_none()
        && node.failure.is_none()
        && !node.deleting;
    if entry.helper.is_none()
        && node.tenure != Tenure::Warm
        && (node.is_charged() || about_to_open)
        && let Some(policy) = catalog.pool_in(&node.namespace)
    {
        change(taken, &usage::limits(catalog, &policy.pool, node.user.as_ref()), &node.charge);
    }
}
