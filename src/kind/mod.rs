//! What differs between a pod, a VM and a sandbox.
//!
//! A kind is a folder here that implements [`Behaviour`], a row in [`Kind`]'s table and a line in [`Kind::behaviour`].
//! No method has a default, so the compiler lists what a new kind has yet to say.

pub mod pod;
pub mod sandbox;
pub mod vm;

use k8s_openapi::api::rbac::v1::PolicyRule;
use serde_json::{Value, json};

use crate::api::{Kind, Label, Pool, Resources};
use crate::node::{Node, Tenure, decoded};
use crate::raw::{Draft, keys};
use crate::values::{NODES, Quantity};

/// All that admission and the keeper need to know of a kind, in the order of a node's life.
pub trait Behaviour {
    /// The spec of an object that says nothing of its own, and is just enough to reach admission.
    fn bare_spec(&self, label: &str) -> Value;

    /// The pods and VMs that one node of the label would run. They decide what the label grants and is charged.
    fn samples(&self, pool: &Pool, label: &Label) -> Vec<Value>;

    /// Gives a new object its label's settings and its pool's defaults. Returns whether any node of that label would do
    /// in its place. A second call must change nothing.
    fn fill_in(&self, draft: &mut Draft, settings: &Settings) -> bool;

    /// What the object's spec requests, and its limits.
    fn size(&self, object: &Value) -> Resources;

    /// Shows `visit` the path and the value of each field that may name an image.
    fn visit_images(&self, object: &Value, visit: &mut dyn FnMut(String, &Value));

    /// The field that holds the gate, for denials.
    fn gate_field(&self) -> &'static str;

    /// Keeps a new object from running until the keeper lets it.
    fn close_gate(&self, draft: &mut Draft, tenure: Tenure);

    /// Whether a new object cannot run yet.
    fn is_gate_closed(&self, object: &Value) -> bool;

    /// Whether a change would open the gate, which only the keeper may.
    fn opens_gate(&self, old: &Value, new: &Value) -> bool;

    /// The patch with which the keeper opens the gate.
    fn opening(&self, node: &Node) -> Value;

    /// The field by which a change would run new code under the object's privileges, if it would.
    fn new_code(&self, old: &Value, new: &Value) -> Option<String>;

    /// Completes the record of a stored object with its type, gate, charge, health and address.
    fn read(&self, object: &Value, node: &mut Node);

    /// What the holder may do in the namespace where the node's work runs.
    fn entry_rules(&self, node: &Node) -> Vec<PolicyRule>;
}

/// What a new object is filled in from.
pub struct Settings<'a> {
    /// The label that it names, if its sender may use that.
    pub label: Option<&'a Label>,
    /// That label's pod spec, worked out once.
    pub pod_template: &'a Value,
    /// The pool's default resources.
    pub defaults: &'a Resources,
    /// What it is to be.
    pub tenure: Tenure,
    /// Whether its sender says that it is bare, and it has not been filled in yet.
    pub claims_bare: bool,
}

impl Kind {
    /// How this kind behaves.
    pub fn behaviour(self) -> &'static dyn Behaviour {
        match self {
            Self::Pod => &pod::Pods,
            Self::Vm => &vm::Vms,
            Self::Sandbox => &sandbox::Sandboxes,
        }
    }

    /// An object of this kind with nothing but a name and a label.
    pub(crate) fn bare(self, label: &str, namespace: &str, id: &str) -> Value {
        let metadata = json!({"name": id, "namespace": namespace, "labels": {keys::LABEL: label}});
        json!({"apiVersion": self.api_version(), "kind": self.name(), "metadata": metadata, "spec": self.behaviour().bare_spec(label)})
    }
}

impl Node {
    /// Reads any pod, VM or sandbox. What cannot be read counts as absent.
    pub fn read(kind: Kind, object: &Value) -> Self {
        let mut node = Self::from_metadata(object);
        kind.behaviour().read(object, &mut node);
        node.charge.add(&decoded(object, keys::EXTRA_CHARGE).unwrap_or_default());
        node.charge.0.retain(|_, amount| amount.is_positive());
        node.charge.set(NODES, Quantity::whole(1));
        node
    }
}

/// One rule of a Role. With no `names`, it is for every object.
pub(crate) fn rule(group: &str, resources: &[&str], verbs: &[&str], names: &[&str]) -> PolicyRule {
    let list = |words: &[&str]| words.iter().map(|word| (*word).to_owned()).collect();
    PolicyRule {
        api_groups: Some(list(&[group])),
        resources: Some(list(resources)),
        verbs: list(verbs),
        resource_names: Some(list(names)),
        non_resource_urls: None,
    }
}

/// The finished draft, with the label's labels and annotations.
fn with_metadata(mut draft: Draft, label: &Label) -> Value {
    draft.force(&["metadata"], &json!({"labels": label.labels, "annotations": label.annotations}));
    draft.finish().0
}
