//! How a pod is doing, from its status.

use jiff::Timestamp;
use serde_json::Value;

use super::main_container;
use crate::node::Health;
use crate::raw::{Json, Meta, keys};
use crate::values::Span;

/// Reasons for waiting that time will not mend, and whether another pod would meet them too.
const STUCK: [(&str, bool); 6] = [
    ("InvalidImageName", true),
    ("ErrImageNeverPull", true),
    ("CreateContainerConfigError", true),
    ("CreateContainerError", false),
    ("RunContainerError", false),
    ("CrashLoopBackOff", false),
];

/// Lets the kubelet try four more times.
const PULL_PATIENCE: Span = Span::minutes(3);
/// What the kubelet and the runtimes say of a busy or unreachable registry. One reason covers these and a bad name.
const PASSING_PULL_ERRORS: [&str; 12] = [
    "qps exceeded",
    "toomanyrequests",
    "too many requests",
    "internal server error",
    "bad gateway",
    "service unavailable",
    "timeout",
    "deadline exceeded",
    "context canceled",
    "connection reset",
    "server misbehaving",
    ": eof",
];

/// The health of a container or a VM whose `reason` and `message` are about pulling an image; `None` for any other.
pub fn pull_health(state: &Value) -> Option<Health> {
    let has_cause = match state["reason"].text() {
        "ErrImagePull" => true,
        // Older kubelets do not repeat the error while they wait to try again.
        "ImagePullBackOff" => state["message"].text().contains("ErrImagePull"),
        "RegistryUnavailable" => false,
        _ => return None,
    };
    let cause = explain(state);
    let lowered = cause.to_lowercase();
    Some(if has_cause && !PASSING_PULL_ERRORS.iter().any(|words| lowered.contains(words)) {
        Health::Stuck { cause, permanent: false }
    } else {
        Health::Troubled { cause, patience: PULL_PATIENCE }
    })
}

/// Whether the pod is there to be entered: it was requested, is warm, or is a sandbox's. Any other does its own work.
fn is_for_entering(pod: &Value) -> bool {
    [keys::REQUEST, keys::WARM, keys::SANDBOX].iter().any(|key| pod.label(key).is_some())
}

/// When a pod that does its own work finished it, if all went well.
pub fn completed(pod: &Value) -> Option<Timestamp> {
    if pod["status"]["phase"] != "Succeeded" || is_for_entering(pod) {
        return None;
    }
    let ends = pod["status"]["containerStatuses"].items().iter().map(|it| &it["state"]["terminated"]["finishedAt"]);
    ends.chain([&pod["metadata"]["creationTimestamp"]]).filter_map(|time| time.text().parse().ok()).max()
}

pub fn of(pod: &Value) -> Health {
    let status = &pod["status"];
    let containers = || status["initContainerStatuses"].items().iter().chain(status["containerStatuses"].items());
    let exit = |container: &Value| {
        let end = container["state"].get("terminated")?;
        Some(format!("container {} exited with code {} ({})", container["name"], end["exitCode"], explain(end)))
    };
    if matches!(status["phase"].text(), "Failed" | "Succeeded") {
        let worst = containers().rev().max_by_key(|container| container["state"]["terminated"]["exitCode"].as_i64());
        let cause = status["reason"].some_text().map(|_| explain(status)).or_else(|| exit(worst?));
        return Health::Finished(cause.unwrap_or_else(|| "the pod ended".into()));
    }
    if pod.condition("Ready")["status"] == "True" {
        return Health::Ready;
    }
    for waiting in containers().map(|container| &container["state"]["waiting"]) {
        if let Some(health) = pull_health(waiting) {
            return health;
        }
        if let Some((_, permanent)) = STUCK.iter().find(|(reason, _)| waiting["reason"] == *reason) {
            return Health::Stuck { cause: explain(waiting), permanent: *permanent };
        }
    }
    // Kubernetes calls a pod unready once any container has ended, though the others are still at work.
    let any_is = |state: &str| status["containerStatuses"].items().iter().any(|it| it["state"].get(state).is_some());
    let is_winding_down = any_is("terminated") && any_is("running") && pod["spec"]["restartPolicy"] != "Always";
    if is_winding_down && !is_for_entering(pod) {
        return Health::Ready;
    }
    // Commands run in the main container, so the node is dead without it, whatever its sidecars do.
    let main = &pod["spec"]["containers"][main_container(pod).unwrap_or(0)];
    let main = containers().find(|container| container["name"] == main["name"]);
    if let Some(cause) = main.filter(|_| pod["spec"]["restartPolicy"] == "Never" && is_for_entering(pod)).and_then(exit)
    {
        return Health::Stuck { cause, permanent: false };
    }
    Health::Starting(match pod.condition("PodScheduled") {
        scheduled if scheduled["reason"] == "Unschedulable" => explain(scheduled),
        _ if status["phase"] == "Running" => "waiting for the readiness probe".into(),
        _ if pod["spec"]["nodeName"].is_string() => "starting containers".into(),
        _ => "waiting for the scheduler".into(),
    })
}

/// `Reason: message`, from anything that has those two fields.
pub(crate) fn explain(state: &Value) -> String {
    match state["message"].some_text() {
        Some(message) => format!("{}: {}", state["reason"].text(), message.chars().take(1000).collect::<String>()),
        None => state["reason"].text().to_owned(),
    }
}
