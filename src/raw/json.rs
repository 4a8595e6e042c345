//! Forgiving reads of raw JSON. Workloads stay untyped, so that fields newer than this code survive.

use std::ops::Index;

use serde_json::{Map, Value};

/// Reads that treat a missing or mistyped value as an empty one.
pub trait Json {
    fn items(&self) -> &[Value];
    fn entries(&self) -> impl Iterator<Item = (&str, &Value)>;
    fn text(&self) -> &str;
    /// The text, unless it is empty.
    fn some_text(&self) -> Option<&str> {
        Some(self.text()).filter(|text| !text.is_empty())
    }
    /// Whether the API server would store nothing for this value.
    fn is_blank(&self) -> bool;
    fn label(&self, key: &str) -> Option<&str>;
    fn annotation(&self, key: &str) -> Option<&str>;
}

impl Json for Value {
    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn entries(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.as_object().into_iter().flat_map(Map::iter).map(|(key, value)| (key.as_str(), value))
    }

    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn is_blank(&self) -> bool {
        match self {
            Value::Null => true,
            Value::String(text) => text.is_empty(),
            Value::Array(items) => items.is_empty(),
            Value::Object(map) => map.is_empty(),
            Value::Bool(_) | Value::Number(_) => false,
        }
    }

    fn label(&self, key: &str) -> Option<&str> {
        self["metadata"]["labels"][key].as_str()
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }
}

/// Reads of what every Kubernetes object may have. What is missing reads as empty.
pub trait Meta: Index<&'static str, Output = Value> {
    fn name(&self) -> &str {
        self["metadata"]["name"].text()
    }
    fn namespace(&self) -> &str {
        self["metadata"]["namespace"].text()
    }
    fn uid(&self) -> &str {
        self["metadata"]["uid"].text()
    }
    fn is_deleting(&self) -> bool {
        !self["metadata"]["deletionTimestamp"].is_null()
    }
    fn owners(&self) -> &[Value] {
        self["metadata"]["ownerReferences"].items()
    }
    /// The condition of this type in its status, or null.
    fn condition(&self, kind: &str) -> &Value {
        self["status"]["conditions"].items().iter().find(|it| it["type"] == kind).unwrap_or(&Value::Null)
    }
}

impl Meta for Value {}

/// One of our own types as JSON. They have string keys only, so this cannot fail.
pub fn to_value(value: &impl serde::Serialize) -> Value {
    serde_json::to_value(value).unwrap_or_default()
}

/// One of our own types as the compact JSON text that annotations hold.
pub fn to_text(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}
