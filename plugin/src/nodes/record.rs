//! A node as the commands print it. Scripts rely on these fields; docs/nodes.md lists them.

use nodepool::{
    kinds::NodeType,
    node::{Health, Node, State},
};
use serde_json::{Value, json};

use super::Handle;
use crate::output::Column;

pub const COLUMNS: &[Column] = &[
    Column::text("ID", "id"),
    Column::text("LABEL", "label"),
    Column::text("POOL", "pool"),
    Column::CONTEXT,
    Column::text("TYPE", "type"),
    Column::text("STATE", "state"),
    Column::text("HOLDER", "holder"),
    Column::since("AGE", "created"),
    Column::until("EXPIRES", "expires"),
    Column::text("NAMESPACE", "namespace").wide(),
    Column::text("ADDRESS", "address").wide(),
    Column::text("HOST", "host").wide(),
    Column::text("REQUEST", "request").wide(),
    Column::text("TAGS", "tags").wide(),
    Column::text("MESSAGE", "message").wide(),
];

pub fn of(handle: &Handle) -> Value {
    let node = &handle.node;
    let members = node.sandbox.as_ref().filter(|_| node.r#type == NodeType::Cluster).map(|it| &it.status.members);
    let members =
        members.map(|all| all.iter().map(|it| json!({"name": it.name, "ready": it.ready})).collect::<Value>());
    json!({
        "id": node.id,
        "label": node.label,
        "pool": handle.pool().name(),
        "context": handle.cluster().context(),
        "type": node.r#type.name(),
        "state": node.state().name(),
        "message": message(node),
        "holder": node.holder(),
        "namespace": node.work_namespace(),
        "address": node.address,
        "host": node.host,
        "request": node.ticket.as_ref().map(|ticket| &ticket.id),
        "index": node.ticket.as_ref().map(|ticket| ticket.index),
        "tags": node.tags,
        "resources": node.charge,
        "created": node.created,
        "expires": node.expires(&handle.pool().spec.lease).map(|end| format!("{end:.0}")),
        "hold": node.hold,
        "members": members,
    })
}

/// Why the node is in its state, where there is more to say.
pub fn message(node: &Node) -> Option<String> {
    let sandbox_message = node.sandbox.as_ref().map(|sandbox| sandbox.status.message.clone());
    let text = match (node.state(), &node.waiting, &node.health) {
        (State::Hold, ..) => node.hold.as_ref().map(|hold| hold.reason.clone()),
        (State::Failed, ..) => node.failure_message().map(str::to_owned),
        (State::Queued | State::InUse, Some(waiting), _) if waiting.place == 0 => Some(waiting.reason.clone()),
        (State::Queued | State::InUse, Some(waiting), _) => {
            Some(format!("place {} in the queue: {}", waiting.place, waiting.reason))
        }
        (State::Building, _, Health::Starting(step) | Health::Troubled { cause: step, .. }) => Some(step.clone()),
        _ => sandbox_message,
    };
    text.filter(|text| !text.is_empty())
}
