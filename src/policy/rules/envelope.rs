//! `spec.resources.limits` of a pod in a sandbox: within the sandbox's. Its LimitRange sees only containers.

use crate::policy::rules::{Violations, Workload};
use crate::values::Amounts;

pub fn check(workload: &Workload, found: &mut Violations) {
    let Some(envelope) = workload.envelope else { return };
    let limits = Amounts::from_json(&workload.spec()["resources"]["limits"]);
    for (resource, most) in envelope.positive().filter(|(resource, most)| limits.of(resource) > *most) {
        let message = format!("{} is more than this node's label allows; ask for {most} or less", limits.of(resource));
        found.deny(format!("spec.resources.limits.{resource}"), message);
    }
}
