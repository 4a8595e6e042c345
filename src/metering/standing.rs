//! How each tenant of a pool stands now.

use std::collections::BTreeMap;

use serde::Serialize;

use super::OTHER;
use crate::api::Pool;
use crate::node::{Node, State, Tenure};
use crate::policy::{
    Catalog,
    tenant::{Tenant, TenantId, Tenants},
};
use crate::values::Amounts;

/// What a tenant is owed in a pool, and what it has.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Standing {
    pub name: String,
    /// Whether it is a PoolQuota, and so has a name that an admin chose.
    #[serde(skip)]
    pub is_quota: bool,
    /// A user may be called like a team.
    #[serde(rename = "team")]
    pub is_team: bool,
    pub weight: u32,
    pub guarantee: Amounts,
    pub used: Amounts,
    /// The part of `used` that is above the guarantee.
    pub borrowed: Amounts,
    /// How many of its workloads wait.
    pub queued: u32,
}

impl Standing {
    /// Whether it is this tenant's.
    pub fn is_of(&self, tenant: &Tenant) -> bool {
        self.name == tenant.name() && self.is_team == matches!(tenant.id, TenantId::Team(_))
    }
}

fn is_quota(tenant: &Tenant) -> bool {
    tenant.quota().is_some_and(|quota| tenant.id == TenantId::Team(quota.name()) && !quota.spec.per_user)
}

/// A tenant's name where anyone can read it and only so many are wanted: its quota's, or else [`OTHER`].
pub fn public_name<'a>(tenant: &Tenant<'a>) -> &'a str {
    if is_quota(tenant) { tenant.name() } else { OTHER }
}

/// Each tenant that has a guarantee in the pool, or some of these workloads. Teams come first.
pub fn standings<'a>(catalog: &'a Catalog, pool: &Pool, nodes: impl IntoIterator<Item = &'a Node>) -> Vec<Standing> {
    let owed =
        catalog.quotas.values().filter(|quota| quota.covers_pool(pool.name()) && !quota.spec.guarantee.is_empty());
    let owed = owed.map(|quota| Tenant::of_quota(quota));
    let mut sums: BTreeMap<_, _> = owed.map(|tenant| (tenant.id, (tenant, Amounts::default(), 0))).collect();
    let mut tenants = Tenants::new(catalog);
    for node in nodes.into_iter().filter(|node| node.tenure != Tenure::Warm && node.replaced_by.is_none()) {
        if !node.is_charged() && node.state() != State::Queued {
            continue;
        }
        let tenant = tenants.of(pool, node.user.as_ref());
        let (_, used, queued) = sums.entry(tenant.id).or_insert_with(|| (tenant, Amounts::default(), 0));
        if node.is_charged() {
            used.add(&node.charge);
        } else {
            *queued += 1;
        }
    }
    let standing = |(tenant, used, queued): (Tenant, Amounts, u32)| Standing {
        name: tenant.name().to_owned(),
        is_quota: is_quota(&tenant),
        is_team: matches!(tenant.id, TenantId::Team(_)),
        weight: tenant.weight(),
        guarantee: tenant.guarantee().clone(),
        borrowed: tenant.borrowed(&used),
        used,
        queued,
    };
    sums.into_values().map(standing).collect()
}
