//! The room that no end will free, so that a request which needs it holds up nobody.
//!
//! A workload with no lease may end in a minute or never. If all of them counted as endless, a stream of short ones
//! could pass a large request for ever. So one counts if it is older than the request, or else once it has run for as
//! long as the request had waited before it started, or for a whole default lease. The longer a request waits, the
//! longer it holds its line, until that outlasts those that pass it.

use std::{cell::RefCell, collections::HashMap};

use jiff::Timestamp;

use crate::keeper::plan_state::{PlanState, PlannedNode};
use crate::node::Tenure;
use crate::policy::{Scope, Shortfall};
use crate::values::Quantity;

/// How many workloads a waiting request is told of.
const NAMED: usize = 3;

/// The workloads that may be endless, worked out for each limit and resource when a request first lacks it.
#[derive(Default)]
pub struct Endless<'a>(RefCell<HashMap<(Scope, String), Vec<Share<'a>>>>);

struct Share<'a> {
    /// It is endless for a request that arrived at this time or later. The shares are in this order.
    from: Timestamp,
    planned: PlannedNode<'a>,
    /// Its amount, with those of the shares before it.
    total: Quantity,
}

impl<'a> Endless<'a> {
    /// The first of the endless workloads, if they leave too little room for `whole`.
    pub fn in_the_way(
        &self,
        plan: &PlanState<'a>,
        short: &Shortfall,
        whole: Quantity,
        arrived: Timestamp,
    ) -> Option<Vec<PlannedNode<'a>>> {
        let mut known = self.0.borrow_mut();
        let all = known.entry((short.scope.clone(), short.resource.clone())).or_insert_with(|| shares(plan, short));
        let endless = &all[..all.partition_point(|share| share.from <= arrived)];
        (endless.last()?.total + whole > short.limit).then(|| endless.iter().take(NAMED).map(|it| it.planned).collect())
    }
}

fn shares<'a>(plan: &PlanState<'a>, short: &Shortfall) -> Vec<Share<'a>> {
    let share = |planned: PlannedNode<'a>| {
        let (from, total) = (endless_from(plan, planned)?, planned.node.charge.of(&short.resource));
        let counts = total.is_positive() && planned.limits(plan.snapshot).iter().any(|it| it.scope == short.scope);
        counts.then_some(Share { from, planned, total })
    };
    let mut shares: Vec<_> = plan.nodes().filter_map(share).collect();
    shares.sort_by_key(|share| (share.from, share.planned.node.created));
    for index in 1..shares.len() {
        shares[index].total = shares[index].total + shares[index - 1].total;
    }
    shares
}

fn endless_from(plan: &PlanState, planned: PlannedNode) -> Option<Timestamp> {
    let (node, lease) = (planned.node, &planned.policy.pool.spec.lease);
    if !node.is_charged() {
        return None;
    }
    if planned.tenure != Tenure::Plain {
        return (planned.entry.node.stuck.is_some() || node.is_overdue(lease, plan.now)).then_some(Timestamp::MIN);
    }
    if plan.is_going(node) {
        return None;
    }
    let started = node.started.filter(|started| plan.now < lease.default_ttl().after(*started));
    let mirrored = started.and_then(|started| started.checked_sub(plan.now.duration_since(started)).ok());
    Some(mirrored.map_or(Timestamp::MIN, |time| time.min(node.created)))
}
