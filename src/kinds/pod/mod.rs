//! Pods. The gate is a scheduling gate.

mod charge;
mod health;
pub mod inject;
mod spec_digest;
pub mod template;

pub use charge::{charge, limits, requests};
pub(crate) use health::explain;
pub use health::pull_health;
use serde_json::{Value, json};

use crate::{
    api::Label,
    json::Json,
    keys, names,
    node::{Node, Tenure},
};

/// The lists of a pod's spec that hold containers.
pub const CONTAINER_LISTS: [&str; 3] = ["initContainers", "containers", "ephemeralContainers"];

/// kubectl's own annotation. It keeps the main container known when a later webhook puts a sidecar in front of it.
pub const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";

/// Karpenter leaves the machine of a pod that has this.
pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
/// Without this, the cluster autoscaler keeps a machine for any pod that has no controller.
pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";

pub fn bare_spec(label: &str) -> Value {
    json!({"containers": [{"name": names::dns_safe(label, names::MAX_LABEL)}]})
}

/// The index of the container that takes the label's settings and runs commands.
pub fn main_container(pod: &Value) -> Option<usize> {
    let containers = pod["spec"]["containers"].items();
    let named = pod.annotation(DEFAULT_CONTAINER).and_then(|name| containers.iter().position(|c| c["name"] == name));
    let awaits_image = || containers.iter().position(|container| container["image"].is_blank());
    named.or_else(awaits_image).or(containers.first().map(|_| 0))
}

/// What autoscalers are told of a leased or warm pod, as a merge patch of its annotations: a job's machine must stay,
/// and a warm pod's may go. A key that the label sets is left to it.
pub fn autoscaler_annotations(label: &Label, tenure: Tenure) -> Value {
    let hints = [(DO_NOT_DISRUPT, Tenure::Leased), (SAFE_TO_EVICT, Tenure::Warm)];
    let ours = hints.into_iter().filter(|(key, _)| !label.annotations.contains_key(*key));
    ours.map(|(key, wanted_by)| (key, (tenure == wanted_by).then_some("true"))).collect()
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
    let mut gates = pod["spec"]["schedulingGates"].items().iter().map(|gate| gate["name"].text());
    node.other_gate = gates.find(|name| *name != keys::GATE).map(str::to_owned);
    let may_change_hands = node.fingerprint.is_some() && (node.gated || node.tenure == Tenure::Warm);
    node.spec_digest = may_change_hands.then(|| spec_digest::of(pod));
    node.mounts_others = mounted_objects(pod).next().is_some();
    node.charge = charge(pod);
    node.health = health::of(pod);
    node.address = pod["status"]["podIP"].some_text().map(str::to_owned);
    node.host = pod["spec"]["nodeName"].some_text().map(str::to_owned);
}

/// The kind and name of each Secret and ConfigMap that the pod's volumes cannot do without.
pub fn mounted_objects(pod: &Value) -> impl Iterator<Item = (&'static str, &str)> {
    let volumes = pod["spec"]["volumes"].items().iter().filter(|volume| !inject::is_token(volume));
    let sources = volumes.flat_map(|volume| std::iter::once(volume).chain(volume["projected"]["sources"].items()));
    let named = sources.flat_map(|source| [("Secret", &source["secret"]), ("ConfigMap", &source["configMap"])]);
    named
        .filter(|(_, source)| source["optional"] != true)
        .filter_map(|(kind, source)| Some((kind, source["secretName"].some_text().or(source["name"].some_text())?)))
}
