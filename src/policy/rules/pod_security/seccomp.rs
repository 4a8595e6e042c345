//! `securityContext.seccompProfile.type` of the pod or a container: unset, `RuntimeDefault` or `Localhost`.

use crate::policy::rules::{Violations, Workload};
use crate::raw::Json;

pub fn check(workload: &Workload, found: &mut Violations) {
    for part in workload.pod_and_containers() {
        let profile = part.security("seccompProfile");
        if !profile.is_null() && !matches!(profile["type"].text(), "RuntimeDefault" | "Localhost") {
            let message = "running without seccomp is not allowed; use RuntimeDefault";
            super::refuse(found, "", part, "seccompProfile.type", message);
        }
    }
}
