//! A workload must carry each of the pool's `requiredLabels`.

use crate::policy::rules::{Violations, Workload};
use crate::raw::Json;

pub fn check(workload: &Workload, found: &mut Violations) {
    for key in &workload.pool.spec.required_labels {
        if workload.object.label(key).is_none_or(str::is_empty) {
            found
                .deny("metadata.labels", format!("pool {:?} requires the label {key:?}; add it", workload.pool.name()));
        }
    }
}
