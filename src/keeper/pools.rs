//! The life of a pool, and the status of pools and quotas.

use std::collections::HashMap;

use super::{
    Action, Outcome, PoolStep, namespaces,
    plan_state::{PlanState, PlannedNode},
    queue::Queue,
    warm,
};
use crate::api::{Condition, LabelStatus, NAMESPACE_UNAVAILABLE, Pool, PoolQuotaStatus, PoolStatus, SELECTING};
use crate::node::{State, Tenure};
use crate::policy::{Offer, Policy, Scope};
use crate::raw::keys::{self, POD_SECURITY_LABEL};
use crate::state::abridge;
use crate::values::{Amounts, NODES, Span};

/// A pool that is being deleted waits this long for nodes that are already terminating, then goes without them.
const LAST_NODES: Span = Span::minutes(2);

pub fn run(plan: &mut PlanState) {
    let snapshot = plan.snapshot;
    for policy in snapshot.catalog.pools() {
        let pool = &policy.pool;
        let step = match &pool.metadata.deletion_timestamp {
            None if snapshot.is_listed(pool.namespace()) => PoolStep::SetUp,
            Some(since) if pool.metadata.finalizers.iter().flatten().any(|name| name == keys::FINALIZER) => {
                let patient = plan.now < LAST_NODES.after(since.0);
                let remains = |planned: &PlannedNode| match planned.tenure {
                    Tenure::Plain => planned.entry.node.gated && !planned.node.deleting && patient,
                    _ => !planned.entry.node.deleting || patient,
                };
                let withdrawn = plan.ledger.retries.pool_outcome(pool, &PoolStep::Withdraw) == Some(&Outcome::Done)
                    || plan.ledger.retries.has_tried(pool, &PoolStep::Finish);
                let is_to_leave = |name| snapshot.namespaces.get(name).is_some_and(|it| it.terminating.is_none());
                match withdrawn {
                    false => PoolStep::Withdraw,
                    true if patient && snapshot.catalog.joined(pool).any(is_to_leave) => continue,
                    true if snapshot.is_listed(pool.namespace()) && !plan.nodes_of(pool).iter().any(remains) => {
                        PoolStep::Finish
                    }
                    true => continue,
                }
            }
            _ => continue,
        };
        plan.act(Action::Pool(pool.name().to_owned(), step));
    }
}

pub fn report(plan: &mut PlanState, queue: &Queue) {
    let catalog = &plan.snapshot.catalog;
    let mut totals: HashMap<Scope, Amounts> = HashMap::new();
    for (scope, amounts) in plan.found.iter() {
        let whole = if let Scope::Quota(name, _) = scope { Scope::Quota(name.clone(), None) } else { scope.clone() };
        totals.entry(whole).or_default().add(amounts);
    }
    let mut total = |scope| {
        let mut used = totals.remove(&scope).unwrap_or_default();
        // Users can make up the names of resources.
        abridge::charge(&mut used, catalog);
        (u32::try_from(used.of(NODES).ceil()).ok(), used)
    };
    for policy in catalog.pools() {
        let pool = &policy.pool;
        let (nodes, used) = total(Scope::Pool(pool.name().to_owned()));
        let ready = ready(plan, policy).or_else(|| pool.ready_condition().cloned());
        let joined = pool.spec.namespace_selector.as_ref().map(|_| catalog.joined(pool).count());
        let status = PoolStatus {
            conditions: ready.map(|it| [it].into_iter().chain(selecting(plan, pool)).collect()).unwrap_or_default(),
            joined_namespaces: joined.and_then(|count| count.try_into().ok()),
            namespace: pool.namespace().to_owned(),
            queued: Some(queue.lengths.get(pool.name()).copied().unwrap_or(0)),
            labels: labels(plan, policy),
            used,
            nodes,
        };
        if status != pool.status && !status.conditions.is_empty() {
            plan.act(Action::Pool(pool.name().to_owned(), PoolStep::Status(status)));
        }
    }
    for (name, quota) in &catalog.quotas {
        let (nodes, used) = total(Scope::Quota(name.clone(), None));
        let status = PoolQuotaStatus { used, nodes };
        if status != quota.status {
            plan.act(Action::QuotaStatus(name.clone(), status));
        }
    }
}

/// `None` while this keeper does not know yet.
fn ready(plan: &PlanState, policy: &Policy) -> Option<Condition> {
    let pool = &policy.pool;
    let (status, reason, message) = match plan.ledger.retries.pool_outcome(pool, &PoolStep::SetUp) {
        _ if pool.is_deleting() => ("False", "Deleting", "the pool is being deleted"),
        Some(Outcome::Done) if super::plan_state::governs(plan.snapshot, policy) => {
            ("True", "Serving", "its users can request nodes")
        }
        Some(Outcome::Hopeless(cause)) => ("False", NAMESPACE_UNAVAILABLE, cause.as_str()),
        Some(Outcome::Refused(cause)) => ("False", "SetUpFailed", cause.as_str()),
        _ => return None,
    };
    Some(condition(plan, pool, "Ready", [status, reason, message]))
}

fn selecting(plan: &PlanState, pool: &Pool) -> Option<Condition> {
    pool.spec.namespace_selector.as_ref()?;
    Some(match namespaces::problem(plan, pool) {
        Some((reason, message)) => condition(plan, pool, SELECTING, ["False", reason, &message]),
        None => condition(plan, pool, SELECTING, ["True", "Governing", "the namespaces that it selects join it"]),
    })
}

fn condition(plan: &PlanState, pool: &Pool, kind: &str, [status, reason, message]: [&str; 3]) -> Condition {
    let since = pool.condition(kind).filter(|old| old.status == status).map(|old| old.last_transition_time.clone());
    Condition {
        r#type: kind.into(),
        status: status.into(),
        reason: reason.into(),
        message: message.into(),
        observed_generation: pool.metadata.generation.unwrap_or_default(),
        last_transition_time: since.unwrap_or_else(|| format!("{:.0}", plan.now)),
    }
}

fn labels(plan: &PlanState, policy: &Policy) -> Vec<LabelStatus> {
    let pool = &policy.pool;
    let warm: Vec<_> = plan
        .nodes_of(pool)
        .iter()
        .filter(|planned| planned.tenure == Tenure::Warm && planned.node.state() == State::Ready)
        .collect();
    let statuses = policy.offers().filter_map(|offer| {
        let name = &offer.label.name;
        let ready = warm.iter().filter(|planned| planned.node.label.as_ref() == Some(name)).count();
        let problem = problem(plan, policy, offer);
        (ready > 0 || problem.is_some()).then(|| LabelStatus {
            name: name.clone(),
            ready: u32::try_from(ready).unwrap_or(u32::MAX),
            problem: problem.unwrap_or_default(),
        })
    });
    statuses.collect()
}

/// What is wrong with a label, the worst first.
fn problem(plan: &PlanState, policy: &Policy, offer: &Offer) -> Option<String> {
    let (pool, ledger) = (&policy.pool, plan.ledger);
    if offer.is_privileged() && plan.snapshot.refuses_privileged_labels(policy) && ledger.retries.is_contested(pool) {
        return Some(format!(
            "something keeps resetting the label {POD_SECURITY_LABEL} of the namespace {}; have it set `privileged`, or \
             leave that label alone",
            pool.namespace()
        ));
    }
    let of_stock = || ledger.stock.problem(pool.name(), &offer.label.name).filter(|_| offer.label.most_ready() > 0);
    warm::obstacle(plan.snapshot, offer).or_else(of_stock)
}
