//! One API server, spoken to in raw JSON. There is no discovery: every address is known beforehand.

mod credential;
mod error;
mod flags;
pub mod kubeconfig;
mod kuberc;
mod pages;
mod proxy;
mod transport;
mod url;
mod watch;
mod websocket;
pub mod wording;

use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
    time::Duration,
};

pub use error::ApiError;
pub use flags::{Flags, key_value};
use http::{HeaderMap, Method, Request, Response, header};
use http_body_util::BodyExt;
use kube::{Config, client::Body, config::Kubeconfig};
use nodepool::api::User;
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use transport::Transport;
pub use url::Url;
pub use watch::Update;
pub use websocket::Socket;

use crate::console;

/// What a call to the API server gives.
pub type Answer<T = Value> = Result<T, ApiError>;

/// Also the name of the field manager, which the API server takes from here.
const USER_AGENT: &str = concat!("kubectl-nodepool/", env!("CARGO_PKG_VERSION"));
/// The API server gives up on a call after this long too.
const DEFAULT_TIMEOUT: Duration = Duration::from_mins(1);
/// As many times as kubectl obeys a Retry-After.
const MAX_RETRIES: u32 = 10;

/// A connection to one API server. Cheap to clone; clones share their connections.
#[derive(Clone)]
pub struct Cluster(Arc<Shared>);

struct Shared {
    context: Option<String>,
    transport: Transport,
    flags: Flags,
    timeout: Duration,
    user: OnceCell<User>,
    warned: Mutex<HashSet<String>>,
}

impl Cluster {
    /// The cluster that kubectl would use. Nothing is sent until the first call.
    pub fn connect(flags: &Flags) -> anyhow::Result<Self> {
        Self::in_context(&kubeconfig::read(flags)?, flags.context.as_deref(), flags)
    }

    /// The cluster of a context; with `None`, of the current one.
    pub fn in_context(file: &Kubeconfig, context: Option<&str>, flags: &Flags) -> anyhow::Result<Self> {
        let context = context.filter(|name| !name.is_empty()).or(file.current_context.as_deref());
        Ok(Self(Arc::new(Shared {
            context: context.map(str::to_owned),
            transport: Transport::new(kubeconfig::resolve(file, context, flags)?, flags.kuberc.clone()),
            flags: flags.clone(),
            timeout: flags.request_timeout.map_or(DEFAULT_TIMEOUT, |it| if it.is_zero() { Duration::MAX } else { it }),
            user: OnceCell::new(),
            warned: Mutex::default(),
        })))
    }

    pub fn context(&self) -> Option<&str> {
        self.0.context.as_deref()
    }

    pub fn flags(&self) -> &Flags {
        &self.0.flags
    }

    pub fn config(&self) -> &Config {
        &self.0.transport.config
    }

    pub fn server(&self) -> String {
        self.config().cluster_url.to_string().trim_end_matches('/').to_owned()
    }

    /// Gets the credentials now, and not at the first call.
    pub async fn log_in(&self) -> anyhow::Result<()> {
        self.0.transport.client().await.map(drop)
    }

    /// Who the API server takes the caller for.
    pub async fn whoami(&self) -> Answer<&User> {
        let ask = async || {
            let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
            let mut answer = self.create(&Url::collection_of(&review), &review).await?;
            serde_json::from_value(answer["status"]["userInfo"].take()).map_err(|error| self.unreachable(&error))
        };
        self.0.user.get_or_try_init(ask).await
    }

    /// Whether the authorizers allow an access review's `spec`, which is about the caller unless it has `groups`.
    pub async fn allows(&self, spec: Value) -> Answer<bool> {
        let kind = if spec.get("groups").is_some() { "SubjectAccessReview" } else { "SelfSubjectAccessReview" };
        let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": kind, "spec": spec});
        Ok(self.create(&Url::collection_of(&review), &review).await?["status"]["allowed"] == true)
    }

    pub async fn get(&self, url: &Url) -> Answer {
        self.call(Method::GET, url, "application/json", None).await
    }

    /// The object, or `None` if there is none.
    pub async fn get_if_any(&self, url: &Url) -> Answer<Option<Value>> {
        self.get(url).await.map(Some).or_else(|error| if error.is_not_found() { Ok(None) } else { Err(error) })
    }

    /// Puts an object through admission, and stores nothing.
    pub async fn dry_run(&self, object: &Value) -> Answer {
        self.create(&Url::collection_of(object).with("dryRun", "All"), object).await
    }

    pub async fn create(&self, collection: &Url, object: &Value) -> Answer {
        self.call(Method::POST, collection, "application/json", Some(object)).await
    }

    /// A JSON merge patch.
    pub async fn merge(&self, url: &Url, patch: &Value) -> Answer {
        self.call(Method::PATCH, url, "application/merge-patch+json", Some(patch)).await
    }

