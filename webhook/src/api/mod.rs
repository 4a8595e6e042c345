//! Calls to an API server: with a deadline, never retried behind the caller's back, and with errors that say whether a
//! write may have happened. `kube` builds the requests. What belongs to users stays raw JSON.

mod in_full;
mod streams;
mod transport;

use std::time::Duration;

use futures::{Stream, StreamExt};
use k8s_openapi::api::core::v1::Secret;
use kube::{
    Client,
    api::{DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, Preconditions},
    core::{ApiResource, ObjectMeta, Request, Resource, Status},
    runtime::watcher,
};
use nodepool::api::Kind;
use nodepool::node::Node;
use nodepool::raw::{Json, Meta, Object, object, to_text, to_value};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
pub use streams::{Change, Heading};
use transport::{WATCH_SECONDS, send, write};

const MANAGER: &str = "nodepool";

/// Why a call, or the work that it was part of, failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    NotFound(String),
    /// It has changed, or exists already.
    #[error("{0}")]
    Conflict(String),
    /// The server answered that it did not do it.
    #[error("{}", .0.message)]
    Refused(Box<Status>),
    /// No answer, or one that leaves it open.
    #[error("{0}")]
    Unknown(String),
    /// Ours: something else must happen first.
    #[error("{0}")]
    NotYet(String),
    /// Ours: the work cannot succeed, however often it is tried.
    #[error("{0}")]
    Hopeless(String),
}

/// The outcome of a call.
pub type Result<T = ()> = std::result::Result<T, Error>;

/// Turns an error that the caller expects into `None`.
pub trait Tolerate<T> {
    /// `None` for an object that does not exist.
    fn or_absent(self) -> Result<Option<T>>;
    /// `None` for an object that exists already.
    fn or_present(self) -> Result<Option<T>>;
}

impl<T> Tolerate<T> for Result<T> {
    fn or_absent(self) -> Result<Option<T>> {
        if let Err(Error::NotFound(_)) = self { Ok(None) } else { self.map(Some) }
    }

    fn or_present(self) -> Result<Option<T>> {
        if let Err(Error::Conflict(_)) = self { Ok(None) } else { self.map(Some) }
    }
}

/// One API server.
#[derive(Clone)]
pub struct Api(Client);

/// One object on an API server, which may not exist.
pub struct Remote<'a> {
    client: &'a Client,
    collection: Request,
    name: String,
}

/// The requests for a kind's objects in a namespace, or with none in the whole cluster.
fn collection(api_version: &str, kind: &str, namespace: &str) -> Request {
    Request::new(Object::url_path(&object::resource(api_version, kind), Some(namespace).filter(|it| !it.is_empty())))
}

fn post_params(dry_run: bool) -> PostParams {
    PostParams { dry_run, field_manager: Some(MANAGER.into()) }
}

impl Api {
    /// A client of the server that `config` names. It connects at its first call.
    pub fn new(config: kube::Config) -> anyhow::Result<Self> {
        transport::connect(config).map(Self)
    }

    /// An object of any kind. One that has no namespace takes an empty one.
    pub fn object(&self, api_version: &str, kind: &str, namespace: &str, name: &str) -> Remote<'_> {
        Remote { client: &self.0, collection: collection(api_version, kind, namespace), name: name.into() }
    }

    /// An object of the core group.
    pub fn core(&self, kind: &str, namespace: &str, name: &str) -> Remote<'_> {
        self.object("v1", kind, namespace, name)
    }

    /// The object of a node.
    pub fn node(&self, node: &Node) -> Remote<'_> {
        self.object(node.kind().api_version(), node.kind().name(), &node.namespace, &node.id)
    }

    /// The object that a manifest names.
    pub fn at(&self, manifest: &Value) -> Remote<'_> {
        self.object(manifest["apiVersion"].text(), manifest["kind"].text(), manifest.namespace(), manifest.name())
    }

    /// Reads an object as its own type, if it exists.
    pub async fn find<K: k8s_openapi::Resource + DeserializeOwned>(
        &self,
        place: &str,
        name: &str,
    ) -> Result<Option<K>> {
        send(&self.0, collection(K::API_VERSION, K::KIND, place).get(name, &GetParams::default())).await.or_absent()
    }

    /// One page of a kind's objects, of at most 4 MiB. Where users decide their size, use [`Self::each`].
    pub async fn list(&self, api_version: &str, kind: &str, namespace: &str, params: ListParams) -> Result<Value> {
        send(&self.0, collection(api_version, kind, namespace).list(&params)).await
    }

    /// One page of a namespace's pods, VMs or sandboxes.
    pub async fn workloads(&self, kind: Kind, namespace: &str, params: ListParams) -> Result<Value> {
        self.list(kind.api_version(), kind.name(), namespace, params).await
    }

    /// The server's version.
    pub async fn version(&self) -> Result<Value> {
        send(&self.0, Request::new("").get("version", &GetParams::default())).await
    }

    /// Creates an object, and returns it as it is stored.
    pub async fn create<K: Serialize + DeserializeOwned>(&self, object: &K) -> Result<K> {
        send(&self.0, self.at(&to_value(object)).collection.create(&post_params(false), to_text(object).into())).await
    }

    /// Puts an object through admission, and stores nothing.
    pub async fn dry_run(&self, object: &Value) -> Result<Value> {
        send(&self.0, self.at(object).collection.create(&post_params(true), to_text(object).into())).await
    }

    /// Creates the object, or makes our fields of it what `object` says.
    pub async fn apply(&self, object: &Value) -> Result<Value> {
        let Remote { collection, name, .. } = self.at(object);
        send(&self.0, collection.patch(&name, &PatchParams::apply(MANAGER).force(), &Patch::Apply(object))).await
    }

    /// Writes a whole object, if it is still at its `resourceVersion`.
    pub async fn replace<K: Serialize + DeserializeOwned>(&self, object: &K) -> Result<K> {
        let Remote { collection, name, .. } = self.at(&to_value(object));
        send(&self.0, collection.replace(&name, &post_params(false), to_text(object).into())).await
    }

    /// Ticks whenever the named object may have changed. It never ends.
    pub fn changes(&self, resource: &ApiResource, namespace: &str, name: &str) -> impl Stream<Item = ()> + use<> {
        let api = match namespace {
            "" => kube::Api::<Object>::all_with(self.0.clone(), resource),
            _ => kube::Api::namespaced_with(self.0.clone(), namespace, resource),
        };
        let config = watcher::Config::default().fields(&format!("metadata.name={name}"));
        watcher::watcher(api, config.timeout(WATCH_SECONDS)).then(|event| async move {
            if event.is_err() {
                // Short, since a keeper that leaves is replaced within a second even just after an outage.
                tokio::time::sleep(Duration::from_millis(400)).await;
            }
        })
    }
}

