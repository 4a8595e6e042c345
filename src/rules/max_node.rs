//! No request or limit of a workload may be above the pool's `maxNode`.

use crate::{
    Amounts,
    api::Pool,
    kinds::{Kind, pod, vm},
    rules::{Report, Workload},
};

pub fn check(workload: &Workload, report: &mut Report) {
    if workload.pool.spec.max_node.is_empty() {
        return;
    }
    let (requests, limits) = match workload.kind {
        Kind::Pod => (pod::requests(workload.spec()), pod::limits(workload.spec())),
        _ => (
            workload.instancetype.cloned().unwrap_or_default().or(&vm::size(workload.instance())),
            Amounts::from_json(&workload.instance()["domain"]["resources"]["limits"]),
        ),
    };
    compare(workload.pool, [&requests, &limits], "spec", report);
}

pub fn compare(pool: &Pool, [requests, limits]: [&Amounts; 2], path: &str, report: &mut Report) {
    for (resource, most) in pool.spec.max_node.iter() {
        let size = requests.of(resource).max(limits.of(resource));
        if size > *most {
            report.deny(
                path,
                format!(
                    "{size} {resource} is more than one node of pool {:?} may have; ask for {most} or less",
                    pool.name()
                ),
            );
        }
    }
}
