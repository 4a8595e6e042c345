//! The Kubernetes labels that say what a node is and whose.

use std::collections::BTreeMap;

use super::{catalog::Catalog, template};
use crate::api::{Label, Pool, User};
use crate::node::{Node, Ticket};
use crate::raw::keys;
use crate::values::names;

/// Zuul Nodepool's four labels. A pod that is still to be named gets its ID when its gate opens.
pub fn nodepool_labels(pool: &Pool, label: Option<&str>, id: &str) -> Vec<(&'static str, Option<String>)> {
    vec![
        (keys::NODE_ID, (!id.is_empty()).then(|| names::label_unique(id))),
        (keys::NODE_LABEL, label.map(str::to_owned)),
        (keys::POOL_NAME, Some(pool.spec.pool_name.as_deref().unwrap_or(pool.name()).to_owned())),
        (keys::PROVIDER_NAME, Some(pool.provider().to_owned())),
    ]
}

/// [`identity_labels`] of a stored node.
pub fn labels_of(catalog: &Catalog, pool: &Pool, label: &Label, node: &Node) -> BTreeMap<String, String> {
    identity_labels(catalog, pool, label, &node.id, node.user.as_ref(), node.ticket.as_deref(), node.tags.clone())
}

/// A node's static labels, then its dynamic ones, then Nodepool's four; later ones win. A template that fails is skipped.
pub fn identity_labels(
    catalog: &Catalog,
    pool: &Pool,
    label: &Label,
    id: &str,
    user: Option<&User>,
    ticket: Option<&Ticket>,
    tags: BTreeMap<String, String>,
) -> BTreeMap<String, String> {
    let request = template::Request {
        id: ticket.map_or(id, |ticket| &ticket.id),
        label: &label.name,
        requestor: user.map_or("NodePool:min-ready", |user| &user.username),
        tenant: user.and_then(|user| user.acts_for().or_else(|| catalog.tenant(pool.name(), user))),
        priority: ticket.map_or(0, |ticket| ticket.priority),
        tags,
    };
    let mut labels = label.labels.clone();
    labels.extend(
        label
            .dynamic_labels
            .iter()
            .filter_map(|(key, text)| Some((key.clone(), template::render(text, &request).ok()?))),
    );
    labels.extend(
        nodepool_labels(pool, Some(&label.name), id)
            .into_iter()
            .filter_map(|(key, value)| Some((key.to_owned(), value?))),
    );
    labels
}
