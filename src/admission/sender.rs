//! What the sender of a new workload wrote, as opposed to what admission steps before ours have added.

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use crate::kind::pod::DEFAULT_CONTAINER;
use crate::raw::{Json, keys};

/// Of managed fields. A pod with more is taken as it looks.
const MAX_RECORD: usize = 64 << 10;

/// Whether the sender says that the object is bare. The claim is not checked, since it only gives things up: the
/// label's image and size replace the sender's, every rule still applies, and a warm pod must match to be handed over.
pub fn claims_bare(object: &Value) -> bool {
    object.annotation(keys::BARE) == Some("true")
}

/// The first of the sender's own containers, if a labelled pod has several and does not say which is the main one.
/// The API server records who set which field before any webhook runs. `body` is the whole review.
pub fn first_container(pod: &Value, body: &[u8]) -> Option<String> {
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

    let containers = pod["spec"]["containers"].items();
    if containers.len() < 2 || pod.label(keys::LABEL).is_none() || pod.annotation(DEFAULT_CONTAINER).is_some() {
        return None;
    }
    let review: Inside<Inside<Inside<Metadata>>> = serde_json::from_slice(body).ok()?;
    let record = Some(review.inner.inner.inner.managed_fields.get()).filter(|text| text.len() <= MAX_RECORD)?;
    let managers: Value = serde_json::from_str(record).ok()?;
    let was_sent = |name: &&str| {
        let key = format!(r#"k:{{"name":"{name}"}}"#);
        managers.items().iter().take(8).any(|manager| !manager["fieldsV1"]["f:spec"]["f:containers"][&key].is_null())
    };
    containers.iter().map(|container| container["name"].text()).find(was_sent).map(str::to_owned)
}
