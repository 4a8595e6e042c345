use anyhow::Result;
use nodepool::api::{Label, Pool};
use nodepool::raw::keys;
use nodepool::values::Amounts;
use serde::Serialize;
use serde_json::json;

use crate::cluster::{Cluster, Flags};
use crate::console;
use crate::nodes::{ClusterPools, Fleet, may_use};
use crate::output::{Column, Output, cell};

pub const COLUMNS: &[Column] = &[
    Column::text("LABEL", "name"),
    Column::text("POOL", "pool"),
    Column::CONTEXT,
    Column::text("TYPE", "type"),
    Column::text("WARM", "ready"),
    Column::text("PRIVILEGED", "privileged"),
    Column::text("REQUESTS", "requests"),
    Column::text("IMAGE", "image").wide(),
    Column::text("ALLOWED", "allowed").wide(),
    Column::text("DESCRIPTION", "description"),
];

/// List the kinds of node that you may request
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl nodepool labels
  kubectl nodepool labels --all -o wide")]
pub struct Args {
    /// Only this pool
    #[arg(long, value_name = "POOL")]
    pool: Option<String>,
    /// Also those whose pool does not name you
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    output: Output,
}

impl Args {
    pub async fn run(self, flags: &Flags) -> Result<()> {
        let fleet = Fleet::open(flags, self.pool.as_deref()).await?;
        let mut records = records(&fleet).await?;
        let offered = records.len();
        records.retain(|record| self.all || record.allowed);
        self.output.printer(COLUMNS, flags.is_spread()).list(&records, "labels")?;
        if records.is_empty() && offered > 0 {
            console::note(
                "No pool names you among its users; see every label with --all, and ask an admin for access.",
            );
        }
        for LabelRecord { name, pool, problem, .. } in records.iter().filter(|it| it.problem.is_some()) {
            console::warn(format!("label {name:?} of pool {pool:?} has a problem: {}", cell(&json!(problem))));
        }
        Ok(())
    }
}

/// What a label of a pool gives, and whether the caller may ask for it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LabelRecord<'a> {
    name: &'a str,
    pool: &'a str,
    context: Option<&'a str>,
    r#type: &'a str,
    description: &'a str,
    image: Option<&'a str>,
    privileged: bool,
    requests: Amounts,
    ready: u32,
    min_ready: u32,
    allowed: bool,
    problem: Option<&'a str>,
}

/// One record for each label of each pool.
pub async fn records(fleet: &Fleet) -> Result<Vec<LabelRecord<'_>>> {
    let mut records = Vec::new();
    for ClusterPools { cluster, pools } in fleet.clusters.iter().filter(|here| !here.pools.is_empty()) {
        let (user, is_admin) = tokio::join!(cluster.whoami(), administers(cluster));
        let user = user?;
        for pool in pools {
            let allowed = |label| is_admin || may_use(user, pool, label);
            records.extend(pool.spec.labels.iter().map(|label| record(cluster, pool, label, allowed(label))));
        }
    }
    Ok(records)
}

/// Whether the authorizer takes the caller for an admin of the cluster, as the webhook's match conditions ask it.
async fn administers(cluster: &Cluster) -> bool {
    let attributes = json!({"group": keys::GROUP, "resource": "nodes", "verb": "administer"});
    cluster.allows(json!({"resourceAttributes": attributes})).await.unwrap_or(false)
}

pub fn record<'a>(cluster: &'a Cluster, pool: &'a Pool, label: &'a Label, allowed: bool) -> LabelRecord<'a> {
    let status = pool.status.labels.iter().find(|status| status.name == label.name);
    let vm = label.vm.as_ref().or(label.cluster.as_ref().map(|cluster| &cluster.control_plane));
    let spec = label.pod.as_ref().and_then(|pod| pod.spec.as_ref());
    let containers = spec.and_then(|spec| spec.get("containers")?.as_array()).map_or(&[][..], Vec::as_slice);
    let image =
        containers.first().and_then(|it| it["image"].as_str()).or(label.pod.as_ref().map(|pod| pod.image.as_str()));
    let privileged = label.pod.as_ref().is_some_and(|pod| pod.privileged == Some(true))
        || containers.iter().any(|container| container["securityContext"]["privileged"] == true)
        || vm.is_some_and(|vm| vm.privileged);
    let mut requests = label.resources.requests.clone().or(&pool.spec.defaults.requests);
    requests
        .0
        .extend(vm.and_then(|vm| vm.cpu).map(|cpu| ("cpu".into(), nodepool::values::Quantity::whole(cpu.into()))));
    requests.0.extend(vm.and_then(|vm| vm.memory).map(|memory| ("memory".into(), memory)));
    requests.0.retain(|_, amount| amount.is_positive());
    LabelRecord {
        name: &label.name,
        pool: pool.name(),
        context: cluster.context(),
        r#type: label.node_type().name(),
        description: &label.description,
        image: image.or(vm.map(|vm| vm.image.as_str())),
        privileged,
        requests,
        ready: status.map_or(0, |status| status.ready),
        min_ready: label.min_ready,
        allowed,
        problem: status.map(|status| status.problem.as_str()).filter(|problem| !problem.is_empty()),
    }
}
