//! No field of the spec may name a Secret, ServiceAccount or disk that the keeper made for another node.

use std::fmt::Display;

use serde_json::Value;

use crate::api::Kind;
use crate::policy::rules::{Violations, Workload};
use crate::raw::{Json, Meta};

pub fn check(workload: &Workload, found: &mut Violations) {
    if workload.sandboxed {
        return;
    }
    // Only a VM needs its own: a pod's ServiceAccount is for reaching it from outside.
    let own = (workload.leased && workload.kind == Kind::Vm).then(|| Kind::Vm.dependent_name(workload.object.name()));
    let is_foreign = |name: &str| {
        Kind::ALL.iter().any(|kind| name.starts_with(kind.dependent_prefix()))
            && name.split('.').next() != own.as_deref()
    };
    search(workload.spec(), "", &"spec", &is_foreign, found);
}

/// Looks at every field that holds a name, so that kinds of volume that are newer than this code are covered too.
fn search(value: &Value, field: &str, path: &dyn Display, is_foreign: &impl Fn(&str) -> bool, found: &mut Violations) {
    if found.is_full() {
        return;
    }
    if let Some(name) = value.as_str().filter(|name| is_foreign(name) && holds_a_name(field)) {
        found.deny(path.to_string(), format!("{name:?} belongs to another node; use a name of your own"));
    }
    for (key, inner) in value.entries() {
        search(inner, key, &format_args!("{path}.{key}"), is_foreign, found);
    }
    for (index, item) in value.items().iter().enumerate() {
        search(item, field, &format_args!("{path}[{index}]"), is_foreign, found);
    }
}

fn holds_a_name(field: &str) -> bool {
    matches!(field, "name" | "serviceAccount")
        || (field.ends_with("Name") && field != "nodeName")
        || field.to_ascii_lowercase().contains("secret")
}
