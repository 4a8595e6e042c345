//! `spec.hostNetwork`, `spec.hostPID` and `spec.hostIPC`: unset or false.

use crate::rules::{Report, Workload};

pub fn check(workload: &Workload, report: &mut Report) {
    for field in ["hostNetwork", "hostPID", "hostIPC"] {
        if workload.spec()[field] == true {
            report.unless_granted(
                field,
                format!("spec.{field}"),
                "sharing the host's namespaces is not allowed; remove the flag",
            );
        }
    }
}
