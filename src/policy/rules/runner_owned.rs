//! A Secret that matches a `WORD-*` of the pool's `runners` may be named by that runner and the admins alone.

use crate::policy::references::Sort;
use crate::policy::rules::{Sender, Violations, Workload};

pub fn check(workload: &Workload, found: &mut Violations) {
    let spec = &workload.pool.spec;
    let is_admin = |it: Sender| it.has_every_label || it.user.is_among(&spec.admins) || it.user.is_in_admin_group();
    if spec.runners.is_empty() || workload.sender.is_some_and(is_admin) {
        return;
    }
    workload.visit_references(&mut |sort, name, path| {
        if matches!(sort, Sort::Secret | Sort::PullSecret)
            && let Some(pattern) = spec.runners.iter().find_map(|runner| runner.owns(name))
            && !workload.is_from_runner_of(name)
        {
            let message = format!("the Secret {name:?} belongs to the runner that has {pattern}; use another name");
            found.deny(path.to_string(), message);
        }
    });
}
