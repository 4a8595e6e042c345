//! The command line.

use std::{net::SocketAddr, path::PathBuf};

use clap::{Parser, ValueEnum};
use nodepool::policy::Accounts;
use nodepool::values::Span;
use tracing::level_filters::LevelFilter;

/// The nodepool admission webhook and keeper.
#[derive(Clone, Parser)]
#[command(version)]
pub struct Options {
    /// Where to answer admission reviews, over TLS. [::] means IPv6 and IPv4, or whichever there is.
    #[arg(long, env = "NODEPOOL_LISTEN", default_value = "[::]:8443")]
    pub listen: SocketAddr,
    /// Where to answer /healthz, /readyz and /metrics, in plain HTTP.
    #[arg(long, env = "NODEPOOL_HEALTH_LISTEN", default_value = "[::]:8080")]
    pub health_listen: SocketAddr,
    /// The namespace that nodepool is installed in.
    #[arg(long, env = "NODEPOOL_NAMESPACE", default_value = "nodepool-system")]
    pub namespace: String,
    /// Serve tls.crt and tls.key from this folder, and reload them, instead of making a certificate.
    #[arg(long, env = "NODEPOOL_TLS_DIR", value_name = "DIR")]
    pub tls_dir: Option<PathBuf>,
    /// Another name or address for the certificate, beside the Service's.
    #[arg(long = "tls-name", env = "NODEPOOL_TLS_NAMES", value_name = "NAME", value_delimiter = ',')]
    pub tls_names: Vec<String>,
    /// How long our own certificates last. They are replaced after two thirds of it.
    #[arg(long, env = "NODEPOOL_CERT_LIFETIME", default_value = "365d", value_name = "DURATION", value_parser = lifetime)]
    pub cert_lifetime: Span,
    /// The user names of KubeVirt's and CDI's controllers, whose pods are charged to their VM.
    #[arg(long = "kubevirt-account", env = "NODEPOOL_KUBEVIRT_ACCOUNTS", value_name = "USER", value_delimiter = ',', default_values_t = Accounts::default().kubevirt)]
    pub kubevirt_accounts: Vec<String>,
    /// On the host's network: an address range that the keeper's calls to cluster nodes come from.
    #[arg(long = "keeper-range", env = "NODEPOOL_KEEPER_RANGES", value_name = "CIDR", value_delimiter = ',')]
    pub keeper_ranges: Vec<ipnet::IpNet>,
    /// How long to go on answering after SIGTERM.
    #[arg(long, env = "NODEPOOL_DRAIN", default_value = "5s", value_name = "DURATION")]
    pub drain: Span,
    #[arg(long, env = "NODEPOOL_LOG_FORMAT", value_enum, default_value_t)]
    pub log_format: LogFormat,
    /// error, warn, info or debug. debug has a line for each review and each of the keeper's actions.
    #[arg(long, env = "NODEPOOL_LOG_LEVEL", default_value = "info")]
    pub log_level: LevelFilter,
}

/// How the log is written.
#[derive(Clone, Copy, Default, ValueEnum)]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

fn lifetime(text: &str) -> Result<Span, String> {
    let span: Span = text.parse().map_err(|error: nodepool::values::BadSpan| error.to_string())?;
    if span < Span(30) {
        Err("must be at least 30s, or the old and the new CA could not overlap".into())
    } else {
        Ok(span)
    }
}
