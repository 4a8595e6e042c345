//! The CustomResourceDefinitions, generated from the types.

use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::{Map, Value, json};

use super::{PoolQuotaSpec, PoolSpec, SandboxSpec, Spec};
use crate::raw::{Json, keys};

/// Room for an inline CNI manifest.
const MAX_TEXT: usize = 262_144;
/// The most entries of any list or map, labels included.
pub const MAX_ENTRIES: usize = 512;

/// The definitions of Pool, PoolQuota and NodeSandbox.
pub fn all() -> [Value; 3] {
    let column = |name: &str, kind: &str, path: &str| json!({"name": name, "type": kind, "jsonPath": path});
    let age = column("Age", "date", ".metadata.creationTimestamp");
    let nodes = column("Nodes", "integer", ".status.nodes");
    let max = column("Max", "string", ".spec.limits.nodes");
    let pool = json!({"subresources": {"status": {}}, "additionalPrinterColumns": [
        column("Namespace", "string", ".status.namespace"),
        column("Ready", "string", r#".status.conditions[?(@.type=="Ready")].status"#),
        nodes, max,
        column("Queued", "integer", ".status.queued"),
        column("CPU", "string", ".status.used.cpu"),
        column("Memory", "string", ".status.used.memory"),
        age,
        column("Problem", "string", r#".status.conditions[?(@.status=="False")].message"#),
    ]});
    let quota = json!({"subresources": {"status": {}}, "additionalPrinterColumns": [
        nodes, max, column("Per-User", "boolean", ".spec.perUser"), age,
    ]});
    // No status subresource: the keeper changes a sandbox's status and annotations in one conditional write.
    let sandbox = json!({"additionalPrinterColumns": [
        column("Label", "string", r".metadata.labels.nodepool\.dev/label"),
        column("Phase", "string", ".status.phase"),
        column("Sandbox", "string", ".status.namespace"),
        column("Holder", "string", r".metadata.annotations.nodepool\.dev/holder"),
        age,
    ]});
    [
        definition::<PoolSpec>("pools", "Cluster", pool),
        definition::<PoolQuotaSpec>("poolquotas", "Cluster", quota),
        definition::<SandboxSpec>("nodesandboxes", "Namespaced", sandbox),
    ]
}

fn definition<S: Spec>(plural: &str, scope: &str, mut version: Value) -> Value {
    let served =
        json!({"name": "v1alpha1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema::<S>()}});
    json_patch::merge(&mut version, &served);
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{}", keys::GROUP)},
        "spec": {
            "group": keys::GROUP,
            "scope": scope,
            "names": {"kind": S::KIND, "plural": plural, "singular": S::KIND.to_lowercase(), "categories": ["nodepool"]},
            "versions": [version],
        },
    })
}

pub(super) fn schema<S: Spec>() -> Value {
    let spec = schema_of::<S>();
    json!({"type": "object", "description": spec["description"], "properties": {
        "apiVersion": {"type": "string"},
        "kind": {"type": "string"},
        "metadata": {"type": "object"},
        "spec": spec,
        "status": schema_of::<S::Status>(),
    }})
}

fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    schema["title"] = Value::Null;
    structural(&schema)
}

/// Rewrites a JSON Schema into the subset that Kubernetes takes, and bounds what is unbounded.
fn structural(schema: &Value) -> Value {
    if let Some(present) = schema["anyOf"].items().first() {
        let mut present = present.clone();
        present["description"] = schema["description"].clone();
        return structural(&present);
    }
    let kept = ["description", "title", "required", "minimum", "maximum", "maxLength"];
    let entries = schema.entries().filter(|(key, value)| kept.contains(key) && !value.is_null());
    let mut out: Value = entries.map(|(key, value)| (key.to_owned(), value.clone())).collect::<Map<_, _>>().into();
    let kind = schema["type"].items().first().unwrap_or(&schema["type"]).text();
    let values = &schema["additionalProperties"];
    match kind {
        "string" if schema["enum"].is_array() => {
            out["enum"] = schema["enum"].items().iter().filter(|word| word.is_string()).cloned().collect();
        }
        "string" if out["maxLength"].is_null() => out["maxLength"] = MAX_TEXT.into(),
        "array" => {
            out["items"] = structural(&schema["items"]);
            out["maxItems"] = MAX_ENTRIES.into();
        }
        "object" if schema["properties"].is_object() => {
            let fields = schema["properties"].entries().map(|(name, field)| (name.to_owned(), structural(field)));
            out["properties"] = fields.collect::<Map<_, _>>().into();
        }
        "object" if values.is_object() => {
            out["additionalProperties"] = structural(values);
            out["maxProperties"] = MAX_ENTRIES.into();
        }
        "object" | "" => out["x-kubernetes-preserve-unknown-fields"] = true.into(),
        _ => {}
    }
    if !kind.is_empty() {
        out["type"] = kind.into();
    }
    out
}
