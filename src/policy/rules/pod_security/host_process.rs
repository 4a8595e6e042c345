//! `securityContext.windowsOptions.hostProcess` of the pod or a container: unset or false.

use crate::policy::rules::{Violations, Workload};

pub fn check(workload: &Workload, found: &mut Violations) {
    for part in workload.pod_and_containers().filter(|part| part.security("windowsOptions")["hostProcess"] == true) {
        super::refuse(found, "", part, "windowsOptions.hostProcess", "host processes are not allowed; remove the flag");
    }
}
