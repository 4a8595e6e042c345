//! The working state of one plan.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use jiff::Timestamp;

use super::{Action, Ledger, Step};
use crate::api::{Pool, Sharing, User};
use crate::node::{Health, Node, Tenure};
use crate::policy::{Limit, Policy, Usage, usage};
use crate::state::{Entry, Snapshot};
use crate::values::{Amounts, Span};

/// A node that is this late in going is not counted on to make room.
const OVERDUE: Span = Span(15);
/// Nor is one that has more of its grace period left than Kubernetes' default.
const SOON: Span = Span(30);

/// One workload of a pool.
#[derive(Clone, Copy)]
pub struct PlannedNode<'a> {
    pub entry: &'a Arc<Entry>,
    /// As it will be once our write on it, if any, shows.
    pub node: &'a Node,
    pub policy: &'a Policy,
    /// Its tenure, but `Plain` for anything that this pool cannot be shown to have leased.
    pub tenure: Tenure,
    /// A write of ours has not shown yet.
    pub pending: bool,
}

/// What one user, or the warm stock, has in one pool.
#[derive(Default)]
pub struct Holding<'a> {
    pub user: Option<&'a User>,
    pub is_warm: bool,
    pub charge: Amounts,
    pub last_start: Timestamp,
}

/// Every node as it will be once our writes show, what is in use, and the actions planned so far.
pub struct PlanState<'a> {
    pub snapshot: &'a Snapshot,
    pub ledger: &'a Ledger,
    pub now: Timestamp,
    /// The pools whose namespace has the webhook on, each with its workloads.
    pub pools: Vec<(&'a Policy, Vec<PlannedNode<'a>>)>,
    /// Open gates, with those that this plan opens or keeps room for.
    pub usage: Usage,
    /// Open gates as the plan found them.
    pub found: Usage,
    /// The same by pool, and in a fair pool by user.
    pub holdings: HashMap<&'a str, Vec<Holding<'a>>>,
    /// The part of `usage` that is on its way out.
    pub draining: Usage,
    pub actions: Vec<Action>,
    /// The UIDs of the nodes that this plan writes.
    written: HashSet<&'a str>,
    failed: HashSet<&'a str>,
    ended: HashSet<&'a str>,
}

impl<'a> PlanState<'a> {
    pub fn new(snapshot: &'a Snapshot, ledger: &'a Ledger, now: Timestamp) -> Self {
        let (mut usage, mut draining, mut pools) = (Usage::default(), Usage::default(), Vec::new());
        let mut holdings = HashMap::new();
        for policy in snapshot.catalog.pools().filter(|policy| governs(snapshot, policy)) {
            let pool = &policy.pool;
            let nodes = snapshot.workloads_of(pool).map(|entry| {
                let pending = ledger.pending.get(&entry.node.uid);
                let node = pending.and_then(|pending| pending.assumed.as_ref()).unwrap_or(&entry.node);
                let tenure = if node.pool_uid.as_deref() == Some(pool.uid()) { node.tenure } else { Tenure::Plain };
                PlannedNode { entry, node, policy, tenure, pending: pending.is_some() }
            });
            let nodes: Vec<_> = nodes.collect();
            let charged = || nodes.iter().copied().filter(|planned| planned.node.is_charged());
            holdings.insert(pool.name(), count(&mut usage, snapshot, policy, charged()));
            count(&mut draining, snapshot, policy, charged().filter(|planned| is_going(planned.node, now)));
            pools.push((policy, nodes));
        }
        let (actions, written, failed, ended) = Default::default();
        Self {
            snapshot,
            ledger,
            now,
            pools,
            found: usage.clone(),
            holdings,
            usage,
            draining,
            actions,
            written,
            failed,
            ended,
        }
    }

