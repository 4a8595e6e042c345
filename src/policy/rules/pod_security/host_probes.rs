//! `httpGet.host` and `tcpSocket.host` of a probe or a lifecycle hook: unset or empty.

use crate::policy::rules::{Violations, Workload};
use crate::raw::Json;

pub fn check(workload: &Workload, found: &mut Violations) {
    for container in workload.containers() {
        let probes = ["livenessProbe", "readinessProbe", "startupProbe"].map(|name| ("", name, &container.value[name]));
        let hooks = ["postStart", "preStop"].map(|name| ("lifecycle.", name, &container.value["lifecycle"][name]));
        for (parent, name, handler) in probes.into_iter().chain(hooks) {
            for action in ["httpGet", "tcpSocket"] {
                if let Some(host) = handler[action]["host"].some_text() {
                    let message = format!("the kubelet may not be sent to the host {host:?}; remove it");
                    found.unless_granted(host, format!("{container}.{parent}{name}.{action}.host"), message);
                }
            }
        }
    }
}
