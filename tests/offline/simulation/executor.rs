//! A model of the process around `plan`: its caches, and its actions on their way to the model cluster.

use std::sync::Arc;

use jiff::Timestamp;
use nodepool::{
    api::PoolQuota,
    catalog::Catalog,
    index::Index,
    keeper::{self, Action, Chore, Ledger, Outcome, PoolStep, Receipt, Step},
    keys,
    kinds::{Kind, NodeType},
    node::Node,
    snapshot::{Namespace, Snapshot},
};
use serde_json::{Value, json};

use super::cluster::{CATALOG, Change, Cluster, WATCHES};

/// Far more than the longest chain of writes of which each follows from the last.
pub const MOST_ROUNDS: usize = 80;

/// A duty of the executor's that a test leaves out, to show that the checks notice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lapse {
    NoPreconditions,
    NoFence,
    NoLedger,
    /// A write that timed out is taken not to have happened.
    TrustsTimeouts,
}

pub struct Keeper {
    pub index: Index,
    pub ledger: Ledger,
    /// How much of each log it has seen.
    pub cursors: [usize; WATCHES],
    lapse: Option<Lapse>,
}

/// An action that has begun.
pub struct Flight {
    pub action: Action,
    /// `None` once nobody waits for the answer.
    pub receipt: Option<Receipt>,
    /// How many edits of the catalog its plan knew of.
    pub edits_seen: usize,
    /// For a delete, its preconditions alone.
    pub patch: Value,
    has_namespace: bool,
}

impl Keeper {
    pub fn elect(cluster: &Cluster, epoch: &str, lapse: Option<Lapse>) -> Self {
        let mut index = Index::new(Catalog::clone(&cluster.catalog));
        index.set_kubevirt(true);
        index.edit_namespaces(|namespaces| namespaces.clone_from(&cluster.namespaces));
        cluster.nodes().for_each(|node| index.put(node.clone(), None, cluster.now));
        let nothing = Snapshot::default();
        let listed = if lapse == Some(Lapse::NoFence) { &nothing } else { index.snapshot() };
        let ledger = Ledger::new(epoch, listed, cluster.now);
        Self { index, ledger, cursors: cluster.logs.each_ref().map(Vec::len), lapse }
    }

    pub fn hand_over(&mut self, cluster: &Cluster, epoch: &str) {
        *self = Self::elect(cluster, epoch, self.lapse);
    }

    /// Takes in up to `most` changes of one watch.
    pub fn watch(&mut self, cluster: &Cluster, watch: usize, most: usize) {
        for change in cluster.logs[watch][self.cursors[watch]..].iter().take(most) {
            self.cursors[watch] += 1;
            match change {
                Change::Put(node) => self.index.put(Node::clone(node), None, cluster.now),
                Change::Gone(node) => drop(self.index.remove(node.kind(), &node.namespace, &node.id)),
                Change::Namespace(name, namespace) => self.index.edit_namespaces(|namespaces| {
                    namespaces.remove(name);
                    namespaces.extend(namespace.clone().map(|namespace| (name.clone(), namespace)));
                }),
                Change::Catalog(new) => self.index.edit_catalog(|catalog| catalog.clone_from(new)),
            }
        }
    }

    pub fn catch_up(&mut self, cluster: &Cluster) {
        (0..WATCHES).for_each(|watch| self.watch(cluster, watch, usize::MAX));
    }

    /// Plans, and begins the actions that are `wanted`.
    pub fn round(&mut self, now: Timestamp, wanted: impl Fn(&Action) -> bool) -> Vec<Flight> {
        let snapshot = self.index.snapshot();
        self.ledger.observe(snapshot, now);
        let actions = keeper::plan(snapshot, &self.ledger, now);
        let begin = |action: Action| {
            let mut patch = Value::Null;
            if let Action::Write(entry, step) = &action {
                let node = &entry.node;
                patch = keeper::patch(&snapshot.catalog, node, step, self.ledger.epoch(), now)
                    .unwrap_or_else(|| json!({"metadata": {"uid": node.uid, "resourceVersion": node.version}}));
                if self.lapse == Some(Lapse::NoPreconditions) {
                    patch["metadata"]["resourceVersion"].take();
                }
            }
            let forgotten = self.lapse == Some(Lapse::NoLedger) && matches!(action, Action::Write(..));
            let receipt = (!forgotten).then(|| self.ledger.begin(&action, snapshot, now));
            Flight { action, receipt, edits_seen: self.cursors[CATALOG], patch, has_namespace: false }
        };
        actions.into_iter().filter(wanted).map(begin).collect()
    }

    /// Runs with prompt watches until nothing moves, and tells what it did. `fault` answers in the cluster's place.
    pub fn settle(
        &mut self,
        cluster: &mut Cluster,
        wanted: fn(&Action) -> bool,
        fault: &dyn Fn(&str) -> Option<Outcome>,
        kubelet: bool,
    ) -> Vec<String> {
        let mut done = Vec::new();
        for _ in 0..MOST_ROUNDS {
            if kubelet {
                cluster.catch_up();
            }
            self.catch_up(cluster);
            let flights = self.round(cluster.now, wanted);
            if flights.is_empty() {
                return done;
            }
            for mut flight in flights {
                let name = flight.describe();
                let outcome = fault(&name).unwrap_or_else(|| flight.complete(cluster));
                self.answer(&flight.receipt.unwrap(), outcome, cluster.now);
                done.push(name);
            }
        }
        panic!("the keeper never comes to rest: {done:?}");
    }

