//! `securityContext.runAsNonRoot`: true on the pod or on every container, and false nowhere.
//! From Kubernetes 1.35, anything in a user namespace.

use crate::policy::rules::{Violations, Workload};

const FIELD: &str = "runAsNonRoot";
const MESSAGE: &str = "must be true, on the container or on the pod";

pub fn check(workload: &Workload, found: &mut Violations) {
    if workload.is_relaxed_by_user_namespace() {
        return;
    }
    for part in workload.pod_and_containers().filter(|part| part.security(FIELD) == false) {
        super::refuse(found, "root", part, FIELD, MESSAGE);
    }
    for container in workload.containers().filter(|container| workload.effective(*container, FIELD).is_null()) {
        if workload.effective(container, "runAsUser") == 0 {
            super::refuse(found, "root", container, FIELD, MESSAGE);
        } else {
            super::missing(found, container, FIELD, MESSAGE);
        }
    }
}
