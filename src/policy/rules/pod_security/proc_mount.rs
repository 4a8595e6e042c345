//! `securityContext.procMount` of a container: unset or `Default`.
//! From Kubernetes 1.35, `baseline` allows anything in a user namespace.

use crate::api::PodSecurity;
use crate::policy::rules::{Violations, Workload};
use crate::raw::Json;

pub fn check(workload: &Workload, found: &mut Violations) {
    if workload.is_relaxed_by_user_namespace() && workload.pool.spec.pod_security == PodSecurity::Baseline {
        return;
    }
    for container in
        workload.containers().filter(|container| !matches!(container.security("procMount").text(), "" | "Default"))
    {
        super::refuse(found, "", container, "procMount", "an unmasked /proc is not allowed; remove the field");
    }
}
