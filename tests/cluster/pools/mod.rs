//! The keeper on a real API server: pools, the queue, warm nodes, leases and sandboxes.

mod charts;
mod fairness;
mod keeping;
mod life;
mod queue;
mod sandboxes;
mod warm;

use nodepool::{
    api::{Pool, PoolStatus},
    json::Json,
    kinds::Kind,
    node::{Node, State},
};
use serde_json::{Value, json};

use crate::harness::{Actor, IMAGE, TestPool, wait_for};

/// The pods and sandboxes of a pool, as they are stored.
fn nodes(pool: &TestPool) -> Vec<Node> {
    let list = pool.cluster_admin().kubectl("get pods,nodesandboxes -o json").items();
    list.iter()
        .map(|object| Node::read(if object["kind"] == "Pod" { Kind::Pod } else { Kind::Sandbox }, object))
        .collect()
}

pub fn node(pool: &TestPool, id: &str) -> Option<Node> {
    nodes(pool).into_iter().find(|node| node.id == id)
}

#[track_caller]
pub fn await_state(pool: &TestPool, id: &str, state: State) -> Node {
    wait_for(&format!("{id} is {state}"), || node(pool, id).filter(|node| node.state() == state))
}

#[track_caller]
fn await_gone(pool: &TestPool, id: &str) {
    wait_for(&format!("{id} is gone"), || node(pool, id).is_none().then_some(()));
}

/// Waits until the keeper has said why a node waits, and returns that.
#[track_caller]
pub fn await_reason(pool: &TestPool, id: &str) -> String {
    wait_for(&format!("{id} waits"), || node(pool, id)?.waiting).reason
}

#[track_caller]
fn await_status(pool: &TestPool, what: &str, holds: impl Fn(&PoolStatus) -> bool) -> PoolStatus {
    wait_for(what, || Some(Pool::read(&pool.object()).unwrap().status).filter(&holds))
}

/// The reasons and messages of the events about an object.
fn events(user: &Actor, name: &str) -> String {
    let events = user.kubectl(format!("get events --field-selector involvedObject.name={name} -o json")).items();
    events
        .iter()
        .map(|event| [event["reason"].text(), event["message"].text()].join(": "))
        .collect::<Vec<_>>()
        .join("\n")
}

/// A user's own pod.
fn plain_pod(name: &str) -> Value {
    let container = json!({"name": "main", "image": IMAGE, "command": ["sleep", "3600"]});
    let spec = json!({"containers": [container], "terminationGracePeriodSeconds": 1});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
}
