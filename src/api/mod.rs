//! The `nodepool.dev/v1alpha1` objects. Doc comments on fields become the CRDs' descriptions.

/// Declares a part of an object: camelCase, every field optional, and nothing written for a field left at its default.
macro_rules! api_struct {
    ($(#[$outer:meta])* pub struct $name:ident { $($(#[$inner:meta])* pub $field:ident: $type:ty,)* }) => {
        $(#[$outer])*
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(default, rename_all = "camelCase")]
        pub struct $name {
            $($(#[$inner])* #[serde(skip_serializing_if = "crate::api::is_default")] pub $field: $type,)*
        }
    };
}

/// Declares a choice of words; the first is the default.
macro_rules! api_enum {
    (pub enum $name:ident { $(#[$first_meta:meta])* $first:ident $(, $(#[$meta:meta])* $rest:ident)* }) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        pub enum $name { #[default] $(#[$first_meta])* $first $(, $(#[$meta])* $rest)* }
    };
}

mod cluster;
pub mod crd;
mod kind;
mod label;
mod pool;
mod quota;
mod runner;
mod sandbox;
mod selector;
mod shape;
mod subject;
mod vm;

pub use cluster::*;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
pub use kind::*;
pub use label::*;
pub use pool::*;
pub use quota::*;
pub use runner::*;
pub use sandbox::*;
use schemars::JsonSchema;
pub use selector::*;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
pub use subject::*;
pub use vm::*;

use crate::raw::{keys, to_value};
use crate::values::Problem;

/// The `spec` of one of our kinds.
pub trait Spec: Default + Serialize + DeserializeOwned + JsonSchema {
    const KIND: &str;
    type Status: Clone + std::fmt::Debug + Default + PartialEq + Serialize + DeserializeOwned + JsonSchema;
}

/// A whole object of one of our kinds.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, bound = "")]
pub struct Custom<S: Spec> {
    pub metadata: ObjectMeta,
    pub spec: S,
    pub status: S::Status,
}

impl<S: Spec> Custom<S> {
    /// An object with a name and no status.
    pub fn new(name: &str, spec: S) -> Self {
        let metadata = ObjectMeta { name: Some(name.to_owned()), ..ObjectMeta::default() };
        Self { metadata, spec, status: S::Status::default() }
    }

    /// Reads a stored object. Fields of a later release are passed over.
    pub fn read(object: &Value) -> Result<Self, Problem> {
        serde_path_to_error::deserialize(object)
            .map_err(|error| Problem::new(error.path().to_string(), error.inner().to_string()))
    }

    /// Reads what a person wrote, as strictly as `kubectl apply` would: unknown fields, types and bounds.
    pub fn parse(object: &Value) -> Result<Self, Vec<Problem>> {
        let mut object = object.clone();
        let problems = shape::check(&mut object, &crd::schema::<S>());
        if problems.is_empty() { Self::read(&object).map_err(|problem| vec![problem]) } else { Err(problems) }
    }

    /// The object as one would apply it: no status.
    pub fn manifest(&self) -> Value {
        json!({"apiVersion": keys::API_VERSION, "kind": S::KIND, "metadata": to_value(&self.metadata), "spec": to_value(&self.spec)})
    }

    /// Its name, or nothing.
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    /// Its UID, or nothing before it is stored.
    pub fn uid(&self) -> &str {
        self.metadata.uid.as_deref().unwrap_or_default()
    }

    /// Whether it is being deleted.
    pub fn is_deleting(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