    /// Server-side apply, taking over fields that others manage.
    pub async fn apply(&self, manifest: &Value) -> Answer {
        let url = Url::object(manifest).with("fieldManager", "kubectl-nodepool").with("force", true);
        self.call(Method::PATCH, &url, "application/apply-patch+yaml", Some(manifest)).await
    }

    /// Deletes in the background; given a UID, only that very object. False if it was gone already.
    pub async fn delete(&self, url: &Url, uid: Option<&str>) -> Answer<bool> {
        let options = json!({"propagationPolicy": "Background", "preconditions": {"uid": uid}});
        match self.call(Method::DELETE, url, "application/json", Some(&options)).await {
            Ok(_) => Ok(true),
            Err(error) if matches!(error.code(), Some(404 | 409)) => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// A dry run of a PUT, a merge PATCH or a DELETE, made as another user. The caller must not be impersonating already.
    pub async fn dry_run_as(&self, user: &str, method: Method, url: &Url, body: &Value) -> Answer<()> {
        let content_type = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        // A DELETE reads its options from its body, and ignores the query.
        let body = if method == Method::DELETE { &json!({"dryRun": ["All"]}) } else { body };
        let request = Request::builder().method(method).uri(url.clone().with("dryRun", "All").to_string());
        let request = request.header(header::CONTENT_TYPE, content_type).header("Impersonate-User", user);
        self.send(request, body.to_string().into_bytes()).await.map(drop)
    }

    /// The body of an answer that goes on, such as a log.
    pub async fn stream(&self, url: &Url) -> Answer<Body> {
        // Compression would hold lines back.
        let request = Request::get(url.to_string()).header(header::ACCEPT_ENCODING, "identity");
        Ok(self.send(request, Vec::new()).await?.into_body())
    }

    async fn call(&self, method: Method, url: &Url, content_type: &str, body: Option<&Value>) -> Answer {
        let request = Request::builder().method(method).uri(url.to_string()).header(header::CONTENT_TYPE, content_type);
        let response = self.send(request, body.map(Value::to_string).unwrap_or_default().into_bytes()).await?;
        let bytes = self.in_time(response.into_body().collect()).await?.to_bytes();
        serde_json::from_slice(&bytes).map_err(|_| self.unreachable(&std::io::Error::other("the answer is not JSON")))
    }

    async fn send(&self, request: http::request::Builder, body: Vec<u8>) -> Answer<Response<Body>> {
        let request = request.header(header::USER_AGENT, USER_AGENT).body(body);
        let request = request.map_err(|error| ApiError::Unsent(format!("cannot make the request: {error}")))?;
        let (mut retries, mut renewed) = (0, false);
        loop {
            let client = self.0.transport.client().await.map_err(|error| ApiError::Unsent(format!("{error:#}")))?;
            let response = self.in_time(client.send(request.clone().map(Body::from))).await?;
            self.show_warnings(response.headers());
            let code = response.status().as_u16();
            if code < 300 {
                return Ok(response);
            }
            let pause = response.headers().get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
            let bytes = self.in_time(response.into_body().collect()).await?.to_bytes();
            if code == 401 && !renewed && self.0.transport.discard_credentials().await {
                renewed = true;
            } else if let Some(seconds) = pause.or((code == 429).then_some(1_u64)).filter(|_| retries < MAX_RETRIES) {
                retries += 1;
                tokio::time::sleep(Duration::from_secs(seconds.min(10))).await;
            } else {
                return Err(ApiError::refused(code, &bytes));
            }
        }
    }

    async fn in_time<T, E: std::error::Error>(&self, step: impl Future<Output = Result<T, E>>) -> Answer<T> {
        match tokio::time::timeout(self.0.timeout, step).await {
            Ok(outcome) => outcome.map_err(|error| self.unreachable(&error)),
            Err(_) => Err(self.unreachable(&std::io::Error::other(format!("no answer in {:?}", self.0.timeout)))),
        }
    }

    fn unreachable(&self, mut error: &dyn std::error::Error) -> ApiError {
        while let Some(source) = error.source() {
            error = source;
        }
        ApiError::Unreachable { server: self.server(), cause: error.to_string() }
    }

    /// Each once, from headers of the form `299 - "text"`.
    fn show_warnings(&self, headers: &HeaderMap) {
        for value in headers.get_all(header::WARNING) {
            let value = String::from_utf8_lossy(value.as_bytes());
            let quoted = value.splitn(3, ' ').last().unwrap_or_default();
            let text = serde_json::from_str(quoted).unwrap_or_else(|_| quoted.to_owned());
            if self.0.warned.lock().is_ok_and(|mut seen| seen.insert(text.clone())) {
                console::warn(text);
            }
        }
    }
}
