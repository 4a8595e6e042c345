//! A node as the commands print it. Scripts rely on these fields; docs/nodes.md lists them.

use std::collections::BTreeMap;

use jiff::Timestamp;
use nodepool::node::{Health, Hold, Node, State, Tenure};
use nodepool::raw::{Json, Meta};
use nodepool::values::Amounts;
use serde::Serialize;
use serde_json::Value;

use crate::access::members;
use crate::nodes::Handle;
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
    Column::text("OWNER", "owner").optional(),
    Column::text("MESSAGE", "message").wide(),
];

/// What `list`, `request`, `describe` and the dashboard say of a node.
#[derive(Clone, Serialize)]
pub struct NodeRecord {
    pub id: String,
    label: Option<String>,
    pool: String,
    context: Option<String>,
    r#type: &'static str,
    pub state: &'static str,
    message: Option<String>,
    holder: Option<String>,
    leased: bool,
    owner: Option<String>,
    namespace: String,
    address: Option<String>,
    host: Option<String>,
    pub request: Option<String>,
    pub index: Option<u32>,
    tags: BTreeMap<String, String>,
    resources: Amounts,
    pub created: Timestamp,
    expires: Option<String>,
    hold: Option<Box<Hold>>,
    members: Option<Vec<MemberRecord>>,
}

/// Unlike a stored member, it says `ready` also when that is false.
#[derive(Clone, Serialize)]
struct MemberRecord {
    name: String,
    ready: bool,
}

impl NodeRecord {
    pub fn of(handle: &Handle) -> Self {
        let node = &handle.node;
        let member = |it: &nodepool::api::Member| MemberRecord { name: it.name.clone(), ready: it.ready };
        Self {
            id: node.id.clone(),
            label: node.label.clone(),
            pool: handle.pool().name().into(),
            context: handle.cluster().context().map(Into::into),
            r#type: node.r#type.name(),
            state: node.state().name(),
            message: message(node),
            holder: node.user.as_ref().map(|user| user.username.clone()),
            leased: node.tenure != Tenure::Plain,
            owner: owner(&handle.object),
            namespace: node.work_namespace(),
            address: node.address.clone(),
            host: node.host.clone(),
            request: node.ticket.as_ref().map(|ticket| ticket.id.clone()),
            index: node.index(),
            tags: node.tags.clone(),
            resources: node.charge.clone(),
            created: node.created,
            expires: node.expires(&handle.pool().spec.lease).map(|end| format!("{end:.0}")),
            hold: node.hold.clone(),
            members: members(node).map(|all| all.iter().map(member).collect()),
        }
    }
}

/// The object's controller, as `Job/build`. A Deployment names its ReplicaSets after itself and the template's hash.
fn owner(object: &Value) -> Option<String> {
    let controller = object.owners().iter().find(|owner| owner["controller"] == true)?;
    let (kind, name) = (controller["kind"].text(), controller["name"].text());
    let hash = object.label("pod-template-hash").filter(|_| kind == "ReplicaSet");
    let deployment = hash.and_then(|hash| name.strip_suffix(hash)?.strip_suffix('-'));
    Some(deployment.map_or_else(|| format!("{kind}/{name}"), |name| format!("Deployment/{name}")))
}

/// Why the node is in its state, where there is more to say.
pub fn message(node: &Node) -> Option<String> {
    let sandbox_message = node.sandbox.as_ref().map(|sandbox| sandbox.status.message.clone());
    let text = match (node.state(), &node.waiting, &node.health) {
        (state, ..) if state == State::Deleting || node.stuck.is_some() => node.held_up_by(),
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
