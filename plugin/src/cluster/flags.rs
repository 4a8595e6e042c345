//! kubectl's connection flags. kubectl passes none on to a plugin, so each plugin has to know them.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use nodepool::values::Span;

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Connection")]
pub struct Flags {
    /// The kubeconfig file to use, instead of KUBECONFIG or ~/.kube/config
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The file with the policy on credential plugins, instead of KUBERC or ~/.kube/kuberc
    #[arg(long, global = true, value_name = "FILE", hide_short_help = true)]
    pub kuberc: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, global = true, value_name = "NAME")]
    pub context: Option<String>,
    /// Work across the clusters of these contexts; --context overrides it
    #[arg(
        long,
        global = true,
        value_name = "A,B",
        value_delimiter = ',',
        env = "NODEPOOL_CONTEXTS",
        hide_env_values = true
    )]
    pub contexts: Vec<String>,
    /// Only the pool that has this namespace
    #[arg(short, long, global = true)]
    pub namespace: Option<String>,
    /// Every pool that you may use, which is the default; overrides --namespace
    #[arg(short = 'A', long, global = true, hide_short_help = true)]
    pub all_namespaces: bool,
    /// The user to impersonate
    #[arg(long = "as", global = true, value_name = "USER")]
    pub as_user: Option<String>,
    /// A group to impersonate; may be repeated
    #[arg(long, global = true, value_name = "GROUP", hide_short_help = true)]
    pub as_group: Vec<String>,
    /// The UID to impersonate
    #[arg(long, global = true, value_name = "UID", hide_short_help = true)]
    pub as_uid: Option<String>,
    /// An extra field to impersonate; may be repeated
    #[arg(long, global = true, value_name = "KEY=VALUE", value_parser = key_value, hide_short_help = true)]
    pub as_user_extra: Vec<(String, String)>,
    /// The kubeconfig cluster to use
    #[arg(long, global = true, value_name = "NAME", hide_short_help = true)]
    pub cluster: Option<String>,
    /// The kubeconfig user to use
    #[arg(long, global = true, value_name = "NAME", hide_short_help = true)]
    pub user: Option<String>,
    /// The address of the API server
    #[arg(short, long, global = true, value_name = "URL", hide_short_help = true)]
    pub server: Option<String>,
    /// A bearer token for the API server
    #[arg(long, global = true, hide_short_help = true)]
    pub token: Option<String>,
    /// The certificate of the API server's authority
    #[arg(long, global = true, value_name = "FILE", hide_short_help = true)]
    pub certificate_authority: Option<String>,
    /// A client certificate
    #[arg(long, global = true, value_name = "FILE", hide_short_help = true)]
    pub client_certificate: Option<String>,
    /// The client certificate's key
    #[arg(long, global = true, value_name = "FILE", hide_short_help = true)]
    pub client_key: Option<String>,
    /// The name to expect in the API server's certificate
    #[arg(long, global = true, value_name = "NAME", hide_short_help = true)]
    pub tls_server_name: Option<String>,
    /// Do not check the API server's certificate
    #[arg(long, global = true, hide_short_help = true, value_name = "BOOL")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub insecure_skip_tls_verify: Option<bool>,
    /// Do not ask for compressed answers
    #[arg(long, global = true, hide_short_help = true)]
    pub disable_compression: bool,
    /// How long to wait for one answer of the API server; 0 is for ever. Default: 1m
    #[arg(long, global = true, value_name = "DURATION", value_parser = timeout, hide_short_help = true)]
    pub request_timeout: Option<Duration>,
    /// How long to go on trying without a connection; 0 gives up at once. Default: 1m for run, exec, cp and logs
    #[arg(long, global = true, value_name = "DURATION", env = "NODEPOOL_RECONNECT_TIMEOUT", hide_env_values = true)]
    pub reconnect_timeout: Option<Span>,
    #[arg(skip)]
    pub stamina: Stamina,
    /// The API server's address in nodes' credentials, where yours is a proxy that refuses their tokens
    #[arg(long, global = true, value_name = "URL", value_parser = https_url, hide_short_help = true)]
    #[arg(env = "NODEPOOL_CREDENTIALS_SERVER", hide_env_values = true)]
    pub credentials_server: Option<String>,
    /// The certificate of that server's authority. Default: the one that you use
    #[arg(long, global = true, value_name = "FILE", hide_short_help = true)]
    #[arg(env = "NODEPOOL_CREDENTIALS_CA", hide_env_values = true)]
    pub credentials_ca: Option<PathBuf>,
}

