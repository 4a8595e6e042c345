//! No field of the spec may name a Secret, ServiceAccount or disk that the keeper made for another node.

use serde_json::Value;

use crate::{
    json::Json,
    kinds::Kind,
    rules::{Report, Workload},
};

pub fn check(workload: &Workload, report: &mut Report) {
    if workload.sandboxed {
        return;
    }
    // Only a VM needs its own: a pod's ServiceAccount is for reaching it from outside.
    let own = (workload.leased && workload.kind == Kind::Vm)
        .then(|| Kind::Vm.furniture(workload.object["metadata"]["name"].text()));
    let is_foreign = |name: &str| {
        Kind::ALL.iter().any(|kind| name.starts_with(kind.furniture_prefix()))
            && name.split('.').next() != own.as_deref()
    };
    for (path, name) in references(workload.spec(), "", &is_foreign) {
        report.deny(format!("spec{path}"), format!("{name:?} belongs to another node; use a name of your own"));
    }
}

/// Looks at every field that holds a name, so that kinds of volume that are newer than this code are covered too.
fn references<'a>(value: &'a Value, field: &str, wanted: &impl Fn(&str) -> bool) -> Vec<(String, &'a str)> {
    if let Some(name) = value.as_str() {
        return Vec::from_iter((wanted(name) && holds_a_name(field)).then(|| (String::new(), name)));
    }
    let mut found = Vec::new();
    for (key, inner) in value.entries() {
        found.extend(references(inner, key, wanted).into_iter().map(|(path, name)| (format!(".{key}{path}"), name)));
    }
    for (index, item) in value.items().iter().enumerate() {
        found
            .extend(references(item, field, wanted).into_iter().map(|(path, name)| (format!("[{index}]{path}"), name)));
    }
    found
}

fn holds_a_name(field: &str) -> bool {
    matches!(field, "name" | "serviceAccount")
        || (field.ends_with("Name") && field != "nodeName")
        || field.to_ascii_lowercase().contains("secret")
}
