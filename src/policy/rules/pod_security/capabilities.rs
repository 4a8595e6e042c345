//! `securityContext.capabilities.add` of a container: only what container runtimes give by default, less `NET_RAW`.

use crate::policy::rules::{Violations, Workload};
use crate::raw::Json;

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

pub fn check(workload: &Workload, found: &mut Violations) {
    refuse_added(workload, found, |name| !ALLOWED.contains(&name));
}

/// Refuses what `baseline` allows, but for `kept`.
pub(super) fn refuse_defaults(workload: &Workload, found: &mut Violations, kept: &str) {
    refuse_added(workload, found, |name| ALLOWED.contains(&name) && name != kept);
}

fn refuse_added(workload: &Workload, found: &mut Violations, refused: impl Fn(&str) -> bool) {
    for container in workload.containers() {
        for name in
            container.security("capabilities")["add"].items().iter().map(Json::text).filter(|name| refused(name))
        {
            let message = format!("the capability {name:?} is not allowed; remove it");
            super::refuse(found, name, container, "capabilities.add", &message);
        }
    }
}
