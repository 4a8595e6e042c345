//! Addresses on the API server. Every name and value is escaped, so that a user's text stays text.
//!
//! `kube`'s `Request` does not escape names, and builds one call for each verb, where we need any path and query.

use std::fmt;

use kube::core::{DynamicObject, Resource};
use nodepool::raw::{Json, Meta, object};
use serde_json::Value;

/// A path and a query.
#[derive(Clone, Debug)]
pub struct Url {
    path: String,
    query: Vec<(&'static str, String)>,
}

impl Url {
    /// A path that is not a resource's, such as `/version`.
    pub fn raw(path: &'static str) -> Self {
        Self { path: path.into(), query: Vec::new() }
    }

    /// The objects of a kind: in one namespace, or with `None` in the whole cluster.
    pub fn of(api_version: &str, kind: &str, namespace: Option<&str>) -> Self {
        Self { path: DynamicObject::url_path(&object::resource(api_version, kind), namespace), query: Vec::new() }
    }

    /// The objects of a kind of the core group, in one namespace.
    pub fn core(kind: &str, namespace: &str) -> Self {
        Self::of("v1", kind, Some(namespace))
    }

    /// Where a manifest is created.
    pub fn collection_of(manifest: &Value) -> Self {
        Self::of(manifest["apiVersion"].text(), manifest["kind"].text(), manifest["metadata"]["namespace"].some_text())
    }

    /// Where a manifest's object is.
    pub fn object(manifest: &Value) -> Self {
        Self::collection_of(manifest).join(manifest.name())
    }

    /// Adds a name or a subresource.
    pub fn join(mut self, segment: &str) -> Self {
        self.path.push('/');
        self.path.extend(form_urlencoded::byte_serialize(segment.as_bytes()));
        self
    }

    pub fn with(mut self, key: &'static str, value: impl fmt::Display) -> Self {
        self.query.push((key, value.to_string()));
        self
    }

    /// The value of a key of the query.
    pub fn value(&self, key: &str) -> Option<&str> {
        self.query.iter().find(|(known, _)| *known == key).map(|(_, value)| value.as_str())
    }

    pub fn labelled(self, selector: impl fmt::Display) -> Self {
        self.with("labelSelector", selector)
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.query).finish();
        write!(f, "{}{}{query}", self.path, if query.is_empty() { "" } else { "?" })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_and_values_cannot_reshape_the_address() {
        let url = super::Url::core("Pod", "ci").join("a/exec?x").with("command", "a&b=c d");
        assert_eq!(url.to_string(), "/api/v1/namespaces/ci/pods/a%2Fexec%3Fx?command=a%26b%3Dc+d");
    }
}