/// How long a command goes on trying without a connection, unless it is told.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stamina {
    #[default]
    None,
    /// It creates nodes, and outlasts a webhook replica's restart.
    Request,
    /// It works on a node.
    Visit,
    /// It is a whole job, which may also begin in an outage.
    Run,
}

impl Stamina {
    /// Whether the command has work on a node to lose.
    pub fn is_job(self) -> bool {
        matches!(self, Self::Visit | Self::Run)
    }
}

impl Flags {
    /// How long to go on trying. A server that has never answered is more likely the wrong one than out of reach.
    pub fn patience(&self, has_answered: bool) -> Span {
        match (self.reconnect_timeout, self.stamina) {
            _ if !has_answered && self.is_spread() => Span(0),
            (Some(given), _) => given,
            (None, Stamina::Run) if !has_answered => Span(15),
            (None, Stamina::Run | Stamina::Visit) if has_answered => Span::minutes(1),
            (None, Stamina::Request) if has_answered => Span(4),
            _ => Span(0),
        }
    }

    /// Whether the command works across `--contexts`.
    pub fn is_spread(&self) -> bool {
        self.context.is_none() && !self.contexts.is_empty()
    }

    /// The flags that make another process, in any folder, connect as this one does to `context`.
    pub fn to_arguments(&self, context: Option<&str>) -> Vec<String> {
        let absolute = |path: &Path| std::path::absolute(path).ok().map(|path| path.display().to_string());
        let file = |path: &Option<String>| absolute(Path::new(path.as_ref()?));
        let single = [
            ("kubeconfig", self.kubeconfig.as_deref().and_then(absolute)),
            ("kuberc", self.kuberc.as_deref().and_then(absolute)),
            ("context", context.map(str::to_owned)),
            ("cluster", self.cluster.clone()),
            ("user", self.user.clone()),
            ("server", self.server.clone()),
            ("token", self.token.clone()),
            ("as", self.as_user.clone()),
            ("as-uid", self.as_uid.clone()),
            ("certificate-authority", file(&self.certificate_authority)),
            ("client-certificate", file(&self.client_certificate)),
            ("client-key", file(&self.client_key)),
            ("tls-server-name", self.tls_server_name.clone()),
            ("insecure-skip-tls-verify", self.insecure_skip_tls_verify.map(|skip| skip.to_string())),
        ];
        let single = single.into_iter().filter_map(|(flag, value)| Some(format!("--{flag}={}", value?)));
        let groups = self.as_group.iter().map(|group| format!("--as-group={group}"));
        let extras = self.as_user_extra.iter().map(|(key, value)| format!("--as-user-extra={key}={value}"));
        single.chain(groups).chain(extras).collect()
    }

    /// The namespace that the caller narrowed the command to.
    pub fn only_namespace(&self) -> Option<&str> {
        self.namespace.as_deref().filter(|namespace| !self.all_namespaces && !namespace.is_empty())
    }
}

/// Parses a flag's `KEY=VALUE`.
pub fn key_value(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some((key, value)) if !key.is_empty() => Ok((key.to_owned(), value.to_owned())),
        _ => Err("write it as KEY=VALUE".into()),
    }
}

fn https_url(text: &str) -> Result<String, &'static str> {
    let is_https = text.parse().is_ok_and(|url: http::Uri| url.scheme_str() == Some("https"));
    is_https.then(|| text.trim_end_matches('/').to_owned()).ok_or("write it as https://HOST:PORT")
}

/// kubectl also takes bare seconds and milliseconds here.
fn timeout(text: &str) -> Result<Duration, String> {
    let milliseconds = text.strip_suffix("ms").and_then(|count| count.parse::<u32>().ok());
    match (milliseconds, text.parse::<u32>()) {
        (Some(count), _) => Ok(Duration::from_millis(count.into())),
        (_, Ok(seconds)) => Ok(Span(seconds).into()),
        _ => text.parse::<Span>().map(Duration::from).map_err(|error| error.to_string()),
    }
}
