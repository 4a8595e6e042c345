use std::{collections::BTreeMap, io::IsTerminal};

use anyhow::{Result, bail};
use crossterm::style::{Color, Stylize};
use nodepool::api::{PoolQuota, Subject, SubjectKind, User};
use nodepool::metering::Standing;
use nodepool::node::Tenure;
use nodepool::values::{Amounts, NODES, Quantity, names};
use serde::Serialize;
use serde_json::{Value, json};

use super::labels;
use crate::cluster::Flags;
use crate::console;
use crate::exit::Exit;
use crate::nodes::{ClusterPools, Fleet, Handle, Listing, Source};
use crate::output::{self, Column, Output};
use crate::tenants::{Tenancy, shared_resources};

/// The table names this many holders of a resource, and users of a quota; JSON has them all.
const HOLDERS_SHOWN: usize = 5;
pub const COLUMNS: &[Column] = &[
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
pub const TENANT_COLUMNS: &[Column] = &[
    Column::text("TENANT", "name"),
    Column::text("POOL", "pool"),
    Column::CONTEXT,
    Column::text("WEIGHT", "weight"),
    Column::text("RESOURCE", "resource"),
    Column::text("GUARANTEE", "guarantee"),
    Column::text("USED", "used"),
    Column::text("BORROWED", "borrowed"),
    Column::text("QUEUED", "queued"),
];

/// Show what is used against each limit and who holds it, and each tenant's guarantee and borrowing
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
        let outline = |mut handle: Handle| {
            handle.node.ticket = None;
            handle.wants_room().then(|| handle.into_outline())
        };
        let listing = match fleet.gather(Source::of_labels, "", outline).await {
            Err(error) if error.is::<Exit>() => Listing::default(),
            listing => listing?,
        };
        let mut records = Vec::new();
        for here in &fleet.clusters {
            let (quotas, caller) = tokio::try_join!(here.quotas(), here.cluster.whoami())?;
            records.extend(tally(here, &quotas, caller, &listing.handles, &Tenancy::new(here, &quotas, &listing)));
        }
        if let Some(name) = &self.name {
            if records.iter().all(|record| record.name != *name) {
                let way_out = names::way_out(name, records.iter().map(|it| &*it.name), "see `kubectl nodepool quota`");
                bail!("there is no pool or PoolQuota {name:?}; {way_out}");
            }
            records.retain(|it| it.name == *name || it.scope.as_ref().is_some_and(|scope| scope.pools.contains(name)));
        }
        let is_shown = |name: &str| records.iter().any(|it| it.scope.is_none() && it.name == name);
        labels::warn_of_unready(fleet.pools().map(|(_, pool)| &**pool).filter(|pool| is_shown(pool.name())));
        let mut printer = self.output.printer(COLUMNS, flags.is_spread());
        if !self.output.is_table() {
            return printer.list(&records, "pools");
        }
        printer.list(&records.iter().flat_map(rows).collect::<Vec<_>>(), "pools")?;
        let tenants: Vec<_> = records.iter().flat_map(tenant_rows).collect();
        // With no header, nothing would tell the two tables apart.
        if tenants.is_empty() || self.output.no_headers {
            return Ok(());
        }
        console::line("")?;
        self.output.printer(TENANT_COLUMNS, flags.is_spread()).list(&tenants, "tenants")
    }
}

/// The limits of a pool or a PoolQuota, and what is used of them.
#[derive(Serialize)]
pub struct QuotaRecord {
    pub kind: &'static str,
    pub name: String,
    context: Option<String>,
    pub limits: Amounts,
    used: Amounts,
    holders: Vec<Holding>,
    /// Of a pool that is shared fairly, and whose workloads the caller may list.
    #[serde(skip_serializing_if = "Option::is_none")]
    tenants: Option<Vec<Standing>>,
    #[serde(flatten)]
    scope: Option<Scope>,
}

#[derive(Serialize)]
struct Holding {
    holder: String,
    used: Amounts,
}

/// What a PoolQuota covers. It has a user if it is per user.
#[derive(Serialize)]
struct Scope {
    user: Option<String>,
    users: Vec<Subject>,
    pools: Vec<String>,
}

impl QuotaRecord {
    /// How much of one resource is used, its limit, and the first as a share of the second.
    pub fn gauge(&self, resource: &str) -> Value {
        let (used, limit) = (self.used.of(resource), self.limits.get(resource));
        let share = limit.map(|limit| if limit.is_positive() { used.approximate() / limit.approximate() } else { 1.0 });
        json!({"resource": resource, "used": used, "limit": limit, "share": share})
    }

    /// Whom it is for, written as `hold --for` takes them.
    pub fn whose(&self) -> Vec<String> {
        let short = |subject: &Subject| match subject.kind {
            SubjectKind::User => format!("user:{}", subject.name),
            SubjectKind::Group => format!("group:{}", subject.name),
            SubjectKind::ServiceAccount => format!("system:serviceaccount:{}:{}", subject.namespace, subject.name),
        };
        match &self.scope {
            Some(Scope { user: Some(user), .. }) => vec![user.clone()],
            Some(Scope { users, .. }) if !users.is_empty() => first_few(users.iter().map(short)),
            _ => vec!["all".into()],
        }
    }
}

