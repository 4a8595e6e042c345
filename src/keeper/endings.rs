//! When a leased or warm node ends.

use std::collections::HashSet;

use jiff::Timestamp;

use super::{
    Why,
    heartbeats::Heartbeats,
    plan_state::{PlanState, PlannedNode},
    warm,
};
use crate::node::{FailureKind, Health, Tenure};
use crate::values::Span;

/// A node that never started has no logs to keep, yet takes room; this is long enough for its client to read why.
const KEEP_UNSTARTED: Span = Span(60);

pub fn run(plan: &mut PlanState) {
    let heartbeats = Heartbeats::new(plan);
    heartbeats.mark_silent(plan);
    let ours = plan.nodes().filter(|planned| planned.tenure != Tenure::Plain && !planned.entry.node.deleting);
    let due: Vec<_> = ours.filter_map(|planned| Some((planned, reason_to_end(plan, &heartbeats, planned)?))).collect();
    let uids: HashSet<_> = due.iter().map(|(planned, _)| planned.node.uid.as_str()).collect();
    for (planned, why) in due.into_iter().filter(|(planned, _)| !planned.pending) {
        heartbeats.delete(plan, planned, why, |other| uids.contains(other.node.uid.as_str()));
    }
}

fn reason_to_end<'a>(plan: &PlanState, heartbeats: &Heartbeats<'a>, planned: PlannedNode<'a>) -> Option<Why> {
    let (node, pool) = (planned.node, &planned.policy.pool);
    let passed = |span: Span, since: Timestamp| plan.now >= span.after(since);
    let expired = node.expires(&pool.spec.lease).is_some_and(|end| plan.now >= end);
    if pool.is_deleting() {
        return Some(Why::PoolDeleted);
    }
    if planned.tenure == Tenure::Warm {
        return (!warm::is_current(plan, planned)).then_some(Why::WarmOutdated);
    }
    if node.hold.is_some() {
        return expired.then_some(Why::HoldEnded);
    }
    if heartbeats.has_lapsed(plan, planned) {
        return Some(Why::ClientGone);
    }
    if let Some(failure) = &node.failure {
        let kept = pool.spec.lease.failed_kept();
        let has_logs = failure.kind == FailureKind::Died || matches!(node.health, Health::Finished(_));
        // A launch may time out long after a short lease would have ended.
        let expired = expired && node.ready_at.is_some();
        return (expired || passed(if has_logs { kept } else { kept.min(KEEP_UNSTARTED) }, failure.at))
            .then_some(Why::Reaped);
    }
    // A launch has its own timeout, and the lease starts when it succeeds.
    let launching = planned.is_managed() && node.ready_at.is_none();
    (expired && !launching).then_some(Why::LeaseEnded)
}
