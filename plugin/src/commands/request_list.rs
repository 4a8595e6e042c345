use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;
use nodepool::node::{State, Tenure};
use serde::Serialize;

use crate::cluster::Flags;
use crate::nodes::{Fleet, Handle};
use crate::output::{Column, Output};

pub const COLUMNS: &[Column] = &[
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
        let fleet = Fleet::open(flags, self.pool.as_deref()).await?;
        let queued = fleet.outlines(|node| node.state() == State::Queued).await?;
        self.output.printer(COLUMNS, flags.is_spread()).list(&records(&queued), "waiting requests")
    }
}

/// A request that waits, or a pod or VM that does.
#[derive(Serialize)]
pub struct RequestRecord<'a> {
    id: &'a str,
    pool: &'a str,
    context: Option<&'a str>,
    holder: Option<&'a str>,
    labels: Vec<&'a str>,
    nodes: Vec<&'a str>,
    size: u32,
    priority: i32,
    place: Option<u32>,
    reason: Option<&'a str>,
    created: Option<Timestamp>,
}

/// One record for each waiting request, in the order of each pool's queue.
pub fn records(handles: &[Handle]) -> Vec<RequestRecord<'_>> {
    let mut requests = BTreeMap::<_, Vec<&Handle>>::new();
    for handle in handles.iter().filter(|it| it.node.state() == State::Queued && it.node.replaced_by.is_none()) {
        let node = &handle.node;
        if node.tenure != Tenure::Warm {
            let key = node.ticket.as_ref().map_or(&node.uid, |ticket| &ticket.key);
            requests.entry((handle.pool().uid(), node.holder(), key)).or_default().push(handle);
        }
    }
    let mut records: Vec<_> = requests.into_values().map(record).collect();
    records.sort_by_key(|it| (it.pool, it.place.unwrap_or(u32::MAX), it.created));
    records
}

fn record(mut handles: Vec<&Handle>) -> RequestRecord<'_> {
    handles.sort_by_key(|it| it.node.index());
    let (first, nodes) = (handles[0], || handles.iter().copied().map(|it| &it.node));
    let (ticket, waiting) = (first.node.ticket.as_ref(), nodes().find_map(|node| node.waiting.as_ref()));
    RequestRecord {
        id: ticket.map_or(&first.node.id, |ticket| &ticket.id),
        pool: first.pool().name(),
        context: first.cluster().context(),
        holder: first.node.user.as_ref().map(|user| user.username.as_str()),
        labels: nodes().filter_map(|node| node.label.as_deref()).collect(),
        nodes: nodes().map(|node| node.id.as_str()).collect(),
        size: ticket.map_or(1, |ticket| ticket.size),
        priority: ticket.map_or(0, |ticket| ticket.priority),
        place: waiting.map(|waiting| waiting.place).filter(|place| *place > 0),
        reason: waiting.map(|waiting| waiting.reason.as_str()),
        created: nodes().map(|node| node.created).min(),
    }
}
