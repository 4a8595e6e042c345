//! A provider and its pools. Each of Nodepool's pools becomes one Pool.

use super::{Site, driver::Driver, label, limits, naming, resources};
use crate::api::{Lease, Pool, PoolQuota, PoolQuotaSpec, PoolSpec, WhenFull, crd::MAX_ENTRIES};
use crate::import::{
    Import,
    entry::{Entry, by_name},
    vet,
};
use crate::values::{Amounts, NODES, Quantity, names};

const PROVIDER_KEYS: &[&str] = &["name", "driver", "context", "max-concurrency", "priority", "launch-retries"];
const POOL_KEYS: &[&str] = &["name", "priority", "node-attributes", "ignore-provider-quota"];

/// What a provider hands down to its pools.
struct Provider<'a> {
    name: &'a str,
    driver: Driver,
    context: Option<String>,
    spec: PoolSpec,
    /// Whether it takes no requests, whatever its pools say.
    paused: bool,
    pools: Vec<(&'a str, Entry<'a>)>,
}

pub fn convert<'a>(name: &'a str, entry: &Entry<'a>, site: &Site<'a>, import: &mut Import) {
    let Some(provider) = entry.report.attempt(&format!("provider {name:?}"), || read(name, entry, site)) else {
        return;
    };
    let convert_pool = |(name, entry): &(&'a str, Entry<'a>)| {
        entry.report.attempt(&format!("pool {name:?}"), || pool(name, entry, &provider, site))
    };
    let pools: Vec<_> = provider.pools.iter().filter_map(convert_pool).collect();
    // Only this driver counts its limit over the whole provider.
    if provider.driver == Driver::OpenshiftVms && pools.len() > 1 && !provider.spec.limits.is_empty() {
        let pools = pools.iter().map(|pool| pool.name().to_owned()).collect();
        let spec = PoolQuotaSpec { pools, limits: provider.spec.limits.clone(), ..PoolQuotaSpec::default() };
        import.quotas.push(PoolQuota::new(&naming::quota("provider", name), spec));
    }
    if !pools.is_empty() {
        import.pools.entry(provider.context).or_default().extend(pools);
    }
}

fn read<'a>(name: &'a str, entry: &Entry<'a>, site: &Site) -> Option<Provider<'a>> {
    let driver = Driver::of(name, entry)?;
    entry.check_keys(&[PROVIDER_KEYS, limits::KEYS, limits::PROVIDER_ALIASES], &["pools"]);
    let pools = by_name(entry.require("pools")?.items(), "pool", "name");
    let concurrency = entry.get("max-concurrency").and_then(|entry| {
        let most = u32::try_from(entry.integer()?).ok()?;
        if most == 0 {
            entry.note("max-concurrency: 0 takes no requests, so each pool gets a limit of 0 nodes");
        } else if pools.len() > 1 {
            entry.note("max-concurrency now counts the launches of each pool, not of the whole provider");
        }
        Some(most)
    });
    let spec = PoolSpec {
        provider: Some(label_value(name, entry)),
        priority: entry.get("priority").and_then(|entry| entry.integer()),
        users: site.options.users.clone(),
        limits: limits::of_provider(entry, driver),
        when_full: WhenFull::Queue,
        lease: Lease { max_hold: site.max_hold, ..Lease::default() },
        max_launching: concurrency.filter(|most| *most > 0),
        launch_retries: entry.get("launch-retries").and_then(|entry| entry.count()).map(|attempts| attempts.max(1)),
        ..PoolSpec::default()
    };
    Some(Provider { name, driver, context: entry.text_at("context"), spec, paused: concurrency == Some(0), pools })
}

fn pool<'a>(name: &'a str, entry: &Entry<'a>, provider: &Provider<'a>, site: &Site<'a>) -> Option<Pool> {
    entry.check_keys(&[POOL_KEYS, limits::KEYS, resources::POOL_KEYS], &["labels"]);
    entry.get("ignore-provider-quota").inspect(|entry| entry.dropped("these drivers never read it"));
    let new_name = site.names.of(provider.name, name);
    let attributes = entry.get("node-attributes").and_then(|entry| entry.fragment()).unwrap_or_default();
    let mut spec = PoolSpec {
        namespace: Some(naming::namespace(&new_name)),
        pool_name: Some(label_value(name, entry)),
        priority: entry.get("priority").and_then(|entry| entry.integer()).or(provider.spec.priority),
        limits: limits::of_pool(entry).or(&provider.spec.limits),
        defaults: resources::of_pool(entry),
        node_attributes: attributes.into_iter().filter(|(_, value)| !value.is_null()).collect(),
        ..provider.spec.clone()
    };
    if provider.paused {
        spec.limits.set(NODES, Quantity::ZERO);
    }
    let extras: Amounts = resources::default_extras(entry);
    let mut pool = Pool::new(&new_name, spec);
    let mut offered = entry.list("labels");
    offered.extend(site.extra_labels.get(&(provider.name, name)).into_iter().flatten().cloned());
    if entry.report.is_spoilt() {
        return None;
    }
    if offered.is_empty() {
        return entry.refuse("it has no labels, the list in which each kind of node gets a name and a type");
    }
    if offered.len() > MAX_ENTRIES {
        return entry.refuse(format!("it has more than the limit of {MAX_ENTRIES} labels; split it"));
    }
    vet::pool(&pool, entry)?;

    let home = label::Home { driver: provider.driver, pool: &pool, extras: &extras, site };
    let labels = by_name(offered, "label", "name").into_iter().filter_map(|(name, entry)| {
        entry
            .report
            .attempt(&format!("label {name:?}"), || vet::label(label::convert(name, &entry, &home)?, &pool, &entry))
    });
    pool.spec.labels = labels.collect();
    if pool.spec.labels.is_empty() {
        return entry.refuse("none of its labels can work");
    }
    resources::settle_specs(&mut pool.spec);
    vet::bounds(&pool, entry)?;
    if provider.driver.shares_a_namespace() {
        entry.note(format!(
            "pool {name:?} moves from the namespace {name} to a new one, {}, which has none of its Secrets, \
             ConfigMaps or volumes; to stay, set spec.namespace and label the namespace nodepool.dev/adopt=true",
            pool.namespace()
        ));
    }
    Some(pool)
}

fn label_value(name: &str, entry: &Entry) -> String {
    let value = names::label_unique(name);
    if value != name {
        entry.note(format!("the name {name:?} cannot be a Kubernetes label's value, so nodes get {value:?}"));
    }
    value
}
