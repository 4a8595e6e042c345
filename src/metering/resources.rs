//! Which resources are counted. Users can make names up, so those are the usual ones and those that an admin has named.

use std::collections::BTreeSet;

use crate::policy::{Catalog, Policy};
use crate::values::NODES;

pub(super) const USUAL: [&str; 3] = [NODES, "cpu", "memory"];
/// The most for one pool, besides the usual ones.
const MAX_NAMED: usize = 16;

/// The resources that are counted in a pool: those of its limits, its quotas and its labels.
pub fn metered_resources(catalog: &Catalog, policy: &Policy) -> BTreeSet<String> {
    let pool = &policy.pool;
    let quotas = catalog.quotas.values().filter(|quota| quota.covers_pool(pool.name()));
    let charges: Vec<_> = policy.offers().filter_map(|offer| offer.charge(catalog).ok()).collect();
    let lists = std::iter::once(&pool.spec.limits)
        .chain(quotas.flat_map(|quota| [&quota.spec.limits, &quota.spec.guarantee]))
        .chain(&charges);
    let mut resources = BTreeSet::from(USUAL.map(str::to_owned));
    for resource in lists.flat_map(|list| list.keys()) {
        if resources.len() < USUAL.len() + MAX_NAMED && !resources.contains(resource) {
            resources.insert(resource.clone());
        }
    }
    resources
}
