//! The life of each leased or warm node, apart from its gate.

use std::sync::Arc;

use jiff::Timestamp;

use super::{
    Action, Chore, Step, Why,
    ledger::Doubt,
    plan_state::{PlanState, PlannedNode},
    retries::Trouble,
    warm,
};
use crate::api::Kind;
use crate::node::{Failure, FailureKind, HEARTBEAT_LAPSE, Health, Node, Tenure};
use crate::state::Entry;
use crate::values::Span;

/// A node that never started has no logs to keep, yet takes room; this is long enough for its client to read why.
const KEEP_UNSTARTED: Span = Span(60);
/// How long another controller gets to make a Secret or a ConfigMap that a new pod mounts.
const MOUNTS_WITHIN: Span = Span(10);

/// Returns whether every write of an earlier keeper is ruled out.
pub fn fence(plan: &mut PlanState) -> bool {
    let mut fenced = true;
    for planned in plan.select(|planned| planned.pending) {
        let Some(pending) = plan.ledger.pending.get(&planned.node.uid) else { continue };
        fenced &= pending.doubt != Doubt::EarlierKeepers;
        if pending.fence.has_come(plan.now) {
            plan.act(Action::Write(Arc::clone(planned.entry), Step::Fence));
        }
    }
    fenced
}

pub fn run(plan: &mut PlanState) {
    let troubles = plan.ledger.retries.troubles();
    for planned in plan.select(|planned| planned.tenure != Tenure::Plain && !planned.node.deleting && !planned.pending)
    {
        let node = planned.node;
        if let Some(why) = reason_to_end(plan, planned) {
            plan.write(planned, Step::Delete(why));
            continue;
        }
        if let Some((kind, message)) = new_failure(plan, planned, troubles.get(node.uid.as_str()).copied()) {
            let step = match planned.tenure {
                Tenure::Warm => Step::Delete(Why::WarmFailed(message)),
                _ => Step::Fail(Failure { kind, message, at: plan.now }),
            };
            plan.write(planned, step);
            if planned.tenure == Tenure::Warm {
                continue;
            }
        }
        // A node that has died is still provisioned, so that its holder can read its logs.
        let is_worth_it = node.failure.is_none() || node.sandbox.is_none() || node.access.is_some();
        if !node.gated && planned.entry.furnished.is_none() && is_worth_it {
            plan.act(Action::Chore(Arc::clone(planned.entry), Chore::Furnish));
        } else if let Some(step) = missing_mark(node) {
            plan.write(planned, step);
        } else if is_slow_to_mount(plan, planned) {
            plan.act(Action::Chore(Arc::clone(planned.entry), Chore::CheckMounts));
        }
    }
}

/// The first of the keeper's stamps that no longer says how the node is.
fn missing_mark(node: &Node) -> Option<Step> {
    let held = node.hold.is_some() && node.held_since.is_none();
    let ready = !node.gated && node.health == Health::Ready && node.ready_at.is_none() && node.failure.is_none();
    let served = !node.gated && node.waiting.is_some() && node.growth().is_none();
    let marks = [(held, Step::MarkHeld), (ready, Step::MarkReady), (served, Step::Wait(None))];
    marks.into_iter().find_map(|(is_due, step)| is_due.then_some(step))
}

fn is_slow_to_mount(plan: &PlanState, planned: PlannedNode) -> bool {
    let node = planned.node;
    let is_slow = node.started.is_some_and(|started| plan.now >= MOUNTS_WITHIN.after(started));
    let is_mounting = |pod: &Entry| pod.node.mounts_others && pod.node.host.is_some();
    planned.is_launching()
        && is_slow
        && plan.snapshot.entry(Kind::Pod, &node.work_namespace(), &node.id).is_some_and(is_mounting)
}

fn reason_to_end(plan: &PlanState, planned: PlannedNode) -> Option<Why> {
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
    // While there was no keeper, the client's beats may have been refused.
    if node.heartbeat.is_some() && passed(HEARTBEAT_LAPSE, planned.entry.renewed.max(plan.ledger.elected)) {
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

fn new_failure(plan: &PlanState, planned: PlannedNode, trouble: Option<Trouble>) -> Option<(FailureKind, String)> {
    let (node, pool) = (planned.node, &planned.policy.pool);
    if node.failure.is_some() {
        return None;
    }
    let kind = if node.ready_at.is_some() { FailureKind::Died } else { FailureKind::Launch };
    match (&node.health, trouble) {
        (_, Some(Trouble { cause, is_final: true })) => Some((kind, cause.to_owned())),
        _ if node.gated => None,
        (Health::Finished(cause), _) => Some((kind, cause.clone())),
        // A user's own pod may be waiting for an image or a Secret that is still to come.
        _ if !planned.is_managed() => None,
        (Health::Stuck { cause, permanent: true }, _) if kind == FailureKind::Launch => {
            Some((FailureKind::Permanent, cause.clone()))
        }
        (Health::Stuck { cause, .. }, _) => Some((kind, cause.clone())),
        (Health::Troubled { cause, .. }, _) if planned.entry.lasting_trouble(plan.now).is_some() => {
            Some((kind, cause.clone()))
        }
        // A holder may wait for a probe to pass again. A warm node would only take up a place in the stock.
        (Health::Starting(doing), _) if planned.tenure == Tenure::Warm && node.ready_at.is_some() => {
            Some((kind, format!("it is no longer ready: {doing}")))
        }
        _ if node.ready_at.is_some() => None,
        (health, _) => {
            let timeout = pool.launch_timeout(node.r#type);
            let doing = match (trouble, health) {
                (Some(trouble), _) => trouble.cause,
                (None, Health::Starting(doing) | Health::Troubled { cause: doing, .. }) => doing,
                (None, _) => return None,
            };
            (plan.now >= timeout.after(node.started?)).then(|| (kind, format!("not ready after {timeout}: {doing}")))
        }
    }
}