    pub fn nodes(&self) -> impl Iterator<Item = PlannedNode<'a>> {
        self.pools.iter().flat_map(|(_, nodes)| nodes).copied()
    }

    /// The workloads of one pool.
    pub fn nodes_of(&self, pool: &Pool) -> &[PlannedNode<'a>] {
        let found = self.pools.binary_search_by_key(&pool.name(), |(policy, _)| policy.pool.name());
        found.map_or(&[], |index| &self.pools[index].1)
    }

    /// Some of the nodes, in a list that lets the plan be changed meanwhile.
    pub fn select(&self, wanted: impl Fn(&PlannedNode<'a>) -> bool) -> Vec<PlannedNode<'a>> {
        self.nodes().filter(wanted).collect()
    }

    /// Whether no write of ours, earlier or in this plan, stands between us and the node's version.
    pub fn is_free(&self, planned: PlannedNode) -> bool {
        !planned.pending && !self.written.contains(planned.node.uid.as_str())
    }

    /// Whether the node is deleting or failed, or this plan makes it so.
    pub fn is_ending(&self, planned: PlannedNode) -> bool {
        self.is_deleted(planned) || planned.node.failure.is_some() || self.failed.contains(planned.node.uid.as_str())
    }

    /// Whether the node is deleting, or this plan wants it so.
    pub fn is_deleted(&self, planned: PlannedNode) -> bool {
        planned.node.deleting || self.ended.contains(planned.node.uid.as_str())
    }

    /// Whether a write of ours is in doubt, and fences fail to settle it.
    pub fn is_unfenceable(&self, planned: PlannedNode) -> bool {
        let uid = planned.node.uid.as_str();
        planned.pending && !self.written.contains(uid) && self.ledger.retries.has_given_up_on(uid)
    }

    /// Whether the node can be counted on to make room soon.
    pub fn is_going(&self, node: &Node) -> bool {
        is_going(node, self.now)
    }

    pub fn may_write(&self, planned: PlannedNode, step: &Step) -> bool {
        // A node that takes no write, not even a fence, must still end.
        let is_last_resort = || matches!(step, Step::Delete(_)) && self.is_unfenceable(planned);
        (self.is_free(planned) || is_last_resort())
            && self.ledger.retries.is_due(
                &Action::Write(Arc::clone(planned.entry), step.clone()),
                self.snapshot,
                self.now,
            )
    }

    /// Plans a write, unless the node is busy or the same write is waiting to be retried.
    pub fn write(&mut self, planned: PlannedNode<'a>, step: Step) {
        match step {
            Step::Delete(_) => self.count_as_ended(planned),
            Step::Fail(_) => _ = self.failed.insert(&planned.entry.node.uid),
            _ => {}
        }
        if self.may_write(planned, &step) {
            self.written.insert(&planned.entry.node.uid);
            self.actions.push(Action::Write(Arc::clone(planned.entry), step));
        }
    }

    /// Takes a node to be on its way out, whether or not this plan can delete it.
    pub fn count_as_ended(&mut self, planned: PlannedNode<'a>) {
        if self.ended.insert(&planned.entry.node.uid)
            && planned.node.is_charged()
            && !planned.node.deleting
            && planned.node.stuck.is_none()
        {
            self.draining.add(&planned.limits(self.snapshot), &planned.node.charge);
        }
    }

    /// Plans any other action, unless it is running or resting.
    pub fn act(&mut self, action: Action) {
        if self.ledger.retries.is_due(&action, self.snapshot, self.now) {
            self.actions.push(action);
        }
    }
}

impl<'a> PlannedNode<'a> {
    pub fn limits(&self, snapshot: &'a Snapshot) -> Vec<Limit<'a>> {
        usage::limits(&snapshot.catalog, &self.policy.pool, self.node.user.as_ref())
    }

    /// What its request asked for, up to the pool's cap.
    pub fn priority(&self) -> i32 {
        self.node.priority_in(&self.policy.pool)
    }

    /// Whether the keeper answers for its start: the plugin asked for it, or it is warm.
    pub fn is_managed(&self) -> bool {
        self.tenure == Tenure::Warm || (self.tenure == Tenure::Leased && self.node.ticket.is_some())
    }

    pub fn is_launching(&self) -> bool {
        let node = self.node;
        self.is_managed()
            && !node.gated
            && !node.deleting
            && node.failure.is_none()
            && node.ready_at.is_none()
            && matches!(node.health, Health::Starting(_) | Health::Troubled { .. })
    }
}

fn is_going(node: &Node, now: Timestamp) -> bool {
    node.due_gone.is_some_and(|due| now < OVERDUE.after(due) && due <= SOON.after(now))
}

/// Sums by user first, since working out whose limits apply costs more than adding. Returns those sums.
fn count<'a>(
    usage: &mut Usage,
    snapshot: &Snapshot,
    policy: &Policy,
    nodes: impl Iterator<Item = PlannedNode<'a>>,
) -> Vec<Holding<'a>> {
    let (catalog, pool) = (&snapshot.catalog, &policy.pool);
    let users_matter = pool.spec.sharing == Sharing::Fair
        || catalog.quotas.values().any(|quota| quota.spec.per_user || !quota.spec.users.is_empty());
    let mut sums = BTreeMap::new();
    for PlannedNode { node, tenure, .. } in nodes {
        let (user, is_warm) = (node.user.as_ref().filter(|_| users_matter), tenure == Tenure::Warm);
        let key = (is_warm, user.map(|user| (&user.username, &user.groups)));
        let sum = sums.entry(key).or_insert_with(|| Holding { user, is_warm, ..Holding::default() });
        sum.charge.add(&node.charge);
        sum.last_start = sum.last_start.max(node.started.unwrap_or_default());
    }
    for sum in sums.values() {
        usage.add(&usage::limits(catalog, pool, sum.user), &sum.charge);
    }
    sums.into_values().collect()
}

pub fn governs(snapshot: &Snapshot, policy: &Policy) -> bool {
    let pool = &policy.pool;
    snapshot
        .namespaces
        .get(pool.namespace())
        .is_some_and(|namespace| namespace.pool == pool.name() && namespace.sandbox.is_none())
        && snapshot.catalog.pool_in(pool.namespace()).is_some_and(|owner| owner.pool.name() == pool.name())
}
