//! The HTTP client, made on first use and again when its credentials expire.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use hyper_util::{client::legacy, rt::TokioExecutor};
use jiff::Timestamp;
use kube::{
    Client, Config,
    client::{ConfigExt, RustlsTlsError},
};
use tokio::sync::Mutex;
use tower::{BoxError, ServiceBuilder};
use tower_http::decompression::DecompressionLayer;

use super::{credential, kuberc};

/// A connection's settings, and the client made from them.
pub struct Transport {
    pub config: Config,
    kuberc: Option<PathBuf>,
    current: Mutex<Option<Current>>,
}

struct Current {
    /// With the credentials in it.
    config: Config,
    client: Client,
    expiry: Option<Timestamp>,
}

impl Transport {
    pub fn new(config: Config, kuberc: Option<PathBuf>) -> Self {
        Self { config, kuberc, current: Mutex::default() }
    }

    pub async fn client(&self) -> Result<Client> {
        let mut current = self.current.lock().await;
        if let Some(Current { client, expiry, .. }) = &*current
            && expiry.is_none_or(|expiry| Timestamp::now() < expiry)
        {
            return Ok(client.clone());
        }
        let mut config = self.config.clone();
        let user = &mut config.auth_info;
        let expiry = match user.exec.take().filter(|_| user.token.is_none() && user.token_file.is_none()) {
            Some(plugin) => {
                kuberc::permit(plugin.command.as_deref().unwrap_or_default(), self.kuberc.as_deref())?;
                credential::issue(&plugin, user).await?
            }
            None => None,
        };
        let client = build(config.clone()).map_err(explain)?;
        *current = Some(Current { config, client: client.clone(), expiry });
        Ok(client)
    }

    /// Drops the idle connections. When one has gone silent, the others may well have too.
    pub async fn discard_connections(&self) {
        if let Some(current) = &mut *self.current.lock().await
            && let Ok(client) = build(current.config.clone())
        {
            current.client = client;
        }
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

/// `kube` blames the private key for whatever is wrong with a client certificate.
fn explain(error: kube::Error) -> anyhow::Error {
    let kube::Error::RustlsTls(RustlsTlsError::InvalidPrivateKey(cause)) = &error else { return error.into() };
    match cause {
        rustls::Error::InvalidCertificate(_) => anyhow!(
            "the client certificate is not X.509 version 3, or is damaged; have it issued again with an extension, \
             such as extendedKeyUsage=clientAuth"
        ),
        rustls::Error::InconsistentKeys(_) => anyhow!("the client key does not belong to the client certificate"),
        _ => anyhow!(
            "the client key is not RSA of 2048 to 4096 bits, ECDSA P-256 or P-384, or Ed25519; \
             P-521 is not supported, so use a token or a certificate with another key"
        ),
    }
}
