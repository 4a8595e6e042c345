//! One reading of the clusters, in the records that the commands print.

use anyhow::Result;
use futures::future::join_all;
use jiff::Timestamp;
use nodepool::node::Tenure;
use nodepool::raw::to_value;
use nodepool::values::NODES;
use serde_json::{Value, json};

use crate::commands::{
    labels,
    quota::{self, QuotaRecord},
    request_list,
};
use crate::exit::Exit;
use crate::nodes::{ClusterPools, Fleet, Handle, Source};
use crate::record::NodeRecord;

/// What the page and the lists are made from.
pub struct View {
    /// Held and warm nodes.
    pub nodes: Vec<Handle>,
    /// What the page draws.
    pub page: Value,
}

impl View {
    /// Reads afresh over the connections of `first`, so that a credential plugin is not run again.
    pub async fn read(first: &Fleet, namespace: Option<&str>) -> Result<Self> {
        let (mut fleet, mut problems) = (Fleet { clusters: Vec::new(), is_spread: first.is_spread }, Vec::new());
        for answer in join_all(first.clusters.iter().map(|here| ClusterPools::open(here.cluster.clone()))).await {
            match answer {
                Ok(mut here) => {
                    here.pools.retain(|pool| namespace.is_none_or(|namespace| pool.namespace() == namespace));
                    fleet.clusters.push(here);
                }
                Err(error) => problems.push(format!("{error:#}")),
            }
        }
        anyhow::ensure!(!fleet.clusters.is_empty(), problems.join("; "));
        let without_object = |handle| Some(Handle { object: Value::Null, ..handle });
        let mut handles = match fleet.gather(Source::of_labels, "", without_object).await {
            // Totals are everyone's to read; only the nodes need access to their pool.
            Err(error) if error.is::<Exit>() => {
                problems.push(error.to_string());
                Vec::new()
            }
            listing => listing?.handles,
        };
        let (mut limits, mut viewers) = (Vec::new(), Vec::new());
        for here in &fleet.clusters {
            limits.extend(quota::records(here, &handles).await?.iter().map(|record| with_bars(here, record)));
            let place = here.cluster.context().map_or_else(|| here.cluster.server(), str::to_owned);
            viewers.push(format!("{} at {place}", here.cluster.whoami().await?.username));
        }
        let requests = to_value(&request_list::records(&handles));
        handles.retain(|it| it.node.tenure != Tenure::Plain && it.node.replaced_by.is_none());
        handles.sort_by_key(|it| std::cmp::Reverse(it.node.created));
        let page = json!({
            "now": Timestamp::now(),
            "viewers": viewers,
            "spread": fleet.is_spread,
            "problems": problems,
            "limits": limits,
            "requests": requests,
            "nodes": handles.iter().map(NodeRecord::of).collect::<Vec<_>>(),
            "labels": labels::records(&fleet).await?,
        });
        Ok(Self { nodes: handles, page })
    }
}

/// Adds what the page cannot work out, as it knows no quantities: a bar for each limit and for the count of nodes.
fn with_bars(here: &ClusterPools, quota: &QuotaRecord) -> Value {
    let mut record = to_value(quota);
    let others = quota.limits.keys().map(String::as_str).filter(|resource| *resource != NODES);
    record["bars"] = std::iter::once(NODES).chain(others).map(|resource| quota.gauge(resource)).collect();
    let pool = here.pools.iter().find(|pool| quota.kind == "Pool" && quota.name == pool.name());
    if let Some(pool) = pool.filter(|pool| !pool.is_ready()) {
        record["problem"] = pool.ready_condition().map_or("not set up yet", |ready| &ready.message).into();
    }
    record
}
