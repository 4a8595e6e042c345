//! The HTTP client under the calls.

use std::{fmt::Display, time::Duration};

use http::{Request, header::USER_AGENT};
use http_body_util::{BodyExt, Limited};
use hyper_timeout::TimeoutConnector;
use hyper_util::{client::legacy, rt::TokioExecutor};
use kube::{Client, client::ConfigExt, core::Status};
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

/// Makes one call, and reads its answer.
pub async fn send<T: DeserializeOwned>(
    client: &Client,
    request: std::result::Result<Request<Vec<u8>>, kube::core::request::Error>,
) -> Result<T> {
    let request = request.map_err(|error| Error::Unknown(error.to_string()))?;
    let call = format!("{} {}", request.method(), request.uri().path());
    let unknown = |cause: &dyn Display| Error::Unknown(format!("{call}: {cause}"));
    let exchange = async {
        let (head, body) = client.send(request.map(Into::into)).await?.into_parts();
        Ok::<_, BoxError>((head.status, Limited::new(body, MAX_RESPONSE).collect().await?.to_bytes()))
    };
    let answer = tokio::time::timeout(DEADLINE, exchange).await.map_err(|_| unknown(&"timed out"))?;
    let (code, body) = answer.map_err(|error| unknown(&error))?;
    if code.is_success() {
        // The cause is dropped: it could quote a Secret.
        return serde_json::from_slice(&body).map_err(|_| unknown(&"the answer cannot be read"));
    }
    let (status, code) = (serde_json::from_slice::<Status>(&body).unwrap_or_default(), code.as_u16());
    let message = if status.message.is_empty() {
        format!("{call}: HTTP {code}")
    } else {
        status.message.chars().take(2000).collect()
    };
    Err(match code {
        404 => Error::NotFound(message),
        409 => Error::Conflict(message),
        400..500 => Error::Refused(Status { code, message, ..status }.boxed()),
        _ => Error::Unknown(message),
    })
}
