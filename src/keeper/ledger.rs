//! One keeper's memory of its own actions, for as long as it is the keeper.
//!
//! A write carries the version that it was planned on. So once the watch shows any other version, the write has either
//! happened or can no longer happen. Until then it is counted as if it had, whatever the API server answered.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

use super::{Action, Chore, PoolStep, Step, Why, writes};
use crate::{
    Span,
    api::Pool,
    kinds::Kind,
    names,
    node::{Node, Tenure},
    snapshot::Snapshot,
};

/// How long a warm node that was created, or may have been, counts while no watch shows it.
const STOCK_UNSEEN: Span = Span(60);
/// A pool is set up again this often, in case someone removed a binding.
const SET_UP_AGAIN: Span = Span::minutes(10);
/// After this many refusals in a row, a node is failed rather than tried for ever.
const PATIENCE: u32 = 7;

/// How an action ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Done,
    /// The object had changed or gone.
    Conflict,
    /// It certainly did not happen. Worth another try later.
    Refused(String),
    /// It timed out, or the connection broke: it may have happened, and may yet.
    Unknown(String),
    /// A chore that cannot succeed.
    Hopeless(String),
}

/// Names an action that has begun.
#[derive(Clone, Debug)]
pub struct Receipt {
    key: Key,
    serial: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Key {
    /// By UID.
    Write(String),
    Chore(String),
    /// By pool and node ID.
    Stock(String, String),
    /// By name.
    Pool(String),
    PoolStatus(String),
    QuotaStatus(String),
    Sweep(String),
}

#[derive(Debug)]
pub(super) struct Pending {
    place: (Kind, String, String),
    version: String,
    serial: u64,
    pub assumed: Option<Node>,
    /// Nothing is on its way that will change the version, so a fence must.
    pub unsure: bool,
    /// An earlier keeper may have a write on its way, and we have not been refused a fence.
    pub inherited: bool,
}

/// The last try at something that is repeated.
#[derive(Debug, Default)]
pub(super) struct Try {
    /// What it was for. Something else may be tried at once.
    pub about: String,
    serial: u64,
    running: bool,
    /// After a success, how long until the same is done again.
    rest: Span,
    not_before: Timestamp,
    failures: u32,
    pub outcome: Option<Outcome>,
}

#[derive(Debug)]
pub(super) struct Stocked {
    pub label: String,
    serial: u64,
    until: Timestamp,
}

/// Why a label's warm nodes do not start.
#[derive(Debug, Default)]
pub(super) struct Setback {
    pub fingerprint: String,
    pub problem: String,
    pub not_before: Timestamp,
    failures: u32,
}

#[derive(Debug)]
pub struct Ledger {
    epoch: String,
    pub(super) elected: Timestamp,
    serial: u64,
    pub(super) pending: HashMap<String, Pending>,
    pub(super) tries: HashMap<Key, Try>,
    /// By pool and node ID.
    pub(super) stocked: HashMap<(String, String), Stocked>,
    /// By pool and label.
    pub(super) setbacks: HashMap<(String, String), Setback>,
}

impl Ledger {
    /// `snapshot` must have been listed after the election was won. `epoch` is unique to this term.
    pub fn new(epoch: &str, snapshot: &Snapshot, now: Timestamp) -> Self {
        let nodes = snapshot
            .catalog
            .pools()
            .flat_map(|policy| snapshot.entries_in(policy.pool.namespace()))
            .map(|entry| &entry.node);
        let open_to_writes = nodes
            .filter(|node| !node.deleting && (node.gated || node.tenure == Tenure::Warm || node.growth().is_some()));
        let pending = open_to_writes.map(|node| {
            let step = if node.gated { Step::Open } else { Step::Grow };
            let pending = Pending {
                assumed: writes::assume(node, &step, now),
                unsure: true,
                inherited: true,
                ..Pending::on(node, 0)
            };
            (node.uid.clone(), pending)
        });
        let (tries, stocked, setbacks) = Default::default();
        Self { epoch: epoch.to_owned(), elected: now, serial: 0, pending: pending.collect(), tries, stocked, setbacks }
    }

    pub fn epoch(&self) -> &str {
        &self.epoch
    }

    /// Forgets what the snapshot has caught up with.
    pub fn observe(&mut self, snapshot: &Snapshot, now: Timestamp) {
        self.pending.retain(|uid, pending| {
            let (kind, namespace, name) = &pending.place;
            snapshot
                .entry(*kind, namespace, name)
                .is_some_and(|entry| entry.node.uid == *uid && entry.node.version == pending.version)
        });
        self.stocked.retain(|(pool, id), stocked| {
            let namespace = snapshot.catalog.pool(pool).map(|policy| policy.pool.namespace());
            now < stocked.until
                && namespace.is_some_and(|namespace| {
                    Kind::ALL.iter().all(|kind| snapshot.entry(*kind, namespace, id).is_none())
                })
        });
        self.tries.retain(|key, last| match key {
            _ if last.running => true,
            Key::Pool(name) => snapshot.catalog.pool(name).is_some(),
            _ => now < Span(if last.failures == 0 { 0 } else { 60 }).after(last.not_before),
        });
        self.setbacks.retain(|(pool, label), setback| {
            snapshot
                .catalog
                .pool(pool)
                .and_then(|policy| policy.offer(label))
                .is_some_and(|offer| offer.fingerprint == setback.fingerprint)
        });
    }

