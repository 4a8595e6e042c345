//! Keeps a warm node from serving a Secret's old value.
//!
//! Its gate opens with a stamp of its Secrets' versions. They are read again just before a hand-over, and now and then
//! while it is idle. If one differs, the node is marked and replaced. No value is ever read.

use std::sync::Arc;

use super::{
    Action, Chore,
    plan_state::{PlanState, PlannedNode},
};
use crate::node::{Node, Tenure};
use crate::policy::Catalog;
use crate::provision::sandbox;

/// The Secrets of its pool's namespace that a warm node reads or is given copies of. None for any other node.
pub fn secrets_of(catalog: &Catalog, node: &Node) -> Vec<String> {
    if node.tenure != Tenure::Warm || !node.has_own_namespace() {
        return node.secrets.clone();
    }
    let offer = catalog.pool_in(&node.namespace).and_then(|policy| policy.offer(node.label.as_deref()?));
    offer.map(sandbox::pull_secrets).unwrap_or_default()
}

pub fn run(plan: &mut PlanState) {
    let is_idle = |planned: &PlannedNode| {
        planned.tenure == Tenure::Warm
            && planned.node.ready_at.is_some()
            && plan.is_free(*planned)
            && !plan.is_ending(*planned)
    };
    for planned in plan.select(|it| is_idle(it) && !secrets_of(&plan.snapshot.catalog, it.node).is_empty()) {
        plan.act(Action::Chore(Arc::clone(planned.entry), Chore::CheckSecrets));
    }
}
