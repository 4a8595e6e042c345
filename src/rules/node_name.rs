//! `spec.nodeName` must be empty: a pod that skips the scheduler would skip its gate too.

use crate::{
    json::Json,
    rules::{Report, Workload},
};

pub fn check(workload: &Workload, report: &mut Report) {
    // The scheduler's own choice is no violation; it shows in a stored pod by this condition.
    let scheduled =
        workload.object["status"]["conditions"].items().iter().any(|condition| condition["type"] == "PodScheduled");
    if !workload.spec()["nodeName"].is_blank() && !scheduled {
        report
            .deny("spec.nodeName", "a pod may not bypass the scheduler; use a nodeSelector on kubernetes.io/hostname");
    }
}
