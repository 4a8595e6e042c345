use std::{collections::BTreeMap, io::IsTerminal};

use anyhow::{Result, bail};
use crossterm::style::{Color, Stylize};
use nodepool::{
    Amounts, Quantity,
    amounts::NODES,
    json::Json,
    names,
    node::{Node, Tenure},
};
use serde_json::{Value, json};

use crate::{
    cluster::Flags,
    console,
    exit::Exit,
    nodes::{Fleet, Handle, Site},
    output::{Column, Output},
};

const BAR_WIDTH: u8 = 20;
/// The table names this many holders of a resource; JSON has them all.
const HOLDERS_SHOWN: usize = 5;
const COLUMNS: &[Column] = &[
    Column::text("NAME", "name"),
    Column::text("KIND", "kind"),
    Column::CONTEXT,
    Column::text("FOR", "for"),
    Column::text("RESOURCE", "resource"),
    Column::text("USED", "used"),
    Column::text("LIMIT", "limit"),
    Column::text("HELD BY", "holders"),
    Column::drawn("", "share", bar),
];

/// Show what is used against each limit, and who holds it
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl nodepool quota
  kubectl nodepool quota ci -o json")]
pub struct Args {
    /// Only this PoolQuota, or this pool and the quotas that cover it
    #[arg(value_name = "POOL")]
    name: Option<String>,
    #[command(flatten)]
    output: Output,
}

impl Args {
    pub async fn run(self, flags: &Flags) -> Result<()> {
        let fleet = Fleet::open(flags, None).await?;
        // Totals are everyone's to read; only who holds them needs access to the pool.
        let handles = match fleet.list("").await {
            Err(error) if error.is::<Exit>() => Vec::new(),
            listing => listing?.handles,
        };
        let mut records = Vec::new();
        for site in &fleet.sites {
            records.extend(self::records(site, &handles).await?);
        }
        if let Some(name) = &self.name {
            if records.iter().all(|record| record["name"] != **name) {
                let known = records.iter().map(|record| record["name"].text());
                let way_out = names::way_out(name, known, "see `kubectl nodepool quota`");
                bail!("there is no pool or PoolQuota {name:?}; {way_out}");
            }
            records
                .retain(|record| record["name"] == **name || record["pools"].items().iter().any(|pool| pool == name));
        }
        if self.output.is_table() {
            records = records.iter().flat_map(rows).collect();
        }
        self.output.printer(COLUMNS, flags.is_spread()).list(&records, "pools")
    }
}

/// A record for each pool and each shared quota, and for each user of a quota that is per user.
pub async fn records(site: &Site, handles: &[Handle]) -> Result<Vec<Value>> {
    let (quotas, caller) = tokio::try_join!(site.quotas(), site.cluster.whoami())?;
    let here = |it: &&Handle| it.cluster().context() == site.cluster.context() && it.node.is_charged();
    let charged = |keep: &dyn Fn(&Handle) -> bool| {
        by_holder(handles.iter().filter(here).filter(|it| keep(it)).map(|it| &it.node))
    };
    let record = |kind: &str,
                  name: &str,
                  limits: &Amounts,
                  total: (&Amounts, Option<u32>),
                  holders: BTreeMap<String, Amounts>| {
        let (mut used, mut seen) = (total.0.clone(), Amounts::default());
        used.0.extend(total.1.map(|count| (NODES.into(), Quantity::whole(count.into()))));
        for share in holders.values() {
            seen.add(share);
        }
        // The keeper's total is the whole of it, but is written a moment after the nodes that it counts.
        used.raise_to(&seen);
        let holders: Vec<_> = holders.iter().map(|(holder, used)| json!({"holder": holder, "used": used})).collect();
        json!({"kind": kind, "name": name, "context": site.cluster.context(), "limits": limits, "used": used, "holders": holders})
    };

    let mut records = Vec::new();
    for pool in &site.pools {
        let holders = charged(&|it| it.pool().uid() == pool.uid());
        records.push(record("Pool", pool.name(), &pool.spec.limits, (&pool.status.used, pool.status.nodes), holders));
    }
    for quota in &quotas {
        let (name, spec) = (quota.name(), &quota.spec);
        let pools: Vec<_> = site
            .pools
            .iter()
            .map(|pool| pool.name())
            .filter(|pool| spec.pools.is_empty() || spec.pools.iter().any(|it| it == pool))
            .collect();
        let mut holders = charged(&|it| quota.covers(it.pool().name(), it.node.user.as_ref()));
        let shares = if spec.per_user {
            if holders.is_empty() || pools.iter().any(|pool| quota.covers(pool, Some(caller))) {
                holders.entry(caller.username.clone()).or_default();
            }
            let none = Amounts::default();
            holders
                .into_iter()
                .map(|(user, used)| {
                    (Some(user.clone()), record("PoolQuota", name, &spec.limits, (&none, None), [(user, used)].into()))
                })
                .collect()
        } else {
            vec![(None, record("PoolQuota", name, &spec.limits, (&quota.status.used, quota.status.nodes), holders))]
        };
        for (user, mut share) in shares {
            (share["user"], share["pools"]) = (user.into(), pools.clone().into());
            records.push(share);
        }
    }
    Ok(records)
}

