//! The HTTP client, made on first use and again when its credentials expire.

use anyhow::Result;
use hyper_util::{client::legacy, rt::TokioExecutor};
use jiff::Timestamp;
use kube::{Client, Config, client::ConfigExt};
use tokio::sync::Mutex;
use tower::{BoxError, ServiceBuilder};
use tower_http::decompression::DecompressionLayer;

use super::credential;

pub struct Transport {
    pub config: Config,
    current: Mutex<Option<(Client, Option<Timestamp>)>>,
}

impl Transport {
    pub fn new(config: Config) -> Self {
        Self { config, current: Mutex::default() }
    }

    pub async fn client(&self) -> Result<Client> {
        let mut current = self.current.lock().await;
        if let Some((client, expiry)) = &*current
            && expiry.is_none_or(|expiry| Timestamp::now() < expiry)
        {
            return Ok(client.clone());
        }
        let mut config = self.config.clone();
        let user = &mut config.auth_info;
        let expiry = match user.exec.take().filter(|_| user.token.is_none() && user.token_file.is_none()) {
            Some(plugin) => credential::issue(&plugin, user).await?,
            None => None,
        };
        let client = build(config)?;
        *current = Some((client.clone(), expiry));
        Ok(client)
    }

    /// Drops credentials that the server refused. True if there is a plugin to get others from.
    pub async fn discard_credentials(&self) -> bool {
        *self.current.lock().await = None;
        self.config.auth_info.exec.is_some()
    }
}

/// `kube`'s own client leaves Nagle's algorithm on, which can hold a small write back for 40 ms. It serves proxies.
fn build(config: Config) -> kube::Result<Client> {
    if config.proxy_url.is_some() {
        return Client::try_from(config);
    }
    let mut tcp = legacy::connect::HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(config.connect_timeout);
    tcp.set_keepalive(config.connect_timeout);
    let http = legacy::Client::builder(TokioExecutor::new()).build(config.rustls_https_connector_with_connector(tcp)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .layer(DecompressionLayer::new().gzip(!config.disable_compression))
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(Client::new(service, config.default_namespace))
}
