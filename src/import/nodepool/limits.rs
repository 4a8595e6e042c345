//! The `max-*` keys of providers, pools and tenants.

use super::{driver::Driver, resources};
use crate::import::entry::Entry;
use crate::values::{Amounts, NODES, Quantity};

pub const KEYS: &[&str] = &["max-servers", "max-cores", "max-ram", "max-resources"];
/// Other names for a provider's `max-servers`.
pub const PROVIDER_ALIASES: &[&str] = &["max-pods", "max-projects"];

/// What each of the provider's pools gets unless it says otherwise.
pub fn of_provider(provider: &Entry, driver: Driver) -> Amounts {
    let mut limits = Amounts::default();
    let vms = provider.get("max-resources").filter(|entry| driver == Driver::OpenshiftVms && !entry.value.is_object());
    let counts = ["max-servers", "max-projects", "max-pods"].map(|key| provider.get(key));
    for entry in counts.iter().chain([&vms]).flatten() {
        if limits.contains_key(NODES) {
            entry.note(format!("{} limits the number of nodes a second time; the lower limit is kept", entry.key));
        } else if entry.key == "max-pods" || driver == Driver::Kubernetes {
            entry.note(format!("{} had no effect in Nodepool; it now limits the nodes of each pool", entry.key));
        }
        if let Some(count) = nodes(entry) {
            limits.set(NODES, limits.get(NODES).map_or(count, |other| count.min(*other)));
        }
    }
    add_sizes(provider, &mut limits);
    if vms.is_none() {
        add_named(provider, &mut limits);
    }
    limits
}

pub fn of_pool(pool: &Entry) -> Amounts {
    let mut limits = common(pool);
    add_named(pool, &mut limits);
    limits
}

/// `max-servers`, `max-cores` and `max-ram`.
pub fn common(entry: &Entry) -> Amounts {
    let mut limits: Amounts =
        entry.get("max-servers").and_then(|entry| Some((NODES, nodes(&entry)?))).into_iter().collect();
    add_sizes(entry, &mut limits);
    limits
}

fn nodes(entry: &Entry) -> Option<Quantity> {
    entry.count().map(|count| Quantity::whole(count.into()))
}

fn add_sizes(entry: &Entry, limits: &mut Amounts) {
    for (key, resource) in [("max-cores", "cores"), ("max-ram", "ram")] {
        if let Some((resource, amount)) = entry.get(key).and_then(|entry| resources::counted(resource, &entry)) {
            limits.set(&resource, amount);
        }
    }
}

fn add_named(entry: &Entry, limits: &mut Amounts) {
    limits.0.extend(entry.get("max-resources").map(|map| resources::counted_map(&map).0).unwrap_or_default());
}
