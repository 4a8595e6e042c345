//! The patch that each step sends, and the node as it will be afterwards.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::Step;
use crate::api::{Kind, SandboxStatus};
use crate::kind::pod;
use crate::node::{Node, Tenure};
use crate::policy::{Catalog, identity_labels};
use crate::provision::ask::Ask;
use crate::raw::{Json, keys, to_text, to_value};
use crate::values::names;

/// A merge patch (strategic for a pod) that carries its own preconditions. `None` for a delete.
pub fn patch(catalog: &Catalog, node: &Node, step: &Step, epoch: &str, now: Timestamp) -> Option<Value> {
    let annotate = |key: &str, value: Value| json!({"metadata": {"annotations": {key: value}}});
    let mut patch = match step {
        Step::Delete(_) => return None,
        // With the version in it, so that it is a change even the second time.
        Step::Fence => annotate(keys::EPOCH, format!("{epoch}/{}", node.version).into()),
        Step::Open => open(node, now),
        Step::Replace(warm) => annotate(keys::REPLACED_BY, warm.node.uid.as_str().into()),
        Step::Unreplace => annotate(keys::REPLACED_BY, Value::Null),
        Step::Claim(asker) => claim(catalog, node, &asker.node, now)?,
        Step::Grow => {
            let mut patch = annotate(keys::WAITING, Value::Null);
            patch["status"] = json!({"workers": node.sandbox.as_ref()?.workers_wanted});
            patch
        }
        Step::Wait(waiting) => annotate(keys::WAITING, waiting.as_ref().map(to_text).into()),
        Step::MarkReady if node.is_served_at_once(now) => {
            json!({"metadata": {"annotations": {keys::READY_AT: stamp(now), keys::HEARTBEAT: null}}})
        }
        Step::MarkReady => annotate(keys::READY_AT, stamp(now)),
        Step::MarkHeld => annotate(keys::HELD_SINCE, stamp(now)),
        Step::Beat(text) => annotate(keys::HEARTBEAT, text.as_str().into()),
        Step::MarkStuck(stuck) => annotate(keys::STUCK, stuck.as_ref().map(to_text).into()),
        Step::Notice(notice) => annotate(keys::RECLAIMED, notice.as_ref().map(to_text).into()),
        Step::Fail(failure) => annotate(keys::FAILURE, to_text(failure).into()),
        Step::Report(status) => json!({"status": status.as_patch()}),
    };
    patch["metadata"]["uid"] = node.uid.as_str().into();
    patch["metadata"]["resourceVersion"] = node.version.as_str().into();
    Some(patch)
}

fn stamp(now: Timestamp) -> Value {
    format!("{now:.3}").into()
}

fn open(node: &Node, now: Timestamp) -> Value {
    let mut patch = node.kind().behaviour().opening(node);
    patch["metadata"]["labels"][keys::NODE_ID] = names::label_unique(&node.id).into();
    patch["metadata"]["annotations"][keys::STARTED] = stamp(now);
    patch["metadata"]["annotations"][keys::WAITING] = Value::Null;
    patch
}

fn claim(catalog: &Catalog, warm: &Node, asker: &Node, now: Timestamp) -> Option<Value> {
    let (user, ticket) = (asker.user.as_ref()?, asker.ticket.as_deref()?);
    let pool = &catalog.pool_in(&warm.namespace)?.pool;
    let label = pool.label(warm.label.as_deref()?)?;
    // A dynamic label that this request cannot fill must not keep the warm value.
    let mut labels: Value = label.dynamic_labels.keys().map(|key| (key.clone(), Value::Null)).collect();
    for (key, value) in identity_labels(catalog, pool, label, &warm.id, Some(user), Some(ticket), asker.tags.clone()) {
        labels[key] = value.into();
    }
    labels[keys::WARM] = Value::Null;
    labels[keys::REQUEST] = to_value(&ticket.key);
    let mut ask = Ask::of(asker, ticket);
    ask.heartbeat.take_if(|_| warm.ready_at.is_some() && asker.is_served_at_once(now));
    let mut annotations = ask.annotations();
    annotations[keys::REPLACES] = asker.uid.as_str().into();
    annotations[keys::HOLDER] = user.username.as_str().into();
    annotations[keys::GROUPS] = to_text(&user.clone().acting_for(None).groups).into();
    annotations[keys::ASKED_AT] = stamp(asker.created);
    annotations[keys::STARTED] = stamp(now);
    if warm.kind() == Kind::Pod {
        for (key, value) in pod::autoscaler_annotations(label, Tenure::Leased).entries() {
            annotations[key] = value.clone();
        }
    }
    Some(json!({"metadata": {"labels": labels, "annotations": annotations}}))
}

/// The node as planning must take it while the write may be on its way. `None` if it would change no decision.
pub(super) fn assume(node: &Node, step: &Step, now: Timestamp) -> Option<Node> {
    let mut node = node.clone();
    match step {
        Step::Open => (node.gated, node.started) = (false, Some(now)),
        Step::Claim(asker) => {
            (node.tenure, node.started) = (Tenure::Leased, Some(now));
            node.user.clone_from(&asker.node.user);
            node.ticket.clone_from(&asker.node.ticket);
            node.replaces = Some(asker.node.uid.clone());
        }
        Step::Grow => {
            node.charge.add(&node.growth()?);
            let sandbox = node.sandbox.as_mut()?;
            sandbox.status.workers = Some(sandbox.workers_wanted);
        }
        Step::Delete(_) => (node.deleting, node.due_gone) = (true, Some(now)),
        _ => return None,
    }
    Some(node)
}

impl SandboxStatus {
    /// As a merge patch that also clears what is empty now.
    pub fn as_patch(&self) -> Value {
        let mut patch = json!({"message": null, "address": null, "host": null, "members": null});
        for (field, value) in to_value(self).entries() {
            patch[field] = value.clone();
        }
        patch
    }
}
