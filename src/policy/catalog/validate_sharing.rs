//! What is wrong with the terms on which a pool is shared: alone, and with the other side's.
//!
//! Only a change that makes a promise harder to keep is refused, so that a pool which is oversold can be mended in steps.

use std::sync::Arc;

use super::{Catalog, Findings};
use crate::api::{Pool, PoolQuota, Sharing};
use crate::raw::keys;
use crate::values::{NODES, Problem, Quantity, names};

pub(super) fn check_pool(found: &mut Findings, pool: &Pool) {
    let spec = &pool.spec;
    found.require(
        spec.reclaim.is_none() || spec.sharing == Sharing::Fair,
        "spec.reclaim",
        "takes back guarantees, which hold only with `sharing: Fair`; set that, or leave this out",
    );
    for (index, delegate) in spec.delegates.iter().enumerate() {
        found.within(&format!("spec.delegates[{index}]"), |found| {
            found.subjects(&delegate.users, "users");
            found.require(!delegate.users.is_empty(), "users", "is required: who may act for the tenants");
            found.require(!delegate.tenants.is_empty(), "tenants", "is required: names, or patterns such as team-*");
            for (index, pattern) in delegate.tenants.iter().enumerate() {
                let message = format!("{pattern:?} matches no tenant; write one name or pattern, such as team-*");
                found.require(
                    names::is_tenant(&pattern.replace(['*', '?'], "x")),
                    format!("tenants[{index}]"),
                    message,
                );
            }
        });
    }
    if let Some(key) = &spec.tenant_label {
        let path = "spec.tenantLabel";
        found.require(names::is_qualified(key), path, "is not a label key, such as team or example.com/team");
        found.require(!key.starts_with(keys::PREFIX), path, "keys under nodepool.dev/ are reserved; choose another");
    }
}

pub(super) fn check_quota(found: &mut Findings, quota: &PoolQuota) {
    let spec = &quota.spec;
    found.require(
        spec.guarantee.is_empty() || !spec.per_user,
        "spec.guarantee",
        "cannot be given to each of any number of users; leave out perUser, or write a quota for each",
    );
    for (resource, amount) in spec.guarantee.iter() {
        if let Some(limit) = spec.limits.get(resource).filter(|limit| amount > *limit) {
            let message = format!("{amount} is above the quota's own limit, {limit}; lower it, or raise that");
            found.errors.push(Problem::new(format!("spec.guarantee.{resource}"), message));
        }
    }
    if spec.users.is_empty() && !(spec.guarantee.is_empty() && spec.weight.is_none()) {
        let message = "is empty, so the guarantee and the weight hold only for delegates that name this tenant";
        found.warnings.push(Problem::new("spec.users", message));
    }
}

/// Holds a pool's limits to the guarantees in `catalog`. `old` is the pool as it is stored.
pub fn guarantees_in_pool(catalog: &Catalog, pool: &Pool, old: Option<&Pool>) -> Vec<Problem> {
    let quotas: Vec<_> = catalog.quotas.values().map(Arc::as_ref).collect();
    let was = |resource: &str| old.filter(|old| is_fair(old)).and_then(|old| old.spec.limits.get(resource));
    let lowered = pool.spec.limits.iter().filter(|(resource, limit)| was(resource).is_none_or(|was| *limit < was));
    let problem = |resource: &String| {
        let message = format!("{}; raise the limit, or lower a guarantee first", excess(pool, &quotas, resource)?);
        Some(Problem::new(format!("spec.limits.{resource}"), message))
    };
    lowered.filter_map(|(resource, _)| problem(resource)).collect()
}

/// Holds a quota's guarantee to the pools in `catalog`. `old` is the quota as it is stored.
pub fn guarantees_of_quota(catalog: &Catalog, quota: &PoolQuota, old: Option<&PoolQuota>) -> Findings {
    let (mut found, guarantee) = (Findings::default(), &quota.spec.guarantee);
    let others = catalog.quotas.values().map(Arc::as_ref).filter(|other| other.name() != quota.name());
    let quotas: Vec<_> = others.chain([quota]).collect();
    let pools = catalog.pools().map(|policy| &policy.pool);
    for pool in pools.filter(|pool| is_fair(pool) && quota.covers_pool(pool.name()) && !guarantee.is_empty()) {
        let old = old.filter(|old| old.covers_pool(pool.name()));
        for (resource, amount) in guarantee.positive() {
            let is_raised = old.is_none_or(|old| amount > old.spec.guarantee.of(resource));
            if let Some(excess) = excess(pool, &quotas, resource).filter(|_| is_raised) {
                let message =
                    format!("{excess}; lower a guarantee, raise the limit, or name other pools in spec.pools");
                found.errors.push(Problem::new(format!("spec.guarantee.{resource}"), message));
            }
        }
        let limited = pool.spec.limits.positive().map(|(resource, _)| resource);
        let unnamed: Vec<_> = limited.filter(|resource| !guarantee.contains_key(*resource)).collect();
        if !unnamed.is_empty() {
            let message = format!(
                "pool {:?} also limits {}, so a request that takes any is a borrower's; guarantee some, or write 0",
                pool.name(),
                unnamed.join(" and ")
            );
            found.warnings.push(Problem::new("spec.guarantee", message));
        }
    }
    found
}

fn is_fair(pool: &Pool) -> bool {
    pool.spec.sharing == Sharing::Fair
}

/// A limit of no nodes stops a pool, whatever it has promised.
fn excess(pool: &Pool, quotas: &[&PoolQuota], resource: &str) -> Option<String> {
    let limit =
        pool.spec.limits.get(resource).filter(|limit| is_fair(pool) && (resource != NODES || limit.is_positive()))?;
    let covering = quotas.iter().filter(|quota| quota.covers_pool(pool.name()));
    let promised: Vec<_> = covering
        .map(|quota| (quota.name(), quota.spec.guarantee.of(resource)))
        .filter(|it| it.1.is_positive())
        .collect();
    let sum = promised.iter().fold(Quantity::ZERO, |sum, (_, amount)| sum + *amount);
    let mut parts: Vec<_> = promised.iter().take(10).map(|(name, amount)| format!("{name} {amount}")).collect();
    parts.extend((promised.len() > 10).then(|| "and more".into()));
    (sum > *limit).then(|| {
        format!(
            "pool {:?} has {limit} {resource}, but its guarantees come to {sum} ({})",
            pool.name(),
            parts.join(", ")
        )
    })
}
