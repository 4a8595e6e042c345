//! `securityContext.windowsOptions.hostProcess` of the pod or a container: unset or false.

use crate::rules::{Report, Workload};

pub fn check(workload: &Workload, report: &mut Report) {
    for part in workload.pod_and_containers().filter(|part| part.security("windowsOptions")["hostProcess"] == true) {
        report.unless_granted(
            "",
            format!("{part}.securityContext.windowsOptions.hostProcess"),
            "host processes are not allowed; remove the flag",
        );
    }
}
