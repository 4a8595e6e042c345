//! `spec.securityContext.sysctls[*].name`: only those that cannot affect other pods.

use crate::policy::rules::{Violations, Workload};
use crate::raw::Json;

const SAFE: [&str; 12] = [
    "kernel.shm_rmid_forced",
    "net.ipv4.ip_local_port_range",
    "net.ipv4.ip_local_reserved_ports",
    "net.ipv4.ip_unprivileged_port_start",
    "net.ipv4.ping_group_range",
    "net.ipv4.tcp_fin_timeout",
    "net.ipv4.tcp_keepalive_intvl",
    "net.ipv4.tcp_keepalive_probes",
    "net.ipv4.tcp_keepalive_time",
    "net.ipv4.tcp_rmem",
    "net.ipv4.tcp_syncookies",
    "net.ipv4.tcp_wmem",
];
const SAFE_FROM_1_37: [&str; 2] = ["net.ipv4.tcp_notsent_lowat", "net.ipv4.tcp_slow_start_after_idle"];

pub fn check(workload: &Workload, found: &mut Violations) {
    for (index, sysctl) in workload.pod().security("sysctls").items().iter().enumerate() {
        let name = sysctl["name"].text();
        if !(SAFE.contains(&name) || (workload.kubernetes_minor >= 37 && SAFE_FROM_1_37.contains(&name))) {
            found.unless_granted(
                name,
                format!("spec.securityContext.sysctls[{index}].name"),
                format_args!("the sysctl {name:?} is not allowed; remove it"),
            );
        }
    }
}
