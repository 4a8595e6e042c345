//! Refuses what is too large to judge, before any work is spent on it.

use serde_json::Value;

use super::{INVALID, Operation, Review, Target};
use crate::api::Kind;
use crate::kind::pod::CONTAINER_LISTS;
use crate::policy::Violation;
use crate::raw::{Json, decode};
use crate::state::abridge::{MAX_RESOURCE_NAMES, MAX_RESOURCES, has_too_many_resources};
use crate::values::Amounts;

/// Half of what a review may hold, so that a workload that was let in can still gain a status, and be cleaned up.
const MAX_NEW_WEIGHT: usize = decode::MAX_WEIGHT / 2;
/// Each container gets defaults of its own, and is compared with every volume.
const MAX_LIST: usize = 1000;

pub fn excess(review: &Review) -> Option<Violation> {
    let object = &review.object;
    match review.target() {
        Target::Pool | Target::Quota => too_heavy(&object["spec"], "split it in two"),
        Target::Template => too_heavy(object, "make it smaller"),
        Target::Workload(_) if review.operation == Operation::Create => {
            too_heavy(object, "make it smaller").or_else(|| too_long(&object["spec"]))
        }
        // Only a VM can come to name other resources.
        Target::Workload(Kind::Vm) => {
            let [old, new] = [&review.old_object, object].map(|vm| Kind::Vm.behaviour().size(vm).requests);
            too_many_resources(&new).filter(|_| !old.keys().eq(new.keys()))
        }
        _ => None,
    }
}

pub fn too_many_resources(charge: &Amounts) -> Option<Violation> {
    has_too_many_resources(charge).then(|| {
        let message = format!(
            "may ask for at most {MAX_RESOURCES} different resources, whose names take {MAX_RESOURCE_NAMES} bytes together; ask for fewer"
        );
        Violation::new(INVALID, "spec", message)
    })
}

fn too_heavy(value: &Value, way_out: &str) -> Option<Violation> {
    (decode::weight(value) > MAX_NEW_WEIGHT)
        .then(|| Violation::new(INVALID, "", format!("{}; {way_out}", decode::TOO_HEAVY)))
}

fn too_long(spec: &Value) -> Option<Violation> {
    let list = CONTAINER_LISTS.into_iter().chain(["volumes"]).find(|list| spec[list].items().len() > MAX_LIST)?;
    Some(Violation::new(INVALID, format!("spec.{list}"), format!("may have at most {MAX_LIST} items; split the pod")))
}
