use anyhow::Result;
use nodepool::api::{Label, Pool};
use nodepool::policy::{Catalog, Offer};
use nodepool::raw::keys;
use nodepool::values::{Amounts, NODES};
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
        warn_of_unready(
            fleet.pools().map(|(_, pool)| &**pool).filter(|it| records.iter().any(|label| label.pool == it.name())),
        );
        for LabelRecord { name, pool, problem, .. } in records.iter().filter(|it| it.problem.is_some()) {
            console::warn(format!("label {name:?} of pool {pool:?} has a problem: {}", cell(&json!(problem))));
        }
        Ok(())
    }
}

/// Why nobody can request a node of the pool, if that is so.
pub fn why_unready(pool: &Pool) -> Option<&str> {
    match pool.ready_condition() {
        _ if pool.is_ready() => None,
        _ if pool.is_deleting() => Some("it is being deleted"),
        Some(condition) => Some(&condition.message),
        None => Some("it has not been set up yet"),
    }
}

pub fn warn_of_unready<'a>(pools: impl Iterator<Item = &'a Pool>) {
    for (pool, cause) in pools.filter_map(|pool| Some((pool.name(), why_unready(pool)?))) {
        console::warn(format!("pool {pool:?} is not ready: {}", cell(&json!(cause))));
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
    max_ready: u32,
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
    let offer = Offer::new(pool, label);
    // With no catalog, a VM's instancetype counts as nothing.
    let charge = offer.charge(&Catalog::default()).unwrap_or_default();
    let requests = charge.positive().filter(|(resource, _)| *resource != NODES).collect();
    LabelRecord {
        name: &label.name,
        pool: pool.name(),
        context: cluster.context(),
        r#type: label.node_type().name(),
        description: &label.description,
        image: image.or(vm.map(|vm| vm.image.as_str())),
        privileged: offer.is_privileged(),
        requests,
        ready: status.map_or(0, |status| status.ready),
        min_ready: offer.floor.at(cluster.now()),
        max_ready: label.max_ready.unwrap_or(0).max(offer.floor.at(cluster.now())),
        allowed,
        problem: status.map(|status| status.problem.as_str()).filter(|problem| !problem.is_empty()),
    }
}
