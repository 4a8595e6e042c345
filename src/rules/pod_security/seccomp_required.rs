//! `securityContext.seccompProfile`: set on the pod, or on every container.

use crate::rules::{Report, Workload};

pub fn check(workload: &Workload, report: &mut Report) {
    for container in workload.containers().filter(|_| !workload.is_windows()) {
        if workload.effective(container, "seccompProfile").is_null() {
            super::missing(
                report,
                container,
                "seccompProfile.type",
                "must be RuntimeDefault or Localhost, here or on the pod",
            );
        }
    }
}
