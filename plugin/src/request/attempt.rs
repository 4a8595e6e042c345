//! One try in one pool: create the nodes, watch them, keep their heartbeat going, and give them up.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet},
    future::pending,
    pin::pin,
    time::Duration,
};

use anyhow::{Result, bail};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use nodepool::api::{Kind, Label};
use nodepool::node::{FailureKind, HEARTBEAT_EVERY};
use nodepool::provision::ask::{Ask, selector};
use nodepool::raw::keys;
use nodepool::values::names;
use serde_json::{Value, json};
use tokio::time::{Instant, interval_at, sleep, sleep_until, timeout, timeout_at};

use super::{
    Order,
    candidates::Candidate,
    verdict::{self, Goal, Verdict},
};
use crate::cluster::{Answer, ApiError, Update, Url, wording};
use crate::console::{self, Progress};
use crate::exit::{DENIED, Exit, LAUNCH_FAILED, TIMED_OUT};
use crate::nodes::{CONCURRENCY, Handle, Source, no_access};
use crate::signals::Signals;

/// How long an index may have no node before the request counts as deleted, and not as amid a hand-over.
const LOST_AFTER: Duration = Duration::from_secs(3);
/// How long creates that are under way get to finish, once the request is given up.
const LANDING: Duration = Duration::from_secs(5);
/// Pauses before repeating a write that got no clear answer. They outlast a webhook replica's restart.
const WRITE_PAUSES: [Duration; 3] = [Duration::from_millis(200), Duration::from_secs(1), Duration::from_secs(3)];

/// Why this pool did not serve; another may.
pub enum Setback {
    Failed(FailureKind, String),
    Refused(Exit),
    Broken(ApiError),
}

/// A request's nodes in one pool, from their creation to their release.
pub struct Attempt {
    order: Order,
    labels: Vec<Label>,
    sources: BTreeMap<Kind, Source>,
    problem: Option<String>,
    holder: Option<String>,
    /// By UID.
    known: BTreeMap<String, Handle>,
    /// UIDs of nodes that were in use before this attempt, and so outlive its failure.
    inherited: BTreeSet<String>,
    /// Whether anything may have been stored.
    has_written: bool,
}

/// Runs `work`, unless the deadline comes first.
pub async fn by<T>(deadline: Option<Instant>, work: impl Future<Output = Result<T>>) -> Result<T> {
    let Some(deadline) = deadline else { return work.await };
    timeout_at(deadline, work).await.map_err(|_| Exit::new(TIMED_OUT, "timed out; allow more with --timeout"))?
}

impl Attempt {
    pub(super) fn new(candidate: &Candidate, order: &Order) -> Self {
        let source = |kind| (kind, Source { cluster: candidate.cluster.clone(), pool: candidate.pool.clone(), kind });
        let adopted = || candidate.adopted.iter();
        Self {
            order: order.clone(),
            labels: candidate.labels.clone(),
            sources: candidate.labels.iter().map(|label| source(label.node_type().kind())).collect(),
            problem: candidate.problem().map(str::to_owned),
            holder: adopted().find_map(|it| it.node.holder().map(str::to_owned)),
            known: adopted().map(|it| (it.node.uid.clone(), it.clone())).collect(),
            inherited: adopted().filter(|it| verdict::is_served(&it.node)).map(|it| it.node.uid.clone()).collect(),
            has_written: !candidate.adopted.is_empty(),
        }
    }

    /// The request's nodes, in the order asked.
    pub fn nodes(&self) -> Vec<Handle> {
        let mut nodes: Vec<_> = self.known.values().filter(|it| verdict::is_current(&it.node)).cloned().collect();
        nodes.sort_by_key(|it| it.node.index());
        nodes
    }

    pub(super) async fn pursue(&mut self, signals: &mut Signals) -> Result<Result<(), Setback>> {
        let is_fresh = self.known.is_empty();
        if let Err(error) = self.create_unless_stopped(signals).await? {
            return Ok(Err(self.setback(error)));
        }
        if let Some(unleased) = self.known.values().find(|it| it.node.holder().is_none()) {
            unleased.release().await?;
            bail!(
                "pool {:?} did not lease the node; ask an admin to run `kubectl nodepool doctor`",
                unleased.pool().name()
            );
        }
        if self.order.goal == Goal::Created && !self.order.ask.no_queue {
            return Ok(Ok(()));
        }
        signals.unless_stopped(self.watch(is_fresh)).await
    }

    /// Once stopped it still waits a while: a create that landed after the withdrawal would be left to lapse.
    async fn create_unless_stopped(&mut self, signals: &mut Signals) -> Result<Answer<()>> {
        let deadline = self.order.deadline;
        let mut creating = pin!(self.create_missing());
        let outcome = signals.unless_stopped(by(deadline, async { Ok(creating.as_mut().await) })).await;
        if outcome.is_err() {
            let _ = timeout(LANDING, creating).await;
        }
        outcome
    }

