//! Calls into a cluster node. Its holder is root there, so every answer is bounded in size and time, and none is trusted.

use std::{collections::BTreeMap, net::IpAddr, time::Duration};

use jiff::Timestamp;
use kube::{api::ListParams, config::Kubeconfig};
use nodepool::kind::sandbox::cluster::{self, PROGRESS_PORT, Progress, Recipe};
use nodepool::raw::{Json, Meta};
use nodepool::values::names;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};

use crate::api::{Api, Error, Result, Tolerate};

const REPORT_DEADLINE: Duration = Duration::from_secs(2);
const MAX_REPORT: u64 = 64 << 10;

/// The cluster's own API.
pub struct Inside(Api);

impl Inside {
    /// A client with the admin's certificate. It calls the Service's cluster address: the keeper may have no way to the
    /// public one.
    pub fn new(kubeconfig: &str, recipe: &Recipe) -> Result<Self> {
        let connect = || {
            // A pool's admins can replace a Secret, so nothing in it may name a program, a file or a proxy.
            let user = Kubeconfig::from_yaml(kubeconfig)?.auth_infos.pop().and_then(|named| named.auth_info);
            let (user, ca) = (user.unwrap_or_default(), recipe.ca_certificate.as_bytes());
            let mut config = kube::Config::new(format!("https://{}", recipe.endpoint).parse()?);
            config.root_cert = Some(vec![CertificateDer::from_pem_slice(ca)?.to_vec()]);
            config.auth_info.client_certificate_data = user.client_certificate_data;
            config.auth_info.client_key_data = user.client_key_data;
            Api::new(config)
        };
        // The cause is dropped: it could quote the key.
        connect().map(Self).map_err(|_| Error::Hopeless("the cluster's kubeconfig cannot be read".into()))
    }

    /// Whether each Node is Ready, and since when that has been so.
    pub async fn nodes(&self) -> Result<BTreeMap<String, (bool, Timestamp)>> {
        let nodes = self.0.list("v1", "Node", "", ListParams::default()).await?;
        let read = nodes["items"].items().iter().filter_map(|node| {
            let name = node["metadata"]["name"].some_text().filter(|name| names::is_dns_label(name))?;
            let ready = node.condition("Ready");
            Some((name.to_owned(), (ready["status"] == "True", ready["lastTransitionTime"].text().parse().ok()?)))
        });
        Ok(read.collect())
    }

    /// Makes a token with which a worker can join.
    pub async fn fresh_token(&self, now: Timestamp) -> Result<String> {
        let token = cluster::token_from(rand::random());
        self.0.create(&cluster::bootstrap_secret(&token, now)).await?;
        Ok(token)
    }

    /// Cordons a Node and evicts its pods, within their disruption budgets. Returns whether it is empty.
    pub async fn evict_all(&self, name: &str) -> Result<bool> {
        let cordoned = self.0.core("Node", "", name).merge(&json!({"spec": {"unschedulable": true}})).await;
        let Some(()) = cordoned.or_absent()? else { return Ok(true) };
        let pods = self.0.list("v1", "Pod", "", ListParams::default().fields(&format!("spec.nodeName={name}"))).await?;
        let movable = pods["items"].items().iter().filter(|pod| {
            let owners = pod.owners();
            let pinned = owners.iter().any(|owner| matches!(owner["kind"].text(), "DaemonSet" | "Node"));
            !pinned && !matches!(pod["status"]["phase"].text(), "Succeeded" | "Failed")
        });
        let movable: Vec<_> = movable.collect();
        let evictions = movable
            .iter()
            .filter(|pod| !pod.is_deleting())
            .take(50)
            .map(|pod| async { self.0.core("Pod", pod.namespace(), pod.name()).evict().await.is_ok() });
        // One that a budget refuses is tried again at the next look.
        futures::future::join_all(evictions.collect::<Vec<_>>()).await;
        Ok(movable.is_empty())
    }

    /// Deletes a Node.
    pub async fn forget(&self, name: &str) -> Result {
        self.0.core("Node", "", name).delete().await
    }
}

/// Asks a member, at its launcher pod's address, how far it has come.
pub async fn progress(address: &str) -> Progress {
    let ask = async {
        let mut stream = TcpStream::connect((address.parse::<IpAddr>().ok()?, PROGRESS_PORT)).await.ok()?;
        stream.write_all(b"GET /progress HTTP/1.0\r\n\r\n").await.ok()?;
        let mut answer = Vec::new();
        stream.take(MAX_REPORT).read_to_end(&mut answer).await.ok()?;
        let answer = String::from_utf8_lossy(&answer);
        answer.strip_prefix("HTTP/1.0 200")?.split_once("\r\n\r\n").map(|(_, body)| Progress::read(body))
    };
    timeout(REPORT_DEADLINE, ask).await.ok().flatten().unwrap_or_default()
}
