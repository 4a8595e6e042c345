use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use nodepool::node::FORCE_NOW;
use nodepool::raw::{Json, keys};
use nodepool::values::Span;
use serde_json::json;
use tokio::time::{Instant, timeout_at};

use super::hold;
use crate::access::entrance;
use crate::cluster::{Flags, key_value};
use crate::console;
use crate::exit::{DENIED, Exit, TIMED_OUT};
use crate::nodes::{CONCURRENCY, Finder, Fleet, Handle, LEASED, Source, concurrently};

/// How long `--force` looks on before it says what holds a node.
const FORCED_WITHIN: Duration = Duration::from_secs(20);

/// Give nodes back; one that is gone already is no error
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("which").required(true).multiple(true))]
#[command(after_help = "Examples:
  kubectl nodepool release small-x7k2p9qd

  # A job's clean-up, which leaves held nodes alone
  kubectl nodepool release --tag job=42

  # All of your own, held ones too
  kubectl nodepool release --all --held")]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub struct Args {
    /// The nodes
    #[arg(value_name = "ID", group = "which", conflicts_with_all = ["all", "tag", "request_id", "pool"])]
    ids: Vec<String>,
    /// Your nodes with this tag; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_value, group = "which")]
    tag: Vec<(String, String)>,
    /// Your nodes of this request
    #[arg(long, value_name = "TEXT", group = "which")]
    request_id: Option<String>,
    /// All of your own nodes
    #[arg(long, group = "which")]
    all: bool,
    /// Only in this pool
    #[arg(long, value_name = "POOL")]
    pool: Option<String>,
    /// Nodes on hold too
    #[arg(long)]
    held: bool,
    /// For admins: nodes of other people too, by ID, tag or request, held or not. Ends them at once, whatever their grace periods, finalizers and machines, or says what holds them
    #[arg(long)]
    force: bool,
    /// Wait until the nodes are gone, and no longer count against any limit
    #[arg(long, conflicts_with = "force")]
    wait: bool,
    /// How long --wait waits
    #[arg(long, value_name = "DURATION", default_value = "5m")]
    timeout: Span,
}

impl Args {
    pub async fn run(self, flags: &Flags) -> Result<()> {
        let mut failures = Vec::new();
        let handles =
            if self.ids.is_empty() { self.matching(flags).await? } else { self.named(flags, &mut failures).await? };
        let mut released = Vec::new();
        for outcome in concurrently(handles.into_iter().map(|handle| self.release(handle))).await {
            match outcome {
                Ok(handle) => released.extend(handle),
                Err(error) => failures.push(error),
            }
        }
        if self.force {
            released = confirm_all(released, &mut failures).await;
        }
        released.iter().try_for_each(|handle| console::line(format!("{} released", handle.node.id)))?;
        if self.wait {
            let gone = stream::iter(released).map(await_gone).buffer_unordered(CONCURRENCY).try_collect::<()>();
            let late = Exit::new(TIMED_OUT, "the nodes are not gone yet; see `kubectl nodepool list -o wide`");
            tokio::time::timeout(self.timeout.into(), gone).await.map_err(|_| late)??;
        }
        // Every failure is told, and the last one sets the exit code.
        let last = failures.pop();
        for error in failures {
            console::error(format!("{error:#}"));
        }
        last.map_or(Ok(()), Err)
    }

    async fn named(&self, flags: &Flags, failures: &mut Vec<anyhow::Error>) -> Result<Vec<Handle>> {
        let finder = Finder::open(flags, &self.ids).await?;
        let answers = concurrently(self.ids.iter().map(|id| finder.look_up(id))).await;
        let mut handles = Vec::new();
        for (id, answer) in self.ids.iter().zip(answers) {
            match answer {
                Ok(Some(handle)) => handles.push(handle),
                Ok(None) => console::note(format!("{id} is gone already, or in a pool that you may not use")),
                Err(error) => failures.push(error),
            }
        }
        Ok(handles)
    }

