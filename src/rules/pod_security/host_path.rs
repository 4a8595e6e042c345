//! `spec.volumes[*].hostPath`: unset.

use crate::{
    json::Json,
    rules::{Report, Workload},
};

use serde_json::Value;

/// Ends the grant of a path that is only read. A grant without it covers both uses.
pub const READ_ONLY: &str = "\0read-only";

pub fn check(workload: &Workload, report: &mut Report) {
    for (index, volume) in workload.spec()["volumes"].items().iter().enumerate() {
        if !volume["hostPath"].is_null() {
            let path = volume["hostPath"]["path"].text();
            let mounts = workload.containers().flat_map(|container| container.value["volumeMounts"].items());
            let read_only =
                mounts.filter(|mount| mount["name"] == volume["name"]).all(|mount: &Value| mount["readOnly"] == true);
            let (suffix, access) = if read_only { (READ_ONLY, "") } else { ("", " for writing") };
            report.unless_granted(
                &format!("{path}{suffix}"),
                format!("spec.volumes[{index}].hostPath"),
                format_args!("the host path {path:?} is not allowed{access}; use an emptyDir or a claim"),
            );
        }
    }
}
