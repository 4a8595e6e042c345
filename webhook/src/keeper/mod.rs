//! Runs the plan, again and again, for as long as this replica is the keeper.

mod cluster;
mod furnish;
mod pools;
mod report;
mod sandboxes;
mod vms;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use nodepool::{
    ask,
    catalog::{Offer, Policy},
    keeper::{self, Action, Chore, Ledger, Outcome, Step},
    kinds::{Kind, pod},
    names,
    node::{Node, Tenure},
    snapshot::Snapshot,
};
use serde_json::json;
use tokio::{sync::Semaphore, task::JoinSet, time::sleep};

use crate::{
    Replica,
    api::{Api, Error, Path, Result, Tolerate},
    election::Term,
};

/// Leases end and retries fall due without any event.
const TICK: Duration = Duration::from_millis(500);
/// What planning for some hundred nodes takes.
const SLOW_PLAN: Duration = Duration::from_micros(200);
/// About what a write takes, so a lone request waits no longer for it.
const BATCH: Duration = Duration::from_millis(5);
const MOUNTS_CHECKED: usize = 32;
/// Calls in flight. Gates have their own share, so that slow chores cannot hold them up.
static WRITES: Semaphore = Semaphore::const_new(24);
static CHORES: Semaphore = Semaphore::const_new(24);
static TENDING: Semaphore = Semaphore::const_new(8);

/// What carrying out one action needs.
struct Hands {
    replica: Arc<Replica>,
    epoch: String,
    /// As it is now, but for the workloads: each action carries the node as it was planned.
    world: Snapshot,
}

pub async fn run(replica: &Arc<Replica>, term: &Term) {
    let caches = &replica.caches;
    caches.refresh().await;
    let mut ledger = Ledger::new(&term.epoch, &caches.snapshot(), Timestamp::now());
    // Dropped with this future, which stops every action that has not been sent yet.
    let mut running = JoinSet::new();
    let mut finished = Vec::new();
    loop {
        let (snapshot, now, began) = (caches.snapshot(), Timestamp::now(), Instant::now());
        finished.extend(std::iter::from_fn(|| running.try_join_next()));
        for (receipt, outcome) in finished.drain(..).flatten() {
            ledger.finish(&receipt, outcome, &snapshot, now);
        }
        ledger.observe(&snapshot, now);
        // A stale cache would not show heartbeats, and every job would look dead.
        let actions = if caches.problem().is_none() { keeper::plan(&snapshot, &ledger, now) } else { Vec::new() };
        // After the snapshot: whatever it shows existed within our term, so the next keeper's list has it and fences it.
        if !term.is_current() {
            return;
        }
        for action in actions {
            let receipt = ledger.begin(&action, &snapshot, now);
            let mut world = Snapshot::default();
            (world.catalog, world.namespaces) = (Arc::clone(&snapshot.catalog), Arc::clone(&snapshot.namespaces));
            let hands = Hands { replica: Arc::clone(replica), epoch: term.epoch.clone(), world };
            running.spawn(async move { (receipt, hands.carry_out(&action).await) });
        }
        drop(snapshot);
        let spent = began.elapsed();
        replica.metrics.plan_seconds.observe(spent.as_secs_f64());
        if spent > SLOW_PLAN {
            // A large cluster's events are taken in batches, with at most a third of one core.
            sleep(BATCH.max(spent * 2)).await;
        }
        tokio::select! {
            () = caches.changed.notified() => {}
            Some(done) = running.join_next() => finished.push(done),
            () = sleep(TICK) => {}
        }
    }
}

impl Hands {
    fn api(&self) -> &Api {
        &self.replica.api
    }

    async fn carry_out(&self, action: &Action) -> Outcome {
        let turn = match action {
            Action::Write(..) => &WRITES,
            Action::Chore(_, Chore::Tend) => &TENDING,
            _ => &CHORES,
        };
        let _turn = turn.acquire().await;
        // Boxed, so that the thousands of actions that may wait their turn take little memory.
        let outcome = Box::pin(self.perform(action)).await.unwrap_or_else(Outcome::from);
        self.report(action, &outcome);
        outcome
    }

