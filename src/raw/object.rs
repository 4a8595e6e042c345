//! Any Kubernetes object as raw JSON, in a form that `kube` can list and watch.

use std::borrow::Cow;

use kube::core::{ApiResource, DynamicResourceScope, GroupVersionKind, ObjectMeta, Resource};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use crate::raw::{Json, decode, keys};

/// Decodes whatever the API server sends, so one odd object never fails a whole list. It has no managed fields.
#[derive(Clone, Debug, Default)]
pub struct Object {
    /// Name, namespace, UID and resource version alone; read the rest from `value`.
    pub identity: ObjectMeta,
    pub value: Value,
}

impl From<Value> for Object {
    fn from(value: Value) -> Self {
        let field = |name: &str| value["metadata"][name].some_text().map(str::to_owned);
        let identity = ObjectMeta {
            name: field("name"),
            namespace: field("namespace"),
            uid: field("uid"),
            resource_version: field("resourceVersion"),
            ..ObjectMeta::default()
        };
        Self { identity, value }
    }
}

impl Serialize for Object {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.value.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        decode::object(deserializer, usize::MAX).map(Self::from)
    }
}

impl Resource for Object {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        (&resource.kind).into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        (&resource.group).into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        (&resource.version).into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        (&resource.plural).into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.identity
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.identity
    }
}

/// Where objects of a kind are served. The plural is guessed, rightly for every kind that we use.
pub fn resource(api_version: &str, kind: &str) -> ApiResource {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind))
}

/// Where Pools are served.
pub fn pools() -> ApiResource {
    resource(keys::API_VERSION, "Pool")
}

/// Where PoolQuotas are served.
pub fn pool_quotas() -> ApiResource {
    resource(keys::API_VERSION, "PoolQuota")
}
