//! Calls to an API server, in raw JSON: with a deadline, never retried behind the caller's back, and with errors that
//! say whether a write may have happened.

mod transport;

use std::time::Duration;

use anyhow::Context;
use futures::{Stream, StreamExt};
use http::{Method, Request, header};
use http_body_util::{BodyExt, Limited};
use kube::{
    Client,
    core::ApiResource,
    runtime::watcher::{self, Event},
};
use nodepool::{
    json::Json,
    keeper::Outcome,
    node::Node,
    object::{self, Object},
};
use serde_json::{Value, json};

const DEADLINE: Duration = Duration::from_secs(15);
/// The server ends a watch after this long, and we start it again, so a connection that is silent for longer is dead.
const WATCH_SECONDS: u32 = 20;
/// Also bounds what a cluster node's own API server, which its holder controls, can make us read.
const MAX_RESPONSE: usize = 4 << 20;
const MANAGER: &str = "nodepool";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    NotFound(String),
    /// It has changed, or exists already.
    #[error("{0}")]
    Conflict(String),
    /// The server answered that it did not do it.
    #[error("{message}")]
    Refused { code: u16, message: String },
    /// No answer, or one that leaves it open.
    #[error("{0}")]
    Unknown(String),
    /// Ours: the work cannot succeed, however often it is tried.
    #[error("{0}")]
    Hopeless(String),
}

pub type Result<T = Value> = std::result::Result<T, Error>;

impl Error {
    /// Ours: something else must happen first.
    pub fn not_yet(message: impl Into<String>) -> Self {
        Self::Refused { code: 0, message: message.into() }
    }
}

pub trait Tolerate {
    /// `None` for an object that does not exist.
    fn or_absent(self) -> Result<Option<Value>>;
    /// `None` for an object that exists already.
    fn or_present(self) -> Result<Option<Value>>;
}

impl Tolerate for Result {
    fn or_absent(self) -> Result<Option<Value>> {
        if let Err(Error::NotFound(_)) = self { Ok(None) } else { self.map(Some) }
    }

    fn or_present(self) -> Result<Option<Value>> {
        if let Err(Error::Conflict(_)) = self { Ok(None) } else { self.map(Some) }
    }
}

impl From<Error> for Outcome {
    fn from(error: Error) -> Self {
        match error {
            Error::NotFound(message) | Error::Conflict(message) | Error::Refused { message, .. } => {
                Self::Refused(message)
            }
            Error::Unknown(message) => Self::Unknown(message),
            Error::Hopeless(message) => Self::Hopeless(message),
        }
    }
}

/// The URL path of a collection, an object or a subresource.
#[derive(Clone)]
pub struct Path(String);

impl Path {
    /// An empty `namespace` is the whole cluster.
    pub fn all(api_version: &str, kind: &str, namespace: &str) -> Self {
        let root = if api_version.contains('/') { "apis" } else { "api" };
        let scope = if namespace.is_empty() { String::new() } else { format!("/namespaces/{namespace}") };
        Self(format!("/{root}/{api_version}{scope}/{}", object::resource(api_version, kind).plural))
    }

    pub fn version() -> Self {
        Self("/version".into())
    }

    pub fn core(kind: &str, namespace: &str, name: &str) -> Self {
        Self::all("v1", kind, namespace).join(name)
    }

    pub fn node(node: &Node) -> Self {
        Self::all(node.kind().api_version(), node.kind().name(), &node.namespace).join(&node.id)
    }

    pub fn of(object: &Value) -> Self {
        Self::beside(object).join(object["metadata"]["name"].text())
    }

    fn beside(object: &Value) -> Self {
        Self::all(object["apiVersion"].text(), object["kind"].text(), object["metadata"]["namespace"].text())
    }

    pub fn join(&self, name: &str) -> Self {
        Self(format!("{}/{name}", self.0))
    }

    /// `value` is made of names and selector syntax, which need no escaping in a query.
    pub fn with(&self, key: &str, value: &str) -> Self {
        Self(format!("{}{}{key}={value}", self.0, if self.0.contains('?') { '&' } else { '?' }))
    }
}

#[derive(Clone)]
pub struct Api(Client);

impl Api {
    pub fn new(mut config: kube::Config) -> anyhow::Result<Self> {
        config.default_retry = false;
        config.connect_timeout = Some(Duration::from_secs(5));
        config.read_timeout = Some(Duration::from_secs(u64::from(WATCH_SECONDS) + 10));
        config.headers.push((header::USER_AGENT, concat!("nodepool-webhook/", env!("CARGO_PKG_VERSION")).parse()?));
        Ok(Self(transport::connect(config).context("building the client")?))
    }

    pub async fn get(&self, path: &Path) -> Result {
        self.call(Method::GET, path, "", None).await
    }

    pub async fn create(&self, object: &Value) -> Result {
        self.post(&Path::beside(object), object).await
    }