    async fn matching(&self, flags: &Flags) -> Result<Vec<Handle>> {
        let fleet = Fleet::open(flags, self.pool.as_deref()).await?;
        let mut handles = Vec::new();
        for handle in fleet.list_from(Source::of_every_kind, LEASED).await?.handles {
            if handle.has(&self.tag, self.request_id.as_deref())
                && ((self.force && !self.all) || handle.is_callers().await?)
            {
                handles.push(handle);
            }
        }
        if handles.is_empty() {
            console::note("No nodes to release.");
        }
        Ok(handles)
    }

    /// `None` if the node stays on hold.
    async fn release(&self, mut handle: Handle) -> Result<Option<Handle>> {
        let (node, id) = (&handle.node, handle.node.id.clone());
        if !self.force && !node.deleting {
            // The server would let an admin do it, and a slip of theirs should not end someone's work.
            if !handle.cluster().whoami().await?.is_among(&node.entrants()) {
                let whose = node.holder().map_or("a warm node".into(), |holder| format!("held by {holder}"));
                bail!(Exit::new(DENIED, format!("{id} is {whose}, not yours; an admin can release it with --force")));
            }
            if node.hold.is_some() && !self.held {
                hold::explain(&handle);
                return Ok(None);
            }
        }
        if self.force {
            mark_forced(&mut handle).await;
        }
        if !handle.node.deleting {
            let released = if self.force { handle.release_within(Some(1)).await } else { handle.release().await };
            released.with_context(|| format!("cannot release {id}"))?;
        }
        Ok(Some(handle))
    }
}

/// Only a matter of speed, so the release goes ahead even if this fails. A holder may only hurry a cluster's workers.
async fn mark_forced(handle: &mut Handle) {
    if handle.annotate(json!({keys::FORCED: FORCE_NOW})).await.is_err() && entrance(&handle.node).has_members {
        let _ = handle.annotate(json!({keys::FORCED: "true"})).await;
    }
}

/// Returns the nodes that have ended, and says of each other one what holds it.
async fn confirm_all(handles: Vec<Handle>, failures: &mut Vec<anyhow::Error>) -> Vec<Handle> {
    let began = Instant::now();
    let confirm = async |mut handle: Handle| {
        let is_urgent = handle.object.annotation(keys::FORCED) == Some(FORCE_NOW);
        let waiting = handle.watch_while(|node| Ok((!node.is_emptied()).then(String::new)));
        let patience = if is_urgent { FORCED_WITHIN } else { FORCED_WITHIN / 4 };
        let is_gone = match timeout_at(began + patience, waiting).await {
            Ok(Ok(is_there)) => !is_there,
            // A guest may not watch, and the time may have run out before this node's turn.
            _ => handle.cluster().get_if_any(&handle.url()).await.is_ok_and(|it| it.is_none()),
        };
        (handle, is_gone)
    };
    let mut ended = Vec::new();
    for (handle, is_gone) in concurrently(handles.into_iter().map(confirm)).await {
        let (node, id) = (&handle.node, &handle.node.id);
        let cause = node.held_up_by().unwrap_or_else(|| "it is being taken down".into());
        if is_gone {
            ended.push(handle);
        } else if node.is_emptied() {
            console::note(format!("Nothing of {id} runs any more. What is left: {cause}"));
            ended.push(handle);
        } else if node.stuck.is_some() {
            failures.push(anyhow!("{id} has not ended: {cause}; remove that cause, and the keeper ends it"));
        } else {
            console::warn(format!("{id} has not ended yet: {cause}; `kubectl nodepool list -o wide` follows it"));
        }
    }
    ended
}

async fn await_gone(mut handle: Handle) -> Result<()> {
    let is_there = handle.watch_while(|node| Ok(Some(format!("waiting for {} to go", node.id)))).await?;
    ensure!(!is_there, "{} is still there", handle.node.id);
    Ok(())
}
