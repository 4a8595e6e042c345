//! `securityContext.procMount` of a container: unset or `Default`.

use crate::{
    json::Json,
    rules::{Report, Workload},
};

pub fn check(workload: &Workload, report: &mut Report) {
    for container in
        workload.containers().filter(|container| !matches!(container.security("procMount").text(), "" | "Default"))
    {
        report.unless_granted(
            "",
            format!("{container}.securityContext.procMount"),
            "an unmasked /proc is not allowed; remove the field",
        );
    }
}
