//! One API server, spoken to in raw JSON. There is no discovery: every address is known beforehand.

mod credential;
mod error;
mod flags;
pub mod kubeconfig;
mod kuberc;
mod outage;
mod pages;
mod proxy;
mod transport;
mod url;
mod watch;
mod websocket;
pub mod wording;

use std::{
    collections::HashSet,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

pub use error::ApiError;
pub use flags::{Flags, Stamina, key_value};
use http::{HeaderMap, Method, Request, Response, header};
use http_body_util::BodyExt;
use jiff::{SignedDuration, Timestamp, fmt::rfc2822};
use kube::{Config, client::Body, config::Kubeconfig};
use nodepool::api::User;
use nodepool::values::Span;
pub use outage::Outage;
use serde_json::{Value, json};
use tokio::{sync::OnceCell, time::Instant};
use transport::Transport;
pub use url::Url;
pub use watch::Update;
pub use websocket::{PING_EVERY, Received, SILENCE, Socket};

use crate::console;

/// What a call to the API server gives.
pub type Answer<T = Value> = Result<T, ApiError>;

/// Also the name of the field manager, which the API server takes from here.
const USER_AGENT: &str = concat!("kubectl-nodepool/", env!("CARGO_PKG_VERSION"));
/// The API server gives up on a call after this long too.
const DEFAULT_TIMEOUT: Duration = Duration::from_mins(1);
/// What a job gives one try. It tries again, and a silent link must not cost it its heartbeat.
const JOB_TIMEOUT: Duration = Duration::from_secs(10);
/// A server that has just started may refuse everyone for this long, until it has read its RBAC rules.
const WAKING: Duration = Duration::from_secs(10);
/// A server tells its time in whole seconds, so a smaller difference says nothing of our clock.
const CLOCK_NOISE: SignedDuration = SignedDuration::from_secs(3);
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
    outage: Outage,
    seen: Mutex<Seen>,
}

/// What the calls so far have shown.
#[derive(Default)]
struct Seen {
    warnings: HashSet<String>,
    has_answered: bool,
    unreachable_at: Option<Instant>,
    /// How far the server's clock is ahead of ours.
    skew: SignedDuration,
}

impl Cluster {
    /// The cluster that kubectl would use. Nothing is sent until the first call.
    pub fn connect(flags: &Flags) -> anyhow::Result<Self> {
        Self::in_context(&kubeconfig::read(flags)?, flags.context.as_deref(), flags)
    }