    /// Call this for each action of a plan before the next plan is made.
    pub fn begin(&mut self, action: &Action, snapshot: &Snapshot, now: Timestamp) -> Receipt {
        self.serial += 1;
        let serial = self.serial;
        let (key, about, rest) = action.terms(snapshot);
        match action {
            Action::Write(entry, step) => {
                let node = &entry.node;
                let earlier = self.pending.remove(&node.uid);
                let pending = match earlier.filter(|_| matches!(step, Step::Fence)) {
                    Some(earlier) => Pending { serial, ..earlier },
                    None => Pending { assumed: writes::assume(node, step, now), ..Pending::on(node, serial) },
                };
                self.pending.insert(node.uid.clone(), pending);
                let label = snapshot.catalog.pool_in(&node.namespace).zip(node.label.as_ref());
                match (step, label.map(|(policy, label)| (policy.pool.name().to_owned(), label.clone()))) {
                    (Step::Delete(Why::WarmFailed(cause)), Some(label)) => self.set_back(snapshot, label, cause, now),
                    (Step::MarkReady, Some(label)) if node.tenure == Tenure::Warm => drop(self.setbacks.remove(&label)),
                    _ => {}
                }
            }
            Action::Stock { pool, label, id } => {
                self.stocked.insert(
                    (pool.clone(), id.clone()),
                    Stocked { label: label.clone(), serial, until: Timestamp::MAX },
                );
            }
            _ => {}
        }
        let last = self.tries.entry(key.clone()).or_default();
        if last.about != about {
            *last = Try { about, ..Try::default() };
        }
        (last.serial, last.running, last.rest) = (serial, true, rest);
        Receipt { key, serial }
    }

    pub fn finish(&mut self, receipt: &Receipt, outcome: Outcome, snapshot: &Snapshot, now: Timestamp) {
        match &receipt.key {
            Key::Write(uid) => self.finish_write(uid, receipt.serial, &outcome),
            Key::Stock(pool, id) => {
                let key = (pool.clone(), id.clone());
                if let Some(stocked) = self.stocked.get_mut(&key).filter(|stocked| stocked.serial == receipt.serial) {
                    stocked.until = STOCK_UNSEEN.after(now);
                    if let Outcome::Refused(cause) | Outcome::Hopeless(cause) = &outcome {
                        let label = (pool.clone(), stocked.label.clone());
                        self.stocked.remove(&key);
                        self.set_back(snapshot, label, cause, now);
                    }
                }
            }
            _ => {}
        }
        if let Some(last) = self.tries.get_mut(&receipt.key).filter(|last| last.serial == receipt.serial) {
            let failed = !matches!(outcome, Outcome::Done | Outcome::Conflict);
            last.failures = if failed { last.failures + 1 } else { 0 };
            last.not_before = if failed { back_off(now, 200, last.failures, Span(10)) } else { last.rest.after(now) };
            (last.running, last.outcome) = (false, Some(outcome));
        }
    }

    fn finish_write(&mut self, uid: &str, serial: u64, outcome: &Outcome) {
        let Some(pending) = self.pending.get_mut(uid).filter(|pending| pending.serial == serial) else { return };
        match outcome {
            Outcome::Done | Outcome::Conflict => pending.unsure = false,
            Outcome::Unknown(_) => pending.unsure = true,
            // One object that nobody may write must not stop every gate. It goes on counting as open.
            Outcome::Refused(_) | Outcome::Hopeless(_) if pending.unsure => pending.inherited = false,
            Outcome::Refused(_) | Outcome::Hopeless(_) => drop(self.pending.remove(uid)),
        }
    }

    fn set_back(&mut self, snapshot: &Snapshot, key: (String, String), cause: &str, now: Timestamp) {
        let Some(offer) = snapshot.catalog.pool(&key.0).and_then(|policy| policy.offer(&key.1)) else { return };
        let setback = self.setbacks.entry(key).or_default();
        // Nodes that fail together are one setback.
        if now >= setback.not_before {
            setback.failures += 1;
            setback.not_before = back_off(now, 2000, setback.failures, Span::minutes(5));
        }
        setback.fingerprint.clone_from(&offer.fingerprint);
        cause.clone_into(&mut setback.problem);
    }

