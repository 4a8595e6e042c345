//! Pods. The gate is a scheduling gate.

mod charge;
pub mod fate;
mod health;
pub mod inject;
mod limit_range;
mod spec_digest;
pub mod template;
mod workspace;

pub use charge::{charge, limits, requests};
pub(crate) use health::explain;
pub use health::pull_health;
use k8s_openapi::api::rbac::v1::PolicyRule;
use serde_json::{Value, json};

use super::{Behaviour, Settings, rule, with_metadata};
use crate::api::{Kind, Label, Pool, Resources};
use crate::node::{Node, Tenure};
use crate::raw::{Draft, Json, keys};
use crate::values::names;

/// The lists of a pod's spec that hold containers.
pub const CONTAINER_LISTS: [&str; 3] = ["initContainers", "containers", "ephemeralContainers"];

/// kubectl's own annotation. It keeps the main container known when a later webhook puts a sidecar in front of it.
pub const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";

/// Karpenter leaves the machine of a pod that has this.
pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
/// Without this, the cluster autoscaler keeps a machine for any pod that has no controller.
pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";

/// The kind `Pod`.
pub struct Pods;

impl Behaviour for Pods {
    fn bare_spec(&self, label: &str) -> Value {
        bare_spec(label)
    }

    fn samples(&self, pool: &Pool, label: &Label) -> Vec<Value> {
        let template = label.pod.iter().map(|pod| template::spec(&label.name, pod, pool.spec.pod_security));
        template.map(|template| render(pool, label, &template, "sample")).collect()
    }

    fn fill_in(&self, draft: &mut Draft, settings: &Settings) -> bool {
        let bare = settings.label.is_some() && (settings.claims_bare || inject::is_bare(draft.value()));
        if let Some(label) = settings.label {
            inject::label(draft, settings.pod_template, bare);
            inject::privileges(draft, label);
            if settings.tenure != Tenure::Plain {
                let hints = template::without_blanks(autoscaler_annotations(label, settings.tenure));
                draft.fill(&["metadata", "annotations"], &hints);
            }
        }
        inject::resources(draft, settings.label, settings.defaults);
        workspace::add(draft, settings.pod_template);
        bare
    }

    fn size(&self, pod: &Value) -> Resources {
        Resources { requests: requests(&pod["spec"]), limits: limits(&pod["spec"]) }
    }

    fn visit_images(&self, pod: &Value, visit: &mut dyn FnMut(String, &Value)) {
        for list in CONTAINER_LISTS {
            for (index, container) in pod["spec"][list].items().iter().enumerate() {
                visit(format!("spec.{list}[{index}].image"), &container["image"]);
            }
        }
        for (index, volume) in pod["spec"]["volumes"].items().iter().enumerate() {
            visit(format!("spec.volumes[{index}].image.reference"), &volume["image"]["reference"]);
        }
    }

    fn gate_field(&self) -> &'static str {
        "spec.schedulingGates"
    }

    // The API server would refuse a gate beside a machine's name, before the rule against that name could say why.
    fn close_gate(&self, draft: &mut Draft, _: Tenure) {
        if draft.get(&["spec", "nodeName"]).is_blank() {
            draft.join(&["spec", "schedulingGates"], &[json!({"name": keys::GATE})], Some("name"));
        }
    }

    fn is_gate_closed(&self, pod: &Value) -> bool {
        is_gated(pod) || !pod["spec"]["nodeName"].is_blank()
    }

    fn opens_gate(&self, old: &Value, new: &Value) -> bool {
        is_gated(old) && !is_gated(new)
    }

    fn opening(&self, _: &Node) -> Value {
        opening()
    }

    fn new_code(&self, old: &Value, new: &Value) -> Option<String> {
        ["initContainers", "containers"].iter().find_map(|list| {
            let mut pairs = old["spec"][list].items().iter().zip(new["spec"][list].items());
            Some(format!("spec.{list}[{}].image", pairs.position(|(old, new)| old["image"] != new["image"])?))
        })
    }

    fn read(&self, pod: &Value, node: &mut Node) {
        read(pod, node);
    }

    fn entry_rules(&self, node: &Node) -> Vec<PolicyRule> {
        entry_rules(&[&node.id]).into()
    }
}

/// The rights to enter the pods of these names, or all: a shell, logs, and debug containers.
pub(super) fn entry_rules(names: &[&str]) -> [PolicyRule; 3] {
    [
        rule("", &["pods/exec", "pods/attach", "pods/portforward"], &["get", "create"], names),
        rule("", &["pods/log"], &["get"], names),
        rule("", &["pods/ephemeralcontainers"], &["patch"], names),
    ]
}

/// A label's pod, whole but for its stamps and gate.
pub fn render(pool: &Pool, label: &Label, template: &Value, name: &str) -> Value {
    let mut draft = Draft::new(Kind::Pod.bare(&label.name, pool.namespace(), name));
    inject::label(&mut draft, template, true);
    inject::privileges(&mut draft, label);
    inject::resources(&mut draft, Some(label), &pool.spec.defaults);
    workspace::add(&mut draft, template);
    with_metadata(draft, label)
}

/// One container with a name and no image.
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

/// Whether our gate is on the pod.
pub fn is_gated(pod: &Value) -> bool {
    pod["spec"]["schedulingGates"].items().iter().any(|gate| gate["name"] == keys::GATE)
}

/// A strategic merge patch that takes our gate away and leaves any other.
pub fn opening() -> Value {
    json!({"spec": {"schedulingGates": [{"name": keys::GATE, "$patch": "delete"}]}})
}

/// Completes the record of a pod.
pub fn read(pod: &Value, node: &mut Node) {
    node.gated = is_gated(pod);
    let mut gates = pod["spec"]["schedulingGates"].items().iter().map(|gate| gate["name"].text());
    node.other_gate = gates.find(|name| *name != keys::GATE).map(str::to_owned);
    let may_change_hands = node.fingerprint.is_some() && (node.gated || node.tenure == Tenure::Warm);
    node.spec_digest = may_change_hands.then(|| spec_digest::of(pod));
    node.mounts_others = mounted_objects(pod).next().is_some();
    node.charge = charge(pod);
    node.health = health::of(pod);
    node.completed = health::completed(pod);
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
