//! How a VM is doing, from the status that KubeVirt's controller gives it.

use serde_json::Value;

use super::{is_at_rest, is_halted};
use crate::kind::pod::{explain, pull_health};
use crate::node::{Health, Node};
use crate::raw::Json;
use crate::values::Span;

/// How long KubeVirt may go on being refused. It tries about a dozen times in that while.
const REFUSAL_PATIENCE: Span = Span(30);
/// A VM does not say what is wrong with its disk. This lets the keeper ask the disk first.
const DISK_PATIENCE: Span = Span(15);

/// `node` is the same VM, with its gate and its stamps read.
pub fn of(vm: &Value, node: &Node) -> Health {
    let status = &vm["status"];
    let (shown, created) = (status["printableStatus"].text(), status["created"] == true);
    let complaint = complaint(status);
    let cause = complaint.map_or(shown.to_owned(), |condition| format!("{shown} ({})", explain(condition)));
    let stuck = |cause: String| Health::Stuck { cause, permanent: false };
    if !node.gated && is_halted(vm) && !created {
        return Health::Finished("the VM is halted".into());
    }
    if !node.gated && !is_halted(vm) && is_at_rest(vm) {
        return Health::Finished("the VM is stopped".into());
    }
    if status["ready"] == true {
        return Health::Ready;
    }
    match (shown, complaint) {
        ("Running" | "Migrating", _) => Health::Starting("waiting for SSH".into()),
        ("Paused", _) => Health::Starting("the VM is paused".into()),
        ("Stopped", _) if created || node.ready_at.is_some() => stuck("the guest stopped".into()),
        ("ErrImagePull" | "ImagePullBackOff", _) => complaint.and_then(pull_health).unwrap_or(stuck(cause)),
        // As for a pod: an autoscaler may be bringing a machine.
        ("ErrorUnschedulable", _) => Health::Starting(cause),
        ("ErrorPvcNotFound", Some(missing)) if names_data_volume(vm, missing) => Health::Starting(cause),
        ("ErrorPvcNotFound" | "ErrorDataVolumeNotFound" | "CrashLoopBackOff", _) => stuck(cause),
        ("DataVolumeError", _) => Health::Troubled { cause, patience: DISK_PATIENCE },
        (_, Some(refusal)) if refusal["type"] != "PodScheduled" => {
            Health::Troubled { cause: explain(refusal), patience: REFUSAL_PATIENCE }
        }
        ("Provisioning" | "WaitingForVolumeBinding", _) => Health::Starting("waiting for its disks".into()),
        _ => Health::Starting("starting the VM".into()),
    }
}

/// The condition that says what is wrong: with the VM, else with its instance, else with its launcher.
fn complaint(status: &Value) -> Option<&Value> {
    [("Failure", "True"), ("Synchronized", "False"), ("PodScheduled", "False")].into_iter().find_map(|(kind, bad)| {
        status["conditions"].items().iter().find(|condition| condition["type"] == kind && condition["status"] == bad)
    })
}

/// Whether the claim that a condition misses is one that CDI has yet to make. Only the message names it.
fn names_data_volume(vm: &Value, condition: &Value) -> bool {
    super::disks::names(vm).any(|name| condition["message"].text().split([' ', '/', ',']).any(|word| word == name))
}
