//! A workload must carry each of the pool's `requiredLabels`.

use crate::{
    json::Json,
    rules::{Report, Workload},
};

pub fn check(workload: &Workload, report: &mut Report) {
    for key in &workload.pool.spec.required_labels {
        if workload.object.label(key).is_none_or(str::is_empty) {
            report
                .deny("metadata.labels", format!("pool {:?} requires the label {key:?}; add it", workload.pool.name()));
        }
    }
}
