//! `spec.volumes[*]`: only kinds that name no storage system directly. Host paths have their own rule.

use crate::{
    json::Json,
    rules::{Report, Workload},
};

const ALLOWED: [&str; 11] = [
    "name",
    "hostPath",
    "configMap",
    "csi",
    "downwardAPI",
    "emptyDir",
    "ephemeral",
    "image",
    "persistentVolumeClaim",
    "projected",
    "secret",
];

pub fn check(workload: &Workload, report: &mut Report) {
    for (index, volume) in workload.spec()["volumes"].items().iter().enumerate() {
        for (kind, source) in volume.entries().filter(|(kind, source)| !ALLOWED.contains(kind) && !source.is_null()) {
            let message = format!("{kind} volumes are not allowed; use a persistentVolumeClaim");
            report.unless_granted(&format!("{kind}={source}"), format!("spec.volumes[{index}].{kind}"), message);
        }
    }
}
