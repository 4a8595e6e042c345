//! One try in one pool: create the nodes, watch them, keep their heartbeat going, and give them up.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet},
    future::pending,
    pin::pin,
    rc::Rc,
    time::Duration,
};

use anyhow::{Result, bail};
use futures::{StreamExt, TryStreamExt, stream};
use nodepool::api::{Kind, Label};
use nodepool::node::{FailureKind, State};
use nodepool::provision::ask::{Ask, selector};
use nodepool::values::names;
use serde_json::Value;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use super::{
    Order, RETRY_PAUSE,
    candidates::Candidate,
    pulse::{self, Rival},
    verdict::{self, Goal, Verdict},
};
use crate::cluster::{Answer, ApiError, Update, Url, wording};
use crate::console::Progress;
use crate::exit::{DENIED, Exit, LAUNCH_FAILED, TIMED_OUT};
use crate::nodes::{CONCURRENCY, Handle, Source, no_access, try_concurrently};
use crate::signals::Signals;

/// How long an index may have no node before the request counts as deleted, and not as amid a hand-over.
const LOST_AFTER: Duration = Duration::from_secs(3);
/// How long creates that are under way get to finish, once the request is given up.
const LANDING: Duration = Duration::from_secs(5);
/// How long the keeper gets to mark a node as ready, where that write also takes its heartbeat off.
const MARKING: Duration = Duration::from_secs(1);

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
        let pulse = Rc::clone(&self.order.pulse);
        let outcome = tokio::select! {
            outcome = Box::pin(self.reach_goal(signals)) => outcome,
            rival = pulse.keep() => Err(rival.into()),
        };
        // What a rival has is not ours to withdraw.
        self.has_written &= !outcome.as_ref().is_err_and(anyhow::Error::is::<Rival>);
        outcome
    }

    /// Takes over the heartbeat of an earlier request of the same ID.
    async fn adopt(&mut self) -> Result<()> {
        let nodes = self.known.values().filter(|it| !it.node.deleting && it.node.hold.is_none()).cloned();
        let (firsts, others): (Vec<_>, Vec<_>) = nodes.partition(|it| it.node.index() == Some(0));
        for mut first in firsts {
            self.order.pulse.claim(&mut first).await?;
            self.note(first);
        }
        // 0.1.0 gives each node a heartbeat of its own.
        Ok(pulse::stop(others).await?)
    }

    fn note(&mut self, handle: Handle) {
        if handle.node.index() == Some(0) && !handle.node.deleting && !self.order.pulse.is_rivals(&handle.node) {
            let has_better =
                handle.node.gated && self.nodes().iter().any(|it| it.node.index() == Some(0) && !it.node.gated);
            if !has_better {
                self.order.pulse.carry_on(&handle);
            }
        }
        self.known.insert(handle.node.uid.clone(), handle);
    }

    /// Fails if the request's first place is served or waited for by another job alone.
    fn ensure_ours<'a>(&self, nodes: impl IntoIterator<Item = &'a Handle>) -> Result<(), Rival> {
        let firsts = nodes.into_iter().map(|it| &it.node).filter(|it| it.index() == Some(0) && !it.deleting);
        let (rivals, ours): (Vec<_>, Vec<_>) = firsts.partition(|it| self.order.pulse.is_rivals(it));
        let rival = rivals.iter().find(|it| ours.is_empty() || !it.gated);
        rival.map_or(Ok(()), |it| Err(Rival(it.id.clone())))
    }

    async fn reach_goal(&mut self, signals: &mut Signals) -> Result<Result<(), Setback>> {
        let is_fresh = self.known.is_empty();
        if self.order.goal == Goal::Usable {
            signals.unless_stopped(by(self.order.deadline, Box::pin(self.adopt()))).await?;
        }
        if let Err(error) = self.create_unless_stopped(signals).await? {
            return Ok(Err(self.setback(error)));
        }
        self.order.follower.placed.notify_one();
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
        let (deadline, objects) = (self.order.deadline, self.missing()?);
        let mut creating = pin!(self.create(objects));
        let outcome = signals.unless_stopped(by(deadline, async { Ok(creating.as_mut().await) })).await;
        if outcome.is_err() {
            let _ = timeout(LANDING, creating).await;
        }
        outcome
    }

    /// The objects of the places that have no node.
    fn missing(&self) -> Result<Vec<(Source, Value)>> {
        let Order { ask, goal, changes, changed_nodes, pulse, .. } = &self.order;
        let taken: BTreeSet<_> = self.known.values().filter_map(|it| it.node.index()).collect();
        let wanted = (0..).zip(&self.labels).filter(|(index, _)| !taken.contains(index));
        let objects = wanted.filter_map(|(index, label)| {
            let source = self.sources.get(&label.node_type().kind())?.clone();
            let heartbeat = (index == 0 && *goal == Goal::Usable).then(|| pulse.beat(&source.cluster));
            let id = names::node_id(&label.name, rand::random());
            let object = Ask { index, heartbeat, ..ask.clone() }.object(label, source.pool.namespace(), &id);
            let object = if index < *changed_nodes { changes.apply(&source.pool, label, object) } else { Ok(object) };
            Some(object.map(|object| (source, object)).map_err(anyhow::Error::msg))
        });
        objects.collect()
    }

    async fn create(&mut self, objects: Vec<(Source, Value)>) -> Answer<()> {
        self.has_written = true;
        let failure = OnceCell::new();
        let creations = stream::iter(objects).take_while(|_| std::future::ready(failure.get().is_none()));
        let mut answers =
            creations.map(async |(source, object)| create(&source, &object).await).buffer_unordered(CONCURRENCY);
        while let Some(answer) = answers.next().await {
            match answer {
                Ok(handle) => {
                    self.holder = handle.node.holder().map(str::to_owned);
                    self.note(handle);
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
        let (mut progress, mut lost_at, mut marked_by) = (Progress::default(), None, None);
        loop {
            self.ensure_ours(self.known.values())?;
            let nodes: Vec<_> = self.known.values().map(|it| &it.node).collect();
            let verdict = verdict::judge(&nodes, self.order.ask.size, self.order.goal);
            lost_at = (verdict == Verdict::Lost).then(|| lost_at.unwrap_or(Instant::now() + LOST_AFTER));
            let awaits_mark = verdict == Verdict::Done && self.awaits_mark();
            marked_by = awaits_mark.then(|| marked_by.unwrap_or(Instant::now() + MARKING));
            let status = match verdict {
                Verdict::Done if awaits_mark => "waiting for the keeper".into(),
                Verdict::Done => return Ok(Ok(())),
                Verdict::Failed(kind, cause) => return Ok(Err(Setback::Failed(kind, cause))),
                Verdict::Lost => "a node of the request was deleted".into(),
                Verdict::Queued(reason) => {
                    progress.log(&format!("{}{reason}", self.order.follower.preface));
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
                () = at(marked_by) => return Ok(Ok(())),
                () = at(lost_at) => {
                    // The keeper deletes a node whose place another of the same request has taken. That one may be
                    // older than the watch: a rival's, or what a create got whose answer was lost.
                    let mut listed = self.listed().await?;
                    self.ensure_ours(&listed)?;
                    listed.retain(|it| !self.known.contains_key(&it.node.uid));
                    if listed.is_empty() {
                        bail!(Exit::new(LAUNCH_FAILED, "the request was deleted while it waited"));
                    }
                    for handle in listed {
                        self.note(handle);
                    }
                }
                () = at(self.order.deadline) => bail!(Exit::new(TIMED_OUT, format!("timed out ({status}); allow more with --timeout"))),
            }
        }
    }

    fn awaits_mark(&self) -> bool {
        self.known.values().any(|it| it.node.ready_at.is_none() && it.node.is_served_at_once(it.cluster().now()))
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
        for handle in objects.into_iter().map(|it| source.handle(it)) {
            if handle.node.holder() == self.holder.as_deref() {
                self.note(handle);
            }
        }
    }

    /// Runs `work`, and shows the keeper meanwhile that the job is alive. It fails if another job takes the request over.
    pub async fn while_beating<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            outcome = work => outcome,
            rival = self.order.pulse.keep() => Err(rival.into()),
        }
    }

    /// Lets the nodes outlive this process.
    pub async fn stop_heartbeat(&self) -> Answer<()> {
        pulse::stop(self.nodes()).await
    }

    /// Gives up what this attempt made or adopted, but not what was in use before it.
    pub async fn withdraw(&self) -> Result<()> {
        self.release_except(&self.inherited).await.map(drop)
    }

    /// Releases the whole request. Returns the nodes that stay because they are on hold.
    pub async fn release(&self) -> Result<Vec<Handle>> {
        // A lone node that is as it was last seen has no hold and no rival, and no hand-over is under way.
        if let [only] = &self.known.values().filter(|it| !it.node.deleting).collect::<Vec<_>>()[..]
            && only.node.state() == State::InUse
            && only.release_if_unchanged().await?
        {
            return Ok(Vec::new());
        }
        self.release_except(&BTreeSet::new()).await
    }

    /// Lists until nothing is left, since the keeper may hand a warm node over at the very moment.
    async fn release_except(&self, spared: &BTreeSet<String>) -> Result<Vec<Handle>> {
        let mut gone = spared.clone();
        if !self.has_written {
            return Ok(Vec::new());
        }
        loop {
            let left = self.listed().await?;
            if self.ensure_ours(&left).is_err() {
                return Ok(Vec::new());
            }
            let (held, mut free): (Vec<_>, Vec<_>) = left.into_iter().partition(|it| it.node.hold.is_some());
            free.retain(|it| gone.insert(it.node.uid.clone()));
            if free.is_empty() {
                pulse::stop(held.iter().cloned()).await?;
                return Ok(held);
            }
            // The heartbeat goes last, so that the keeper ends the rest if we do not get that far.
            let (first, others): (Vec<_>, Vec<_>) = free.into_iter().partition(|it| it.node.heartbeat.is_some());
            for some in [others, first] {
                try_concurrently(some.iter().map(Handle::release)).await?;
            }
        }
    }

    /// The request's nodes that have not been released, as the API server has them now.
    async fn listed(&self) -> Result<Vec<Handle>> {
        let mut nodes = Vec::new();
        for source in self.sources.values() {
            let holder = match &self.holder {
                Some(holder) => holder,
                None => &source.cluster.whoami().await?.username,
            };
            let listed = source.list(&selector(&self.order.ask.request_id)).await?;
            nodes.extend(listed.into_iter().filter(|it| it.node.holder() == Some(holder) && !it.node.deleting));
        }
        Ok(nodes)
    }
}

async fn at(moment: Option<Instant>) {
    match moment {
        Some(moment) => sleep_until(moment).await,
        None => pending().await,
    }
}

/// The name is random, so if it is taken, an earlier try of ours got through. A hand-over may delete that one at any time.
async fn create(source: &Source, object: &Value) -> Answer<Handle> {
    loop {
        let stored = match source.cluster.create(&source.url(), object).await {
            Err(error) if error.code() == Some(409) => source.cluster.get_if_any(&Url::object(object)).await?,
            answer => Some(answer?),
        };
        if let Some(stored) = stored {
            return Ok(source.handle(stored));
        }
        sleep(RETRY_PAUSE).await;
    }
}
