//! One reading of the clusters, in the records that the commands print.

use anyhow::Result;
use futures::future::join_all;
use jiff::Timestamp;
use nodepool::{Amounts, amounts::NODES, node::Tenure};
use serde_json::{Value, json};

use crate::{
    commands::{labels, quota, request_list},
    exit::Exit,
    nodes::{Fleet, Handle, Site, record},
};

pub struct View {
    /// Held and warm nodes.
    pub nodes: Vec<Handle>,
    /// What the page draws.
    pub page: Value,
}

impl View {
    /// Reads afresh over the connections of `first`, so that a credential plugin is not run again.
    pub async fn read(first: &Fleet, namespace: Option<&str>) -> Result<Self> {
        let (mut fleet, mut problems) = (Fleet { sites: Vec::new(), is_spread: first.is_spread }, Vec::new());
        for answer in join_all(first.sites.iter().map(|site| Site::open(site.cluster.clone()))).await {
            match answer {
                Ok(mut site) => {
                    site.pools.retain(|pool| namespace.is_none_or(|namespace| pool.namespace() == namespace));
                    fleet.sites.push(site);
                }
                Err(error) => problems.push(format!("{error:#}")),
            }
        }
        anyhow::ensure!(!fleet.sites.is_empty(), problems.join("; "));
        let mut handles = match fleet.list("").await {
            // Totals are everyone's to read; only the nodes need access to their pool.
            Err(error) if error.is::<Exit>() => {
                problems.push(error.to_string());
                Vec::new()
            }
            listing => listing?.handles,
        };
        let (mut limits, mut viewers) = (Vec::new(), Vec::new());
        for site in &fleet.sites {
            limits.extend(quota::records(site, &handles).await?.into_iter().map(|record| with_bars(site, record)));
            let place = site.cluster.context().map_or_else(|| site.cluster.server(), str::to_owned);
            viewers.push(format!("{} at {place}", site.cluster.whoami().await?.username));
        }
        let requests = request_list::records(&handles);
        handles.retain(|it| it.node.tenure != Tenure::Plain && it.node.replaced_by.is_none());
        handles.sort_by_key(|it| std::cmp::Reverse(it.node.created));
        let page = json!({
            "now": Timestamp::now(),
            "viewers": viewers,
            "spread": fleet.is_spread,
            "problems": problems,
            "limits": limits,
            "requests": requests,
            "nodes": handles.iter().map(record::of).collect::<Value>(),
            "labels": labels::records(&fleet).await?,
        });
        Ok(Self { nodes: handles, page })
    }
}

/// Adds what the page cannot work out, as it knows no quantities: a bar for each limit and for the count of nodes.
fn with_bars(site: &Site, mut record: Value) -> Value {
    let (limits, used) = (Amounts::from_json(&record["limits"]), Amounts::from_json(&record["used"]));
    let bar = |resource: &str| {
        let (used, limit) = (used.of(resource), limits.get(resource));
        let share = limit.map(|limit| if limit.is_positive() { used.approximate() / limit.approximate() } else { 1.0 });
        json!({"resource": resource, "used": used.to_string(), "limit": limit.map(ToString::to_string), "share": share})
    };
    let others = limits.keys().map(String::as_str).filter(|resource| *resource != NODES);
    record["bars"] = std::iter::once(NODES).chain(others).map(bar).collect();
    let pool = site.pools.iter().find(|pool| record["kind"] == "Pool" && record["name"] == pool.name());
    if let Some(pool) = pool.filter(|pool| !pool.is_ready()) {
        record["problem"] = pool.ready_condition().map_or("not set up yet", |ready| &ready.message).into();
    }
    record
}
