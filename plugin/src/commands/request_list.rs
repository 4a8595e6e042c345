use std::collections::BTreeMap;

use anyhow::Result;
use nodepool::node::State;
use serde_json::{Value, json};

use crate::{
    cluster::Flags,
    nodes::{Fleet, Handle},
    output::{Column, Output},
};

const COLUMNS: &[Column] = &[
    Column::text("REQUEST", "id"),
    Column::text("POOL", "pool"),
    Column::CONTEXT,
    Column::text("HOLDER", "holder"),
    Column::text("LABELS", "labels"),
    Column::text("PRIORITY", "priority"),
    Column::text("PLACE", "place"),
    Column::since("AGE", "created"),
    Column::text("NODES", "nodes").wide(),
    Column::text("WAITING FOR", "reason"),
];

/// List the requests that wait for room, and the pods and VMs that do
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl nodepool request-list
  kubectl nodepool request-list --pool ci -o json")]
pub struct Args {
    /// Only this pool
    #[arg(long, value_name = "POOL")]
    pool: Option<String>,
    #[command(flatten)]
    output: Output,
}

impl Args {
    pub async fn run(self, flags: &Flags) -> Result<()> {
        let listing = Fleet::open(flags, self.pool.as_deref()).await?.list("").await?;
        self.output.printer(COLUMNS, flags.is_spread()).list(&records(&listing.handles), "waiting requests")
    }
}

/// One record for each waiting request, in the order of each pool's queue.
pub fn records(handles: &[Handle]) -> Vec<Value> {
    let mut requests = BTreeMap::<_, Vec<&Handle>>::new();
    for handle in handles.iter().filter(|it| it.node.state() == State::Queued && it.node.replaced_by.is_none()) {
        let node = &handle.node;
        if node.tenure != nodepool::node::Tenure::Warm {
            let key = node.ticket.as_ref().map_or(&node.uid, |ticket| &ticket.key);
            requests.entry((handle.pool().uid(), node.holder(), key)).or_default().push(handle);
        }
    }
    let mut records: Vec<_> = requests.into_values().map(record).collect();
    records.sort_by_cached_key(|it| {
        (it["pool"].to_string(), it["place"].as_u64().unwrap_or(u64::MAX), it["created"].to_string())
    });
    records
}

fn record(mut handles: Vec<&Handle>) -> Value {
    handles.sort_by_key(|it| it.node.ticket.as_ref().map(|ticket| ticket.index));
    let (first, nodes) = (handles[0], || handles.iter().map(|it| &it.node));
    let (ticket, waiting) = (first.node.ticket.as_ref(), nodes().find_map(|node| node.waiting.as_ref()));
    json!({
        "id": ticket.map_or(&first.node.id, |ticket| &ticket.id),
        "pool": first.pool().name(),
        "context": first.cluster().context(),
        "holder": first.node.user.as_ref().map(|user| &user.username),
        "labels": nodes().filter_map(|node| node.label.as_ref()).collect::<Vec<_>>(),
        "nodes": nodes().map(|node| &node.id).collect::<Vec<_>>(),
        "size": ticket.map_or(1, |ticket| ticket.size),
        "priority": ticket.map_or(0, |ticket| ticket.priority),
        "place": waiting.map(|waiting| waiting.place).filter(|place| *place > 0),
        "reason": waiting.map(|waiting| &waiting.reason),
        "created": nodes().map(|node| node.created).min(),
    })
}
