//! Gathers what waits at a gate into requests, and clears away what is sent twice or never whole.

use std::collections::{BTreeMap, HashMap, HashSet};

use jiff::Timestamp;

use crate::api::Enforcement;
use crate::keeper::{
    Step, Why,
    plan_state::{PlanState, PlannedNode},
};
use crate::node::{Failure, FailureKind, Tenure};
use crate::values::{Amounts, Span};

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

/// What a request is owed before any order applies, the strongest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Right {
    Committed,
    /// Room has been reclaimed for it since then.
    Claimant(Timestamp),
    None,
}

impl<'a> Request<'a> {
    pub fn head(&self) -> PlannedNode<'a> {
        self.waiting[0]
    }

    /// Whether part of it has been let in, so that the rest goes before anything else.
    pub fn is_committed(&self) -> bool {
        !self.served.is_empty()
    }

    /// Since when room is being reclaimed for it.
    pub fn reclaiming(&self) -> Option<Timestamp> {
        self.head().node.waiting.as_ref()?.reclaiming.filter(|_| self.head().policy.pool.reclaim().is_some())
    }

    pub fn right(&self) -> Right {
        if self.is_committed() { Right::Committed } else { self.reclaiming().map_or(Right::None, Right::Claimant) }
    }

    /// What its holder has on top once it is let in.
    pub fn wanted(&self) -> Amounts {
        let mut wanted = self.head().node.growth().unwrap_or_default();
        self.waiting.iter().filter(|planned| planned.node.gated).for_each(|planned| wanted.add(&planned.node.charge));
        wanted
    }

    /// When the last of it appeared to this keeper, which orders those that were created within one second.
    pub fn seen(&self) -> Option<Timestamp> {
        self.waiting.iter().map(|planned| planned.entry.seen).max()
    }

    /// When it joined the queue: once it was whole, or when what had run before asked for room again.
    pub fn arrived(&self, now: Timestamp) -> Timestamp {
        let head = self.head().node;
        if self.is_back() {
            return head.waiting.as_ref().and_then(|waiting| waiting.since).unwrap_or(now);
        }
        self.waiting.iter().map(|planned| planned.node.created).max().unwrap_or(head.created)
    }

    /// Whether it was let in before: a cluster that wants to grow, or a VM that is started again.
    pub fn is_back(&self) -> bool {
        self.head().node.started.is_some()
    }

    /// When anything last happened to it.
    pub fn last_moved(&self) -> Timestamp {
        let arrivals = self.waiting.iter().map(|planned| planned.entry.seen);
        arrivals.chain(self.served.iter().filter_map(|planned| planned.node.started)).max().unwrap_or_default()
    }

    pub fn fail(&self, plan: &mut PlanState<'a>, kind: FailureKind, message: &str) {
        // Those that run go first: were the keeper to die in between, the gated ones would bring the next one back here.
        let unfailed: Vec<_> = self
            .served
            .iter()
            .filter(|planned| planned.node.failure.is_none() && kind == FailureKind::NoRoom)
            .collect();
        for planned in if unfailed.is_empty() { self.waiting.iter().collect() } else { unfailed } {
            plan.write(*planned, Step::Fail(Failure { kind, message: message.to_owned(), at: plan.now }));
        }
    }
}

/// What the nodes of one request have in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Key<'a> {
    pool: &'a str,
    holder: &'a str,
    tenant: Option<&'a str>,
    request: &'a str,
    size: u32,
}

