//! One reading of the clusters, in the records that the commands print.

use std::{
    cell::RefCell,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use futures::future::join_all;
use jiff::{Timestamp, ToSpan};
use nodepool::api::Pool;
use nodepool::metering::date_of;
use nodepool::node::Node;
use nodepool::raw::{to_text, to_value};
use nodepool::values::NODES;
use serde_json::{Value, json};

use crate::commands::{
    labels,
    quota::{self, QuotaRecord},
    request_list,
};
use crate::exit::Exit;
use crate::nodes::{ClusterPools, Fleet, Handle, Listing, Source};
use crate::record::NodeRecord;
use crate::tenants::Tenancy;
use crate::usage::{Key, Sums, UsageRecord};

const CHART_DAYS: u8 = 30;
/// About how often the keeper adds to the totals.
const CHART_FRESH_FOR: Duration = Duration::from_secs(30);

/// What the page and the lists are made from.
pub struct View {
    /// What `list` shows, the newest first.
    pub nodes: Vec<Shown>,
    /// What the page draws besides.
    pub page: Value,
}

/// A workload in outline. What its user decides the size of is only in its record, which is smallest as text.
pub struct Shown {
    pub node: Node,
    pub pool: Arc<Pool>,
    record: String,
}

/// Usage by day, tenant and pool, and when it was read.
#[derive(Default)]
pub struct Chart(Option<(Value, Instant)>);

impl Shown {
    pub fn record(&self) -> Value {
        serde_json::from_str(&self.record).unwrap_or_default()
    }
}

impl View {
    /// Reads afresh over the connections of `first`, so that a credential plugin is not run again.
    pub async fn read(first: &Fleet, namespace: Option<&str>, chart: &mut Chart) -> Result<Self> {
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
        let nodes = RefCell::new(Vec::new());
        let outline = |handle: Handle| {
            let record = handle.is_listed().then(|| to_text(&NodeRecord::of(&handle)));
            let (wants_room, handle) = (handle.wants_room(), handle.into_outline());
            let node = || Node { ticket: None, ..handle.node.clone() };
            nodes.borrow_mut().extend(record.map(|record| Shown {
                node: node(),
                pool: handle.source.pool.clone(),
                record,
            }));
            wants_room.then_some(handle)
        };
        let listing = match fleet.gather(Source::of_labels, "", outline).await {
            // Totals are everyone's to read; only the nodes need access to their pool.
            Err(error) if error.is::<Exit>() => {
                problems.push(error.to_string());
                Listing::default()
            }
            listing => listing?,
        };
        let (mut limits, mut tenants, mut tenancies, mut viewers) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for here in &fleet.clusters {
            let (quotas, caller) = tokio::try_join!(here.quotas(), here.cluster.whoami())?;
            let tenancy = Tenancy::new(here, &quotas, &listing);
            let records = quota::tally(here, &quotas, caller, &listing.handles, &tenancy);
            limits.extend(records.iter().map(|record| with_bars(here, record)));
            tenants.extend(records.iter().flat_map(quota::tenant_rows));
            tenancies.push(tenancy);
            let place = here.cluster.context().map_or_else(|| here.cluster.server(), str::to_owned);
            viewers.push(format!("{} at {place}", caller.username));
        }
        let mut nodes = nodes.into_inner();
        nodes.sort_by_key(|it| std::cmp::Reverse(it.node.created));
        let page = json!({
            "now": Timestamp::now(),
            "viewers": viewers,
            "spread": fleet.is_spread,
            "problems": problems,
            "limits": limits,
            "tenants": tenants,
            "usage": chart.read(&fleet, namespace.is_some()).await,
            "requests": request_list::records(&listing.handles, &tenancies),
            "labels": labels::records(&fleet).await?,
        });
        Ok(Self { nodes, page })
    }

    /// The page's data and the nodes' records, as one JSON object.
    pub fn state(&self) -> String {
        let mut text = String::from(r#"{"nodes":["#);
        for (at, shown) in self.nodes.iter().enumerate() {
            text.extend([if at == 0 { "" } else { "," }, &shown.record]);
        }
        text + "]," + &self.page.to_string()[1..]
    }
}

impl Chart {
    /// A cluster that keeps no usage is no reason not to show the rest.
    async fn read(&mut self, fleet: &Fleet, only_its_pools: bool) -> Value {
        if let Some((chart, _)) = self.0.as_ref().filter(|(_, at)| at.elapsed() < CHART_FRESH_FOR) {
            return chart.clone();
        }
        let today = date_of(fleet.clusters.first().map_or_else(Timestamp::now, |here| here.cluster.now()));
        let days: Vec<_> = (0..CHART_DAYS).rev().map(|ago| today.saturating_sub(i64::from(ago).days())).collect();
        let mut sums = Sums::new(&[Key::Day, Key::Tenant, Key::Pool]);
        for here in &fleet.clusters {
            let wanted = |pool: &str| !only_its_pools || here.pools.iter().any(|it| it.name() == pool);
            if let Err(error) = sums.read(&here.cluster, [days[0], today], wanted).await {
                sums.problems.push(error.to_string());
            }
        }
        let point = |it: UsageRecord| {
            let mut point = to_value(&it.group);
            point["nodeHours"] = it.node_hours.into();
            point
        };
        let records: Vec<_> = sums.records().into_iter().map(point).collect();
        let chart = json!({"days": days, "records": records, "problems": sums.problems});
        self.0.insert((chart, Instant::now())).0.clone()
    }
}

/// Adds what the page cannot work out, as it knows no quantities: a bar for each limit and for the count of nodes.
fn with_bars(here: &ClusterPools, quota: &QuotaRecord) -> Value {
    let mut record = to_value(quota);
    let others = quota.limits.keys().map(String::as_str).filter(|resource| *resource != NODES);
    record["bars"] = std::iter::once(NODES).chain(others).map(|resource| quota.gauge(resource)).collect();
    record["for"] = quota.whose().into();
    let pool = here.pools.iter().find(|pool| quota.kind == "Pool" && quota.name == pool.name());
    if let Some(cause) = pool.and_then(|pool| labels::why_unready(pool)) {
        record["problem"] = cause.into();
    }
    record
}
