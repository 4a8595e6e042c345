//! The life of each leased or warm node, between its gate and its end.

use std::sync::Arc;

use super::{
    Action, Chore, Step, Why,
    ledger::Doubt,
    plan_state::{PlanState, PlannedNode},
    retries::Trouble,
};
use crate::api::Kind;
use crate::node::{Failure, FailureKind, Health, Node, Tenure};
use crate::state::Entry;
use crate::values::Span;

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
    for planned in
        plan.select(|planned| planned.tenure != Tenure::Plain && !plan.is_deleted(*planned) && !planned.pending)
    {
        let node = planned.node;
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
        let lacks_access = !node.gated && planned.entry.furnished.is_none() && is_worth_it;
        if let Some(step) = missing_mark(node, lacks_access) {
            plan.write(planned, step);
        }
        if lacks_access {
            plan.act(Action::Chore(Arc::clone(planned.entry), Chore::Furnish));
        } else if is_slow_to_mount(plan, planned) {
            plan.act(Action::Chore(Arc::clone(planned.entry), Chore::CheckMounts));
        }
    }
}

/// The first of the keeper's stamps that no longer says how the node is. A hold begins whatever else fails; a lease
/// begins once its holder can enter, and until then the launch's timeout runs.
fn missing_mark(node: &Node, lacks_access: bool) -> Option<Step> {
    let held = node.hold.is_some() && node.held_since.is_none();
    let is_open = !node.gated && !lacks_access;
    let ready = is_open && node.health == Health::Ready && node.ready_at.is_none() && node.failure.is_none();
    let served = is_open && node.waiting.is_some() && node.growth().is_none();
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

fn new_failure(plan: &PlanState, planned: PlannedNode, trouble: Option<Trouble>) -> Option<(FailureKind, String)> {
    let (node, pool) = (planned.node, &planned.policy.pool);
    if node.failure.is_some() || node.completed.is_some() {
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
