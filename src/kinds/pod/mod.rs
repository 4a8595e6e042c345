//! Pods. The gate is a scheduling gate.

mod charge;
pub mod inject;
pub mod template;

pub use charge::{charge, limits, requests};
use serde_json::{Value, json};

use crate::{
    json::Json,
    keys, names,
    node::{Health, Node},
};

/// The lists of a pod's spec that hold containers.
pub const CONTAINER_LISTS: [&str; 3] = ["initContainers", "containers", "ephemeralContainers"];

/// kubectl's own annotation. It keeps the main container known when a later webhook puts a sidecar in front of it.
pub const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";

/// Reasons for waiting that time will not mend, and whether another pod would meet them too.
const STUCK: [(&str, bool); 8] = [
    ("InvalidImageName", true),
    ("ErrImageNeverPull", true),
    ("CreateContainerConfigError", true),
    ("ErrImagePull", false),
    ("ImagePullBackOff", false),
    ("CreateContainerError", false),
    ("RunContainerError", false),
    ("CrashLoopBackOff", false),
];

pub fn bare_spec(label: &str) -> Value {
    json!({"containers": [{"name": names::dns_safe(label, names::MAX_LABEL)}]})
}

/// The index of the container that takes the label's settings and runs commands.
pub fn main_container(pod: &Value) -> Option<usize> {
    let containers = pod["spec"]["containers"].items();
    let named = pod.annotation(DEFAULT_CONTAINER).and_then(|name| containers.iter().position(|c| c["name"] == name));
    named.or(containers.first().map(|_| 0))
}

pub fn is_gated(pod: &Value) -> bool {
    pod["spec"]["schedulingGates"].items().iter().any(|gate| gate["name"] == keys::GATE)
}

/// A strategic merge patch that takes our gate away and leaves any other.
pub fn opening() -> Value {
    json!({"spec": {"schedulingGates": [{"name": keys::GATE, "$patch": "delete"}]}})
}

pub fn read(pod: &Value, node: &mut Node) {
    node.gated = is_gated(pod);
    node.charge = charge(pod);
    node.health = health(pod);
    node.address = pod["status"]["podIP"].some_text().map(str::to_owned);
    node.host = pod["spec"]["nodeName"].some_text().map(str::to_owned);
}

fn health(pod: &Value) -> Health {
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
    let condition = |name: &str| status["conditions"].items().iter().find(|condition| condition["type"] == name);
    if condition("Ready").is_some_and(|ready| ready["status"] == "True") {
        return Health::Ready;
    }
    for waiting in containers().map(|container| &container["state"]["waiting"]) {
        if let Some((_, permanent)) = STUCK.iter().find(|(reason, _)| waiting["reason"] == *reason) {
            return Health::Stuck { cause: explain(waiting), permanent: *permanent };
        }
    }
    // Commands run in the main container, so the node is dead without it, whatever its sidecars do.
    let main = &pod["spec"]["containers"][main_container(pod).unwrap_or(0)];
    let main = containers().find(|container| container["name"] == main["name"]);
    if let Some(cause) = main.filter(|_| pod["spec"]["restartPolicy"] == "Never").and_then(exit) {
        return Health::Stuck { cause, permanent: false };
    }
    Health::Starting(match condition("PodScheduled") {
        Some(scheduled) if scheduled["reason"] == "Unschedulable" => explain(scheduled),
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
