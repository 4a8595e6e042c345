//! What only the words of a message can tell, because its sender gives no code for it.

use nodepool::admission::{LABEL, QUOTA};
use nodepool::keeper::{WARM_FAILED, WARM_REPLACED, WARM_UNWANTED};

/// Whether a 0.1.0 webhook, which sends no causes, denied by this rule.
pub fn is_denial_of_0_1_0(message: &str, rule: &str) -> bool {
    let known = [(QUOTA, "has no room for"), (QUOTA, "can never fit"), (LABEL, "has no label")];
    known.iter().any(|(id, words)| *id == rule && message.contains(words))
}

/// The `action` that a 0.1.0 keeper left out of a `Released` Event, if that is about a warm node.
pub fn action_of_0_1_0(message: &str) -> Option<&'static str> {
    let known = [
        ("the warm node failed: ", WARM_FAILED),
        ("the warm node was too old", WARM_REPLACED),
        ("the warm node gave way", WARM_UNWANTED),
        ("there were more warm nodes", WARM_UNWANTED),
    ];
    known.into_iter().find_map(|(start, action)| message.starts_with(start).then_some(action))
}

/// Whether Kubernetes' own ResourceQuota refused. Its answer is otherwise that of any admission step.
pub fn is_over_resource_quota(message: &str) -> bool {
    message.contains("exceeded quota")
}

/// Whether a container runtime could not find the program to run. To the kubelet that is an internal error.
pub fn is_missing_program(message: &str) -> bool {
    message.contains("executable file not found") || message.contains("no such file")
}
