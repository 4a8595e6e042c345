//! The objects of its namespace that a pod's or a VM's spec names, and thereby gets the use of.

use std::fmt::Display;

use serde_json::Value;

use crate::raw::Json;

/// What is named, and for a Secret what for: one that is only pulled with is never shown to the workload.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sort {
    Secret,
    PullSecret,
    ServiceAccount,
    VolumeClaim,
    ResourceClaim,
}

impl Sort {
    /// What a message calls it.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Secret | Self::PullSecret => "Secret",
            Self::ServiceAccount => "ServiceAccount",
            Self::VolumeClaim | Self::ResourceClaim => "claim",
        }
    }
}

/// Is shown the sort, the name and the path of a reference.
pub type Visitor<'v, 'a> = dyn FnMut(Sort, &'a str, &dyn Display) + 'v;

/// Maps whose keys are their author's own words.
const FREE_FORM: [&str; 4] = ["labels", "annotations", "nodeSelector", "matchLabels"];

/// Shows `visitor` each reference of `spec` into `namespace`, but for the account that every pod gets. It goes by the
/// names of fields, so that kinds of volume that are newer than this code are covered too.
pub fn visit<'a>(spec: &'a Value, namespace: &str, visitor: &mut Visitor<'_, 'a>) {
    walk(spec, ["", "", "spec"], &"spec", namespace, visitor);
}

/// `fields` are the last three on the way to `value`.
fn walk<'a>(value: &'a Value, fields: [&str; 3], path: &dyn Display, namespace: &str, visitor: &mut Visitor<'_, 'a>) {
    match value {
        Value::String(name) if !name.is_empty() => match sort_of(fields) {
            Some(Sort::ServiceAccount) if name == "default" => {}
            Some(sort) => visitor(sort, name, path),
            None => {}
        },
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                walk(item, fields, &format_args!("{path}[{index}]"), namespace, visitor);
            }
        }
        // CDI asks the other namespace itself whether its claim may be cloned.
        Value::Object(_) if fields[2] == "pvc" && value["namespace"].some_text().is_some_and(|it| it != namespace) => {}
        Value::Object(map) => {
            for (key, inner) in map {
                let is_alias = key == "serviceAccount" && *inner == value["serviceAccountName"];
                if !is_alias && !FREE_FORM.contains(&key.as_str()) {
                    walk(inner, [fields[1], fields[2], key], &format_args!("{path}.{key}"), namespace, visitor);
                }
            }
        }
        _ => {}
    }
}

fn sort_of(fields: [&str; 3]) -> Option<Sort> {
    Some(match fields {
        [_, "imagePullSecrets", "name"] | [.., "imagePullSecret"] => Sort::PullSecret,
        [_, "secret" | "secretRef" | "secretKeyRef", "name"] | [.., "secretRef" | "secretExtraHeaders"] => Sort::Secret,
        [_, parent, "name"] if parent.ends_with("SecretRef") => Sort::Secret,
        // Some CSI drivers take it among their attributes, in any case.
        [.., field] if field.eq_ignore_ascii_case("secretName") => Sort::Secret,
        [.., "serviceAccountName" | "serviceAccount"] => Sort::ServiceAccount,
        // A VM's template for a DataVolume attaches the one of that name, if there is one already.
        [_, "persistentVolumeClaim" | "memoryDump", "claimName"]
        | [_, "dataVolume" | "pvc" | "dataSource" | "dataSourceRef", "name"]
        | ["dataVolumeTemplates", "metadata", "name"] => Sort::VolumeClaim,
        [.., "resourceClaimName"] => Sort::ResourceClaim,
        _ => return None,
    })
}
