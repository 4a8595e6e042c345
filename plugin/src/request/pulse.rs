//! A request's one heartbeat. It is on the request's first node, and says which process is behind it.

use std::{
    cell::{Cell, RefCell},
    time::Duration,
};

use anyhow::{Result, bail};
use nodepool::node::{HEARTBEAT_EVERY, Node};
use nodepool::raw::{Meta, keys};
use nodepool::values::{Heartbeat, Span, names};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until};

use crate::cluster::{Answer, Cluster, Flags, Stamina};
use crate::console;
use crate::nodes::Handle;

/// How the name of a sender begins that runs a job. Two of those may not share a request.
const JOB: &str = "run";
/// A job that has not beaten for this long was killed, and another of its request ID may take its place.
const STALE: Span = Span(HEARTBEAT_EVERY.0 + 10);
/// Between two looks at a node.
const PAUSE: Duration = Duration::from_secs(1);

/// Another job has the same request ID, and is alive.
#[derive(Debug, thiserror::Error)]
#[error("another `run` with this --request-id is using {0}; wait for it to end, or give each job an ID of its own")]
pub struct Rival(pub String);

/// The heartbeat of this process.
pub struct Pulse {
    sender: String,
    patience: Span,
    carrier: RefCell<Option<Handle>>,
    due: Cell<Instant>,
}

fn heartbeat(node: &Node) -> Option<Heartbeat> {
    node.heartbeat.as_ref()?.parse().ok()
}

impl Pulse {
    pub fn new(flags: &Flags) -> Self {
        let command = match flags.stamina {
            Stamina::Run => JOB,
            Stamina::Request => Heartbeat::REQUEST,
            _ => "client",
        };
        let sender = names::node_id(command, rand::random());
        Self { sender, patience: flags.patience(true), carrier: RefCell::default(), due: Instant::now().into() }
    }

    /// The next beat, for a write that is about to be made.
    pub fn beat(&self, cluster: &Cluster) -> String {
        self.due.set(Instant::now() + HEARTBEAT_EVERY.into());
        Heartbeat { at: cluster.now(), sender: self.sender.clone(), patience: self.patience }.to_string()
    }

    /// Names the node that has the heartbeat now. At a hand-over that changes.
    pub fn carry_on(&self, carrier: &Handle) {
        self.carrier.replace(Some(carrier.clone()));
    }

    fn is_anothers_job(&self, node: &Node) -> bool {
        heartbeat(node).is_some_and(|it| it.sender.starts_with(JOB) && it.sender != self.sender)
    }

    /// Whether this is a job, and the node is another's.
    pub fn is_rivals(&self, node: &Node) -> bool {
        self.sender.starts_with(JOB) && self.is_anothers_job(node)
    }

    /// Takes over the first node of an earlier request. A job does so only once the job before it is seen to be dead.
    pub async fn claim(&self, node: &mut Handle) -> Result<()> {
        let (found, began, id) = (node.node.heartbeat.clone(), Instant::now(), node.node.id.clone());
        let is_young = |node: &Handle| {
            heartbeat(&node.node).is_some_and(|it| node.cluster().now() < STALE.after(it.at))
                && began.elapsed() < STALE.into()
        };
        if self.is_rivals(&node.node) && is_young(node) {
            console::note(format!("another `run` has {id}; waiting up to {STALE} to see whether it is alive"));
        }
        loop {
            let is_rivals = self.is_rivals(&node.node);
            if is_rivals && (node.node.heartbeat != found || node.node.deleting) {
                bail!(Rival(id));
            }
            if is_rivals && is_young(node) {
                sleep(PAUSE).await;
            } else if self.write(node).await? {
                return Ok(());
            }
            match reread(node).await? {
                Some(now) => *node = now,
                None if is_rivals => bail!(Rival(id)),
                None => return Ok(()),
            }
        }
    }

    /// Beats for as long as it is polled. It returns only if another job has taken the request over.
    pub async fn keep(&self) -> Rival {
        let mut has_warned = false;
        loop {
            sleep(PAUSE).await;
            while Instant::now() < self.due.get() {
                sleep_until(self.due.get()).await;
            }
            let Some(carrier) = self.carrier.borrow().clone() else { continue };
            let renew = async {
                match reread(&carrier).await? {
                    Some(now) if self.is_rivals(&now.node) => return Ok(Err(Rival(now.node.id))),
                    // A hold, or a `request` of the same ID, has taken the heartbeat off.
                    Some(now) if now.node.heartbeat.is_none() || self.is_anothers_job(&now.node) => {
                        self.due.set(Instant::now() + HEARTBEAT_EVERY.into());
                    }
                    Some(mut now) => _ = self.write(&mut now).await?,
                    None => {}
                }
                Answer::Ok(Ok(()))
            };
            match renew.await {
                Ok(Err(rival)) => return rival,
                Err(error) if !std::mem::replace(&mut has_warned, true) => {
                    console::warn(format!("cannot renew the request: {error}"));
                }
                _ => {}
            }
        }
    }

    /// Writes a beat, unless the node has changed since it was read. Until one is written, the next stays due.
    async fn write(&self, node: &mut Handle) -> Answer<bool> {
        let (was_due, beat) = (self.due.get(), self.beat(node.cluster()));
        let next_due = self.due.replace(was_due);
        let patch = json!({"metadata": {"resourceVersion": node.node.version, "annotations": {keys::HEARTBEAT: beat}}});
        match node.patch(patch).await {
            Err(error) if matches!(error.code(), Some(404 | 409)) => Ok(false),
            written => written.map(|()| self.due.set(next_due)).map(|()| true),
        }
    }
}

async fn reread(node: &Handle) -> Answer<Option<Handle>> {
    let object = node.cluster().get_if_any(&node.url()).await?;
    Ok(object.filter(|it| it.uid() == node.node.uid).map(|it| node.source.handle(it)))
}

/// Takes the heartbeat off those of the nodes that have one.
pub async fn stop(nodes: impl IntoIterator<Item = Handle>) -> Answer<()> {
    let stop = async |mut node: Handle| match node.annotate(json!({keys::HEARTBEAT: Value::Null})).await {
        Err(error) if error.is_not_found() => Ok(()),
        answer => answer,
    };
    crate::nodes::try_concurrently(nodes.into_iter().filter(|it| it.node.heartbeat.is_some()).map(stop)).await.map(drop)
}