    /// Whether an action may begin now.
    pub(super) fn is_due(&self, action: &Action, snapshot: &Snapshot, now: Timestamp) -> bool {
        let (key, about, _) = action.terms(snapshot);
        self.tries.get(&key).is_none_or(|last| match key {
            // The version orders a node's writes, so a slow answer holds up none but its own repeat.
            Key::Write(_) => last.about != about || (!last.running && now >= last.not_before),
            _ => !last.running && (last.about != about || now >= last.not_before),
        })
    }

    /// What keeps going wrong with a node, and whether it is time to give up.
    pub(super) fn trouble(&self, uid: &str) -> Option<(&str, bool)> {
        if self.tries.is_empty() {
            return None;
        }
        [Key::Chore(uid.to_owned()), Key::Write(uid.to_owned())].iter().find_map(|key| {
            let last = self.tries.get(key)?;
            match last.outcome.as_ref()? {
                Outcome::Hopeless(cause) => Some((cause.as_str(), true)),
                Outcome::Refused(cause) => Some((cause.as_str(), last.failures >= PATIENCE && last.about == "open")),
                _ => None,
            }
        })
    }

    /// How the last try at this step of a pool's life ended.
    pub(super) fn pool_outcome(&self, pool: &Pool, step: &PoolStep) -> Option<&Outcome> {
        self.tries.get(&Key::Pool(pool.name().to_owned()))?.outcome.as_ref().filter(|_| self.has_tried(pool, step))
    }

    pub(super) fn has_tried(&self, pool: &Pool, step: &PoolStep) -> bool {
        self.tries
            .get(&Key::Pool(pool.name().to_owned()))
            .is_some_and(|last| last.about.starts_with(&pool_terms(pool, step)))
    }

    /// The `nth` new node ID of this plan.
    pub(super) fn fresh_id(&self, label: &str, nth: usize) -> String {
        let random = names::digest(&format!("{}/{}/{nth}", self.epoch, self.serial));
        names::node_id(label, u64::from_str_radix(&random, 16).unwrap_or_default())
    }
}

impl Pending {
    fn on(node: &Node, serial: u64) -> Self {
        let place = (node.kind(), node.namespace.clone(), node.id.clone());
        Self { place, version: node.version.clone(), serial, assumed: None, unsure: false, inherited: false }
    }
}

impl Action {
    /// The slot that the action takes, what it is about, and how long to rest after it succeeds.
    fn terms(&self, snapshot: &Snapshot) -> (Key, String, Span) {
        match self {
            Self::Write(entry, step) => {
                let about = match step {
                    Step::Open => "open".into(),
                    other => format!("{:?}", std::mem::discriminant(other)),
                };
                (Key::Write(entry.node.uid.clone()), about, Span(0))
            }
            Self::Chore(entry, chore) => {
                let node = &entry.node;
                let (about, rest) = match chore {
                    Chore::Furnish => (node.wanted_access(), Span(2)),
                    Chore::Dismantle => {
                        (format!("{}", snapshot.namespaces.contains_key(&node.work_namespace())), Span(3))
                    }
                    Chore::Tend => super::sandboxes::tending(snapshot, node),
                };
                (Key::Chore(node.uid.clone()), format!("{chore:?} {about}"), rest)
            }
            Self::Stock { pool, id, .. } => (Key::Stock(pool.clone(), id.clone()), String::new(), Span(0)),
            // A change of the condition is written at once; counts at most once a second.
            Self::Pool(name, PoolStep::Status(status)) => {
                let about =
                    status.conditions.first().map(|ready| format!("{} {}", ready.reason, ready.observed_generation));
                (Key::PoolStatus(name.clone()), about.unwrap_or_default(), Span(1))
            }
            Self::Pool(name, step) => {
                let pool = snapshot.catalog.pool(name).map(|policy| &policy.pool);
                let intact = pool
                    .and_then(|pool| snapshot.namespaces.get(pool.namespace()))
                    .is_some_and(|namespace| namespace.terminating.is_none());
                let rest = if matches!(step, PoolStep::SetUp) && intact { SET_UP_AGAIN } else { Span(2) };
                (
                    Key::Pool(name.clone()),
                    format!("{} {intact}", pool.map(|pool| pool_terms(pool, step)).unwrap_or_default()),
                    rest,
                )
            }
            Self::QuotaStatus(name, _) => (Key::QuotaStatus(name.clone()), String::new(), Span(1)),
            Self::Sweep(name) => (Key::Sweep(name.clone()), String::new(), Span(10)),
        }
    }
}

fn pool_terms(pool: &Pool, step: &PoolStep) -> String {
    format!("{step:?} {} {}.", pool.uid(), pool.metadata.generation.unwrap_or_default())
}

fn back_off(now: Timestamp, first_millis: i64, failures: u32, longest: Span) -> Timestamp {
    let wait = SignedDuration::from_millis(first_millis << failures.saturating_sub(1).min(20));
    now.checked_add(wait).unwrap_or(now).min(longest.after(now))
}