    async fn create_missing(&mut self) -> Answer<()> {
        let taken: BTreeSet<_> = self.known.values().filter_map(|it| it.node.index()).collect();
        let heartbeat = (self.order.goal == Goal::Usable).then(|| Timestamp::now().to_string());
        let wanted = (0..).zip(&self.labels).filter(|(index, _)| !taken.contains(index));
        let objects = wanted.filter_map(|(index, label)| {
            let source = self.sources.get(&label.node_type().kind())?.clone();
            let ask = Ask { index, heartbeat: heartbeat.clone(), ..self.order.ask.clone() };
            let object = ask.object(label, source.pool.namespace(), &names::node_id(&label.name, rand::random()));
            Some((source, object))
        });
        let objects: Vec<_> = objects.collect();
        self.has_written = true;
        let failure = OnceCell::new();
        let creations = stream::iter(objects).take_while(|_| std::future::ready(failure.get().is_none()));
        let mut answers =
            creations.map(async |(source, object)| create(&source, &object).await).buffer_unordered(CONCURRENCY);
        while let Some(answer) = answers.next().await {
            match answer {
                Ok(handle) => {
                    self.holder = handle.node.holder().map(str::to_owned);
                    self.known.insert(handle.node.uid.clone(), handle);
                }
                Err(error) => drop(failure.set(error)),
            }
        }
        drop(answers);
        self.has_written = !self.known.is_empty() || failure.get().is_some_and(ApiError::is_passing);
        failure.into_inner().map_or(Ok(()), Err)
    }

    fn setback(&self, error: ApiError) -> Setback {
        let text = error.to_string();
        match error.code() {
            _ if error.is_no_room() => Setback::Failed(FailureKind::NoRoom, text),
            _ if error.is_create_unauthorized() => {
                Setback::Refused(no_access(self.sources.values().take(1).map(|it| it.pool.name())))
            }
            Some(403) if wording::is_over_resource_quota(&text) => {
                Setback::Refused(Exit::new(DENIED, self.explain_quota(text)))
            }
            Some(400 | 403 | 413 | 422) => Setback::Refused(Exit::new(DENIED, text)),
            Some(404) => {
                let fallback = format!("the cluster does not serve this kind of node; a VM needs KubeVirt ({text})");
                Setback::Refused(Exit::new(LAUNCH_FAILED, self.problem.clone().unwrap_or(fallback)))
            }
            _ => Setback::Broken(error),
        }
    }

    /// Kubernetes' own ResourceQuota counts a pod from its creation, whether it is idle, gated or about to be replaced.
    fn explain_quota(&self, refusal: String) -> String {
        let Some(pool) = self.sources.values().map(|source| &source.pool).next() else { return refusal };
        let warm: u32 = pool.spec.labels.iter().map(|label| label.min_ready).sum();
        format!(
            "{refusal}\nThat is a ResourceQuota of the namespace {}. It also counts queued pods and the pool's warm ones \
             (minReady adds up to {warm}), and a request needs room for a pod of its own even to get a warm one. Ask an \
             admin to raise it, or to lower minReady.",
            pool.namespace()
        )
    }

    async fn watch(&mut self, is_fresh: bool) -> Result<Result<(), Setback>> {
        let watches = self.sources.values().cloned().map(|source| {
            // Going on from the first write spares a list. An adopted node's version may be too old to go on from.
            let versions = self
                .known
                .values()
                .filter(|it| it.source.kind == source.kind)
                .map(|it| it.node.version.parse::<u64>().ok());
            let first = versions.min().flatten().filter(|_| is_fresh).map(|version| version.to_string());
            source
                .cluster
                .watch(source.url().labelled(selector(&self.order.ask.request_id)), first)
                .map_ok(move |change| (source.clone(), change))
                .boxed()
        });
        let mut changes = stream::select_all(watches);
        let every = Duration::from(HEARTBEAT_EVERY);
        // An adopted request's last beat may be nearly too long ago.
        let mut beats = interval_at(Instant::now() + if is_fresh { every } else { Duration::ZERO }, every);
        let (mut progress, mut lost_at) = (Progress::default(), None);
        loop {
            let nodes: Vec<_> = self.known.values().map(|it| &it.node).collect();
            let verdict = verdict::judge(&nodes, self.order.ask.size, self.order.goal);
            lost_at = (verdict == Verdict::Lost).then(|| lost_at.unwrap_or(Instant::now() + LOST_AFTER));
            let status = match verdict {
                Verdict::Done => return Ok(Ok(())),
                Verdict::Failed(kind, cause) => return Ok(Err(Setback::Failed(kind, cause))),
                Verdict::Lost => "a node of the request was deleted".into(),
                Verdict::Queued(reason) => {
                    progress.log(&reason);
                    reason
                }
                Verdict::Building(step) => {
                    progress.show(&step);
                    step
                }
            };
            tokio::select! {
                Some(change) = changes.next() => match change {
                    Ok((source, change)) => self.take_in(&source, change),
                    Err(error) => return Ok(Err(Setback::Broken(error))),
                },
                _ = beats.tick(), if self.order.goal == Goal::Usable => self.beat().await,
                () = at(lost_at) => bail!(Exit::new(LAUNCH_FAILED, "the request was deleted while it waited")),
                () = at(self.order.deadline) => bail!(Exit::new(TIMED_OUT, format!("timed out ({status}); allow more with --timeout"))),
            }
        }
    }

