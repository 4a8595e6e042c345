//! `PoolQuota`: a limit across pools, and a tenant's share of each.

use super::{Custom, Spec, Subject, User};
use crate::values::Amounts;

/// A PoolQuota, with its metadata and status.
pub type PoolQuota = Custom<PoolQuotaSpec>;

impl Spec for PoolQuotaSpec {
    const KIND: &str = "PoolQuota";
    type Status = PoolQuotaStatus;
}

api_struct! {
    /// A limit across pools, for some users or for everyone. Its users are one tenant, with a guarantee and a weight.
    pub struct PoolQuotaSpec {
        /// The pools that it covers. Default: all.
        pub pools: Vec<String>,
        /// Whose workloads it covers. Default: everyone's.
        pub users: Vec<Subject>,
        /// Give each user this much, instead of one amount to share.
        pub per_user: bool,
        /// The most that may be requested, by resource name; `nodes` counts workloads. Default: no limit.
        pub limits: Amounts,
        /// What its users get before anyone borrows, in each pool that it covers and that has `sharing: Fair`. Default: 0 of each resource.
        pub guarantee: Amounts,
        /// How much it may borrow compared with other tenants. With 0 it gets only what nobody else wants. Default: 1.
        pub weight: Option<u32>,
        /// The value of `{request.tenant_name}` in dynamic labels, and a second name by which delegates may call the tenant. Default: the quota's name.
        pub tenant_name: Option<String>,
    }
}

api_struct! {
    /// What the keeper last saw.
    pub struct PoolQuotaStatus {
        /// The sum over all of its users.
        pub used: Amounts,
        /// How many workloads that is.
        pub nodes: Option<u32>,
    }
}

impl PoolQuota {
    /// Whether a workload counts. One that is nobody's counts only towards an amount that everyone shares.
    pub fn covers(&self, pool: &str, user: Option<&User>) -> bool {
        let spec = &self.spec;
        let whose = match user {
            Some(user) => spec.users.is_empty() || self.names(user),
            None => spec.users.is_empty() && !spec.per_user,
        };
        whose && self.covers_pool(pool)
    }

    /// Whether any workload of this pool can count.
    pub fn covers_pool(&self, pool: &str) -> bool {
        self.spec.pools.is_empty() || self.spec.pools.iter().any(|name| name == pool)
    }

    /// Whether the user is among its `users`, or acts for it.
    pub fn names(&self, user: &User) -> bool {
        user.is_among(&self.spec.users) || user.acts_for().is_some_and(|tenant| self.is_called(tenant))
    }

    /// Whether a delegate may mean it by this name.
    pub fn is_called(&self, tenant: &str) -> bool {
        self.name() == tenant || self.spec.tenant_name.as_deref() == Some(tenant)
    }
}
