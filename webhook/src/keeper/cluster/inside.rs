//! Calls into a cluster node. Its holder is root there, so every answer is bounded in size and time, and none is trusted.

use std::{collections::BTreeMap, net::IpAddr, time::Duration};

use jiff::Timestamp;
use kube::config::{KubeConfigOptions, Kubeconfig};
use nodepool::{
    json::Json,
    kinds::sandbox::cluster::{self, PROGRESS_PORT, Progress},
    names,
};
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};

use crate::api::{Api, Error, Path, Result, Tolerate};

const REPORT_DEADLINE: Duration = Duration::from_secs(2);
const MAX_REPORT: u64 = 64 << 10;

/// The cluster's own API.
pub struct Inside(Api);

impl Inside {
    /// `endpoint` is the Service's cluster address: the keeper may have no way to the public one.
    pub async fn new(kubeconfig: &str, endpoint: &str) -> Result<Self> {
        let connect = async {
            let mut kubeconfig = Kubeconfig::from_yaml(kubeconfig)?;
            // A pool's admins can replace a Secret, so nothing in it may name a program, a file or a proxy.
            let user = kubeconfig.auth_infos.pop().and_then(|named| named.auth_info).unwrap_or_default();
            let ca = kubeconfig
                .clusters
                .pop()
                .and_then(|named| named.cluster)
                .unwrap_or_default()
                .certificate_authority_data;
            let plain = json!({
                "clusters": [{"name": "it", "cluster": {"server": format!("https://{endpoint}"), "certificate-authority-data": ca}}],
                "contexts": [{"name": "it", "context": {"cluster": "it"}}],
                "current-context": "it",
            });
            let mut config =
                kube::Config::from_custom_kubeconfig(serde_json::from_value(plain)?, &KubeConfigOptions::default())
                    .await?;
            config.auth_info.client_certificate_data = user.client_certificate_data;
            config.auth_info.client_key_data = user.client_key_data;
            config.proxy_url = None;
            Api::new(config)
        };
        // The cause is dropped: it could quote the key.
        connect
            .await
            .map(Self)
            .map_err(|_: anyhow::Error| Error::Hopeless("the cluster's kubeconfig cannot be read".into()))
    }

    /// Whether each Node is Ready, and since when that has been so.
    pub async fn nodes(&self) -> Result<BTreeMap<String, (bool, Timestamp)>> {
        let nodes = self.0.get(&Path::all("v1", "Node", "")).await?;
        let read = nodes["items"].items().iter().filter_map(|node| {
            let name = node["metadata"]["name"].some_text().filter(|name| names::is_dns_label(name))?;
            let ready = node["status"]["conditions"].items().iter().find(|condition| condition["type"] == "Ready")?;
            Some((name.to_owned(), (ready["status"] == "True", ready["lastTransitionTime"].text().parse().ok()?)))
        });
        Ok(read.collect())
    }

    pub async fn fresh_token(&self, now: Timestamp) -> Result<String> {
        let token = cluster::token_from(rand::random());
        self.0.create(&cluster::bootstrap_secret(&token, now)).await?;
        Ok(token)
    }

    /// Cordons a Node and evicts its pods, within their disruption budgets. Returns whether it is empty.
    pub async fn evict_all(&self, name: &str) -> Result<bool> {
        if self
            .0
            .merge(&Path::core("Node", "", name), &json!({"spec": {"unschedulable": true}}))
            .await
            .or_absent()?
            .is_none()
        {
            return Ok(true);
        }
        let pods =
            self.0.get(&Path::all("v1", "Pod", "").with("fieldSelector", &format!("spec.nodeName={name}"))).await?;
        let movable = pods["items"].items().iter().filter(|pod| {
            let pinned = pod["metadata"]["ownerReferences"]
                .items()
                .iter()
                .any(|owner| matches!(owner["kind"].text(), "DaemonSet" | "Node"));
            !pinned && !matches!(pod["status"]["phase"].text(), "Succeeded" | "Failed")
        });
        let movable: Vec<_> = movable.map(|pod| &pod["metadata"]).collect();
        let evictions = movable.iter().filter(|pod| pod["deletionTimestamp"].is_null()).take(50).map(|pod| async {
            let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod["name"]}});
            // One that a budget refuses is tried again at the next look.
            let _ = self
                .0
                .post(&Path::core("Pod", pod["namespace"].text(), pod["name"].text()).join("eviction"), &eviction)
                .await;
        });
        futures::future::join_all(evictions.collect::<Vec<_>>()).await;
        Ok(movable.is_empty())
    }

    pub async fn forget(&self, name: &str) -> Result<()> {
        self.0.delete(&Path::core("Node", "", name)).await.or_absent().map(drop)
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
