use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
};

use anyhow::Result;
use clap::builder::PossibleValuesParser;
use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use jiff::Timestamp;
use nodepool::api::Kind;
use nodepool::node::{State, Tenure};
use nodepool::raw::{Json, to_value};
use nodepool::state::abridge;
use nodepool::values::Quantity;
use serde_json::Value;

use crate::cluster::{ApiError, Flags, Update, key_value};
use crate::console;
use crate::nodes::{Fleet, Handle, LEASED, Source, cache};
use crate::output::{Format, JsonPath, Output, Printer, Slot, Spool};
use crate::record::{self, NodeRecord};

/// List the nodes of every pool that you may use, and the other pods and VMs that take room there
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl nodepool list
  kubectl nodepool list --mine -o wide
  kubectl nodepool list --state queued,building --watch
  kubectl nodepool list --tag job=42 -o 'jsonpath={.items[*].address}'")]
#[expect(clippy::struct_excessive_bools, reason = "they are flags")]
pub struct Args {
    /// Only this pool
    #[arg(long, value_name = "POOL")]
    pool: Option<String>,
    /// Only nodes in these states
    #[arg(long, value_delimiter = ',', value_parser = PossibleValuesParser::new(State::ALL.map(State::name)))]
    state: Vec<String>,
    /// Only nodes of these labels
    #[arg(long, value_name = "LABEL", value_delimiter = ',')]
    label: Vec<String>,
    /// Only this user's nodes
    #[arg(long, value_name = "USER")]
    holder: Option<String>,
    /// Only your own nodes
    #[arg(long, conflicts_with = "holder")]
    mine: bool,
    /// Only leased and warm nodes, as with -o name
    #[arg(long)]
    leased: bool,
    /// Only nodes with this tag; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_value)]
    tag: Vec<(String, String)>,
    /// Only the nodes of this request
    #[arg(long, value_name = "TEXT")]
    request_id: Option<String>,
    /// A selector over Kubernetes labels, as in kubectl
    #[arg(short = 'l', long)]
    selector: Option<String>,
    /// Sort by a field of the JSON record, such as .expires. Default: .created
    #[arg(long, value_name = "JSONPATH")]
    sort_by: Option<JsonPath>,
    /// Go on to print each change; a node that has gone is `deleted`
    #[arg(short, long)]
    watch: bool,
    /// Zuul Nodepool's word for -o wide
    #[arg(long, conflicts_with = "format")]
    detail: bool,
    #[command(flatten)]
    output: Output,
}

/// The UID of a node's pool, its kind, and its own UID.
type Key = (String, Kind, String);

fn key(handle: &Handle) -> Key {
    (handle.pool().uid().into(), handle.source.kind, handle.node.uid.clone())
}

/// A node that is to be shown. Its record waits in a [`Spool`].
struct Row {
    order: Order,
    key: Key,
    slot: Slot,
}

/// What rows are sorted by, the first field first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Order {
    /// The field that `--sort-by` names, as a quantity if it is one, and as text.
    chosen: Option<(Option<Quantity>, String)>,
    created: Timestamp,
    request: Option<String>,
    index: Option<u32>,
    id: String,
}

/// A text is sorted by this much of its start.
fn sortable(text: &str) -> String {
    let mut text = text.to_owned();
    abridge::clip(&mut text, 256);
    text
}

/// With `--mine`: the caller's name in each context.
type Callers<'a> = BTreeMap<Option<&'a str>, &'a str>;

impl Args {
    pub async fn run(mut self, flags: &Flags) -> Result<()> {
        if self.detail {
            self.output.format = Some(Format::Wide);
        }
        // Names are for other commands, which take only nodes.
        let leased = (self.leased || matches!(self.output.format, Some(Format::Name))).then_some(LEASED);
        let more = self.selector.as_deref().filter(|it| !it.is_empty());
        let selector = leased.into_iter().chain(more).collect::<Vec<_>>().join(",");
        let fleet = Fleet::open(flags, self.pool.as_deref()).await?;
        let clusters =
            fleet.clusters.iter().filter(|here| self.mine && !here.pools.is_empty()).map(|here| &here.cluster);
        let callers = clusters.map(async |it| anyhow::Ok((it.context(), it.whoami().await?.username.as_str())));
        let callers: Callers = try_join_all(callers).await?.into_iter().collect();

        let mut printer = self.output.printer(record::COLUMNS, flags.is_spread());
        let (spool, places) = (RefCell::new(Spool::default()), RefCell::new(Vec::new()));
        let keep = |handle: Handle| {
            let context =
                handle.cluster().context().filter(|_| flags.is_spread() && handle.node.tenure != Tenure::Plain);
            places.borrow_mut().extend(context.map(|context| (handle.node.id.clone(), context.to_owned())));
            self.wants(&handle, &callers).then(|| self.row(&handle, &printer, &mut spool.borrow_mut()))
        };
        let listing = fleet.gather(Source::of_labels, &selector, keep).await?;
        let (spool, places) = (spool.into_inner(), places.into_inner());
        if flags.is_spread()
            && let Err(error) = cache::remember_contexts(places.iter().map(|(id, context)| (&**id, &**context)))
        {
            console::warn(format!("{error:#}"));
        }
        let mut rows = listing.handles.into_iter().collect::<Result<Vec<_>>>()?;
        rows.sort_by(|a, b| a.order.cmp(&b.order));
        // Two contexts may name one cluster.
        let mut keys = BTreeSet::new();
        rows.retain(|row| keys.insert(row.key.clone()));
        if !self.watch || (self.output.is_table() && !rows.is_empty()) {
            printer.list_of(&rows, |row| spool.get(&row.slot), "nodes")?;
        } else {
            printer.drop_unused_columns(std::iter::empty())?;
            rows.iter().try_for_each(|row| printer.one(&spool.get(&row.slot)?))?;
        }
        if !self.watch {
            return Ok(());
        }
        let shown = Shown { slots: rows.into_iter().map(|row| (row.key, row.slot)).collect(), spool, printer };
        self.follow(&listing.sources, &selector, &callers, shown).await
    }

