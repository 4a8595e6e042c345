//! Gathers what waits at a gate into requests, and clears away what is sent twice or never whole.

use std::collections::{BTreeMap, HashMap, HashSet};

use jiff::Timestamp;

use crate::api::Enforcement;
use crate::keeper::{
    Step, Why,
    plan_state::{PlanState, PlannedNode},
};
use crate::node::{Failure, FailureKind, Tenure};
use crate::values::Span;

/// How long the rest of a request may take to arrive.
const INCOMPLETE: Span = Span(60);
/// By how much the API server's clock may be ahead of the keeper's.
const CLOCK_SKEW: Span = Span(30);

/// Nodes that are let in together. Anything without a ticket is a request of one.
pub struct Request<'a> {
    /// Gated nodes in index order, or one cluster that wants to grow. Never empty.
    pub waiting: Vec<PlannedNode<'a>>,
    /// Those that were let in while these waited.
    pub served: Vec<PlannedNode<'a>>,
}

impl<'a> Request<'a> {
    pub fn head(&self) -> PlannedNode<'a> {
        self.waiting[0]
    }

    /// Whether part of it has been let in, so that the rest goes before anything else.
    pub fn is_committed(&self) -> bool {
        !self.served.is_empty() || self.waiting.iter().any(|it| it.node.replaced_by.is_some())
    }

    /// When anything last happened to it.
    pub fn last_moved(&self) -> Timestamp {
        let arrivals = self.waiting.iter().map(|it| it.entry.seen);
        arrivals.chain(self.served.iter().filter_map(|it| it.node.started)).max().unwrap_or_default()
    }

    pub fn fail(&self, plan: &mut PlanState<'a>, kind: FailureKind, message: &str) {
        // Those that run go first: were the keeper to die in between, the gated ones would bring the next one back here.
        let unfailed: Vec<_> =
            self.served.iter().filter(|it| it.node.failure.is_none() && kind == FailureKind::NoRoom).collect();
        for it in if unfailed.is_empty() { self.waiting.iter().collect() } else { unfailed } {
            plan.write(*it, Step::Fail(Failure { kind, message: message.to_owned(), at: plan.now }));
        }
    }
}

/// What the nodes of one request have in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Key<'a> {
    pool: &'a str,
    holder: &'a str,
    request: &'a str,
    size: u32,
}

fn key(it: PlannedNode<'_>) -> Option<Key<'_>> {
    let ticket = it.node.ticket.as_ref().filter(|_| it.tenure == Tenure::Leased)?;
    Some(Key { pool: it.policy.pool.name(), holder: it.node.holder()?, request: &ticket.key, size: ticket.size })
}

/// Every request that is whole and waits, in no order.
pub fn gather<'a>(plan: &mut PlanState<'a>) -> Vec<Request<'a>> {
    let mut requests = Vec::new();
    let mut groups: BTreeMap<Key, Vec<PlannedNode>> = BTreeMap::new();
    let wants_room = |it: &PlannedNode| it.tenure != Tenure::Warm && (it.node.gated || it.node.growth().is_some());
    for it in plan.select(|it| wants_room(it) && !plan.is_ending(*it)) {
        let pool = &it.policy.pool;
        let ungoverned = pool.is_deleting() || pool.spec.enforcement == Enforcement::Warn;
        if ungoverned && it.tenure == Tenure::Plain && it.node.gated {
            plan.usage.add(&it.limits(plan.snapshot), &it.node.charge);
            plan.write(it, Step::Open);
        } else if it.node.gated
            && let Some(key) = key(it)
        {
            groups.entry(key).or_default().push(it);
        } else {
            requests.push(Request { waiting: vec![it], served: Vec::new() });
        }
    }
    let mut others: HashMap<Key, Vec<PlannedNode>> = HashMap::new();
    let waiting_keys: HashSet<_> = groups.keys().map(|key| key.request).collect();
    for it in plan.nodes().filter(|it| !it.node.gated || it.node.failure.is_some()) {
        if let Some(key) = key(it).filter(|key| waiting_keys.contains(key.request)) {
            others.entry(key).or_default().push(it);
        }
    }
    for (key, gated) in groups {
        requests.extend(assemble(plan, gated, others.remove(&key).unwrap_or_default(), key.size));
    }
    requests
}

/// `others` are the request's nodes that are past their gates, or failed.
fn assemble<'a>(
    plan: &mut PlanState<'a>,
    mut gated: Vec<PlannedNode<'a>>,
    others: Vec<PlannedNode<'a>>,
    size: u32,
) -> Option<Request<'a>> {
    let index = |it: &PlannedNode| it.node.ticket.as_ref().map_or(0, |ticket| ticket.index);
    let (released, others): (Vec<_>, Vec<_>) = others.into_iter().partition(|it| it.node.deleting);
    let failure = others.iter().find_map(|it| it.node.failure.as_deref());
    let mut served: Vec<_> = others.into_iter().filter(|it| !it.node.gated).collect();
    let by_index: HashMap<_, _> = served.iter().map(|it| (index(it), *it)).collect();

    gated.sort_by_key(|it| (index(it), it.node.replaced_by.is_none(), it.node.created, it.node.uid.as_str()));
    let mut waiting: Vec<PlannedNode> = Vec::new();
    for it in gated {
        let running = by_index.get(&index(&it));
        // A hand-over counts even if the node has been released since.
        let handed_over = released.iter().find(|warm| it.node.replaced_by.as_ref() == Some(&warm.node.uid));
        let sent_before = waiting.last().filter(|last| index(last) == index(&it));
        let server = [running, handed_over, sent_before].into_iter().flatten().next().copied();
        match server {
            Some(server) if server.pending => {}
            Some(_) => plan.write(it, Step::Delete(Why::Served)),
            None => waiting.push(it),
        }
    }
    // A node that is asked for again, long after its request was served, takes its turn like any other.
    let arrived = waiting.iter().map(|it| it.node.created).max();
    served.retain(|it| it.node.started.map(|started| CLOCK_SKEW.after(started)) >= arrived);
    let request = Some(Request { waiting, served }).filter(|request| !request.waiting.is_empty())?;
    if let Some(failure) = failure {
        request.fail(plan, failure.kind, &failure.message);
        return None;
    }
    if request.is_committed() || !by_index.is_empty() || u32::try_from(request.waiting.len()) == Ok(size) {
        return Some(request);
    }
    if plan.now >= INCOMPLETE.after(request.last_moved()) {
        for it in request.waiting {
            plan.write(it, Step::Delete(Why::Incomplete));
        }
    }
    None
}