    /// The cluster of a context; with `None`, of the current one.
    pub fn in_context(file: &Kubeconfig, context: Option<&str>, flags: &Flags) -> anyhow::Result<Self> {
        let context = context.filter(|name| !name.is_empty()).or(file.current_context.as_deref());
        let usual = if flags.stamina.is_job() { JOB_TIMEOUT } else { DEFAULT_TIMEOUT };
        Ok(Self(Arc::new(Shared {
            context: context.map(str::to_owned),
            transport: Transport::new(kubeconfig::resolve(file, context, flags)?, flags.kuberc.clone()),
            flags: flags.clone(),
            timeout: flags.request_timeout.map_or(usual, |it| if it.is_zero() { Duration::MAX } else { it }),
            user: OnceCell::new(),
            outage: Outage::of("the API server"),
            seen: Mutex::default(),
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

    /// The time by the server's clock, which is the one that leases go by.
    pub fn now(&self) -> Timestamp {
        Timestamp::now() + self.seen().skew
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.0.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether the call that ended in this error may well succeed in a moment.
    pub fn may_pass(&self, error: &ApiError) -> bool {
        error.is_passing()
            || (error.is_forbidden() && self.seen().unreachable_at.is_some_and(|at| at.elapsed() < WAKING))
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

    /// One try, whatever the command's patience.
    pub async fn get_once(&self, url: &Url) -> Answer {
        Box::pin(self.call_once(&Method::GET, url, "application/json", None)).await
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
        self.delete_within(url, uid, None).await
    }

    /// As [`Self::delete`], with a grace period for a pod. With none, its own holds.
    pub async fn delete_within(&self, url: &Url, uid: Option<&str>, grace: Option<u32>) -> Answer<bool> {
        self.delete_if(url, json!({"uid": uid}), grace).await
    }

    /// As [`Self::delete_within`], on any preconditions.
    pub async fn delete_if(&self, url: &Url, conditions: Value, grace: Option<u32>) -> Answer<bool> {
        let options =
            json!({"propagationPolicy": "Background", "preconditions": conditions, "gracePeriodSeconds": grace});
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
        self.persist(|| self.call_once(&method, url, content_type, body)).await
    }

    async fn call_once(&self, method: &Method, url: &Url, content_type: &str, body: Option<&Value>) -> Answer {
        let request = Request::builder().method(method).uri(url.to_string()).header(header::CONTENT_TYPE, content_type);
        let response = self.send(request, body.map(Value::to_string).unwrap_or_default().into_bytes()).await?;
        let bytes = self.in_time(response.into_body().collect()).await?.to_bytes();
        serde_json::from_slice(&bytes).map_err(|_| self.unreachable(&std::io::Error::other("the answer is not JSON")))
    }

    /// Tries for as long as the command's patience lasts. Every call that such a command makes may be repeated.
    pub async fn persist<T, F: Future<Output = Answer<T>>>(&self, call: impl Fn() -> F) -> Answer<T> {
        let mut first_failure = None;
        loop {
            let tried = Instant::now();
            match Box::pin(call()).await {
                Err(error) if self.may_pass(&error) => {
                    let has_answered = self.seen().has_answered;
                    let patience: Span = self.0.flags.patience(has_answered);
                    // Other calls may get through all the while.
                    let is_late = tried >= *first_failure.get_or_insert_with(Instant::now) + patience.into();
                    if is_late || !self.0.outage.wait(&error, tried, patience).await {
                        return Err(error);
                    }
                }
                answer => {
                    self.0.outage.end();
                    return answer;
                }
            }
        }
    }

    async fn send(&self, request: http::request::Builder, body: Vec<u8>) -> Answer<Response<Body>> {
        let request = request.header(header::USER_AGENT, USER_AGENT).body(body);
        let request = request.map_err(|error| ApiError::Unsent(format!("cannot make the request: {error}")))?;
        // Admission may take its time over a create.
        let is_slow = request.method() == Method::POST && self.0.flags.request_timeout.is_none();
        let timeout = if is_slow { DEFAULT_TIMEOUT } else { self.0.timeout };
        let (mut retries, mut renewed) = (0, false);
        loop {
            let client = self.0.transport.client().await.map_err(|error| ApiError::Unsent(format!("{error:#}")))?;
            let response = self.within(timeout, client.send(request.clone().map(Body::from))).await?;
            self.read_headers(response.headers());
            let code = response.status().as_u16();
            if code < 300 {
                return Ok(response);
            }
            let pause = response.headers().get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
            let bytes = self.within(timeout, response.into_body().collect()).await?.to_bytes();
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
        self.within(self.0.timeout, step).await
    }

    async fn within<T, E: std::error::Error>(
        &self,
        limit: Duration,
        step: impl Future<Output = Result<T, E>>,
    ) -> Answer<T> {
        if let Ok(outcome) = tokio::time::timeout(limit, step).await {
            return outcome.map_err(|error| self.unreachable(&error));
        }
        self.0.transport.discard_connections().await;
        Err(self.unreachable(&std::io::Error::other(format!("no answer in {limit:?}"))))
    }

    fn unreachable(&self, mut error: &dyn std::error::Error) -> ApiError {
        while let Some(source) = error.source() {
            error = source;
        }
        self.seen().unreachable_at = Some(Instant::now());
        ApiError::Unreachable { server: self.server(), cause: error.to_string() }
    }

    /// Notes the server's time, and shows each warning once. Those have the form `299 - "text"`.
    fn read_headers(&self, headers: &HeaderMap) {
        let mut seen = self.seen();
        seen.has_answered = true;
        let date = headers.get(header::DATE).and_then(|date| rfc2822::DateTimeParser::new().parse_timestamp(date).ok());
        if let Some(skew) = date.map(|date| date.duration_since(Timestamp::now())) {
            seen.skew = if skew.abs() > CLOCK_NOISE { skew } else { SignedDuration::ZERO };
        }
        for value in headers.get_all(header::WARNING) {
            let value = String::from_utf8_lossy(value.as_bytes());
            let quoted = value.splitn(3, ' ').last().unwrap_or_default();
            let text = serde_json::from_str(quoted).unwrap_or_else(|_| quoted.to_owned());
            if seen.warnings.insert(text.clone()) {
                console::warn(text);
            }
        }
    }
}