    fn row(&self, handle: &Handle, printer: &Printer, spool: &mut Spool) -> Result<Row> {
        let (node, record) = (&handle.node, to_value(&NodeRecord::of(handle)));
        let chosen = self.sort_by.as_ref().map(|path| {
            let value = path.select(&record).first().copied().unwrap_or(&Value::Null);
            (Quantity::from_json(value).ok(), sortable(value.text()))
        });
        let request = node.ticket.as_ref().map(|ticket| sortable(&ticket.id));
        let order = Order { chosen, created: node.created, request, index: node.index(), id: node.id.clone() };
        // A watch prints a node again when any of its fields changes.
        let slot = spool.put(&if self.watch { record } else { printer.narrow(record) })?;
        Ok(Row { order, key: key(handle), slot })
    }

    fn wants(&self, handle: &Handle, callers: &Callers) -> bool {
        let node = &handle.node;
        let among = |wanted: &[String], value: &str| wanted.is_empty() || wanted.iter().any(|it| it == value);
        let user = node.user.as_ref().map(|user| user.username.as_str());
        (handle.is_listed() || (!self.state.is_empty() && node.tenure == Tenure::Plain && handle.is_workload()))
            && among(&self.state, node.state().name())
            && among(&self.label, node.label.as_deref().unwrap_or_default())
            && self.holder.as_ref().is_none_or(|holder| user == Some(holder))
            && (!self.mine || user.is_some_and(|it| callers.get(&handle.cluster().context()) == Some(&it)))
            && handle.has(&self.tag, self.request_id.as_deref())
    }

    async fn follow(
        &self,
        sources: &[(Source, Option<String>)],
        selector: &str,
        callers: &Callers<'_>,
        mut shown: Shown<'_>,
    ) -> Result<()> {
        let watches = sources.iter().map(|(source, version)| {
            let changes = source
                .cluster
                .watch(source.url().labelled(selector), version.clone())
                .map_ok(move |change| (source, change));
            changes.take_while(|change| std::future::ready(!change.as_ref().is_err_and(ApiError::is_not_found))).boxed()
        });
        let mut changes = stream::select_all(watches);
        while let Some((source, change)) = changes.try_next().await? {
            let (present, gone): (Vec<_>, Vec<Key>) = match change {
                Update::Put(object) => (vec![source.handle(object)], Vec::new()),
                Update::Gone(object) => (Vec::new(), vec![key(&source.handle(object))]),
                Update::Reset(objects) => {
                    let present: Vec<_> = objects.into_iter().map(|object| source.handle(object)).collect();
                    let keys: BTreeSet<_> = present.iter().map(key).collect();
                    let is_gone = |it: &&Key| it.0 == source.pool.uid() && it.1 == source.kind && !keys.contains(*it);
                    let gone = shown.slots.keys().filter(is_gone).cloned().collect();
                    (present, gone)
                }
            };
            for handle in &present {
                // A plain pod that was shown as running is also shown to finish.
                let has_finished = handle.node.tenure == Tenure::Plain && !handle.is_listed();
                if self.wants(handle, callers) || (has_finished && shown.slots.contains_key(&key(handle))) {
                    shown.put(handle)?;
                }
            }
            gone.iter().try_for_each(|key| shown.remove(key))?;
        }
        Ok(())
    }
}

/// The record that a watch last showed of each node.
struct Shown<'a> {
    slots: BTreeMap<Key, Slot>,
    spool: Spool,
    printer: Printer<'a>,
}

impl Shown<'_> {
    /// Prints only what differs; a heartbeat, say, changes nothing.
    fn put(&mut self, handle: &Handle) -> Result<()> {
        let (key, record) = (key(handle), to_value(&NodeRecord::of(handle)));
        let old = self.slots.get(&key).map(|slot| self.spool.get(slot)).transpose()?;
        if old.as_ref() == Some(&record) {
            return Ok(());
        }
        if let Some(slot) = self.slots.insert(key, self.spool.put(&record)?) {
            self.spool.free(slot);
        }
        if old.is_none_or(|old| self.printer.shows_change(&old, &record)) { self.printer.one(&record) } else { Ok(()) }
    }

    fn remove(&mut self, key: &Key) -> Result<()> {
        let Some(slot) = self.slots.remove(key) else { return Ok(()) };
        let mut record = self.spool.get(&slot)?;
        self.spool.free(slot);
        record["state"] = "deleted".into();
        self.printer.one(&record)
    }
}
