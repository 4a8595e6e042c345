//! A keeper and a model cluster, with the pool `ci`. A request's nodes are named `REQUEST-INDEX`.

use std::{rc::Rc, sync::Arc};

use nodepool::{
    Span,
    api::{Pool, PoolStatus},
    ask::Ask,
    catalog::Catalog,
    keeper::Outcome,
    node::{Node, Tenure},
};
use serde_json::{Value, json};

use crate::simulation::{
    cluster::Cluster,
    executor::{Flight, Keeper},
    settings,
};

pub struct Bench {
    pub cluster: Cluster,
    pub keeper: Keeper,
    /// Whether pods start and terminate, and namespaces go, by themselves.
    pub kubelet: bool,
    /// Actions whose description starts so are not carried out, and end so.
    pub fault: Option<(&'static str, Outcome)>,
}

impl Bench {
    pub fn new(spec: &Value) -> Self {
        Self::with_labels(spec, &json!({}))
    }

    pub fn with_nodes(limit: u32) -> Self {
        Self::new(&json!({"limits": {"nodes": limit}}))
    }

    pub fn with_labels(spec: &Value, labels: &Value) -> Self {
        let mut bench = Self::unsettled(vec![settings::pool("ci", spec, labels)]);
        bench.settle();
        bench
    }

    pub fn unsettled(pools: Vec<Pool>) -> Self {
        let cluster = Cluster::new(Rc::new(Catalog::new(pools, Vec::new())));
        Self { keeper: Keeper::elect(&cluster, "first", None), cluster, kubelet: true, fault: None }
    }

    pub fn add_quota(&mut self, name: &str, spec: &Value) {
        let quota = Arc::new(settings::quota(name, spec));
        self.cluster.edit_catalog(|catalog| drop(catalog.quotas.insert(name.into(), quota)));
    }

    pub fn edit_pool(&mut self, edit: impl FnOnce(&mut Pool)) {
        let mut pool = self.cluster.catalog.pool("ci").unwrap().pool.clone();
        edit(&mut pool);
        pool.metadata.generation = pool.metadata.generation.map(|generation| generation + 1);
        self.cluster.edit_catalog(|catalog| catalog.put_pool(pool));
    }

    pub fn set_node_limit(&mut self, limit: i64) {
        self.edit_pool(|pool| pool.spec.limits.set("nodes", nodepool::Quantity::whole(limit)));
    }

    /// Creates the nodes of `ann`'s request, a second after whatever came before.
    pub fn send(&mut self, request: &str, labels: &[&str]) {
        self.send_as("ci", "ann", request, labels, &Ask::default());
    }

    pub fn send_as(&mut self, pool: &str, user: &str, request: &str, labels: &[&str], ask: &Ask) {
        self.pass(1);
        let size = ask.size.max(labels.len().try_into().unwrap());
        for (index, label) in (0..).zip(labels) {
            let ask = Ask { request_id: request.into(), index, size, ..ask.clone() };
            self.cluster.ask(pool, label, user, &format!("{request}-{index}"), &ask);
        }
    }

    pub fn request(&mut self, request: &str, labels: &[&str]) -> Vec<String> {
        self.request_with(request, labels, &Ask::default())
    }

    pub fn request_with(&mut self, request: &str, labels: &[&str], ask: &Ask) -> Vec<String> {
        self.send_as("ci", "ann", request, labels, ask);
        self.settle()
    }

    pub fn release(&mut self, request: &str) -> Vec<String> {
        self.cluster.ids(|node| is_of(node, request)).iter().for_each(|id| self.cluster.delete(id));
        self.settle()
    }

    /// Runs until nothing moves, and tells what the keeper did.
    pub fn settle(&mut self) -> Vec<String> {
        let fault = |name: &str| self.fault.clone().filter(|(start, _)| name.starts_with(start)).map(|fault| fault.1);
        self.keeper.settle(&mut self.cluster, |_| true, &fault, self.kubelet)
    }

    pub fn pass(&mut self, seconds: u32) {
        self.cluster.now = Span(seconds).after(self.cluster.now);
    }

    pub fn wait(&mut self, seconds: u32) -> Vec<String> {
        self.pass(seconds);
        self.settle()
    }

    /// Begins one plan's actions, on what the watches have shown so far.
    pub fn plan(&mut self) -> Vec<Flight> {
        self.keeper.round(self.cluster.now, |_| true)
    }

    pub fn plan_afresh(&mut self) -> Vec<Flight> {
        self.keeper.catch_up(&self.cluster);
        self.plan()
    }

    pub fn land(&mut self, flights: Vec<Flight>) {
        for mut flight in flights {
            let outcome = flight.complete(&mut self.cluster);
            self.keeper.answer(&flight.receipt.unwrap(), outcome, self.cluster.now);
        }
    }

    pub fn replace_keeper(&mut self) {
        self.keeper.hand_over(&self.cluster, "next");
    }

    pub fn node(&self, id: &str) -> &Node {
        &self.cluster.objects[id].node
    }

    pub fn has(&self, id: &str) -> bool {
        self.cluster.objects.contains_key(id)
    }

    pub fn warm(&self) -> Vec<String> {
        self.cluster.ids(|node| node.tenure == Tenure::Warm)
    }

    /// The states of these requests' nodes, or of plain pods by name: `in-use in-use, queued`.
    pub fn states(&self, requests: &[&str]) -> String {
        let of = |request: &&str| {
            let nodes = self.cluster.nodes().filter(|node| is_of(node, request));
            let states: Vec<_> = nodes.map(|node| node.state().name()).collect();
            if states.is_empty() { "gone".into() } else { states.join(" ") }
        };
        requests.iter().map(of).collect::<Vec<_>>().join(", ")
    }

    pub fn reason(&self, id: &str) -> &str {
        &self.node(id).waiting.as_ref().unwrap().reason
    }

    pub fn failure(&self, id: &str) -> &str {
        &self.node(id).failure.as_ref().unwrap().message
    }

    /// The status of `ci`, once it is due to be written.
    pub fn status(&mut self) -> PoolStatus {
        self.wait(1);
        self.cluster.catalog.pool("ci").unwrap().pool.status.clone()
    }
}

fn is_of(node: &Node, request: &str) -> bool {
    node.id == request || node.ticket.as_ref().is_some_and(|ticket| ticket.id == request)
}

pub fn names(flights: &[Flight]) -> Vec<String> {
    flights.iter().map(Flight::describe).collect()
}

/// Those of the actions that start with `verb`.
pub fn only<'a>(actions: &'a [String], verb: &str) -> Vec<&'a str> {
    actions.iter().map(String::as_str).filter(|action| action.starts_with(verb)).collect()
}

pub fn refused() -> Outcome {
    Outcome::Refused("denied by another webhook".into())
}

pub fn no_queue() -> Ask {
    Ask { no_queue: true, ..Ask::default() }
}
