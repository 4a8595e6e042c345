//! What a client sends to get a node: a bare object that names a label and its place in a request.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::api::{Kind, Label, NodeType, Pool};
use crate::kind::pod;
use crate::node::{Node, Ticket};
use crate::raw::{Draft, keys, to_text};
use crate::values::{Amounts, Span, names};

/// The most nodes in one request.
pub const MAX_REQUEST_SIZE: u32 = 500;

/// One node's share of a request.
#[derive(Clone, Debug, Default)]
pub struct Ask {
    pub request_id: String,
    pub index: u32,
    pub size: u32,
    pub priority: i32,
    pub no_queue: bool,
    pub preemptible: bool,
    /// The tenant that a delegate acts for.
    pub tenant: Option<String>,
    /// Has the node come with its ServiceAccount, which spares asking for that later.
    pub credentials: bool,
    pub ttl: Option<Span>,
    pub tags: BTreeMap<String, String>,
    /// Set by a client that will go on changing it. See [`keys::HEARTBEAT`].
    pub heartbeat: Option<String>,
}

/// What a user wants otherwise than a label has it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Changes {
    pub image: Option<String>,
    /// Each is both the request and the limit.
    pub resources: Amounts,
}

impl Changes {
    /// Makes a label's bare pod into the pod that a user would write by hand, which admission judges as any other.
    pub fn apply(&self, pool: &Pool, label: &Label, object: Value) -> Result<Value, String> {
        if *self == Self::default() {
            return Ok(object);
        }
        let settings = label.pod.as_ref().filter(|_| label.node_type() == NodeType::Pod).ok_or_else(|| {
            format!("the label {:?} is not a plain pod; leave out --image, --cpu and --memory", label.name)
        })?;
        let mut draft = Draft::new(object);
        draft.remove(&["metadata", "annotations", keys::BARE]);
        pod::inject::label(&mut draft, &pod::template::spec(&label.name, settings, pool.spec.pod_security), true);
        if let Some(image) = &self.image {
            draft.set(&["spec", "containers", "0", "image"], image.as_str());
        }
        for (resource, amount) in self.resources.iter() {
            for side in ["requests", "limits"] {
                draft.set(&["spec", "containers", "0", "resources", side, resource], amount.to_string());
            }
        }
        // Else a LimitRange would give it its defaults before admission could give it the label's.
        pod::inject::resources(&mut draft, Some(label), &pool.spec.defaults);
        Ok(draft.finish().0)
    }
}

/// The value of the label [`keys::REQUEST`] for a request ID.
pub fn request_key(request_id: &str) -> String {
    names::label_unique(request_id)
}

/// The label selector for the nodes of a request.
pub fn selector(request_id: &str) -> String {
    format!("{}={}", keys::REQUEST, request_key(request_id))
}

/// A pod for a dry run. No pool can have its label, so it gets our denial whatever other policies the cluster has.
pub fn probe(namespace: &str) -> Value {
    Kind::Pod.bare("nodepool.probe", namespace, "nodepool-probe")
}

/// An object with nothing but a name and a label, which says so. Admission fills in the rest.
pub fn bare(label: &Label, namespace: &str, id: &str) -> Value {
    let kind = label.node_type().kind();
    let mut object = kind.bare(&label.name, namespace, id);
    // Admission sets these too, but too late for an earlier webhook that selects on them.
    let mut metadata = json!({"labels": label.labels, "annotations": label.annotations});
    metadata["annotations"][keys::BARE] = "true".into();
    if kind == Kind::Pod {
        metadata["annotations"][pod::DEFAULT_CONTAINER] = object["spec"]["containers"][0]["name"].clone();
    }
    json_patch::merge(&mut object["metadata"], &metadata);
    object
}

impl Ask {
    /// The object to create. Take `id` from [`names::node_id`].
    pub fn object(&self, label: &Label, namespace: &str, id: &str) -> Value {
        let mut object = bare(label, namespace, id);
        object["metadata"]["labels"][keys::REQUEST] = request_key(&self.request_id).into();
        json_patch::merge(&mut object["metadata"]["annotations"], &self.annotations());
        object
    }

    /// What a gated node asked for, to be carried over to the warm node that replaces it.
    pub fn of(node: &Node, ticket: &Ticket) -> Self {
        Self {
            request_id: ticket.id.clone(),
            index: ticket.index,
            size: ticket.size,
            priority: ticket.priority,
            no_queue: ticket.no_queue,
            preemptible: node.preemptible,
            tenant: node.tenant().map(str::to_owned),
            credentials: node.wants_credentials,
            ttl: node.ttl,
            tags: node.tags.clone(),
            heartbeat: node.heartbeat.clone(),
        }
    }

    /// The annotations that say all of this.
    pub fn annotations(&self) -> Value {
        let entries = [
            (keys::REQUEST_ID, Some(self.request_id.clone())),
            (keys::REQUEST_INDEX, Some(self.index.to_string())),
            (keys::REQUEST_SIZE, Some(self.size.to_string())),
            (keys::PRIORITY, (self.priority != 0).then(|| self.priority.to_string())),
            (keys::NO_QUEUE, self.no_queue.then(|| "true".into())),
            (keys::PREEMPTIBLE, self.preemptible.then(|| "true".into())),
            (keys::TENANT, self.tenant.clone()),
            (keys::CREDENTIALS, self.credentials.then(|| "true".into())),
            (keys::TTL, self.ttl.map(|ttl| ttl.to_string())),
            (keys::TAGS, (!self.tags.is_empty()).then(|| to_text(&self.tags))),
            (keys::HEARTBEAT, self.heartbeat.clone()),
        ];
        entries.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
    }
}
