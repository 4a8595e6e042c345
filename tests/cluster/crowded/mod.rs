//! Nodes on a cluster that has other things in it: webhooks, gates, quotas, autoscalers and backups.

mod admission;
mod controllers;
mod warm;

use nodepool::{
    api::Pool,
    kinds::Kind,
    node::{Node, State},
};
use serde_json::{Value, json};

use crate::harness::{IMAGE, TestPool, wait_for};

fn warm_label(name: &str) -> Value {
    json!({"name": name, "minReady": 1, "pod": {"image": IMAGE}})
}

fn privileged_label(name: &str) -> Value {
    json!({"name": name, "pod": {"image": IMAGE, "privileged": true}})
}

fn pods(pool: &TestPool) -> Vec<Node> {
    pool.cluster_admin().kubectl("get pods -o json").items().iter().map(|pod| Node::read(Kind::Pod, pod)).collect()
}

/// Waits for a ready warm pod that is not one of `known`, and returns its name.
#[track_caller]
fn await_warm(pool: &TestPool, known: &[&str]) -> String {
    let is_new = |node: &Node| node.state() == State::Ready && node.ready_at.is_some() && !known.contains(&&*node.id);
    wait_for("a new warm pod", || pods(pool).into_iter().find(is_new)).id
}

/// What the pool's status says against its labels.
fn problems(pool: &TestPool) -> String {
    Pool::read(&pool.object()).unwrap().status.labels.into_iter().map(|label| label.problem).collect()
}

/// The container that commands run in.
fn main_container(pod: &Value) -> &Value {
    &pod["spec"]["containers"][nodepool::kinds::pod::main_container(pod).unwrap()]
}