/// What is nobody's, such as a controller's pod, is left to the total.
fn by_holder<'a>(nodes: impl Iterator<Item = &'a Node>) -> BTreeMap<String, Amounts> {
    let mut holders = BTreeMap::<String, Amounts>::new();
    for node in nodes {
        let holder = if node.tenure == Tenure::Warm {
            Some("(warm)")
        } else {
            node.user.as_ref().map(|user| user.username.as_str())
        };
        if let Some(holder) = holder {
            holders.entry(holder.into()).or_default().add(&node.charge);
        }
    }
    holders
}

/// A row for each limit; with none, a row for the count of nodes.
fn rows(record: &Value) -> Vec<Value> {
    let (limits, used) = (Amounts::from_json(&record["limits"]), Amounts::from_json(&record["used"]));
    let resources = limits.keys().map(String::as_str).chain(limits.is_empty().then_some(NODES));
    let row = |resource: &str| {
        let share = |it: &Value| (Amounts::from_json(&it["used"]).of(resource), it["holder"].text().to_owned());
        let mut holders: Vec<_> =
            record["holders"].items().iter().map(share).filter(|(amount, _)| amount.is_positive()).collect();
        holders.sort_by_key(|(amount, _)| std::cmp::Reverse(*amount));
        let more = (holders.len() > HOLDERS_SHOWN).then(|| format!("+{} more", holders.len() - HOLDERS_SHOWN));
        let holders =
            holders.iter().take(HOLDERS_SHOWN).map(|(amount, holder)| format!("{holder}={amount}")).chain(more);
        let limit = limits.get(resource);
        json!({
            "name": record["name"],
            "kind": record["kind"],
            "context": record["context"],
            "for": record["user"].as_str().unwrap_or("all"),
            "resource": resource,
            "used": used.of(resource),
            "limit": limit,
            "holders": holders.collect::<Vec<_>>(),
            "share": limit.map(|limit| if limit.is_positive() { used.of(resource).approximate() / limit.approximate() } else { 1.0 }),
        })
    };
    resources.map(row).collect()
}

fn bar(share: &Value) -> String {
    let Some(share) = share.as_f64().filter(|_| std::io::stdout().is_terminal()) else { return String::new() };
    let bar: String =
        (0..BAR_WIDTH).map(|step| if f64::from(step) < share * f64::from(BAR_WIDTH) { '█' } else { '░' }).collect();
    let colour = match share {
        ..0.8 => Color::Green,
        ..1.0 => Color::Yellow,
        _ => Color::Red,
    };
    if console::wants_colour(&std::io::stdout()) { bar.with(colour).to_string() } else { bar }
}
