//! Credentials that reach one node and nothing else.

use anyhow::{Context as _, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use nodepool::documents;
use nodepool::raw::{Json, keys};
use nodepool::values::Span;
use serde_json::{Value, json};

use super::{
    kinds::{Identity, Login, entrance},
    ssh::NodeSecret,
    tunnel::{self, Port, Tunnel},
};
use crate::cluster::{Cluster, Url};
use crate::console;
use crate::files;
use crate::nodes::Handle;

/// The API server issues no shorter token.
const SHORTEST: Span = Span::minutes(10);
/// A token that ends this much early is not worth a warning.
const SLACK: Span = Span::minutes(5);

/// One context of a kubeconfig, named after its node.
pub struct Credentials {
    name: String,
    cluster: Value,
    user: Value,
    namespace: String,
    account: Option<String>,
    is_pod: bool,
}

impl Credentials {
    /// A token lasts for `duration`, else to the end of the lease, and in any case dies with the node's account.
    pub async fn issue(handle: &mut Handle, duration: Option<Span>) -> Result<Self> {
        handle.ensure_started()?;
        let account = match entrance(&handle.node).identity {
            Identity::Stored => return Self::of_guest_cluster(handle).await,
            Identity::Sandbox => keys::SANDBOX_ACCOUNT.to_owned(),
            Identity::OnDemand => {
                if !handle.node.wants_credentials {
                    handle.annotate(json!({keys::CREDENTIALS: "true"})).await.map_err(tunnel::refusal)?;
                }
                handle.await_access().await?;
                handle.node.kind().dependent_name(&handle.node.id)
            }
        };
        let (node, namespace) = (&handle.node, handle.node.work_namespace());
        let lease_left = node.expires(&handle.pool().spec.lease).map(|end| Span::between(handle.cluster().now(), end));
        let seconds = duration.or(lease_left).unwrap_or_default().max(SHORTEST).0;
        let request = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {"expirationSeconds": seconds}});
        let url = Url::core("ServiceAccount", &namespace).join(&account).join("token");
        let answer = handle.cluster().create(&url, &request).await.map_err(tunnel::refusal)?;
        if let Ok(end) = answer["status"]["expirationTimestamp"].text().parse()
            && Span::between(handle.cluster().now(), end).0 < seconds - SLACK.0
        {
            console::warn(format!(
                "the token of {} expires at {end}, since the API server allows none longer; ask for a new one by then",
                node.id
            ));
        }
        Ok(Self {
            name: node.id.clone(),
            cluster: host_cluster(handle.cluster())?,
            user: json!({"token": answer["status"]["token"]}),
            namespace,
            account: Some(account),
            is_pod: matches!(entrance(node).login, Login::Exec(_)),
        })
    }

    /// Takes only addresses and keys: a kubeconfig can also name programs to run.
    async fn of_guest_cluster(handle: &Handle) -> Result<Self> {
        let text = NodeSecret::read(handle).await?.entry(keys::KUBECONFIG)?;
        let file = documents::read("kubeconfig", text.as_bytes()).ok().and_then(|all| all.into_iter().next());
        let file = file.context("the cluster's kubeconfig cannot be read")?.value;
        let only = |part: &Value, fields: &[&str]| {
            part.entries().filter(|(key, _)| fields.contains(key)).map(|(key, value)| (key, value.clone())).collect()
        };
        Ok(Self {
            name: handle.node.id.clone(),
            cluster: only(
                &file["clusters"][0]["cluster"],
                &["server", "certificate-authority-data", "tls-server-name"],
            ),
            user: only(&file["users"][0]["user"], &["client-certificate-data", "client-key-data", "token"]),
            namespace: "default".into(),
            account: None,
            is_pod: false,
        })
    }

    /// The same, pointed at a tunnel to the node's API if one has this local port.
    pub fn through(mut self, port: Option<u16>) -> Self {
        if let Some(port) = port {
            self.cluster["server"] = format!("https://127.0.0.1:{port}").into();
            self.cluster["tls-server-name"] = "kubernetes".into();
        }
        self
    }

    /// The connection record of Zuul Nodepool.
    pub fn record(&self) -> Value {
        let mut record = json!({
            "name": self.name,
            "namespace": self.namespace,
            "host": self.cluster["server"],
            "skiptls": self.cluster["insecure-skip-tls-verify"] == true,
            "token": self.user["token"],
            "user": self.account,
        });
        let optional = [
            ("ca_crt", self.cluster["certificate-authority-data"].some_text()),
            ("pod", self.is_pod.then_some(self.name.as_str())),
            ("client_crt", self.user["client-certificate-data"].some_text()),
            ("client_key", self.user["client-key-data"].some_text()),
        ];
        for (field, value) in optional.into_iter().filter_map(|(field, value)| Some((field, value?))) {
            record[field] = value.into();
        }
        record
    }
}

