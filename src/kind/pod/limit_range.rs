//! Which of a container's resources a LimitRange set, as the API server notes on the pod:
//!
//! ```text
//! LimitRanger plugin set: cpu, memory request for container app; cpu limit for init container setup
//! ```

use serde_json::Value;

use crate::raw::Json;

const ANNOTATION: &str = "kubernetes.io/limit-ranger";

/// The resources that it set on one side, `requests` or `limits`, of the container of this name in `spec.containers`.
pub fn set_on<'a>(pod: &'a Value, container: &str, side: &str) -> Vec<&'a str> {
    let note = pod.annotation(ANNOTATION).and_then(|note| note.strip_prefix("LimitRanger plugin set: "));
    let ending = format!(" {} for container {container}", side.trim_end_matches('s'));
    let clauses = note.into_iter().flat_map(|note| note.split("; "));
    clauses.filter_map(|clause| clause.strip_suffix(&ending)).flat_map(|names| names.split(", ")).collect()
}
