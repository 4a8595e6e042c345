//! A workload that is restored from a backup, cloned or copied arrives with the stamps of its first life.

use serde_json::Value;

use super::mutate::{ANNOTATIONS, INSTANCE_LABELS, LABELS};
use crate::api::Kind;
use crate::kind::pod;
use crate::raw::{Draft, Json, keys};
use crate::values::names;

/// What a node gains only after it is stored, so that a new object with one of these is a copy.
const LATER_STAMPS: [&str; 19] = [
    keys::EPOCH,
    keys::STARTED,
    keys::ASKED_AT,
    keys::RECLAIMED,
    keys::READY_AT,
    keys::HELD_SINCE,
    keys::WAITING,
    keys::FAILURE,
    keys::REPLACES,
    keys::REPLACED_BY,
    keys::ACCESS,
    keys::HOST,
    keys::ADDRESS,
    keys::OPENED_AFTER,
    keys::DRAINING,
    keys::HOLD,
    keys::FORCED,
    keys::STUCK,
    keys::SECRETS,
];
/// What was true of the original's request, and is not of the copy's.
const OF_THE_REQUEST: [&str; 8] = [
    keys::BARE,
    keys::FINGERPRINT,
    keys::REQUEST_ID,
    keys::REQUEST_INDEX,
    keys::REQUEST_SIZE,
    keys::NO_QUEUE,
    keys::TENANT,
    pod::SAFE_TO_EVICT,
];

pub fn is_copy(object: &Value) -> bool {
    LATER_STAMPS.iter().any(|key| object.annotation(key).is_some())
}

/// Makes a copy a new workload of whoever sends it. The copy of a node is a request of its own, so it has a lease.
pub fn start_afresh(draft: &mut Draft, kind: Kind, review_uid: &str) {
    if !is_copy(draft.value()) {
        return;
    }
    for key in LATER_STAMPS.into_iter().chain(OF_THE_REQUEST) {
        draft.remove(&[ANNOTATIONS, &[key]].concat());
    }
    draft.remove(&[INSTANCE_LABELS, &[keys::NODE]].concat());
    if draft.value().label(keys::LEASED).is_some() {
        draft.set(&[LABELS, &[keys::REQUEST]].concat(), format!("copy-{}", names::digest(review_uid)));
    }
    // Nobody is waiting for the copy of a warm node, and nobody will renew this.
    if draft.value().label(keys::WARM).is_some() {
        draft.set(&[ANNOTATIONS, &[keys::HEARTBEAT]].concat(), "copied");
    }
    if kind == Kind::Sandbox {
        draft.remove(&["status"]);
        draft.remove_where(&["metadata", "finalizers"], |name: &Value| name == keys::FINALIZER);
    }
}
