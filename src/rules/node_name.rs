//! `spec.nodeName` must be empty: a pod that skips the scheduler would skip its gate too.

use crate::{
    json::Json,
    rules::{Report, Workload},
};

pub fn check(workload: &Workload, report: &mut Report) {
    if !workload.spec()["nodeName"].is_blank() {
        report
            .deny("spec.nodeName", "a pod may not bypass the scheduler; use a nodeSelector on kubernetes.io/hostname");
    }
}
