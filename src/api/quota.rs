//! `PoolQuota`: a limit across pools.

use super::{Custom, Spec, Subject, User};
use crate::values::Amounts;

/// A PoolQuota, with its metadata and status.
pub type PoolQuota = Custom<PoolQuotaSpec>;

impl Spec for PoolQuotaSpec {
    const KIND: &str = "PoolQuota";
    type Status = PoolQuotaStatus;
}

api_struct! {
    /// A limit across pools, for some users or for everyone.
    pub struct PoolQuotaSpec {
        /// The pools that it covers. Default: all.
        pub pools: Vec<String>,
        /// Whose workloads it covers. Default: everyone's.
        pub users: Vec<Subject>,
        /// Give each user this much, instead of one amount to share.
        pub per_user: bool,
        /// The most that may be requested, by resource name; `nodes` counts workloads.
        pub limits: Amounts,
        /// The value of `{request.tenant_name}` in dynamic labels. Default: the quota's name.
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
            Some(user) => spec.users.is_empty() || user.is_among(&spec.users),
            None => spec.users.is_empty() && !spec.per_user,
        };
        whose && (spec.pools.is_empty() || spec.pools.iter().any(|name| name == pool))
    }
}
