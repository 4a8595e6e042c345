//! Whom a workload counts for when a pool is shared, and what they are owed.
//!
//! A tenant is the one that a delegate acts for; else the PoolQuota whose `users` name the holder; else the holder alone.
//! Of several quotas, one with a guarantee or a weight comes first, then one that is not `perUser`, then the first by
//! name. Under a `perUser` quota each user is a tenant, with that quota's weight.

use std::{collections::HashMap, sync::Arc};

use crate::api::{Pool, PoolQuota, User};
use crate::node::Node;
use crate::policy::Catalog;
use crate::values::{Amounts, Ratio};

static NOTHING: Amounts = Amounts(std::collections::BTreeMap::new());

/// What tells tenants apart. A user who is called like a team is not that team.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum TenantId<'a> {
    Team(&'a str),
    User(&'a str),
    /// Whoever is behind the workloads that have no known author.
    Nobody,
}

/// A team, project or user, in one pool.
#[derive(Clone, Copy, Debug)]
pub struct Tenant<'a> {
    pub id: TenantId<'a>,
    quota: Option<&'a PoolQuota>,
}

/// How much a tenant has borrowed, for its weight. The lower goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Share {
    Of(Ratio),
    /// Its weight is 0.
    Last,
}

impl<'a> Tenant<'a> {
    /// The tenant of a workload. For many workloads, [`Tenants`] is faster.
    pub fn of(catalog: &'a Catalog, pool: &Pool, node: &'a Node) -> Self {
        Self::of_user(catalog, pool, node.user.as_ref())
    }

    /// The tenant of this user's workloads.
    pub fn of_user(catalog: &'a Catalog, pool: &Pool, user: Option<&'a User>) -> Self {
        Tenants::new(catalog).of(pool, user)
    }

    /// The tenant that a quota makes of its users.
    pub fn of_quota(quota: &'a PoolQuota) -> Self {
        Self { id: TenantId::Team(quota.name()), quota: Some(quota) }
    }

    /// Its quota's name, the name that a delegate gave, or the user's.
    pub fn name(&self) -> &'a str {
        match self.id {
            TenantId::Team(name) | TenantId::User(name) => name,
            TenantId::Nobody => "(nobody)",
        }
    }

    /// The quota that gives its guarantee and its weight.
    pub fn quota(&self) -> Option<&'a PoolQuota> {
        self.quota
    }

    /// What it gets before anyone borrows.
    pub fn guarantee(&self) -> &'a Amounts {
        self.quota.filter(|quota| !quota.spec.per_user).map_or(&NOTHING, |quota| &quota.spec.guarantee)
    }

    /// How much it may borrow compared with others.
    pub fn weight(&self) -> u32 {
        self.quota.and_then(|quota| quota.spec.weight).unwrap_or(1)
    }

    /// The part of `used` that is above its guarantee.
    pub fn borrowed(&self, used: &Amounts) -> Amounts {
        let above = used.positive().map(|(resource, amount)| (resource, amount - self.guarantee().of(resource)));
        above.filter(|(_, amount)| amount.is_positive()).collect()
    }

    /// Whether `used` and `more` together are within its guarantee, in every resource that the pool limits.
    pub fn is_within_guarantee(&self, pool: &Pool, used: &Amounts, more: &Amounts) -> bool {
        pool.spec.limits.keys().all(|resource| used.of(resource) + more.of(resource) <= self.guarantee().of(resource))
    }

    /// The largest part of any of the pool's limits that it has borrowed, divided by its weight.
    pub fn share(&self, pool: &Pool, used: &Amounts) -> Share {
        if self.weight() == 0 {
            return Share::Last;
        }
        let parts = pool.spec.limits.positive().map(|(resource, limit)| {
            (used.of(resource) - self.guarantee().of(resource)).over(limit.times(self.weight()))
        });
        Share::Of(parts.max().unwrap_or(Ratio::ZERO))
    }
}

/// Finds tenants, and goes through the quotas only once for each user.
pub struct Tenants<'a> {
    catalog: &'a Catalog,
    /// The quotas that could be a user's tenant in some pool, the best first.
    candidates: HashMap<&'a User, Vec<&'a PoolQuota>>,
}

impl<'a> Tenants<'a> {
    /// Knows no user yet.
    pub fn new(catalog: &'a Catalog) -> Self {
        Self { catalog, candidates: HashMap::new() }
    }

    /// The tenant of this user's workloads in this pool.
    pub fn of(&mut self, pool: &Pool, user: Option<&'a User>) -> Tenant<'a> {
        let Some(user) = user else { return Tenant { id: TenantId::Nobody, quota: None } };
        let candidates = self.candidates.entry(user).or_insert_with(|| candidates(self.catalog, user));
        let quota = candidates.iter().copied().find(|quota| quota.covers_pool(pool.name()));
        match quota.filter(|quota| !quota.spec.per_user) {
            Some(quota) => Tenant::of_quota(quota),
            None => Tenant { id: user.acts_for().map_or(TenantId::User(&user.username), TenantId::Team), quota },
        }
    }
}

fn candidates<'a>(catalog: &'a Catalog, user: &User) -> Vec<&'a PoolQuota> {
    let is_theirs = |quota: &&PoolQuota| match user.acts_for() {
        Some(tenant) => quota.is_called(tenant),
        None => user.is_among(&quota.spec.users),
    };
    let mut found: Vec<_> = catalog.quotas.values().map(Arc::as_ref).filter(is_theirs).collect();
    found.sort_by_key(|quota| (quota.spec.guarantee.is_empty() && quota.spec.weight.is_none(), quota.spec.per_user));
    found
}
