//! Decides when the keeper must look past a VM, at its disks or its instance, for what the VM itself does not show.

use std::{collections::HashSet, sync::Arc};

use super::{
    Action, Chore,
    plan_state::{PlanState, PlannedNode},
};
use crate::api::Kind;
use crate::kind::vm;
use crate::node::{Health, Tenure};

pub fn run(plan: &mut PlanState) {
    let vms = plan.select(|planned| {
        planned.node.kind() == Kind::Vm && planned.tenure != Tenure::Plain && planned.entry.furnished.is_some()
    });
    if vms.is_empty() {
        return;
    }
    let launchers = ready_launchers(plan);
    for planned in vms {
        let node = planned.node;
        let is_due = if node.ready_at.is_none() {
            planned.is_launching() && has_data_volumes(planned)
        } else {
            // It has moved if it has a launcher, but none where it is said to be.
            let on = |host| launchers.contains(&(node.namespace.as_str(), node.id.as_str(), host));
            on(None) && !on(Some(node.host.as_deref().unwrap_or_default()))
        };
        if is_due && !plan.is_ending(planned) {
            plan.act(Action::Chore(Arc::clone(planned.entry), Chore::Tend));
        }
    }
}

/// The namespace and ID of each VM that has a ready launcher: once with that launcher's machine, and once with none.
fn ready_launchers<'a>(plan: &PlanState<'a>) -> HashSet<(&'a str, &'a str, Option<&'a str>)> {
    let mut found = HashSet::new();
    for entry in plan.snapshot.entries() {
        let (pod, vm) = (&entry.node, entry.helper.as_ref().and_then(|helper| helper.of.as_deref()));
        if let Some(vm) = vm.filter(|_| pod.health == Health::Ready && !pod.deleting) {
            found.extend([None, pod.host.as_deref()].map(|host| (pod.namespace.as_str(), vm, host)));
        }
    }
    found
}

fn has_data_volumes(planned: PlannedNode) -> bool {
    let offer = planned.node.label.as_deref().and_then(|label| planned.policy.offer(label));
    offer.is_some_and(|offer| offer.samples.iter().any(|sample| vm::disks::names(sample).next().is_some()))
}
