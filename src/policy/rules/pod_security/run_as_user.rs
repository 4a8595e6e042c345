//! `securityContext.runAsUser` of the pod or a container: anything but 0.
//! From Kubernetes 1.35, anything in a user namespace.

use crate::policy::rules::{Violations, Workload};

pub fn check(workload: &Workload, found: &mut Violations) {
    if workload.is_relaxed_by_user_namespace() {
        return;
    }
    for part in workload.pod_and_containers().filter(|part| part.security("runAsUser") == 0) {
        super::refuse(found, "", part, "runAsUser", "running as root is not allowed; choose another user");
    }
}