fn key(planned: PlannedNode<'_>) -> Option<Key<'_>> {
    let ticket = planned.node.ticket.as_ref().filter(|_| planned.tenure == Tenure::Leased)?;
    Some(Key {
        pool: planned.policy.pool.name(),
        holder: planned.node.holder()?,
        tenant: planned.node.tenant(),
        request: &ticket.key,
        size: ticket.size,
    })
}

/// Every request that is whole and waits, in no order.
pub fn gather<'a>(plan: &mut PlanState<'a>) -> Vec<Request<'a>> {
    let mut requests = Vec::new();
    let mut groups: BTreeMap<Key, Vec<PlannedNode>> = BTreeMap::new();
    let wants_room = |planned: &PlannedNode| {
        planned.tenure != Tenure::Warm && (planned.node.gated || planned.node.growth().is_some())
    };
    for planned in plan.select(|planned| wants_room(planned) && !plan.is_ending(*planned)) {
        let pool = &planned.policy.pool;
        let ungoverned = pool.is_deleting() || pool.spec.enforcement == Enforcement::Warn;
        if ungoverned && planned.tenure == Tenure::Plain && planned.node.gated {
            plan.usage.add(&planned.limits(plan.snapshot), &planned.node.charge);
            plan.write(planned, Step::Open);
        } else if planned.node.gated
            && let Some(key) = key(planned)
        {
            groups.entry(key).or_default().push(planned);
        } else {
            requests.push(Request { waiting: vec![planned], served: Vec::new() });
        }
    }
    let mut others: HashMap<Key, Vec<PlannedNode>> = HashMap::new();
    let waiting_keys: HashSet<_> = groups.keys().map(|key| key.request).collect();
    for planned in plan.nodes().filter(|planned| !planned.node.gated || planned.node.failure.is_some()) {
        if let Some(key) = key(planned).filter(|key| waiting_keys.contains(key.request)) {
            others.entry(key).or_default().push(planned);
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
    let index = |planned: &PlannedNode| planned.node.index().unwrap_or(0);
    let (released, others): (Vec<_>, Vec<_>) = others.into_iter().partition(|planned| planned.node.deleting);
    let failure = others.iter().find_map(|planned| planned.node.failure.as_deref());
    let mut served: Vec<_> = others.into_iter().filter(|planned| !planned.node.gated).collect();
    let by_index: HashMap<_, _> = served.iter().map(|planned| (index(planned), *planned)).collect();

    gated.sort_by_key(|planned| (index(planned), planned.node.created, planned.node.uid.as_str()));
    let mut waiting: Vec<PlannedNode> = Vec::new();
    for planned in gated {
        let running = by_index.get(&index(&planned));
        // A hand-over counts even if the node has been released since.
        let handed_over = released.iter().find(|warm| warm.node.serves_in_place_of(planned.node));
        let sent_before = waiting.last().filter(|last| index(last) == index(&planned));
        let server = [running, handed_over, sent_before].into_iter().flatten().next().copied();
        match server {
            Some(server) if server.pending => {}
            Some(_) => plan.write(planned, Step::Delete(Why::Served)),
            None => {
                // The hand-over that it was marked for has not happened, and is ruled out by now.
                if planned.node.replaced_by.is_some() {
                    plan.write(planned, Step::Unreplace);
                }
                waiting.push(planned);
            }
        }
    }
    // A node that is asked for again, after its request was served, takes its turn like any other.
    let arrived = waiting.iter().map(|planned| surely_absent_before(plan, *planned)).max();
    served.retain(|planned| planned.node.started.map(Timestamp::as_millisecond) >= arrived);
    let request = Some(Request { waiting, served }).filter(|request| !request.waiting.is_empty())?;
    if let Some(failure) = failure {
        request.fail(plan, failure.kind, &failure.message);
        return None;
    }
    if request.is_committed() || !by_index.is_empty() || u32::try_from(request.waiting.len()) == Ok(size) {
        return Some(request);
    }
    if plan.now >= INCOMPLETE.after(request.last_moved().max(plan.ledger.watching_since)) {
        for planned in request.waiting {
            plan.write(planned, Step::Delete(Why::Incomplete));
        }
    }
    None
}

/// In milliseconds of the clock that stamps starts. This keeper lets a request in only once it has seen all of it; of
/// what came before its time, only the API server's clock tells.
fn surely_absent_before(plan: &PlanState, planned: PlannedNode) -> i64 {
    if planned.entry.seen > plan.ledger.watching_since {
        return planned.entry.seen.as_millisecond();
    }
    planned.node.created.as_millisecond() - i64::from(CLOCK_SKEW.0) * 1000
}
