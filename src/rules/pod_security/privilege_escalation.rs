//! `securityContext.allowPrivilegeEscalation` of a container: false.

use crate::rules::{Report, Workload};

const FIELD: &str = "allowPrivilegeEscalation";

pub fn check(workload: &Workload, report: &mut Report) {
    for container in workload.containers().filter(|_| !workload.is_windows()) {
        match container.security(FIELD).as_bool() {
            Some(false) => {}
            Some(true) if !container.is_privileged() => {
                report.unless_granted("", format!("{container}.securityContext.{FIELD}"), "must be false");
            }
            _ => super::missing(report, container, FIELD, "must be false"),
        }
    }
}
