//! What the sender of a new workload wrote, as opposed to what admission steps before ours have added.

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::Context;
use crate::kind::pod::DEFAULT_CONTAINER;
use crate::policy::rules::{Sender, Unsent};
use crate::raw::{Json, keys};
use crate::values::Amounts;

/// Of managed fields. A pod with more is taken as it looks.
const MAX_RECORD: usize = 64 << 10;

/// Whether the sender says that the object is bare. The claim is not checked, since it only gives things up: the
/// label's image and size replace the sender's, every rule still applies, and a warm pod must match to be handed over.
pub fn claims_bare(object: &Value) -> bool {
    object.annotation(keys::BARE) == Some("true")
}

/// The first of the sender's own containers, if a labelled pod has several and does not say which is the main one.
/// `body` is the whole review.
pub fn first_container(pod: &Value, body: &[u8]) -> Option<String> {
    let containers = pod["spec"]["containers"].items();
    if containers.len() < 2 || pod.label(keys::LABEL).is_none() || pod.annotation(DEFAULT_CONTAINER).is_some() {
        return None;
    }
    let managers = managers(body)?;
    let was_sent = |name: &&str| {
        let key = format!(r#"k:{{"name":"{name}"}}"#);
        managers.items().iter().take(8).any(|manager| !manager["fieldsV1"]["f:spec"]["f:containers"][&key].is_null())
    };
    containers.iter().map(|container| container["name"].text()).find(was_sent).map(str::to_owned)
}

/// What the sender of a new pod left out. Without a record, all of it counts as sent.
pub fn unsent(pod: &Value, body: &[u8]) -> Unsent {
    let spec = &pod["spec"];
    let is_usual = |it: &Value| it["key"].text().starts_with("node.kubernetes.io/") && it["effect"] == "NoExecute";
    let has_none = spec["imagePullSecrets"].is_blank()
        && spec["priorityClassName"].is_blank()
        && spec["tolerations"].items().iter().all(is_usual);
    if has_none { Unsent::default() } else { unsent_in(&managers(body).unwrap_or_default()) }
}

/// What a pod's managed fields show that nobody sent. A sender can add to that record or spoil it, but cannot keep a
/// field that it wrote out of it.
pub fn unsent_in(managers: &Value) -> Unsent {
    let has = |field: &str| managers.items().iter().any(|manager| !manager["fieldsV1"]["f:spec"][field].is_null());
    let lacks = |field| has("f:containers") && !has(field);
    Unsent {
        pull_secrets: lacks("f:imagePullSecrets"),
        priority_class: lacks("f:priorityClassName"),
        tolerations: lacks("f:tolerations"),
    }
}

/// The managed fields of a review's object. The API server records who set which field before any admission step runs.
fn managers(body: &[u8]) -> Option<Value> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Metadata<'a> {
        #[serde(borrow)]
        managed_fields: &'a RawValue,
    }
    #[derive(Deserialize)]
    struct Inside<T> {
        #[serde(alias = "request", alias = "object", alias = "metadata")]
        inner: T,
    }

    let review: Inside<Inside<Inside<Metadata>>> = serde_json::from_slice(body).ok()?;
    let record = Some(review.inner.inner.inner.managed_fields.get()).filter(|text| text.len() <= MAX_RECORD)?;
    serde_json::from_str(record).ok()
}

impl<'a> Context<'a> {
    /// The sender, as the rules see them.
    pub(super) fn sender(&self) -> Sender<'a> {
        let has_every_label = self.by_keeper() || self.review.administrator;
        Sender { user: self.user, policy: self.policy, has_every_label, unsent: self.review.unsent }
    }

    /// The limits of the sandbox that the request lands in: its label's, or what it was charged if the label has gone.
    pub(super) fn envelope(&self) -> Option<&'a Amounts> {
        let sandbox = self.sandbox?;
        let offer = sandbox.label.as_deref().and_then(|label| self.policy.offer(label));
        Some(offer.filter(|it| it.label.namespace.is_some()).map_or(&sandbox.charge, |offer| &offer.envelope.limits))
    }
}
