//! The snapshot as watches keep it up to date, with the running totals that admission reads.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use jiff::Timestamp;
use serde_json::Value;

use super::{
    abridge,
    reservations::{self, Reservations},
};
use crate::api::{Kind, User};
use crate::kind::vm;
use crate::node::{Health, Node, Tenure};
use crate::policy::{Catalog, Shortfall, Usage, usage};
use crate::raw::{Json, Meta, keys};
use crate::state::{Entry, Helper, Namespace, Snapshot};
use crate::values::Amounts;

/// One replica's view of the cluster.
#[derive(Default)]
pub struct Index {
    snapshot: Snapshot,
    /// What is running or about to: open gates, and gates that the keeper has yet to look at. Warm nodes give way, so
    /// they are left out.
    taken: Usage,
    reservations: Reservations,
    /// How many workloads are at their gates, by their pool's own namespace and their user.
    queues: HashMap<(String, Option<String>), u32>,
    /// Each [`Entry::all_groups`], once.
    group_lists: HashSet<Arc<str>>,
    /// From a sandbox's own namespace to the namespace and name of the sandbox.
    sandboxes: HashMap<String, (String, String)>,
    /// Those that have not been taken yet, if anyone takes them.
    changes: Option<Vec<Change>>,
}

/// A record that was replaced by a later one of the same object, or removed.
pub struct Change {
    pub old: Arc<Entry>,
    pub new: Option<Arc<Entry>>,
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

/// Whether there is room for a claim.
#[derive(Debug, PartialEq, Eq)]
pub enum Room {
    Free,
    /// There is none if the workloads that were just admitted come to exist. The watch will soon tell.
    Contested(Vec<Shortfall>),
    /// Workloads that exist have it.
    Taken(Vec<Shortfall>),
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

    /// The changes since the last call. They are recorded from the first call on.
    pub fn take_changes(&mut self) -> Vec<Change> {
        self.changes.replace(Vec::new()).unwrap_or_default()
    }

