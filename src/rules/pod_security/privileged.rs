//! `securityContext.privileged` of a container: unset or false.

use crate::rules::{Report, Workload};

pub fn check(workload: &Workload, report: &mut Report) {
    for container in workload.containers().filter(|container| container.is_privileged()) {
        report.unless_granted(
            "",
            format!("{container}.securityContext.privileged"),
            "privileged containers are not allowed; remove the flag",
        );
    }
}