    pub fn answer(&mut self, receipt: &Receipt, outcome: Outcome, now: Timestamp) {
        let outcome = match outcome {
            Outcome::Unknown(cause) if self.lapse == Some(Lapse::TrustsTimeouts) => Outcome::Refused(cause),
            other => other,
        };
        self.ledger.finish(receipt, outcome, self.index.snapshot(), now);
    }
}

impl Flight {
    /// Makes the action's next write. `None` if there is another to come.
    pub fn advance(&mut self, cluster: &mut Cluster) -> Option<Outcome> {
        let done = match &self.action {
            Action::Write(entry, Step::Delete(_)) => {
                cluster.meets(&entry.node.id, &self.patch).then(|| cluster.delete(&entry.node.id)).is_some()
            }
            Action::Write(entry, _) => cluster.patch(&entry.node.id, &self.patch),
            Action::Chore(entry, Chore::Furnish) if entry.node.kind() == Kind::Sandbox && !self.has_namespace => {
                make_namespace(cluster, &entry.node.work_namespace(), &entry.node.namespace, Some(&entry.node.uid));
                self.has_namespace = true;
                return None;
            }
            Action::Chore(entry, chore) => do_chore(cluster, &entry.node, *chore),
            other => {
                manage(cluster, other);
                true
            }
        };
        Some(if done { Outcome::Done } else { Outcome::Conflict })
    }

    pub fn complete(&mut self, cluster: &mut Cluster) -> Outcome {
        self.advance(cluster).unwrap_or_else(|| self.complete(cluster))
    }

    pub fn describe(&self) -> String {
        let name = |text: String| text.split(['(', ' ']).next().unwrap().to_owned();
        match &self.action {
            Action::Write(entry, Step::Delete(why)) => format!("{} {}", name(format!("{why:?}")), entry.node.id),
            Action::Write(entry, step) => format!("{} {}", name(format!("{step:?}")), entry.node.id),
            Action::Chore(entry, chore) => format!("{chore:?} {}", entry.node.id),
            Action::Stock { id, .. } => format!("Stock {id}"),
            Action::Pool(pool, step) => format!("{} {pool}", name(format!("{step:?}"))),
            Action::Namespace(namespace, step) => format!("{} {namespace}", name(format!("{step:?}"))),
            Action::QuotaStatus(quota, _) => format!("Status {quota}"),
            Action::Sweep(namespace) => format!("Sweep {namespace}"),
        }
    }
}

fn make_namespace(cluster: &mut Cluster, name: &str, pool: &str, sandbox: Option<&str>) {
    if !cluster.namespaces.contains_key(name) {
        let namespace = Namespace { pool: pool.into(), sandbox: sandbox.map(Into::into), ..Namespace::default() };
        cluster.put_namespace(name, Some(namespace));
    }
}

fn do_chore(cluster: &mut Cluster, node: &Node, chore: Chore) -> bool {
    let mut patch = json!({"metadata": {"uid": node.uid}});
    match (chore, node.sandbox.as_deref()) {
        (Chore::Furnish, _) => {
            patch["metadata"]["annotations"][keys::ACCESS] = node.wanted_access().into();
            if matches!(node.r#type, NodeType::Namespace | NodeType::Cluster) && node.access.is_none() {
                patch["status"]["phase"] = "Ready".into();
            }
        }
        (Chore::Tend, Some(sandbox)) if sandbox.status.workers > Some(sandbox.workers_wanted) => {
            patch["metadata"]["resourceVersion"] = node.version.as_str().into();
            patch["status"]["workers"] = sandbox.workers_wanted.into();
        }
        (Chore::Tend | Chore::CheckMounts | Chore::CheckSecrets, _) => return true,
        (Chore::Force, _) => return cluster.force(node),
        (Chore::Dismantle, _) if cluster.namespaces.contains_key(&node.work_namespace()) => {
            cluster.delete_namespace(&node.work_namespace());
            return true;
        }
        (Chore::Dismantle, _) => patch["metadata"]["finalizers"] = Value::Null,
    }
    cluster.patch(&node.id, &patch)
}

/// The actions that are not about one node. Every pool's namespace has the pool's name.
fn manage(cluster: &mut Cluster, action: &Action) {
    match action {
        Action::Stock { pool, label, id } => cluster.stock(pool, label, id),
        Action::Sweep(name) => {
            let owner = cluster.namespaces.get(name).and_then(|namespace| namespace.sandbox.as_ref());
            if cluster.nodes().all(|node| Some(&node.uid) != owner) {
                cluster.delete_namespace(name);
            }
        }
        Action::Pool(name, PoolStep::SetUp) => make_namespace(cluster, name, name, None),
        Action::Pool(name, PoolStep::Finish) => {
            cluster.put_namespace(name, None);
            cluster.edit_catalog(|catalog| catalog.retain_pools(|pool| pool.name() != name));
        }
        Action::Pool(name, PoolStep::Status(status)) => cluster.edit_catalog(|catalog| {
            if let Some(mut pool) = catalog.pool(name).map(|policy| policy.pool.clone()) {
                pool.status = status.clone();
                catalog.put_pool(pool);
            }
        }),
        Action::QuotaStatus(name, status) => cluster.edit_catalog(|catalog| {
            let quota = PoolQuota { status: status.clone(), ..PoolQuota::clone(&catalog.quotas[name]) };
            catalog.quotas.insert(name.clone(), Arc::new(quota));
        }),
        _ => {}
    }
}