    pub async fn post(&self, path: &Path, body: &Value) -> Result {
        self.call(Method::POST, &path.with("fieldManager", MANAGER), "application/json", Some(body)).await
    }

    /// Creates the object, or makes our fields of it what `object` says.
    pub async fn apply(&self, object: &Value) -> Result {
        let path = Path::of(object).with("fieldManager", MANAGER).with("force", "true");
        self.call(Method::PATCH, &path, "application/apply-patch+yaml", Some(object)).await
    }

    /// Writes a whole object, if it is still at its `resourceVersion`.
    pub async fn replace(&self, object: &Value) -> Result {
        self.call(Method::PUT, &Path::of(object).with("fieldManager", MANAGER), "application/json", Some(object)).await
    }

    pub async fn merge(&self, path: &Path, patch: &Value) -> Result {
        self.call(Method::PATCH, &path.with("fieldManager", MANAGER), "application/merge-patch+json", Some(patch)).await
    }

    /// Merges lists by key too. For built-in kinds only.
    pub async fn merge_lists(&self, path: &Path, patch: &Value) -> Result {
        self.call(
            Method::PATCH,
            &path.with("fieldManager", MANAGER),
            "application/strategic-merge-patch+json",
            Some(patch),
        )
        .await
    }

    pub async fn delete(&self, path: &Path) -> Result {
        self.delete_if(path, &json!({})).await
    }

    pub async fn delete_if(&self, path: &Path, preconditions: &Value) -> Result {
        let options = json!({"propagationPolicy": "Background", "preconditions": preconditions});
        self.call(Method::DELETE, path, "application/json", Some(&options)).await
    }

    /// Lists, then watches. After an error the caller starts anew.
    pub fn watch(
        &self,
        resource: &ApiResource,
        namespace: &str,
        config: watcher::Config,
    ) -> impl Stream<Item = Result<Event<Object>>> + use<> {
        let api = match namespace {
            "" => kube::Api::<Object>::all_with(self.0.clone(), resource),
            _ => kube::Api::namespaced_with(self.0.clone(), namespace, resource),
        };
        // Small pages keep a list's peak memory small.
        watcher::watcher(api, config.timeout(WATCH_SECONDS).page_size(200)).map(|event| {
            event.map_err(|error| match &error {
                watcher::Error::InitialListFailed(kube::Error::Api(status)) if status.code == 404 => {
                    Error::NotFound(error.to_string())
                }
                _ => Error::Unknown(error.to_string()),
            })
        })
    }

    /// Ticks whenever the named object may have changed. It never ends.
    pub fn changes(
        &self,
        api_version: &str,
        kind: &str,
        namespace: &str,
        name: &str,
    ) -> impl Stream<Item = ()> + use<> {
        let config = watcher::Config::default().fields(&format!("metadata.name={name}"));
        self.watch(&object::resource(api_version, kind), namespace, config).then(|event| async move {
            if event.is_err() {
                // Short, since a keeper that leaves is replaced within a second even just after an outage.
                tokio::time::sleep(Duration::from_millis(400)).await;
            }
        })
    }

    async fn call(&self, method: Method, path: &Path, content_type: &str, body: Option<&Value>) -> Result {
        let unknown = |cause: &dyn std::fmt::Display| Error::Unknown(format!("{method} {}: {cause}", path.0));
        let mut request = Request::builder().method(&method).uri(&path.0);
        if body.is_some() {
            request = request.header(header::CONTENT_TYPE, content_type);
        }
        let request = request.body(body.map(Value::to_string).unwrap_or_default().into_bytes().into());
        let exchange = async {
            let response =
                self.0.send(request.map_err(|error| unknown(&error))?).await.map_err(|error| unknown(&error))?;
            let code = response.status().as_u16();
            let body =
                Limited::new(response.into_body(), MAX_RESPONSE).collect().await.map_err(|error| unknown(&error))?;
            Ok((code, serde_json::from_slice::<Value>(&body.to_bytes()).unwrap_or_default()))
        };
        let (code, answer) = tokio::time::timeout(DEADLINE, exchange).await.map_err(|_| unknown(&"timed out"))??;
        let message = || {
            answer["message"]
                .some_text()
                .map_or_else(|| format!("{method} {}: HTTP {code}", path.0), |text| text.chars().take(2000).collect())
        };
        match code {
            200..300 => Ok(answer),
            404 => Err(Error::NotFound(message())),
            409 => Err(Error::Conflict(message())),
            400..500 => Err(Error::Refused { code, message: message() }),
            _ => Err(Error::Unknown(message())),
        }
    }
}

/// An entry of a Secret, as text.
pub fn secret_text(secret: &Value, key: &str) -> Option<String> {
    use base64::Engine;
    String::from_utf8(base64::prelude::BASE64_STANDARD.decode(secret["data"][key].as_str()?).ok()?).ok()
}