/// A record for each pool and each shared quota, and for each user of a quota that is per user.
pub fn tally(
    here: &ClusterPools,
    quotas: &[PoolQuota],
    caller: &User,
    handles: &[Handle],
    tenancy: &Tenancy,
) -> Vec<QuotaRecord> {
    let context = here.cluster.context();
    let charged = || handles.iter().filter(|it| it.cluster().context() == context && it.node.is_charged());
    let record = |kind, name: &str, limits: &Amounts, mut used: Amounts, holders: BTreeMap<_, Amounts>, scope| {
        let mut seen = Amounts::default();
        for share in holders.values() {
            seen.add(share);
        }
        // The keeper's total is the whole of it, but is written a moment after the nodes that it counts.
        used.raise_to(&seen);
        let holders = holders.into_iter().map(|(holder, used)| Holding { holder, used }).collect();
        let (name, context) = (name.into(), context.map(Into::into));
        QuotaRecord { kind, name, context, limits: limits.clone(), used, holders, tenants: None, scope }
    };

    let mut records = Vec::new();
    for pool in &here.pools {
        let holders = by_holder(charged().filter(|it| it.pool().uid() == pool.uid()));
        let used = total(&pool.status.used, pool.status.nodes);
        let tenants = tenancy.of_pool(pool).map(<[_]>::to_vec);
        records.push(QuotaRecord { tenants, ..record("Pool", pool.name(), &pool.spec.limits, used, holders, None) });
    }
    for quota in quotas {
        let spec = &quota.spec;
        let pools = here.pools.iter().map(|pool| pool.name().to_owned());
        let pools: Vec<_> = pools.filter(|pool| spec.pools.is_empty() || spec.pools.contains(pool)).collect();
        let share = |used, holders, user| {
            let scope = Scope { user, users: spec.users.clone(), pools: pools.clone() };
            record("PoolQuota", quota.name(), &spec.limits, used, holders, Some(scope))
        };
        let mut holders = by_holder(charged().filter(|it| quota.covers(it.pool().name(), it.node.user.as_ref())));
        if !spec.per_user {
            records.push(share(total(&quota.status.used, quota.status.nodes), holders, None));
            continue;
        }
        if holders.is_empty() || pools.iter().any(|pool| quota.covers(pool, Some(caller))) {
            holders.entry(caller.username.clone()).or_default();
        }
        for (user, used) in holders {
            records.push(share(Amounts::default(), [(user.clone(), used)].into(), Some(user)));
        }
    }
    records
}

/// What a status says is used, with its count of nodes.
fn total(used: &Amounts, nodes: Option<u32>) -> Amounts {
    Amounts::from_iter(nodes.map(|count| (NODES, Quantity::whole(count.into())))).or(used)
}

/// Each holder's charges. What is nobody's, such as a controller's pod, is left to the total.
fn by_holder<'a>(handles: impl Iterator<Item = &'a Handle>) -> BTreeMap<String, Amounts> {
    let mut holders = BTreeMap::<String, Amounts>::new();
    for Handle { node, .. } in handles {
        let user = node.user.as_ref().map(|user| user.username.as_str());
        if let Some(holder) = (node.tenure == Tenure::Warm).then_some("(warm)").or(user) {
            holders.entry(holder.into()).or_default().add(&node.charge);
        }
    }
    holders
}

/// The table's row for each limit; with none, a row for the count of nodes.
pub fn rows(record: &QuotaRecord) -> Vec<Value> {
    let whose = record.whose();
    let row = |resource: &str| {
        let shares = record.holders.iter().map(|it| (it.used.of(resource), &it.holder));
        let mut shares: Vec<_> = shares.filter(|(amount, _)| amount.is_positive()).collect();
        shares.sort_by_key(|(amount, _)| std::cmp::Reverse(*amount));
        let shown = first_few(shares.iter().map(|(amount, holder)| format!("{holder}={amount}")));
        let mut row = record.gauge(resource);
        (row["name"], row["kind"], row["context"]) = (json!(record.name), json!(record.kind), json!(record.context));
        (row["for"], row["holders"]) = (json!(whose), shown.into());
        row
    };
    record.limits.keys().map(String::as_str).chain(record.limits.is_empty().then_some(NODES)).map(row).collect()
}

fn first_few(names: impl ExactSizeIterator<Item = String>) -> Vec<String> {
    let more = (names.len() > HOLDERS_SHOWN).then(|| format!("+{} more", names.len() - HOLDERS_SHOWN));
    names.take(HOLDERS_SHOWN).chain(more).collect()
}

/// A row for each tenant of a pool and each resource that is shared. `shares` are parts of the pool's limit.
pub fn tenant_rows(record: &QuotaRecord) -> Vec<Value> {
    let row = |tenant: &Standing, resource: &str| {
        let Standing { name, weight, guarantee, used, borrowed, queued, .. } = tenant;
        let [guarantee, used, borrowed] = [guarantee, used, borrowed].map(|amounts| amounts.of(resource));
        let limit = record.limits.get(resource).filter(|limit| limit.is_positive());
        let share = |amount: Quantity| limit.map(|limit| amount.approximate() / limit.approximate());
        json!({
            "name": name, "pool": record.name, "context": record.context, "weight": weight, "resource": resource,
            "guarantee": guarantee, "used": used, "borrowed": borrowed, "queued": queued,
            "shares": {"guarantee": share(guarantee), "own": share(used - borrowed), "borrowed": share(borrowed)},
        })
    };
    let rows = |tenant| shared_resources(&record.limits, tenant).into_iter().map(move |resource| row(tenant, resource));
    record.tenants.iter().flatten().flat_map(rows).collect()
}

fn bar(share: &Value) -> String {
    let Some(share) = share.as_f64().filter(|_| std::io::stdout().is_terminal()) else { return String::new() };
    let bar = output::bar(share, '░');
    let colour = match share {
        ..0.8 => Color::Green,
        ..1.0 => Color::Yellow,
        _ => Color::Red,
    };
    if console::wants_colour(&std::io::stdout()) { bar.with(colour).to_string() } else { bar }
}
