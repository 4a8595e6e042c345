//! Decides on a Pool or a PoolQuota.

use super::{Decision, INVALID, Review, Target};
use crate::api::{Pool, PoolQuota};
use crate::policy::{Catalog, Findings, Violation, catalog};
use crate::values::Problem;

pub fn check(catalog: &Catalog, review: &Review) -> Decision {
    let findings = match review.target() {
        Target::Pool => Pool::parse(&review.object).map(|pool| check_pool(catalog, &pool, review)),
        _ => PoolQuota::parse(&review.object).map(|quota| check_quota(catalog, &quota, review)),
    };
    let Findings { errors, warnings } = findings.unwrap_or_else(|errors| Findings { errors, ..Findings::default() });
    Decision {
        violations: errors.into_iter().map(|problem| Violation::new(INVALID, problem.path, problem.message)).collect(),
        warnings: warnings.iter().map(ToString::to_string).collect(),
        ..Decision::default()
    }
}

fn check_quota(catalog: &Catalog, quota: &PoolQuota, review: &Review) -> Findings {
    let mut findings = catalog::validate_quota(quota);
    let in_pools = catalog::guarantees_of_quota(catalog, quota, PoolQuota::read(&review.old_object).ok().as_ref());
    findings.errors.extend(in_pools.errors);
    findings.warnings.extend(in_pools.warnings);
    findings
}

fn check_pool(catalog: &Catalog, pool: &Pool, review: &Review) -> Findings {
    let mut findings = catalog::validate_pool(pool);
    for (index, label) in pool.spec.labels.iter().enumerate() {
        let clash = catalog.host_addresses.iter().find_map(|address| label.cluster.as_ref()?.clash(address));
        findings.errors.extend(clash.map(|message| Problem::new(format!("spec.labels[{index}].cluster"), message)));
    }
    let namespace = pool.namespace();
    let old = Pool::read(&review.old_object).ok();
    findings.errors.extend(catalog::guarantees_in_pool(catalog, pool, old.as_ref()));
    let other = catalog.pool_in(namespace).map(|policy| policy.pool.name()).filter(|name| *name != pool.name());
    let message = match (old, other) {
        (Some(old), _) if old.namespace() != namespace => {
            format!("cannot change from {:?}; create a new pool", old.namespace())
        }
        (None, Some(other)) => format!("{namespace:?} belongs to pool {other:?}; choose another"),
        _ if namespace == catalog.accounts.home => "the webhook itself runs there; choose another".into(),
        _ => return findings,
    };
    findings.errors.push(Problem::new("spec.namespace", message));
    findings
}
