//! `spec.volumes[*].hostPath`: unset.

use std::collections::HashSet;

use crate::policy::rules::{Violations, Workload};
use crate::raw::Json;

const READ: &str = "read ";
const WRITE: &str = "write ";

pub fn check(workload: &Workload, found: &mut Violations) {
    let mounts = workload.containers().flat_map(|container| container.value["volumeMounts"].items());
    let written: HashSet<_> =
        mounts.filter(|mount| mount["readOnly"] != true).map(|mount| mount["name"].text()).collect();
    for (index, volume) in workload.spec()["volumes"].items().iter().enumerate() {
        if !volume["hostPath"].is_null() {
            let path = volume["hostPath"]["path"].text();
            let (access, purpose) =
                if written.contains(volume["name"].text()) { (WRITE, " for writing") } else { (READ, "") };
            found.unless_granted(
                &format!("{access}{path}"),
                format!("spec.volumes[{index}].hostPath"),
                format_args!("the host path {path:?} is not allowed{purpose}; use an emptyDir or a claim"),
            );
        }
    }
}

/// A path that may be written may be read.
pub fn implied(grant: &str) -> Option<String> {
    grant.strip_prefix(WRITE).map(|path| format!("{READ}{path}"))
}
