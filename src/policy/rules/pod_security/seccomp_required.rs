//! `securityContext.seccompProfile`: set on the pod, or on every container.

use crate::policy::rules::{Violations, Workload};

pub fn check(workload: &Workload, found: &mut Violations) {
    for container in workload.containers().filter(|_| !workload.is_windows()) {
        if workload.effective(container, "seccompProfile").is_null() {
            super::missing(
                found,
                container,
                "seccompProfile.type",
                "must be RuntimeDefault or Localhost, here or on the pod",
            );
        }
    }
}
