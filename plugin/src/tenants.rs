//! How the tenants of pools with `sharing: Fair` stand, from the workloads that the caller may list.

use std::collections::BTreeMap;

use nodepool::api::{Pool, PoolQuota, Sharing};
use nodepool::metering::{Standing, standings};
use nodepool::policy::{Catalog, Tenant};
use nodepool::values::{Amounts, NODES};

use crate::nodes::{ClusterPools, Handle, Listing};

/// The tenants of one cluster.
pub struct Tenancy {
    catalog: Catalog,
    /// By the pool's UID.
    standings: BTreeMap<String, Vec<Standing>>,
}

impl Tenancy {
    /// `listing` must have every workload that takes room or waits for it. A pool that it does not cover has no tenants.
    pub fn new(here: &ClusterPools, quotas: &[PoolQuota], listing: &Listing) -> Self {
        let catalog = Catalog::new(Vec::new(), quotas.to_vec());
        let is_listed = |pool: &Pool| listing.sources.iter().any(|(source, _)| source.pool.uid() == pool.uid());
        let fair = here.pools.iter().filter(|pool| pool.spec.sharing == Sharing::Fair && is_listed(pool));
        let of_pool = |pool: &Pool| {
            let is_its =
                |it: &&Handle| it.pool().uid() == pool.uid() && it.cluster().context() == here.cluster.context();
            let mut all = standings(&catalog, pool, listing.handles.iter().filter(is_its).map(|it| &it.node));
            for standing in &mut all {
                narrow(standing, pool);
            }
            (pool.uid().to_owned(), all)
        };
        let standings = fair.map(|pool| of_pool(pool)).collect();
        Self { catalog, standings }
    }

    pub fn of_pool(&self, pool: &Pool) -> Option<&[Standing]> {
        self.standings.get(pool.uid()).map(Vec::as_slice)
    }

    pub fn of_node(&self, handle: &Handle) -> Option<&Standing> {
        let all = self.of_pool(handle.pool())?;
        let tenant = Tenant::of(&self.catalog, handle.pool(), &handle.node);
        all.iter().find(|standing| standing.is_of(&tenant))
    }
}

/// Only what the pool limits is shared out.
fn narrow(standing: &mut Standing, pool: &Pool) {
    let Standing { guarantee, used, borrowed, .. } = standing;
    let is_shared = |resource: &String| pool.spec.limits.contains_key(resource) || guarantee.contains_key(resource);
    used.0.retain(|resource, _| is_shared(resource) || resource == NODES);
    borrowed.0.retain(|resource, _| is_shared(resource));
}

/// The resources to show a tenant's standing in: those that its pool limits or that it is guaranteed, or else nodes.
pub fn shared_resources<'a>(limits: &'a Amounts, standing: &'a Standing) -> Vec<&'a str> {
    let guaranteed = standing.guarantee.keys().filter(|resource| !limits.contains_key(*resource));
    let all: Vec<_> = limits.keys().chain(guaranteed).map(String::as_str).collect();
    if all.is_empty() { vec![NODES] } else { all }
}
