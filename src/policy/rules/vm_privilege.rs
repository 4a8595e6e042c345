//! A VM's equivalents of a privileged container: host disks, host devices and hook sidecars.

use crate::kind::vm::HOOKS;
use crate::policy::rules::{Violations, Workload};
use crate::raw::Json;

pub const GRANT: &str = "privileged";

pub fn check(workload: &Workload, found: &mut Violations) {
    let instance = workload.instance();
    let mut refuse = |path: String, what: &str| {
        found.unless_granted(GRANT, path, format_args!("{what} are for privileged VMs; remove it"));
    };
    for (index, volume) in instance["volumes"].items().iter().enumerate() {
        if !volume["hostDisk"].is_null() {
            refuse(format!("spec.template.spec.volumes[{index}].hostDisk"), "host disks");
        }
    }
    for index in 0..instance["domain"]["devices"]["hostDevices"].items().len() {
        refuse(format!("spec.template.spec.domain.devices.hostDevices[{index}]"), "host devices");
    }
    if workload.spec()["template"].annotation(HOOKS).is_some() {
        refuse(format!("spec.template.metadata.annotations[{HOOKS}]"), "hook sidecars");
    }
}
