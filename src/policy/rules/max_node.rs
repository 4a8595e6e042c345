//! No request or limit of a workload may be above the pool's `maxNode`.

use crate::api::Pool;
use crate::policy::rules::{Violations, Workload};
use crate::values::Amounts;

pub fn check(workload: &Workload, found: &mut Violations) {
    if workload.pool.spec.max_node.is_empty() {
        return;
    }
    let size = workload.kind.behaviour().size(workload.object);
    let requests = workload.instancetype.cloned().unwrap_or_default().or(&size.requests);
    compare(workload.pool, [&requests, &size.limits], "spec", found);
}

pub fn compare(pool: &Pool, [requests, limits]: [&Amounts; 2], path: &str, found: &mut Violations) {
    for (resource, most) in pool.spec.max_node.iter() {
        let size = requests.of(resource).max(limits.of(resource));
        if size > *most {
            found.deny(
                path,
                format!(
                    "{size} {resource} is more than one node of pool {:?} may have; ask for {most} or less",
                    pool.name()
                ),
            );
        }
    }
}