/// A kubeconfig that works on this machine, as long as the tunnel to the `port` of the node's API is kept.
pub async fn local_kubeconfig(handle: &mut Handle, port: Option<u16>) -> Result<(String, Option<Tunnel>)> {
    let tunnel = match port {
        Some(port) => Some(Port::of(handle, None, port)?.listen_on_loopback(tunnel::warn).await?),
        None => None,
    };
    let credentials = Credentials::issue(handle, None).await?.through(tunnel.as_ref().map(|it| it.address.port()));
    Ok((kubeconfig(&[credentials]), tunnel))
}

/// A kubeconfig with a context for each node; the first is current.
pub fn kubeconfig(all: &[Credentials]) -> String {
    let named = |field: &str, of: &dyn Fn(&Credentials) -> Value| {
        all.iter().map(|it| json!({"name": it.name, field: of(it)})).collect::<Value>()
    };
    documents::to_yaml(&json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": all.first().map(|it| &it.name),
        "clusters": named("cluster", &|it| it.cluster.clone()),
        "users": named("user", &|it| it.user.clone()),
        "contexts": named("context", &|it| json!({"cluster": it.name, "user": it.name, "namespace": it.namespace})),
    }))
}

/// The way to the caller's own cluster, with nothing of the caller's credentials.
fn host_cluster(cluster: &Cluster) -> Result<Value> {
    let (config, flags) = (cluster.config(), cluster.flags());
    let mut entry = json!({"server": cluster.server()});
    if let Some(path) = &flags.credentials_ca {
        // Only the certificates: the file may hold a key too.
        let mut certificates = pem::parse_many(files::read(path)?.1).unwrap_or_default();
        certificates.retain(|it| it.tag() == "CERTIFICATE");
        ensure!(!certificates.is_empty(), "--credentials-ca: {} holds no PEM certificate", path.display());
        entry["certificate-authority-data"] = BASE64_STANDARD.encode(pem::encode_many(&certificates)).into();
    } else if config.accept_invalid_certs {
        entry["insecure-skip-tls-verify"] = true.into();
    } else if let Some(roots) = &config.root_cert {
        let certificates: Vec<_> = roots.iter().map(|der| pem::Pem::new("CERTIFICATE", der.clone())).collect();
        entry["certificate-authority-data"] = BASE64_STANDARD.encode(pem::encode_many(&certificates)).into();
    }
    if let Some(server) = &flags.credentials_server {
        ensure!(!flags.is_spread(), "--credentials-server names one cluster's address; choose that with --context");
        entry["server"] = server.as_str().into();
        return Ok(entry);
    }
    if let Some(name) = &config.tls_server_name {
        entry["tls-server-name"] = name.clone().into();
    }
    if let Some(proxy) = config.proxy_url.as_ref().map(ToString::to_string).filter(|proxy| !proxy.contains('@')) {
        entry["proxy-url"] = proxy.into();
    }
    Ok(entry)
}
