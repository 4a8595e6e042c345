//! `spec.hostNetwork`, `spec.hostPID` and `spec.hostIPC`: unset or false.

use crate::policy::rules::{Violations, Workload};

pub fn check(workload: &Workload, found: &mut Violations) {
    for field in ["hostNetwork", "hostPID", "hostIPC"] {
        if workload.spec()[field] == true {
            found.unless_granted(
                field,
                format!("spec.{field}"),
                "sharing the host's namespaces is not allowed; remove the flag",
            );
        }
    }
}
