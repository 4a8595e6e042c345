//! Keeps each sandbox's status in line with what is in its namespace, and lets no namespace outlive its sandbox.

use std::{collections::HashSet, sync::Arc};

use super::{
    Action, Chore, Step,
    plan_state::{PlanState, PlannedNode},
};
use crate::api::{Kind, NodeType, Phase, SandboxStatus};
use crate::kind::sandbox::namespace_of;
use crate::node::{Health, Tenure};
use crate::values::Span;

/// How long what was just made may take to show in the watches before it counts as deleted.
const SHOWS_WITHIN: Span = Span(15);

pub fn run(plan: &mut PlanState) {
    let snapshot = plan.snapshot;
    let all = snapshot
        .workloads
        .values()
        .flat_map(|workloads| workloads.range((Kind::Sandbox, String::new())..).map(|(_, entry)| entry));
    let mut owners = HashSet::new();
    for entry in all {
        owners.insert(entry.node.uid.as_str());
        if entry.node.deleting && entry.node.sandbox.as_ref().is_some_and(|sandbox| sandbox.has_finalizer) {
            plan.act(Action::Chore(Arc::clone(entry), Chore::Dismantle));
        }
    }
    for (name, namespace) in snapshot.namespaces.iter() {
        // Labels can be copied to another namespace; the name is made from the same UID.
        let is_leaked = |uid| !owners.contains(uid) && name.ends_with(&namespace_of("", uid));
        if namespace.sandbox.as_deref().is_some_and(is_leaked) {
            plan.act(Action::Sweep(name.clone()));
        }
    }

    let open = |planned: &PlannedNode| {
        planned.node.kind() == Kind::Sandbox
            && planned.tenure != Tenure::Plain
            && !planned.node.gated
            && !planned.pending
    };
    for planned in plan.select(open) {
        let Some(sandbox) = &planned.node.sandbox else { continue };
        let status = observe(plan, planned, &sandbox.status);
        if status != sandbox.status {
            plan.write(planned, Step::Report(status));
        } else if planned.node.r#type == NodeType::Cluster
            && planned.entry.furnished.is_some()
            && status.phase != Some(Phase::Failed)
            && !plan.is_ending(planned)
        {
            plan.act(Action::Chore(Arc::clone(planned.entry), Chore::Tend));
        }
    }
}

fn observe(plan: &PlanState, planned: PlannedNode, status: &SandboxStatus) -> SandboxStatus {
    let node = planned.node;
    let name = node.work_namespace();
    let namespace = plan.snapshot.namespaces.get(&name);
    let with = |phase, message: String| SandboxStatus { phase: Some(phase), message, ..status.clone() };
    let terminating = namespace.and_then(|namespace| namespace.terminating.as_deref());
    if node.deleting {
        let message = terminating
            .filter(|cause| !cause.is_empty())
            .map(|cause| format!("the namespace {name} is still terminating: {cause}"));
        return SandboxStatus { message: message.unwrap_or_default(), ..status.clone() };
    }
    if node.access.is_none() || status.phase == Some(Phase::Failed) {
        return status.clone();
    }
    let settled = planned.entry.furnished.is_some_and(|since| plan.now >= SHOWS_WITHIN.after(since));
    if terminating.is_some() || (namespace.is_none() && settled) {
        return with(Phase::Failed, format!("its namespace {name} was deleted"));
    }
    let pod = plan.snapshot.entry(Kind::Pod, &name, &node.id);
    match (node.r#type, pod) {
        (NodeType::IsolatedPod, Some(entry)) => {
            let pod = &entry.node;
            let status = match &pod.health {
                _ if pod.deleting => with(Phase::Failed, "its pod was deleted".into()),
                Health::Ready => with(Phase::Ready, String::new()),
                Health::Starting(doing) => with(Phase::Building, doing.clone()),
                Health::Troubled { cause, .. } if entry.lasting_trouble(plan.now).is_none() => {
                    with(Phase::Building, cause.clone())
                }
                Health::Troubled { cause, .. } | Health::Stuck { cause, .. } | Health::Finished(cause) => {
                    with(Phase::Failed, cause.clone())
                }
            };
            SandboxStatus {
                address: pod.address.clone().unwrap_or_default(),
                host: pod.host.clone().unwrap_or_default(),
                ..status
            }
        }
        (NodeType::IsolatedPod, None) if settled || status.phase == Some(Phase::Ready) => {
            with(Phase::Failed, "its pod was deleted".into())
        }
        _ => status.clone(),
    }
}
