//! `securityContext.privileged` of a container: unset or false.

use crate::rules::{Report, Workload, workload::Part};

pub fn check(workload: &Workload, report: &mut Report) {
    for container in workload.containers().filter(Part::is_privileged) {
        report.unless_granted(
            "",
            format!("{container}.securityContext.privileged"),
            "privileged containers are not allowed; remove the flag",
        );
    }
}
