//! `spec.volumes[*]`: only kinds that name no storage system directly. Host paths have their own rule.

use serde_json::Value;

use crate::policy::rules::{Violations, Workload};
use crate::raw::Json;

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

pub fn check(workload: &Workload, found: &mut Violations) {
    for (index, volume) in workload.spec()["volumes"].items().iter().enumerate() {
        for (kind, source) in volume.entries().filter(|(kind, source)| !ALLOWED.contains(kind) && !source.is_null()) {
            let message = format!("{kind} volumes are not allowed; use a persistentVolumeClaim");
            found.unless_granted(&grant(kind, source), format!("spec.volumes[{index}].{kind}"), message);
        }
    }
}

/// The same for a source as a label writes it and as the API server stores it.
fn grant(kind: &str, source: &Value) -> String {
    let is_default = |key: &str, value: &Value| {
        value.is_blank() || *value == false || *value == 0 || (key == "iscsiInterface" && value == "default")
    };
    let stated: Value = source
        .entries()
        .filter(|(key, value)| !is_default(key, value))
        .map(|(key, value)| (key, value.clone()))
        .collect();
    format!("{kind}={stated}")
}