    fn take_in(&mut self, source: &Source, change: Update) {
        let objects = match change {
            Update::Put(object) => vec![object],
            Update::Reset(objects) => {
                self.known.retain(|_, it| it.source.kind != source.kind);
                objects
            }
            Update::Gone(object) => {
                self.known.remove(&source.handle(object).node.uid);
                Vec::new()
            }
        };
        let own =
            objects.into_iter().map(|it| source.handle(it)).filter(|it| it.node.holder() == self.holder.as_deref());
        self.known.extend(own.map(|it| (it.node.uid.clone(), it)));
    }

    async fn beat(&self) {
        if let Err(error) = set_heartbeat(self.nodes(), Timestamp::now().to_string().into()).await {
            console::warn(format!("cannot renew the request: {error}"));
        }
    }

    /// Runs `work`, and shows the keeper meanwhile that the job is alive.
    pub async fn while_beating<T>(&self, work: impl Future<Output = T>) -> T {
        let beating = async {
            loop {
                // The watch may have ended just before a beat was due, so the first comes early.
                sleep(Duration::from(HEARTBEAT_EVERY) / 2).await;
                self.beat().await;
                sleep(Duration::from(HEARTBEAT_EVERY) / 2).await;
            }
        };
        tokio::select! {
            outcome = work => outcome,
            never = beating => never,
        }
    }

    /// Lets the nodes outlive this process.
    pub async fn stop_heartbeat(&self) -> Answer<()> {
        set_heartbeat(self.nodes().into_iter().filter(|it| it.node.heartbeat.is_some()).collect(), Value::Null).await
    }

    /// Gives up what this attempt made or adopted, but not what was in use before it.
    pub async fn withdraw(&self) -> Result<()> {
        self.release_except(&self.inherited).await.map(drop)
    }

    /// Releases the whole request. Returns the nodes that stay because they are on hold.
    pub async fn release(&self) -> Result<Vec<Handle>> {
        self.release_except(&BTreeSet::new()).await
    }

    /// Lists until nothing is left, since the keeper may hand a warm node over at the very moment.
    async fn release_except(&self, spared: &BTreeSet<String>) -> Result<Vec<Handle>> {
        let mut gone = spared.clone();
        if !self.has_written {
            return Ok(Vec::new());
        }
        loop {
            let mut left = Vec::new();
            for source in self.sources.values() {
                let holder = match &self.holder {
                    Some(holder) => holder,
                    None => &source.cluster.whoami().await?.username,
                };
                let listed = persistently(async || source.list(&selector(&self.order.ask.request_id)).await).await?;
                left.extend(listed.into_iter().filter(|it| it.node.holder() == Some(holder) && !it.node.deleting));
            }
            let (held, mut free): (Vec<_>, Vec<_>) = left.into_iter().partition(|it| it.node.hold.is_some());
            free.retain(|it| gone.insert(it.node.uid.clone()));
            if free.is_empty() {
                set_heartbeat(held.iter().filter(|it| it.node.heartbeat.is_some()).cloned().collect(), Value::Null)
                    .await?;
                return Ok(held);
            }
            let release = async |handle: Handle| persistently(async || handle.release().await).await;
            stream::iter(free).map(release).buffer_unordered(CONCURRENCY).try_collect::<()>().await?;
        }
    }
}

async fn at(moment: Option<Instant>) {
    match moment {
        Some(moment) => sleep_until(moment).await,
        None => pending().await,
    }
}

async fn persistently<T>(call: impl AsyncFn() -> Answer<T>) -> Answer<T> {
    for pause in WRITE_PAUSES {
        match call().await {
            Err(error) if error.is_passing() => sleep(pause).await,
            answer => return answer,
        }
    }
    call().await
}

/// The name is random, so if it is taken, an earlier try of ours got through.
async fn create(source: &Source, object: &Value) -> Answer<Handle> {
    let stored = match persistently(async || source.cluster.create(&source.url(), object).await).await {
        Err(error) if error.code() == Some(409) => source.cluster.get(&Url::object(object)).await?,
        answer => answer?,
    };
    Ok(source.handle(stored))
}

async fn set_heartbeat(handles: Vec<Handle>, value: Value) -> Answer<()> {
    let annotate = async |handle: &Handle| handle.clone().annotate(json!({keys::HEARTBEAT: value})).await;
    let set = async |handle: Handle| match persistently(async || annotate(&handle).await).await {
        Err(error) if error.is_not_found() => Ok(()),
        answer => answer,
    };
    stream::iter(handles).map(set).buffer_unordered(CONCURRENCY).try_collect().await
}
