//! The HTTP client under the calls.

use std::{fmt::Display, time::Duration};

use http::{Request, header::USER_AGENT};
use http_body_util::{BodyExt, Limited};
use hyper::body::Bytes;
use hyper_timeout::TimeoutConnector;
use hyper_util::{client::legacy, rt::TokioExecutor};
use kube::{
    Client,
    client::{Body, ConfigExt},
    core::Status,
};
use nodepool::raw::{self, Splitter};
use serde::de::DeserializeOwned;
use tower::{BoxError, ServiceBuilder};

use super::{Error, Result};

const DEADLINE: Duration = Duration::from_secs(15);
/// The server ends a watch after this long, and we start it again, so a connection that is silent for longer is dead.
pub const WATCH_SECONDS: u32 = 20;
/// Also bounds what a cluster node's own API server, which its holder controls, can make us read.
const MAX_RESPONSE: usize = 4 << 20;

/// Builds a client. `kube`'s own, which serves proxies, leaves Nagle's algorithm on: that can hold a write for 40 ms.
pub fn connect(mut config: kube::Config) -> anyhow::Result<Client> {
    config.default_retry = false;
    config.connect_timeout = Some(Duration::from_secs(5));
    config.read_timeout = Some(Duration::from_secs(u64::from(WATCH_SECONDS) + 10));
    config.headers.push((USER_AGENT, concat!("nodepool-webhook/", env!("CARGO_PKG_VERSION")).parse()?));
    if config.proxy_url.is_some() {
        return Ok(Client::try_from(config)?);
    }
    let mut tcp = legacy::connect::HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let mut tls = TimeoutConnector::new(config.rustls_https_connector_with_connector(tcp)?);
    tls.set_connect_timeout(config.connect_timeout);
    tls.set_read_timeout(config.read_timeout);
    // An idle connection is being read too, and a call must not inherit what is left of that time.
    tls.set_reset_reader_on_write(true);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(legacy::Client::builder(TokioExecutor::new()).build(tls));
    Ok(Client::new(service, config.default_namespace))
}

/// A request, as `kube` builds it.
type Built = std::result::Result<Request<Vec<u8>>, kube::core::request::Error>;

/// Makes one call, and reads its answer.
pub async fn send<T: DeserializeOwned>(client: &Client, request: Built) -> Result<T> {
    let call = Call::new(request)?;
    let (name, whole) = (call.name.clone(), async { call.begin(client).await?.whole().await });
    let value = raw::stored(&in_time(&name, whole).await?);
    // The cause is dropped: it could quote a Secret.
    value.and_then(|it| serde_json::from_value(it).ok()).ok_or_else(|| unknown(&name, &"the answer cannot be read"))
}

/// Makes one call, and keeps nothing of its answer, which is a whole object of whatever size its user chose.
pub async fn write(client: &Client, request: Built) -> Result {
    let call = Call::new(request)?;
    let name = call.name.clone();
    in_time(&name, async {
        let mut answer = call.begin(client).await?;
        // Read to its end, so that the connection can be used again.
        while answer.next().await?.is_some() {}
        Ok(())
    })
    .await
}

/// Begins a call whose answer may be of any length. It has no deadline but the connection's.
pub async fn open(client: &Client, request: Built) -> Result<Answer> {
    Call::new(request)?.begin(client).await
}

async fn in_time<T>(call: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(DEADLINE, work).await.map_err(|_| unknown(call, &"timed out"))?
}

fn unknown(call: &str, cause: &dyn Display) -> Error {
    Error::Unknown(format!("{call}: {cause}"))
}

struct Call {
    name: String,
    request: Request<Vec<u8>>,
}

impl Call {
    fn new(request: Built) -> Result<Self> {
        let request = request.map_err(|error| Error::Unknown(error.to_string()))?;
        Ok(Self { name: format!("{} {}", request.method(), request.uri().path()), request })
    }

    async fn begin(self, client: &Client) -> Result<Answer> {
        let Self { name, request } = self;
        let response = client.send(request.map(Into::into)).await.map_err(|error| unknown(&name, &error))?;
        let code = response.status();
        let answer = Answer { call: name.clone(), body: response.into_body() };
        if code.is_success() {
            return Ok(answer);
        }
        let status = serde_json::from_slice::<Status>(&answer.whole().await?).unwrap_or_default();
        Err(failure(&name, Status { code: code.as_u16(), ..status }))
    }
}

/// The error that a status stands for.
pub fn failure(call: &str, status: Status) -> Error {
    let message = if status.message.is_empty() {
        format!("{call}: HTTP {}", status.code)
    } else {
        status.message.chars().take(2000).collect()
    };
    match status.code {
        404 => Error::NotFound(message),
        409 => Error::Conflict(message),
        400..500 => Error::Refused(Status { message, ..status }.boxed()),
        _ => Error::Unknown(message),
    }
}

/// The body of a call that has succeeded.
pub struct Answer {
    call: String,
    body: Body,
}

impl Answer {
    /// Shows `each` the objects that the next bytes complete. False at the end.
    pub async fn split(&mut self, splitter: &mut Splitter, each: impl FnMut(&[u8])) -> Result<bool> {
        let Some(bytes) = self.next().await? else { return Ok(false) };
        splitter.feed(&bytes, each).map(|()| true).map_err(|error| unknown(&self.call, &error))
    }

    async fn next(&mut self) -> Result<Option<Bytes>> {
        let frame = self.body.frame().await.transpose().map_err(|error| unknown(&self.call, &error))?;
        Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
    }

    async fn whole(self) -> Result<Bytes> {
        let collected = Limited::new(self.body, MAX_RESPONSE).collect().await;
        Ok(collected.map_err(|error| unknown(&self.call, &error))?.to_bytes())
    }
}
