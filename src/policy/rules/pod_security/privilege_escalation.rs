//! `securityContext.allowPrivilegeEscalation` of a container: false.

use crate::policy::rules::{Violations, Workload};

const FIELD: &str = "allowPrivilegeEscalation";

pub fn check(workload: &Workload, found: &mut Violations) {
    for container in workload.containers().filter(|_| !workload.is_windows()) {
        match container.security(FIELD).as_bool() {
            Some(false) => {}
            Some(true) if !container.is_privileged() => {
                super::refuse(found, "", container, FIELD, "must be false");
            }
            _ => super::missing(found, container, FIELD, "must be false"),
        }
    }
}