    async fn perform(&self, action: &Action) -> Result<Outcome> {
        match action {
            Action::Write(entry, step) => self.write(&entry.node, step).await,
            Action::Chore(entry, chore) => self.do_chore(&entry.node, *chore).await.map(|()| Outcome::Done),
            Action::Stock { pool, label, id } => self.stock(pool, label, id).await.map(|()| Outcome::Done),
            Action::Pool(name, step) => self.pool_step(name, step).await.map(|()| Outcome::Done),
            Action::QuotaStatus(name, status) => self.write_quota_status(name, status).await.map(|()| Outcome::Done),
            Action::Sweep(namespace) => self.sweep(namespace).await.map(|()| Outcome::Done),
        }
    }

    async fn do_chore(&self, node: &Node, chore: Chore) -> Result<()> {
        match chore {
            Chore::Furnish => self.furnish(node).await,
            Chore::Tend if node.kind() == Kind::Vm => self.tend_vm(node).await,
            Chore::Tend => self.tend(node).await,
            Chore::Dismantle => self.dismantle(node).await,
            Chore::CheckMounts => self.check_mounts(node).await,
        }
    }

    async fn check_mounts(&self, node: &Node) -> Result<()> {
        let (api, namespace) = (self.api(), node.work_namespace());
        let pod = api.get(&Path::core("Pod", &namespace, &node.id)).await.or_absent()?.unwrap_or_default();
        // A volume's source is not validated as a name, and must not become another path.
        let wanted = pod::mounted_objects(&pod).filter(|(_, name)| name.split('.').all(names::is_dns_label));
        for (kind, name) in wanted.take(MOUNTS_CHECKED).collect::<Vec<_>>() {
            if api.get(&Path::core(kind, &namespace, name)).await.or_absent()?.is_none() {
                return Err(Error::Hopeless(format!(
                    "a volume needs the {kind} {name:?}, which is not in the namespace {namespace}; create it"
                )));
            }
        }
        Ok(())
    }

    /// `Conflict` tells the ledger that the node's version has moved on, so only the write itself may return it.
    async fn write(&self, node: &Node, step: &Step) -> Result<Outcome> {
        let mut patch = keeper::patch(&self.world.catalog, node, step, &self.epoch, Timestamp::now());
        if node.kind() == Kind::Vm && node.tenure != Tenure::Plain {
            match (step, &mut patch) {
                (Step::Open, _) => self.seed(node).await?,
                (Step::MarkReady, Some(patch)) => self.welcome(node, patch).await?,
                _ => {}
            }
        }
        let (api, path) = (self.api(), Path::node(node));
        let written = match (step, &patch) {
            (Step::Delete(_), _) => {
                api.delete_if(&path, &json!({"uid": node.uid, "resourceVersion": node.version})).await
            }
            (_, Some(patch)) if node.kind() == Kind::Pod => api.merge_lists(&path, patch).await,
            (_, Some(patch)) => api.merge(&path, patch).await,
            (_, None) => Err(Error::not_yet("its pool or its label has gone")),
        };
        match written {
            Err(Error::Conflict(_) | Error::NotFound(_)) => Ok(Outcome::Conflict),
            other => other.map(|_| Outcome::Done),
        }
    }

    async fn stock(&self, pool: &str, label: &str, id: &str) -> Result<()> {
        let found =
            self.world.catalog.pool(pool).and_then(|policy| Some((policy.pool.namespace(), policy.offer(label)?)));
        let Some((namespace, offer)) = found else { return Ok(()) };
        self.api().create(&ask::bare(&offer.label, namespace, id)).await.map(drop)
    }

    /// The pool and the label of a node.
    fn offer(&self, node: &Node) -> Result<(&Policy, &Offer)> {
        let policy = self.world.catalog.pool_in(&node.namespace);
        let found = policy.and_then(|policy| Some((policy, policy.offer(node.label.as_deref()?)?)));
        found.ok_or_else(|| Error::Hopeless("its label is no longer on offer".into()))
    }
}

/// Repeats a call for a moment while it is forbidden: a binding that we just made may not have reached the authorizer.
async fn once_bound<F: Future<Output = Result>>(call: impl Fn() -> F) -> Result {
    for millis in [2, 5, 10, 30, 100, 300] {
        match call().await {
            Err(Error::Refused { code: 403, .. }) => sleep(Duration::from_millis(millis)).await,
            other => return other,
        }
    }
    call().await
}
