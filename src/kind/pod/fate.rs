//! Why a pod that ran has stopped, or is being stopped, as far as the pod itself says.

use serde_json::Value;

use super::{explain, main_container};
use crate::raw::{Json, Meta};
use crate::values::Quantity;

/// What the cluster is doing to the pod, if it is evicting or preempting it or has given its machine up.
pub fn disruption(pod: &Value) -> Option<String> {
    let (status, condition) = (&pod["status"], pod.condition("DisruptionTarget"));
    // The condition comes first, and an eviction may yet be called off.
    let is_ending = pod.is_deleting() || status["phase"] == "Failed";
    let what = match condition["reason"].text() {
        _ if status["reason"] == "Evicted" => return Some(format!("was evicted ({})", explain(status))),
        _ if condition["status"] != "True" || !is_ending => return None,
        "PreemptionByScheduler" => "was preempted",
        "DeletionByTaintManager" | "DeletionByPodGC" => "lost its machine",
        _ => "was evicted",
    };
    Some(format!("{what} ({})", explain(condition)))
}

/// Whether the kernel killed the pod's main container for want of memory.
pub fn ran_out_of_memory(pod: &Value) -> bool {
    let statuses = pod["status"]["containerStatuses"].items();
    statuses.iter().any(|it| it["name"] == main(pod)["name"] && it["state"]["terminated"]["reason"] == "OOMKilled")
}

/// The most memory that the pod's main container may use.
pub fn memory_limit(pod: &Value) -> Option<Quantity> {
    [main(pod), &pod["spec"]].into_iter().find_map(|it| Quantity::from_json(&it["resources"]["limits"]["memory"]).ok())
}

fn main(pod: &Value) -> &Value {
    &pod["spec"]["containers"][main_container(pod).unwrap_or(0)]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_disruption_counts_once_the_pod_is_ending() {
        for (reason, expected) in [
            ("PreemptionByScheduler", "was preempted (PreemptionByScheduler: why)"),
            ("EvictionByEvictionAPI", "was evicted (EvictionByEvictionAPI: why)"),
            ("DeletionByTaintManager", "lost its machine (DeletionByTaintManager: why)"),
        ] {
            let condition = json!({"type": "DisruptionTarget", "status": "True", "reason": reason, "message": "why"});
            let mut pod = json!({"status": {"conditions": [condition]}});
            assert_eq!(disruption(&pod), None);
            pod["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
            assert_eq!(disruption(&pod).as_deref(), Some(expected));
        }
    }
}
