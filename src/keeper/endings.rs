//! When a leased or warm node ends, and that it does. No other step has to succeed first.

use std::{collections::HashSet, sync::Arc};

use jiff::Timestamp;

use super::{
    Action, Chore, Step, Why,
    heartbeats::Heartbeats,
    plan_state::{PlanState, PlannedNode},
    warm,
};
use crate::node::{FailureKind, Health, Stuck, Tenure};
use crate::values::Span;

/// A node that never started has no logs to keep, yet takes room; this is long enough for its client to read why.
const KEEP_UNSTARTED: Span = Span(60);

pub fn run(plan: &mut PlanState) {
    let heartbeats = Heartbeats::new(plan);
    heartbeats.mark_silent(plan);
    let ours = plan.nodes().filter(|planned| planned.tenure != Tenure::Plain && !planned.entry.node.deleting);
    let due: Vec<_> = ours.filter_map(|planned| Some((planned, reason_to_end(plan, &heartbeats, planned)?))).collect();
    let uids: HashSet<_> = due.iter().map(|(planned, _)| planned.node.uid.as_str()).collect();
    let is_due = |planned: PlannedNode| uids.contains(planned.node.uid.as_str());
    for (planned, why) in due {
        if planned.pending && !plan.is_unfenceable(planned) {
            continue;
        }
        if let Some(cause) =
            plan.ledger.retries.refused_delete(&planned.node.uid).filter(|_| planned.node.stuck.is_none())
        {
            plan.write(planned, Step::MarkStuck(Some(Stuck::on(&format!("it cannot be deleted: {cause}")))));
        }
        heartbeats.delete(plan, planned, why, is_due);
    }
    for planned in
        plan.select(|planned| planned.tenure != Tenure::Plain && !is_due(*planned) && is_late(plan, *planned))
    {
        if planned.entry.node.deleting {
            plan.act(Action::Chore(Arc::clone(planned.entry), Chore::Force));
        } else {
            plan.write(planned, Step::MarkStuck(None));
        }
    }
}

/// Whether it has been deleting for too long, or is still marked as stuck.
fn is_late(plan: &PlanState, planned: PlannedNode) -> bool {
    let node = &planned.entry.node;
    node.ending.as_ref().map_or(node.stuck.is_some(), |ending| plan.now >= ending.deadline())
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
    if let Some(hold) = &node.hold {
        // If its start cannot be written down, it began at the latest when the lease ended.
        let lease_end = node.lease_end(&pool.spec.lease).filter(|_| node.held_since.is_none());
        let is_over = |end: Timestamp| passed(hold.length(&pool.spec.lease), end.max(plan.ledger.watching_since));
        return (expired || lease_end.is_some_and(is_over)).then_some(Why::HoldEnded);
    }
    if heartbeats.has_lapsed(plan, planned) {
        return Some(Why::ClientGone);
    }
    if let Some(completed) = node.completed {
        return (expired || passed(pool.spec.lease.failed_kept(), completed)).then_some(Why::Reaped);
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
    let timeout = pool.launch_timeout(node.r#type);
    let may_yet_fail = node.started.is_some_and(|started| !passed(KEEP_UNSTARTED, timeout.after(started)));
    let launching = planned.is_managed() && node.ready_at.is_none() && may_yet_fail;
    (expired && !launching).then_some(Why::LeaseEnded)
}
