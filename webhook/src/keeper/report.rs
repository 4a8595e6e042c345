//! Tells what the keeper did: in its log, in metrics, and as Events on nodes.

use std::{collections::HashSet, sync::Arc};

use jiff::Timestamp;
use k8s_openapi::{api::core::v1 as core, apimachinery::pkg::apis::meta::v1::Time};
use nodepool::keeper::{Action, Event, Outcome, Step, Why};
use nodepool::metering;
use nodepool::node::{FailureKind, Node, Tenure};
use nodepool::policy::Tenant;
use nodepool::provision::access;
use nodepool::state::Entry;
use tokio::sync::Semaphore;
use tracing::{debug, info, warn};

use super::Executor;

/// Events are a courtesy. Few are sent at once, and past a backlog they are dropped.
static SENDING: Semaphore = Semaphore::const_new(2);
static BACKLOG: Semaphore = Semaphore::const_new(2000);

/// By namespace and name: the labels of which an Event has told that a node is ready, and none since of a failure.
pub type SoundLabels = Arc<parking_lot::Mutex<HashSet<(String, String)>>>;

impl Executor {
    /// Tells of one finished action.
    pub fn report(&self, action: &Action, outcome: &Outcome) {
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
                self.tell(entry, step, event);
            }
        }
    }

    /// The ordinary course gets no Event, but for what `doctor` needs once a node has gone: how far one that failed had
    /// come, and that its label works again.
    fn tell(&self, entry: &Arc<Entry>, step: &Step, event: Event) {
        let node = &entry.node;
        let label = (node.namespace.clone(), node.label.clone().unwrap_or_default());
        if step.is_failure() {
            self.sound.lock().remove(&label);
            for (earlier, at) in [(Step::Open, node.started), (Step::MarkReady, node.ready_at)] {
                if let Some((event, at)) = earlier.event(node).zip(at) {
                    self.post(Arc::clone(entry), event, None, at);
                }
            }
        }
        let is_recovery = matches!(step, Step::MarkReady) && self.sound.lock().insert(label);
        if is_recovery || !step.is_ordinary(node) {
            let action = if let Step::Delete(why) = step { Some(why.action()) } else { None };
            self.post(Arc::clone(entry), event, action, Timestamp::now());
        }
    }

    fn count(&self, entry: &Entry, step: &Step) {
        let metrics = &self.replica.metrics;
        let Some(policy) = self.catalog.pool_in(&entry.node.namespace) else { return };
        let pool = || ("pool", policy.pool.name().to_owned());
        let launched =
            |result: &str| metrics.launches.get_or_create(&vec![pool(), ("result", result.to_owned())]).inc();
        let let_in = |asker: &Entry| {
            let waited = Timestamp::now().duration_since(asker.seen).as_secs_f64();
            metrics.queue_wait_seconds.get_or_create(&vec![pool()]).observe(waited);
            if asker.node.tenure != Tenure::Warm {
                let tenant = metering::public_name(&Tenant::of(&self.catalog, &policy.pool, &asker.node));
                let waits = metrics.tenant_wait_seconds.get_or_create(&vec![pool(), ("tenant", tenant.to_owned())]);
                waits.observe(metering::waited(asker, Timestamp::now()));
            }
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

    fn post(&self, entry: Arc<Entry>, event: Event, action: Option<&'static str>, at: Timestamp) {
        let Ok(place) = BACKLOG.try_acquire() else { return };
        let replica = Arc::clone(&self.replica);
        tokio::spawn(async move {
            let _turn = (place, SENDING.acquire().await);
            if let Err(error) = Box::pin(replica.api.create(&manifest(&entry.node, event, action, at))).await {
                debug!("posting an Event: {error}");
            }
        });
    }
}

fn manifest(node: &Node, event: Event, action: Option<&str>, now: Timestamp) -> core::Event {
    let stem: String = node.id.chars().take(200).collect();
    let name = format!("{}.{:x}", stem.trim_end_matches(['.', '-']), now.as_nanosecond());
    core::Event {
        metadata: access::named(&name, &node.namespace),
        involved_object: core::ObjectReference {
            api_version: Some(node.kind().api_version().into()),
            kind: Some(node.kind().name().into()),
            namespace: Some(node.namespace.clone()),
            name: Some(node.id.clone()),
            uid: Some(node.uid.clone()),
            ..Default::default()
        },
        type_: Some(if event.warning { "Warning" } else { "Normal" }.into()),
        reason: Some(event.reason.into()),
        action: action.map(str::to_owned),
        message: Some(event.message),
        source: Some(core::EventSource { component: Some("nodepool".into()), host: None }),
        first_timestamp: Some(Time(now)),
        last_timestamp: Some(Time(now)),
        count: Some(1),
        ..Default::default()
    }
}

/// An action's name in the log.
fn name(action: &Action) -> String {
    let on = |verb: &str, entry: &Entry| format!("{verb} {}/{}", entry.node.namespace, entry.node.id);
    match action {
        Action::Write(entry, step) => on(step.into(), entry),
        Action::Chore(entry, chore) => on(chore.into(), entry),
        Action::Stock { pool, label, .. } => format!("Stock {pool}/{label}"),
        Action::Pool(name, step) => format!("{} pool {name}", <&str>::from(step)),
        Action::Namespace(name, step) => format!("{} namespace {name}", <&str>::from(step)),
        Action::QuotaStatus(name, _) => format!("Status quota {name}"),
        Action::Sweep(namespace) => format!("Sweep {namespace}"),
    }
}
