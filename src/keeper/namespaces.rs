//! Brings the namespaces that a pool selects into it, lets go of those that it no longer selects, and reports on both.

use std::collections::HashSet;

use super::{
    Action, NamespaceStep,
    plan_state::{PlanState, governs},
};
use crate::api::{Pool, Sharing};
use crate::policy::Policy;
use crate::state::{Namespace, Snapshot};

pub fn run(plan: &mut PlanState) {
    let (snapshot, retries) = (plan.snapshot, &plan.ledger.retries);
    let concerned = snapshot.namespaces.iter().filter(|(_, it)| it.joined || !it.selected_by.is_empty());
    let mut refusing = None;
    for (name, namespace) in concerned.filter(|(_, namespace)| namespace.terminating.is_none()) {
        let step = match chosen(snapshot, name, namespace) {
            None if namespace.joined => NamespaceStep::Leave,
            Some(policy) if is_marked_for(namespace, &policy.pool) => {
                let is_refusing = refusing.get_or_insert_with(|| with_refused_gates(plan)).contains(name.as_str());
                if is_refusing { NamespaceStep::Repair } else { NamespaceStep::Check }
            }
            Some(policy) if governs(snapshot, policy) => NamespaceStep::Join(policy.pool.name().to_owned()),
            _ => continue,
        };
        plan.act(Action::Namespace(name.clone(), step));
    }
    // One that lost all of its labels at once still has pods at their gates.
    for name in retries.namespaces_not_left() {
        if snapshot.namespaces.get(name).is_none_or(|it| !it.joined && chosen(snapshot, name, it).is_none()) {
            plan.act(Action::Namespace(name.to_owned(), NamespaceStep::Leave));
        }
    }
}

fn chosen<'a>(snapshot: &'a Snapshot, name: &str, namespace: &Namespace) -> Option<&'a Policy> {
    snapshot.catalog.choose(name, &namespace.selected_by, namespace.joined_pool())
}

fn is_marked_for(namespace: &Namespace, pool: &Pool) -> bool {
    namespace.joined_pool() == Some(pool.name())
        && namespace.private == pool.keeps_workloads_private()
        && namespace.seal.is_some() == (pool.spec.sharing == Sharing::Fair)
}

/// Where writes to a gated workload fail, as they do once the namespace's own admin has deleted our binding.
fn with_refused_gates<'a>(plan: &PlanState<'a>) -> HashSet<&'a str> {
    let refused: HashSet<_> = plan.ledger.retries.refused_writes().collect();
    if refused.is_empty() {
        return refused;
    }
    let nodes = plan.nodes().map(|planned| &planned.entry.node);
    nodes.filter(|node| node.gated && refused.contains(node.uid.as_str())).map(|node| node.namespace.as_str()).collect()
}

/// The reason and the message of a pool's `Selecting` condition, unless all is well.
pub fn problem(plan: &PlanState, pool: &Pool) -> Option<(&'static str, String)> {
    let snapshot = plan.snapshot;
    let is_selected = |namespace: &Namespace| namespace.selected_by.iter().any(|name| name == pool.name());
    let is_ours = |it: &Namespace| it.terminating.is_none() && (is_selected(it) || it.pool == pool.name());
    let ours = || snapshot.namespaces.iter().filter(|(_, namespace)| is_ours(namespace));
    let mut contested =
        ours().filter(|(_, it)| it.selected_by.len() > 1 && is_selected(it)).filter_map(|(name, it)| {
            let suitors = snapshot.catalog.suitors(name, &it.selected_by);
            let rival = suitors.into_iter().find(|other| other.pool.name() != pool.name())?;
            Some((name, rival.pool.name(), chosen(snapshot, name, it)?.pool.name()))
        });
    if let Some((name, rival, winner)) = contested.next() {
        let others = match contested.count() {
            0 => String::new(),
            more => format!(" (and {more} more are selected twice)"),
        };
        let message = format!(
            "pool {rival:?} also selects the namespace {name}, and {winner:?} governs it{others}; change one \
             namespaceSelector, or the namespace's labels"
        );
        return Some(("Contested", message));
    }
    let (name, cause) = ours().find_map(|(name, _)| Some((name, plan.ledger.retries.refused_namespace(name)?)))?;
    Some(("NamespaceRefused", format!("the namespace {name} cannot be changed, which is being retried: {cause}")))
}
