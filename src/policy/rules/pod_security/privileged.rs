//! `securityContext.privileged` of a container: unset or false.

use crate::policy::rules::{Violations, Workload, workload::Part};

pub fn check(workload: &Workload, found: &mut Violations) {
    for container in workload.containers().filter(Part::is_privileged) {
        super::refuse(found, "", container, "privileged", "privileged containers are not allowed; remove the flag");
    }
}