    fn record(&mut self, old: Option<Arc<Entry>>, new: Option<&Arc<Entry>>) {
        if let Some((changes, old)) = self.changes.as_mut().zip(old) {
            changes.push(Change { old, new: new.cloned() });
        }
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

    /// Whether an object of this kind could matter in this namespace. Any other need not even be read.
    pub fn governs(&self, kind: Kind, namespace: &str) -> bool {
        kind == Kind::Sandbox || self.catalog().pool_in(namespace).is_some() || self.sandboxes.contains_key(namespace)
    }

    /// How many of a user's workloads are at their gates in the pool of a namespace; with no user, how many that are
    /// nobody's.
    pub fn queued(&self, namespace: &str, user: Option<&str>) -> u32 {
        self.queues.get(&queue(self.catalog(), namespace, user)).copied().unwrap_or(0)
    }

    /// Changes pools or quotas. A namespace that is new to the catalog counts as unlisted until [`Index::mark_listed`].
    pub fn edit_catalog(&mut self, edit: impl FnOnce(&mut Catalog)) {
        let before = Arc::clone(&self.snapshot.catalog);
        let catalog = Arc::make_mut(&mut self.snapshot.catalog);
        edit(catalog);
        catalog.keep_marks_of(&before);
        let after = Arc::clone(&self.snapshot.catalog);
        let specs = |catalog: &Catalog| {
            catalog.quotas.iter().map(|(name, quota)| (name.clone(), quota.spec.clone())).collect::<Vec<_>>()
        };
        let (old, new) = (governed(&before), governed(&after));
        if old == new && specs(&before) == specs(&after) {
            return;
        }
        for (_, namespace) in new.iter().filter(|(_, namespace)| before.pool_in(namespace).is_none()) {
            self.snapshot.unlisted.extend([Kind::Pod, Kind::Vm].map(|kind| (kind, (*namespace).to_owned())));
        }
        self.snapshot.unlisted.retain(|(_, namespace)| after.pool_in(namespace).is_some());
        for (_, namespace) in old.iter().filter(|(_, namespace)| after.pool_in(namespace).is_none()) {
            self.forget_workloads_in(namespace);
        }
        self.choose_groups_anew();
        self.recount();
    }

    /// Sandboxes stay, since their finalizers need the keeper.
    fn forget_workloads_in(&mut self, namespace: &str) {
        let workloads = self.snapshot.workloads.get(namespace).cloned().unwrap_or_default();
        for (kind, name) in workloads.keys().filter(|(kind, _)| *kind != Kind::Sandbox) {
            self.remove(*kind, namespace, name);
        }
    }

    fn recount(&mut self) {
        (self.taken, self.queues, self.reservations) = Default::default();
        for entry in self.snapshot.entries() {
            count(&mut self.taken, &self.snapshot.catalog, entry, Usage::add);
            if let Some(queue) = queue_of(&self.snapshot.catalog, &entry.node) {
                *self.queues.entry(queue).or_default() += 1;
            }
        }
    }

    /// A quota may have come to name another group.
    fn choose_groups_anew(&mut self) {
        let Snapshot { workloads, catalog, .. } = &mut self.snapshot;
        let counted =
            |list: &str| abridge::counted_groups(&serde_json::from_str::<Vec<_>>(list).unwrap_or_default(), catalog);
        let chosen: HashMap<_, _> = self.group_lists.iter().map(|list| (list, counted(list))).collect();
        for workloads in workloads.values_mut().filter(|_| !chosen.is_empty()) {
            for entry in Arc::make_mut(workloads).values_mut() {
                if let Some(groups) = entry.all_groups.as_ref().and_then(|list| chosen.get(list))
                    && let Some(user) = &mut Arc::make_mut(entry).node.user
                {
                    *user =
                        User { username: user.username.clone(), groups: groups.clone() }.acting_for(user.acts_for());
                }
            }
        }
    }

    /// Notes that every workload of this kind in these namespaces has been applied.
    pub fn mark_listed(&mut self, kind: Kind, listed: impl Fn(&str) -> bool) {
        self.snapshot.unlisted.retain(|(of, namespace)| *of != kind || !listed(namespace));
    }

    /// Notes whether the cluster serves VirtualMachines.
    pub fn set_kubevirt(&mut self, installed: bool) {
        self.snapshot.has_kubevirt = installed;
    }

    /// Changes any number of namespaces.
    pub fn edit_namespaces(&mut self, edit: impl FnOnce(&mut BTreeMap<String, Namespace>)) {
        let joined = |all: &BTreeMap<String, Namespace>| {
            all.iter().filter(|(_, it)| it.joined).map(|(name, _)| name.clone()).collect::<Vec<_>>()
        };
        let before = joined(&self.snapshot.namespaces);
        edit(Arc::make_mut(&mut self.snapshot.namespaces));
        for name in before.into_iter().chain(joined(&self.snapshot.namespaces)) {
            self.follow_namespace(&name);
        }
    }

    /// Records a Namespace if it concerns us, and else forgets it. Returns whether it does.
    pub fn apply_namespace(&mut self, object: &Value) -> bool {
        let namespace = Namespace { selected_by: self.catalog().selecting(object), ..Namespace::read(object) };
        let concerns_us = object.label(keys::POOL).is_some() || namespace.joined || !namespace.selected_by.is_empty();
        self.put_namespace(object.name(), concerns_us.then_some(namespace));
        concerns_us
    }

    /// Records a namespace, or forgets it. Returns whether that changed anything.
    pub fn put_namespace(&mut self, name: &str, namespace: Option<Namespace>) -> bool {
        if self.snapshot.namespaces.get(name) == namespace.as_ref() {
            return false;
        }
        let all = Arc::make_mut(&mut self.snapshot.namespaces);
        match namespace {
            Some(namespace) => all.insert(name.to_owned(), namespace),
            None => all.remove(name),
        };
        self.follow_namespace(name);
        true
    }

    /// Takes a namespace into the pool that it has joined, or out. Some runners make one for every job, so this costs
    /// no more than its own workloads do, unless it moves between pools.
    fn follow_namespace(&mut self, name: &str) {
        let pool = self.snapshot.namespaces.get(name).and_then(Namespace::joined_pool).map(str::to_owned);
        if self.catalog().marked(name) == pool.as_deref() {
            return;
        }
        let catalog = Arc::clone(&self.snapshot.catalog);
        let was_governed = catalog.pool_in(name).is_some();
        let is_governed = catalog.owner_of(name).or_else(|| catalog.pool(pool.as_deref()?)).is_some();
        self.reservations.cancel(&catalog, |claim| claim.namespace == name);
        drop(catalog);
        if was_governed && !is_governed {
            self.forget_workloads_in(name);
            self.snapshot.unlisted.retain(|(_, unlisted)| unlisted != name);
        } else if is_governed && !was_governed {
            self.snapshot.unlisted.extend([Kind::Pod, Kind::Vm].map(|kind| (kind, name.to_owned())));
        }
        Arc::make_mut(&mut self.snapshot.catalog).mark(name, pool.as_deref());
        if self.snapshot.workloads.contains_key(name) {
            self.recount();
        }
    }

    /// Records a workload, if it is any of our business. Returns whether it was. A sandbox must come before its members.
    pub fn apply(&mut self, kind: Kind, object: &Value, now: Timestamp) -> bool {
        let namespace = object.namespace();
        let is_member = || self.sandbox_of(namespace).is_some_and(|it| object.label(keys::SANDBOX) == Some(&it.uid));
        if kind != Kind::Sandbox && self.catalog().pool_in(namespace).is_none() && !is_member() {
            return false;
        }
        let mut node = Node::read(kind, object);
        if kind != Kind::Sandbox && self.catalog().is_joined(namespace) {
            // Nothing is leased there. What says otherwise was written before the namespace joined.
            (node.tenure, node.ticket, node.pool_uid) = (Tenure::Plain, None, None);
        }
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
    pub fn put(&mut self, mut node: Node, helper: Option<Helper>, now: Timestamp) {
        let (kind, catalog) = (node.kind(), Arc::clone(&self.snapshot.catalog));
        if self.snapshot.entry(kind, &node.namespace, &node.id).is_some_and(|old| old.node.uid != node.uid) {
            self.remove(kind, &node.namespace, &node.id);
        }
        let old = self.take(kind, &node.namespace, &node.id);
        let same = |claim: &Claim| claim.name == node.id && claim.namespace == node.namespace && claim.kind == kind;
        self.reservations.cancel(&catalog, same);
        let all_groups = node.user.as_mut().and_then(|user| self.set_groups_aside(user));
        let abridged = abridge::node(&mut node, &catalog) || all_groups.is_some();
        if let Some(queue) = queue_of(&catalog, &node) {
            *self.queues.entry(queue).or_default() += 1;
        }
        if kind == Kind::Sandbox {
            self.sandboxes.insert(node.work_namespace(), (node.namespace.clone(), node.id.clone()));
        }
        let seen = old.as_ref().map_or(now, |old| old.seen);
        let furnished = node.is_provisioned().then(|| old.as_ref().and_then(|old| old.furnished).unwrap_or(now));
        let troubled = matches!(node.health, Health::Troubled { .. })
            .then(|| old.as_ref().and_then(|old| old.troubled).unwrap_or(now));
        let renewed = old.as_ref().filter(|old| old.node.heartbeat == node.heartbeat).map_or(now, |old| old.renewed);
        let entry = Arc::new(Entry { node, seen, renewed, furnished, troubled, helper, abridged, all_groups });
        self.record(old, Some(&entry));
        count(&mut self.taken, &catalog, &entry, Usage::add);
        let workloads = self.snapshot.workloads.entry(entry.node.namespace.clone()).or_default();
        Arc::make_mut(workloads).insert((kind, entry.node.id.clone()), entry);
    }

    /// Leaves a user of many groups those that a quota names, and returns the list that their records share.
    fn set_groups_aside(&mut self, user: &mut User) -> Option<Arc<str>> {
        if !abridge::is_large(&user.groups) {
            return None;
        }
        let list = abridge::stamped_groups(&user.groups, self.catalog());
        user.groups = abridge::counted_groups(&user.groups, self.catalog());
        if !self.group_lists.contains(list.as_str()) {
            self.group_lists.retain(|list| Arc::strong_count(list) > 1);
            self.group_lists.insert(list.as_str().into());
        }
        self.group_lists.get(list.as_str()).cloned()
    }

    /// Forgets a workload, and a sandbox's members with it. Returns its record.
    pub fn remove(&mut self, kind: Kind, namespace: &str, name: &str) -> Option<Arc<Entry>> {
        let entry = self.take(kind, namespace, name)?;
        self.record(Some(Arc::clone(&entry)), None);
        let home = entry.node.work_namespace();
        if kind == Kind::Sandbox && self.catalog().pool_in(&home).is_none() {
            self.forget_workloads_in(&home);
        }
        Some(entry)
    }

    fn take(&mut self, kind: Kind, namespace: &str, name: &str) -> Option<Arc<Entry>> {
        let workloads = Arc::make_mut(self.snapshot.workloads.get_mut(namespace)?);
        let entry = workloads.remove(&(kind, name.to_owned()))?;
        if workloads.is_empty() {
            self.snapshot.workloads.remove(namespace);
        }
        if kind == Kind::Sandbox {
            self.sandboxes.remove(&entry.node.work_namespace());
        }
        if let Some(queue) = queue_of(&self.snapshot.catalog, &entry.node)
            && let Some(length) = self.queues.remove(&queue).filter(|length| *length > 1)
        {
            self.queues.insert(queue, length - 1);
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

    /// Where a claim does not fit now, reservations included. If it fits and is to be `kept`, its room is reserved.
    pub fn claim(&mut self, claim: Claim, kept: bool, now: Timestamp) -> Vec<Shortfall> {
        match self.find_room(claim, kept, now) {
            Room::Free => Vec::new(),
            Room::Contested(short) | Room::Taken(short) => short,
        }
    }

    /// As [`Index::claim`], but it tells what is known from what is only expected.
    pub fn find_room(&mut self, claim: Claim, kept: bool, now: Timestamp) -> Room {
        let catalog = Arc::clone(&self.snapshot.catalog);
        self.reservations.expire(&catalog, now);
        let limits = reservations::limits(&claim, &catalog);
        let short = self.taken.shortfalls(&limits, &claim.charge);
        if !short.is_empty() {
            return Room::Taken(short);
        }
        let mut contested = Vec::new();
        for usage::Limit { scope, amounts } in &limits {
            for (resource, asked) in claim.charge.positive() {
                let used = self.taken.of(scope, resource) + self.reservations.usage.of(scope, resource);
                if let Some(&limit) = amounts.get(resource).filter(|limit| used + asked > **limit) {
                    contested.push(Shortfall { scope: scope.clone(), resource: resource.into(), asked, used, limit });
                }
            }
        }
        if !contested.is_empty() {
            return Room::Contested(contested);
        }
        // A second create of one name will fail, and must take nothing.
        if kept && !limits.is_empty() && self.snapshot.entry(claim.kind, &claim.namespace, &claim.name).is_none() {
            self.reservations.add(claim, &catalog, now);
        }
        Room::Free
    }
}

/// Each pool's name, with each namespace that it governs.
fn governed(catalog: &Catalog) -> Vec<(&str, &str)> {
    let pools = catalog.pools().map(|policy| &policy.pool);
    pools.flat_map(|pool| catalog.namespaces_of(pool).map(|namespace| (pool.name(), namespace))).collect()
}

fn queue(catalog: &Catalog, namespace: &str, user: Option<&str>) -> (String, Option<String>) {
    let own = catalog.pool_in(namespace).map_or(namespace, |policy| policy.pool.namespace());
    (own.to_owned(), user.map(str::to_owned))
}

/// One that is being deleted still counts, since a finalizer can keep it for ever.
fn queue_of(catalog: &Catalog, node: &Node) -> Option<(String, Option<String>)> {
    let user = node.user.as_ref().map(|user| user.username.as_str());
    (node.gated && node.tenure != Tenure::Warm).then(|| queue(catalog, &node.namespace, user))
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
