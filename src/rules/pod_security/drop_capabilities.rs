//! `securityContext.capabilities` of a container: `drop` has `ALL`, and `add` nothing but `NET_BIND_SERVICE`.

use crate::{
    json::Json,
    rules::{Report, Workload},
};

pub fn check(workload: &Workload, report: &mut Report) {
    if workload.is_windows() {
        return;
    }
    for container in workload.containers() {
        if !container.security("capabilities")["drop"].items().iter().any(|name| name == "ALL") {
            super::missing(report, container, "capabilities.drop", "must include ALL");
        }
    }
    super::capabilities::refuse_defaults(workload, report, "NET_BIND_SERVICE");
}
