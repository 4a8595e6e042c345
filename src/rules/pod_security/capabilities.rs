//! `securityContext.capabilities.add` of a container: only what container runtimes give by default, less `NET_RAW`.

use crate::{
    json::Json,
    rules::{Report, Workload},
};

const ALLOWED: [&str; 13] = [
    "AUDIT_WRITE",
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "KILL",
    "MKNOD",
    "NET_BIND_SERVICE",
    "SETFCAP",
    "SETGID",
    "SETPCAP",
    "SETUID",
    "SYS_CHROOT",
];

pub fn check(workload: &Workload, report: &mut Report) {
    refuse_added(workload, report, |name| !ALLOWED.contains(&name));
}

/// Refuses what `baseline` allows, but for `kept`.
pub(super) fn refuse_defaults(workload: &Workload, report: &mut Report, kept: &str) {
    refuse_added(workload, report, |name| ALLOWED.contains(&name) && name != kept);
}

fn refuse_added(workload: &Workload, report: &mut Report, refused: impl Fn(&str) -> bool) {
    for container in workload.containers() {
        for name in
            container.security("capabilities")["add"].items().iter().map(Json::text).filter(|name| refused(name))
        {
            let message = format!("the capability {name:?} is not allowed; remove it");
            report.unless_granted(name, format!("{container}.securityContext.capabilities.add"), message);
        }
    }
}
