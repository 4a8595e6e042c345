//! Checks the part of a leased node that its holder writes: its name, request, lease and hold.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Context, REQUEST, RESERVED};
use crate::api::{Kind, Subject};
use crate::node::{Hold, Ticket};
use crate::policy::{Offer, Violation};
use crate::provision::ask::MAX_REQUEST_SIZE;
use crate::raw::{Json, Meta, keys};
use crate::values::{Problem, Span, names};

/// What the holder may change later.
pub const EDITABLE: [&str; 5] = [keys::TTL, keys::HEARTBEAT, keys::HOLD, keys::CREDENTIALS, keys::FORCED];
/// The keeper holds these in memory for every node.
const MAX_ANNOTATION: usize = 8192;
/// With `orphan`, a node's Role would outlive it and open the next node of its name.
const RESERVED_FINALIZERS: [&str; 2] = ["orphan", keys::FINALIZER];

pub fn check_new(context: &Context, kind: Kind, object: &Value, offer: Option<&Offer>, found: &mut Vec<Violation>) {
    let pool = context.pool;
    let name = object.name();
    let longest = if kind == Kind::Pod { names::MAX_LABEL } else { names::MAX_ID };
    if !names::is_dns_label(name) || name.len() > longest {
        let message = format!("a node's name is its ID: use at most {longest} lower-case letters, digits or '-'");
        found.push(Violation::new(REQUEST, "metadata.name", message));
    }
    if pool.is_deleting() {
        found.push(Violation::new(REQUEST, "", format!("pool {:?} is being deleted; use another", pool.name())));
    }
    if let Some(Problem { path, message }) = Subject::user(&context.user.username).problem() {
        found.push(Violation::new(REQUEST, "", format!("no Role can be bound to you, since your {path} {message}")));
    }
    for (index, finalizer) in object["metadata"]["finalizers"].items().iter().enumerate() {
        if RESERVED_FINALIZERS.contains(&finalizer.text()) {
            let message = format!("the finalizer {finalizer} is reserved on a node; remove it");
            found.push(Violation::new(RESERVED, format!("metadata.finalizers[{index}]"), message));
        }
    }
    for key in super::stamps::ASKED_ANNOTATIONS {
        found.extend(check_annotation(context, object, key));
    }
    if let Some(Ticket { index, size, .. }) = Ticket::read(object).filter(|ticket| ticket.index >= ticket.size) {
        found.push(Violation::new(
            REQUEST,
            annotation(keys::REQUEST_INDEX),
            format!("is {index}, but the request has {size} nodes; count from 0"),
        ));
    }
    if kind == Kind::Sandbox {
        found.extend(check_workers(object, offer));
    }
}

pub fn check_workers(sandbox: &Value, offer: Option<&Offer>) -> Option<Violation> {
    let wanted = sandbox["spec"]["workers"].as_u64()?;
    let message = match offer.and_then(|offer| offer.label.cluster.as_ref()) {
        Some(cluster) if wanted <= cluster.max_workers().into() => return None,
        Some(cluster) => format!("the label allows at most {} workers", cluster.max_workers()),
        None => "only a cluster whose label is still on offer can be scaled".into(),
    };
    Some(Violation::new(REQUEST, "spec.workers", message))
}

pub fn check_annotation(context: &Context, object: &Value, key: &str) -> Option<Violation> {
    let text = object.annotation(key)?;
    let pool = context.pool;
    let within = |span: Span, longest: Span, what: &str| {
        (span.0 == 0 || span > longest).then(|| {
            format!(
                "{span} is not possible: the longest {what} in pool {:?} is {longest}, and the shortest 1s",
                pool.name()
            )
        })
    };
    let message = match key {
        _ if text.len() > MAX_ANNOTATION => Some(format!("is longer than {MAX_ANNOTATION} bytes; shorten it")),
        keys::TTL => text.parse().map_or_else(
            |error: crate::values::BadSpan| Some(error.to_string()),
            |ttl| within(ttl, pool.spec.lease.max_ttl(), "lease"),
        ),
        keys::REQUEST_SIZE => (!text.parse().is_ok_and(|size| (1..=MAX_REQUEST_SIZE).contains(&size)))
            .then(|| format!("must be from 1 to {MAX_REQUEST_SIZE}")),
        keys::REQUEST_INDEX => text.parse::<u32>().is_err().then(|| "must be a whole number".into()),
        keys::PRIORITY => text.parse::<i32>().is_err().then(|| "must be a whole number".into()),
        keys::TAGS => serde_json::from_str::<BTreeMap<String, String>>(text)
            .is_err()
            .then(|| "must be a JSON map of strings".into()),
        keys::HOLD => match serde_json::from_str::<Hold>(text) {
            Err(error) => Some(format!("is not a hold ({error}); use `kubectl nodepool hold`")),
            Ok(hold) if hold.reason.trim().is_empty() => Some("a hold needs a reason".into()),
            Ok(hold) => match hold.guests.iter().find_map(Subject::problem) {
                Some(Problem { path, message }) => Some(format!("a guest's {path} {message}")),
                None => hold.ttl.and_then(|ttl| within(ttl, pool.spec.lease.longest_hold(), "hold")),
            },
        },
        _ => None,
    };
    message.map(|message| Violation::new(REQUEST, annotation(key), message))
}

fn annotation(key: &str) -> String {
    format!("metadata.annotations[{key}]")
}
