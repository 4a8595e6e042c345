use std::{cell::RefCell, collections::BTreeMap};

use anyhow::Result;
use jiff::Timestamp;
use nodepool::api::Sharing;
use nodepool::node::{State, Tenure};
use nodepool::raw::to_value;
use nodepool::values::{Amounts, names};
use serde::Serialize;

use crate::cluster::Flags;
use crate::nodes::{ClusterPools, Fleet, Handle, Source};
use crate::output::{Column, Output, Spool};
use crate::tenants::Tenancy;

/// A longer request ID waits in a [`Spool`].
const SHORT_ID: usize = 128;

pub const COLUMNS: &[Column] = &[
    Column::text("REQUEST", "id"),
    Column::text("POOL", "pool"),
    Column::CONTEXT,
    Column::text("HOLDER", "holder"),
    Column::text("TENANT", "tenant").optional(),
    Column::text("GUARANTEE", "guarantee").optional(),
    Column::text("USED", "used").optional(),
    Column::text("BORROWED", "borrowed").optional(),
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
        let long_ids = RefCell::new((Spool::default(), BTreeMap::new()));
        let outline = |mut handle: Handle| {
            let is_fair = handle.pool().spec.sharing == Sharing::Fair;
            if !handle.wants_room() || !(is_fair || handle.node.gated) {
                return None;
            }
            if let Some(ticket) = handle.node.ticket.as_mut().filter(|ticket| ticket.id.len() > SHORT_ID) {
                let ((spool, slots), stub) = (&mut *long_ids.borrow_mut(), format!("\0{}", names::digest(&ticket.id)));
                let whole = std::mem::replace(&mut ticket.id, stub.clone());
                slots.entry(stub).or_insert_with(|| spool.put(&whole.into()));
            }
            Some(handle.into_outline())
        };
        let listing = fleet.gather(Source::of_labels, "", outline).await?;
        let (spool, slots) = long_ids.into_inner();
        let slots = slots.into_iter().map(|(stub, slot)| Ok((stub, slot?))).collect::<Result<BTreeMap<_, _>>>()?;
        let mut tenancies = Vec::new();
        for here in fleet.clusters.iter().filter(|here| shares_fairly(here)) {
            tenancies.push(Tenancy::new(here, &here.quotas().await?, &listing));
        }
        let fetch = |record: &RequestRecord| {
            let mut whole = to_value(record);
            if let Some(slot) = slots.get(record.id) {
                whole["id"] = spool.get(slot)?;
            }
            Ok(whole)
        };
        let records = records(&listing.handles, &tenancies);
        self.output.printer(COLUMNS, flags.is_spread()).list_of(&records, fetch, "waiting requests")
    }
}

fn shares_fairly(here: &ClusterPools) -> bool {
    here.pools.iter().any(|pool| pool.spec.sharing == Sharing::Fair)
}

/// A request that waits, or a pod or VM that does.
#[derive(Serialize)]
pub struct RequestRecord<'a> {
    id: &'a str,
    pool: &'a str,
    context: Option<&'a str>,
    holder: Option<&'a str>,
    /// In a pool that is shared fairly: its tenant, and how that stands.
    tenant: Option<&'a str>,
    guarantee: Option<&'a Amounts>,
    used: Option<&'a Amounts>,
    borrowed: Option<&'a Amounts>,
    labels: Vec<&'a str>,
    nodes: Vec<&'a str>,
    size: u32,
    priority: i32,
    place: Option<u32>,
    reason: Option<&'a str>,
    created: Option<Timestamp>,
}

/// One record for each waiting request, in the order of each pool's queue.
pub fn records<'a>(handles: &'a [Handle], tenancies: &'a [Tenancy]) -> Vec<RequestRecord<'a>> {
    let mut requests = BTreeMap::<_, Vec<&Handle>>::new();
    for handle in handles.iter().filter(|it| it.node.state() == State::Queued && it.node.replaced_by.is_none()) {
        let node = &handle.node;
        if node.tenure != Tenure::Warm {
            let key = node.ticket.as_ref().map_or(&node.uid, |ticket| &ticket.key);
            requests.entry((handle.pool().uid(), node.holder(), key)).or_default().push(handle);
        }
    }
    let mut records: Vec<_> = requests.into_values().map(|handles| record(handles, tenancies)).collect();
    records.sort_by_key(|it| (it.pool, it.place.unwrap_or(u32::MAX), it.created));
    records
}

fn record<'a>(mut handles: Vec<&'a Handle>, tenancies: &'a [Tenancy]) -> RequestRecord<'a> {
    handles.sort_by_key(|it| it.node.index());
    let (first, nodes) = (handles[0], || handles.iter().copied().map(|it| &it.node));
    let (ticket, waiting) = (first.node.ticket.as_ref(), nodes().find_map(|node| node.waiting.as_ref()));
    let tenant = tenancies.iter().find_map(|tenancy| tenancy.of_node(first));
    RequestRecord {
        id: ticket.map_or(&first.node.id, |ticket| &ticket.id),
        pool: first.pool().name(),
        context: first.cluster().context(),
        holder: first.node.user.as_ref().map(|user| user.username.as_str()),
        tenant: tenant.map(|it| it.name.as_str()),
        guarantee: tenant.map(|it| &it.guarantee),
        used: tenant.map(|it| &it.used),
        borrowed: tenant.map(|it| &it.borrowed),
        labels: nodes().filter_map(|node| node.label.as_deref()).collect(),
        nodes: nodes().map(|node| node.id.as_str()).collect(),
        size: ticket.map_or(1, |ticket| ticket.size),
        priority: first.node.priority_in(first.pool()),
        place: waiting.map(|waiting| waiting.place).filter(|place| *place > 0),
        reason: waiting.map(|waiting| waiting.reason.as_str()),
        created: nodes().map(|node| node.created).min(),
    }
}
