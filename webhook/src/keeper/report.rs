//! Tells what the keeper did: in its log, in metrics, and as Events on nodes.

use std::sync::Arc;

use jiff::Timestamp;
use nodepool::{
    keeper::{Action, Event, Outcome, Step, Why},
    node::{FailureKind, Node},
    snapshot::Entry,
};
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tracing::{debug, info, warn};

use super::Hands;

/// Events are a courtesy. Few are sent at once, and past a backlog they are dropped.
static SENDING: Semaphore = Semaphore::const_new(2);
static BACKLOG: Semaphore = Semaphore::const_new(2000);

impl Hands {
    pub(super) fn report(&self, action: &Action, outcome: &Outcome) {
        let (word, cause) = match outcome {
            Outcome::Done => ("done", None),
            Outcome::Conflict => ("conflict", None),
            Outcome::Refused(cause) | Outcome::Hopeless(cause) => ("refused", Some(cause)),
            Outcome::Unknown(cause) => ("unknown", Some(cause)),
        };
        self.replica.metrics.actions.get_or_create(&[("outcome", word)]).inc();
        if let Some(cause) = cause {
            warn!(action = name(action), outcome = word, "{cause}");
        } else {
            debug!(action = name(action), outcome = word);
        }
        if let (Action::Write(entry, step), Outcome::Done) = (action, outcome) {
            self.count(entry, step);
            if let Some(event) = step.event(&entry.node) {
                info!(namespace = entry.node.namespace, node = entry.node.id, "{}", event.reason);
                self.post(Arc::clone(entry), event);
            }
        }
    }

    fn count(&self, entry: &Entry, step: &Step) {
        let metrics = &self.replica.metrics;
        let Some(policy) = self.world.catalog.pool_in(&entry.node.namespace) else { return };
        let pool = || ("pool", policy.pool.name().to_owned());
        let launched =
            |result: &str| metrics.launches.get_or_create(&vec![pool(), ("result", result.to_owned())]).inc();
        let let_in = |asker: &Entry| {
            let waited = Timestamp::now().duration_since(asker.seen).as_secs_f64();
            metrics.queue_wait_seconds.get_or_create(&vec![pool()]).observe(waited);
        };
        match step {
            Step::Open => let_in(entry),
            Step::Claim(asker) => {
                let_in(asker);
                metrics.warm_hits.get_or_create(&vec![pool()]).inc();
            }
            Step::MarkReady => _ = launched("ready"),
            Step::Fail(failure) if matches!(failure.kind, FailureKind::Launch | FailureKind::Permanent) => {
                launched("failed");
            }
            Step::Delete(Why::WarmFailed(_)) if entry.node.ready_at.is_none() => _ = launched("failed"),
            _ => {}
        }
    }

    fn post(&self, entry: Arc<Entry>, event: Event) {
        let Ok(place) = BACKLOG.try_acquire() else { return };
        let (replica, now) = (Arc::clone(&self.replica), Timestamp::now());
        tokio::spawn(async move {
            let _turn = (place, SENDING.acquire().await);
            if let Err(error) = Box::pin(replica.api.create(&manifest(&entry.node, &event, now))).await {
                debug!("posting an Event: {error}");
            }
        });
    }
}

fn manifest(node: &Node, event: &Event, now: Timestamp) -> Value {
    let kind = node.kind();
    let stem: String = node.id.chars().take(200).collect();
    json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": format!("{}.{:x}", stem.trim_end_matches(['.', '-']), now.as_nanosecond()), "namespace": node.namespace},
        "involvedObject": {"apiVersion": kind.api_version(), "kind": kind.name(), "namespace": node.namespace, "name": node.id, "uid": node.uid},
        "type": if event.warning { "Warning" } else { "Normal" },
        "reason": event.reason,
        "message": event.message,
        "source": {"component": "nodepool"},
        "firstTimestamp": format!("{now:.0}"),
        "lastTimestamp": format!("{now:.0}"),
        "count": 1,
    })
}

fn name(action: &Action) -> String {
    // The variant's name alone: what it holds may be a whole node.
    let word = |debug: String| debug.split(|c: char| !c.is_alphabetic()).next().unwrap_or_default().to_owned();
    match action {
        Action::Write(entry, step) => {
            format!("{} {}/{}", word(format!("{step:?}")), entry.node.namespace, entry.node.id)
        }
        Action::Chore(entry, chore) => format!("{chore:?} {}/{}", entry.node.namespace, entry.node.id),
        Action::Stock { pool, label, .. } => format!("Stock {pool}/{label}"),
        Action::Pool(name, step) => format!("{} pool {name}", word(format!("{step:?}"))),
        Action::QuotaStatus(name, _) => format!("Status quota {name}"),
        Action::Sweep(namespace) => format!("Sweep {namespace}"),
    }
}
