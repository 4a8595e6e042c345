//! A Secret, ServiceAccount or claim that only labels with `users` name may be named by those users alone.

use std::collections::HashMap;

use crate::policy::rules::{Violations, Workload};

pub fn check(workload: &Workload, found: &mut Violations) {
    let Some(sender) = workload.sender.filter(|it| !it.has_every_label && !it.policy.owners().is_empty()) else {
        return;
    };
    let policy = sender.policy;
    let mut admitted = HashMap::new();
    workload.visit_references(&mut |sort, name, path| {
        let labels = policy.owners().of(sort, name);
        let admits = |label: &str| policy.offer(label).is_some_and(|offer| policy.admits(offer, sender.user, false));
        if let Some(first) = labels.first()
            && !labels.iter().any(|label| *admitted.entry(label).or_insert_with(|| admits(label)))
        {
            let noun = sort.noun();
            let message = format!(
                "the {noun} {name:?} belongs to the users of the label {first:?}; name another, or ask the pool's admin \
                 to add you, or the controller that makes the pod"
            );
            found.deny(path.to_string(), message);
        }
    });
}
