use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use clap::builder::PossibleValuesParser;
use futures::{StreamExt, TryStreamExt, stream};
use nodepool::api::Kind;
use nodepool::node::State;
use nodepool::raw::{Json, to_value};
use nodepool::values::Quantity;
use serde_json::Value;

use crate::cluster::{Answer, ApiError, Flags, Update, key_value};
use crate::console;
use crate::nodes::{Fleet, Handle, LEASED, Source, cache};
use crate::output::{Format, JsonPath, Output, Printer};
use crate::record::{self, NodeRecord};

/// List the nodes of every pool that you may use
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl nodepool list
  kubectl nodepool list --mine -o wide
  kubectl nodepool list --state queued,building --watch
  kubectl nodepool list --tag job=42 -o 'jsonpath={.items[*].address}'")]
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

impl Args {
    pub async fn run(mut self, flags: &Flags) -> Result<()> {
        if self.detail {
            self.output.format = Some(Format::Wide);
        }
        let more = self.selector.as_ref().filter(|it| !it.is_empty());
        let selector = more.map_or(LEASED.into(), |more| format!("{LEASED},{more}"));
        let listing = Fleet::open(flags, self.pool.as_deref()).await?.list(&selector).await?;
        if flags.is_spread()
            && let Err(error) = cache::remember(&listing.handles)
        {
            console::warn(format!("{error:#}"));
        }
        let mut shown = BTreeMap::new();
        for handle in &listing.handles {
            if self.wants(handle).await? {
                shown.insert(key(handle), NodeRecord::of(handle));
            }
        }
        let mut records: Vec<_> = shown.values().cloned().collect();
        records.sort_by_cached_key(|it| (self.chosen(it), it.created, it.request.clone(), it.index, it.id.clone()));
        let mut printer = self.output.printer(record::COLUMNS, flags.is_spread());
        if !self.watch {
            return printer.list(&records, "nodes");
        }
        if self.output.is_table() && !records.is_empty() {
            printer.list(&records, "nodes")?;
        } else {
            records.iter().try_for_each(|record| printer.one(record))?;
        }
        self.follow(&listing.sources, &selector, shown, printer).await
    }

    async fn wants(&self, handle: &Handle) -> Answer<bool> {
        let node = &handle.node;
        let among = |wanted: &[String], value: &str| wanted.is_empty() || wanted.iter().any(|it| it == value);
        Ok(node.replaced_by.is_none()
            && among(&self.state, node.state().name())
            && among(&self.label, node.label.as_deref().unwrap_or_default())
            && self.holder.as_ref().is_none_or(|holder| node.holder() == Some(holder))
            && (!self.mine || handle.is_callers().await?)
            && handle.has(&self.tag, self.request_id.as_deref()))
    }

    /// The field that `--sort-by` names, as a quantity if it is one, and as text.
    fn chosen(&self, record: &NodeRecord) -> Option<(Option<Quantity>, String)> {
        let (path, record) = (self.sort_by.as_ref()?, to_value(record));
        let value = path.select(&record).first().copied().unwrap_or(&Value::Null);
        Some((Quantity::from_json(value).ok(), value.text().to_owned()))
    }

    /// Prints only what differs from the record last `shown`; a heartbeat, say, changes nothing.
    async fn follow(
        &self,
        sources: &[Source],
        selector: &str,
        mut shown: BTreeMap<Key, NodeRecord>,
        mut printer: Printer<'_>,
    ) -> Result<()> {
        let watches = sources.iter().map(|source| {
            let changes =
                source.cluster.watch(source.url().labelled(selector), None).map_ok(move |change| (source, change));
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
                    let gone = shown.keys().filter(is_gone).cloned().collect();
                    (present, gone)
                }
            };
            for handle in present {
                let record = NodeRecord::of(&handle);
                if self.wants(&handle).await?
                    && shown.insert(key(&handle), record.clone()).is_none_or(|old| printer.shows_change(&old, &record))
                {
                    printer.one(&record)?;
                }
            }
            for mut record in gone.iter().filter_map(|key| shown.remove(key)) {
                record.state = "deleted";
                printer.one(&record)?;
            }
        }
        Ok(())
    }
}