impl Remote<'_> {
    /// Reads it.
    pub async fn get(&self) -> Result<Value> {
        send(self.client, self.collection.get(&self.name, &GetParams::default())).await
    }

    /// Reads its metadata alone.
    pub async fn metadata(&self) -> Result<Value> {
        send(self.client, self.collection.get_metadata(&self.name, &GetParams::default())).await
    }

    /// Reads it, unless it has gone or another has taken its name.
    pub async fn find(&self, uid: &str) -> Result<Option<Value>> {
        Ok(self.get().await.or_absent()?.filter(|found| found["metadata"]["uid"] == uid))
    }

    /// Sends a patch of any sort.
    pub async fn patch(&self, patch: Patch<&Value>) -> Result {
        let params = PatchParams { force: matches!(patch, Patch::Apply(_)), ..PatchParams::apply(MANAGER) };
        write(self.client, self.collection.patch(&self.name, &params, &patch)).await
    }

    /// Sends a merge patch.
    pub async fn merge(&self, patch: &Value) -> Result {
        self.patch(Patch::Merge(patch)).await
    }

    /// Merges into the status, where that is a subresource.
    pub async fn merge_status(&self, status: Value) -> Result<Value> {
        let (params, patch) = (PatchParams::apply(MANAGER), Patch::Merge(json!({"status": status})));
        send(self.client, self.collection.patch_subresource("status", &self.name, &params, &patch)).await
    }

    /// Deletes whatever has the name, if anything does.
    pub async fn delete(&self) -> Result {
        self.delete_if(None, None).await.or_absent().map(drop)
    }

    /// Deletes it, if it has this UID and this version.
    pub async fn delete_if(&self, uid: Option<&str>, version: Option<&str>) -> Result {
        self.delete_within(uid, version, None).await
    }

    /// As [`Self::delete_if`], with a grace period for a pod. With none, its own holds.
    pub async fn delete_within(&self, uid: Option<&str>, version: Option<&str>, grace: Option<u32>) -> Result {
        let conditions = Preconditions { uid: uid.map(Into::into), resource_version: version.map(Into::into) };
        let params =
            DeleteParams { grace_period_seconds: grace, ..DeleteParams::background().preconditions(conditions) };
        write(self.client, self.collection.delete(&self.name, &params)).await
    }

    /// Evicts a pod, within its disruption budget.
    pub async fn evict(&self) -> Result<Value> {
        let body = to_text(&json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": self.name}}));
        send(self.client, self.collection.create_subresource("eviction", &self.name, &post_params(false), body.into()))
            .await
    }
}

/// A Secret with entries of text.
pub fn secret<'a>(metadata: ObjectMeta, entries: impl IntoIterator<Item = (&'a str, &'a str)>) -> Secret {
    let entries = entries.into_iter().map(|(key, text)| (key.into(), text.into()));
    Secret { metadata, string_data: Some(entries.collect()), ..Secret::default() }
}

/// An entry of a stored Secret, as text.
pub fn secret_text(secret: &Secret, key: &str) -> Option<String> {
    String::from_utf8(secret.data.as_ref()?.get(key)?.0.clone()).ok()
}
