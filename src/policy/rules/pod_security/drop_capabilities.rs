//! `securityContext.capabilities` of a container: `drop` has `ALL`, and `add` nothing but `NET_BIND_SERVICE`.

use crate::policy::rules::{Violations, Workload};
use crate::raw::Json;

pub fn check(workload: &Workload, found: &mut Violations) {
    if workload.is_windows() {
        return;
    }
    for container in workload.containers() {
        if !container.security("capabilities")["drop"].items().iter().any(|name| name == "ALL") {
            super::missing(found, container, "capabilities.drop", "must include ALL");
        }
    }
    super::capabilities::refuse_defaults(workload, found, "NET_BIND_SERVICE");
}
