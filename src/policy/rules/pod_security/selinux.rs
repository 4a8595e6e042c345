//! `securityContext.seLinuxOptions`: no `user` or `role`, and only a container `type`.

use crate::policy::rules::{Violations, Workload};
use crate::raw::Json;

const TYPES: [&str; 4] = ["container_t", "container_init_t", "container_kvm_t", "container_engine_t"];

pub fn check(workload: &Workload, found: &mut Violations) {
    for part in workload.pod_and_containers() {
        for field in ["type", "user", "role"] {
            let value = part.security("seLinuxOptions")[field].text();
            if !(value.is_empty() || field == "type" && TYPES.contains(&value)) {
                let message = format!("the SELinux {field} {value:?} is not allowed; remove it");
                super::refuse(found, &format!("{field}={value}"), part, &format!("seLinuxOptions.{field}"), &message);
            }
        }
    }
}
