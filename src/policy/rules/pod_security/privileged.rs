//! `securityContext.privileged` of a container: unset or false.

use crate::policy::rules::{Violations, Workload, workload::Part};

pub fn check(workload: &Workload, found: &mut Violations) {
    for container in workload.containers().filter(Part::is_privileged) {
        found.unless_granted(
            "",
            format!("{container}.securityContext.privileged"),
            "privileged containers are not allowed; remove the flag",
        );
    }
}
