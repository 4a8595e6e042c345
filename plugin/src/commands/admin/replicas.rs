//! The webhook's pods, and what they say of themselves.

use http_body_util::BodyExt;
use nodepool::raw::{Json, Meta};
use serde_json::Value;

use super::manifests::{NAMESPACE, WEBHOOK};
use crate::cluster::{Answer, Cluster, Url};

/// Those that are not on their way out.
pub async fn list(cluster: &Cluster) -> Answer<Vec<Value>> {
    let mut pods =
        cluster.list(&Url::core("Pod", NAMESPACE).labelled(format!("app.kubernetes.io/name={WEBHOOK}"))).await?;
    pods.retain(|pod| !pod.is_deleting());
    Ok(pods)
}

/// Why the Deployment's pods are not even created, such as a quota or another admission step.
#[derive(Debug, thiserror::Error)]
#[error("the webhook's pods cannot be created (ReplicaFailure): {0}")]
pub struct Refused(String);

/// What a Deployment's `ReplicaFailure` condition says, if it has one.
pub fn refusal(deployment: &Value) -> Option<Refused> {
    let failure = Some(deployment.condition("ReplicaFailure")).filter(|it| it["status"] == "True")?;
    // Each try names another pod, which would make the same cause look new.
    let message = failure["message"].text();
    Some(Refused(message.split_once("is forbidden: ").map_or(message, |(_, cause)| cause).to_owned()))
}

/// Why a replica does not serve, if it does not.
pub fn obstacle(pod: &Value) -> Option<String> {
    if pod.condition("Ready")["status"] == "True" {
        return None;
    }
    let waiting = &pod["status"]["containerStatuses"][0]["state"]["waiting"];
    let unscheduled = pod.condition("PodScheduled")["message"].some_text();
    let why = [unscheduled, waiting["reason"].some_text(), waiting["message"].some_text()];
    let why: Vec<_> = std::iter::once("is not ready").chain(why.into_iter().flatten()).collect();
    Some(format!("{} {}", pod.name(), why.join(": ")))
}

/// A replica's metrics, read through the API server.
pub struct Scrape(String);

impl Scrape {
    pub async fn of(cluster: &Cluster, pod: &Value) -> anyhow::Result<Self> {
        let ports = pod["spec"]["containers"].items().iter().flat_map(|container| container["ports"].items());
        let port = ports.filter(|it| it["name"] == "metrics").find_map(|it| it["containerPort"].as_u64());
        let target = format!("{}:{}", pod.name(), port.unwrap_or(8080));
        let url = Url::core("Pod", NAMESPACE).join(&target).join("proxy").join("metrics");
        let body = cluster.stream(&url).await?.collect().await?.to_bytes();
        Ok(Self(String::from_utf8_lossy(&body).into_owned()))
    }

    /// The value of a metric that has no labels.
    pub fn value<T: std::str::FromStr>(&self, metric: &str) -> Option<T> {
        self.0.lines().find_map(|line| line.strip_prefix(metric)?.strip_prefix(' ')?.parse().ok())
    }

    pub fn version(&self) -> Option<&str> {
        self.0.lines().find_map(|line| line.strip_prefix("nodepool_build_info{version=\"")?.split('"').next())
    }
}
