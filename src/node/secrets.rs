//! The Secrets whose values a warm node takes in when it starts.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::raw::Json;
use crate::values::names;

/// What [`crate::raw::keys::SECRETS`] says once one of them has changed.
pub const SECRETS_CHANGED: &str = "changed";

/// Every Secret that a pod's or a VM's spec names, but for those that only pull a pod's images.
pub(super) fn named_in(spec: &Value) -> Vec<String> {
    let mut found = BTreeSet::new();
    collect(spec, &mut found);
    // Not every such field is validated as a name, and none may become another path.
    found.into_iter().filter(|name| name.split('.').all(names::is_dns_label)).map(str::to_owned).collect()
}

/// By the names of fields, which are alike in every API, so that a new kind of volume needs no change here.
fn collect<'a>(value: &'a Value, found: &mut BTreeSet<&'a str>) {
    for (field, inner) in value.entries() {
        if ["secret", "secretName", "secretKeyRef", "secretRef"].contains(&field) || field.ends_with("SecretRef") {
            found.extend(inner.some_text().or(inner["name"].some_text()));
        }
        collect(inner, found);
    }
    value.items().iter().for_each(|item| collect(item, found));
}
