//! The plugin's commands, as users type them.

mod builds;
mod causes;
mod checking;
mod connection;
mod contexts;
mod credentials;
mod durable;
mod jobs;
mod kubeconfig;
mod leases;
mod listing;
mod pods;
mod requests;
mod transfers;
mod usage;

use std::{
    net::{SocketAddr, TcpListener},
    thread,
};

use serde_json::{Value, json};

use crate::harness::{Actor, Lab, Neighbour, TestPool, eventually, pod_label};

/// A pool with the one label `small`, and room for this many nodes.
#[track_caller]
fn small_pool(lab: &Lab, nodes: u32) -> TestPool {
    lab.pool(json!({"limits": {"nodes": nodes}, "labels": [pod_label("small")]}))
}

/// A pool of these labels, for tests that start many pods at once. Sidecars would make five containers of each.
#[track_caller]
fn lean_pool(lab: &Lab, labels: &Value) -> TestPool {
    lab.pool_beside(Neighbour::WITHOUT_INJECTORS, json!({"labels": labels}))
}

/// A server on loopback that closes every connection.
fn hangs_up() -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || listener.incoming().for_each(drop));
    address
}

/// One field of each record, as text.
fn column(records: &[Value], field: &str) -> Vec<String> {
    records.iter().map(|record| record[field].as_str().unwrap_or_default().to_owned()).collect()
}

/// The nodes in the pool that have not been released.
#[track_caller]
fn live_nodes(pool: &TestPool) -> Vec<Value> {
    let nodes = pool.user("observer").nodepool(format!("list --pool {} -o json", pool.name)).items();
    nodes.into_iter().filter(|node| node["state"] != "deleting").collect()
}

#[track_caller]
fn await_state(actor: &Actor, id: &str, state: &str) {
    eventually(&format!("{id} is {state}"), || actor.node(id).is_some_and(|node| node["state"] == state));
}
