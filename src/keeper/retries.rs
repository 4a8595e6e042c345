//! When an action may be repeated: not while it runs, later and later while it fails, and after a rest once it is done.

use std::{
    collections::{HashMap, HashSet},
    mem::{Discriminant, discriminant},
};

use jiff::{SignedDuration, Timestamp};

use super::{Action, Chore, NamespaceStep, Outcome, PoolStep, Step, Why};
use crate::api::{Phase, Pool};
use crate::node::{Health, Node};
use crate::state::Snapshot;
use crate::values::Span;

/// A pool is set up again this often, in case someone removed a binding.
const SET_UP_AGAIN: Span = Span::minutes(10);
/// After this many refusals in a row, which takes about 13 s, a write is given up on.
const PATIENCE: u32 = 7;
/// How long failures are remembered once nothing tries again.
const MEMORY: Span = Span(60);

/// The slot that an action takes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Key {
    /// By UID and step, so that two which fail in turn both back off.
    Write(String, Discriminant<Step>),
    /// Apart from other writes, so that one which times out again and again still backs off.
    Fence(String),
    Chore(String),
    /// Apart from other chores, so that these neither wait for one nor count as its trouble.
    Force(String),
    Secrets(String),
    /// By pool and node ID.
    Stock(String, String),
    /// By name.
    Pool(String),
    Namespace(String),
    PoolStatus(String),
    QuotaStatus(String),
    Sweep(String),
}

impl Key {
    /// The UID of the node, if this is a write's slot.
    pub fn written(&self) -> Option<&str> {
        if let Self::Write(uid, _) | Self::Fence(uid) = self { Some(uid) } else { None }
    }
}

/// What an action in a slot is for, with all that its result depends on. One with another purpose is due at once.
#[derive(Debug, Default, PartialEq)]
enum Purpose {
    /// The slot says it all.
    #[default]
    Same,
    Fence {
        version: String,
    },
    Provision {
        access: String,
    },
    Dismantle {
        has_namespace: bool,
    },
    CheckMounts,
    TendVm,
    TendCluster {
        wanted: u32,
        charged: Option<u32>,
        is_steady: bool,
        members: Vec<(String, Health)>,
    },
    Status {
        reason: String,
        generation: i64,
    },
    Pool {
        stage: Stage,
        is_intact: bool,
        lacks_seal: bool,
    },
    Namespace {
        step: NamespaceStep,
        uid: Option<String>,
    },
}

/// One step for one generation of a pool.
#[derive(Debug, PartialEq)]
struct Stage(Discriminant<PoolStep>, String, Option<i64>);

impl Stage {
    fn of(pool: &Pool, step: &PoolStep) -> Self {
        Self(discriminant(step), pool.uid().to_owned(), pool.metadata.generation)
    }
}

#[derive(Debug, Default)]
struct Try {
    purpose: Purpose,
    /// For a chore, the version of its node.
    version: String,
    serial: u64,
    running: bool,
    /// After a success, how long until the same is done again.
    rest: Span,
    not_before: Timestamp,
    failures: u32,
    outcome: Option<Outcome>,
    /// When that was.
    finished: Timestamp,
    /// For a pool's set-up, how often in a row it has had to put the Pod Security label back.
    repairs: u32,
}

impl Try {
    fn has_left(&self) -> bool {
        matches!(self.purpose, Purpose::Namespace { step: NamespaceStep::Leave, .. })
            && self.outcome == Some(Outcome::Done)
    }
}

/// What keeps going wrong with a node.
#[derive(Clone, Copy)]
pub struct Trouble<'a> {
    pub cause: &'a str,
    pub is_final: bool,
}

/// The last try in each slot.
#[derive(Debug, Default)]
pub struct Retries {
    tries: HashMap<Key, Try>,
    /// The UIDs of the nodes to which some write is out of patience.
    given_up: HashSet<String>,
}

impl Retries {
    pub fn forget_old(&mut self, snapshot: &Snapshot, now: Timestamp) {
        self.tries.retain(|key, last| match key {
            _ if last.running => true,
            Key::Pool(name) => snapshot.catalog.pool(name).is_some(),
            Key::Namespace(_) if !last.has_left() => true,
            _ if last.failures > 0 => now < MEMORY.after(last.not_before),
            _ => now < last.not_before,
        });
        let spent = self.tries.iter().filter(|(_, last)| last.failures >= PATIENCE);
        self.given_up = spent.filter_map(|(key, _)| key.written().map(str::to_owned)).collect();
    }

    pub fn begin(&mut self, action: &Action, serial: u64, snapshot: &Snapshot) -> Key {
        let (key, purpose, rest) = terms(action, snapshot);
        let last = self.tries.entry(key.clone()).or_default();
        if last.purpose != purpose {
            *last = Try { purpose, ..Try::default() };
        }
        if let Action::Chore(entry, _) = action {
            last.version.clone_from(&entry.node.version);
        }
        if last.outcome == Some(Outcome::Done) {
            last.repairs = if needs_repair(action, snapshot) { last.repairs + 1 } else { 0 };
        }
        (last.serial, last.running, last.rest) = (serial, true, rest);
        key
    }

    pub fn finish(&mut self, key: &Key, serial: u64, outcome: Outcome, now: Timestamp) {
        let Some(last) = self.tries.get_mut(key).filter(|last| last.serial == serial) else { return };
        let failed = !matches!(outcome, Outcome::Done | Outcome::Conflict);
        last.failures = if failed { last.failures + 1 } else { 0 };
        last.not_before = if failed { back_off(now, 200, last.failures, Span(10)) } else { last.rest.after(now) };
        (last.running, last.outcome, last.finished) = (false, Some(outcome), now);
    }

    pub fn is_due(&self, action: &Action, snapshot: &Snapshot, now: Timestamp) -> bool {
        let (key, purpose, _) = terms(action, snapshot);
        let Some(last) = self.tries.get(&key) else { return true };
        let rested = last.purpose != purpose || now >= last.not_before;
        match action {
            // The version orders a node's writes, so a slow answer holds up none but its own repeat.
            Action::Write(..) if last.purpose != purpose => true,
            _ if last.running => false,
            Action::Chore(entry, _) if last.outcome == Some(Outcome::Conflict) => {
                rested || last.version != entry.node.version
            }
            _ if last.outcome == Some(Outcome::Done) && needs_repair(action, snapshot) => {
                rested || now >= back_off(last.finished, 2000, last.repairs + 1, SET_UP_AGAIN)
            }
            _ => rested,
        }
    }

    pub fn is_out_of_patience(&self, key: &Key) -> bool {
        self.tries.get(key).is_some_and(|last| last.failures >= PATIENCE)
    }

    /// Whether the writes to a node have failed too often to be waited for.
    pub fn has_given_up_on(&self, uid: &str) -> bool {
        self.given_up.contains(uid)
    }

    /// Why a node's delete is refused, once that has been so for a while.
    pub fn refused_delete(&self, uid: &str) -> Option<&str> {
        let key = Key::Write(uid.to_owned(), discriminant(&Step::Delete(Why::Reaped)));
        match &self.tries.get(&key).filter(|last| last.failures >= PATIENCE)?.outcome {
            Some(Outcome::Refused(cause) | Outcome::Unknown(cause)) => Some(cause),
            _ => None,
        }
    }

    /// By UID. Of two troubles with one node, a final one counts, else the chore's.
    pub fn troubles(&self) -> HashMap<&str, Trouble<'_>> {
        let mut found = Vec::new();
        for (key, last) in &self.tries {
            let (Key::Chore(uid) | Key::Write(uid, _)) = key else { continue };
            let trouble = match &last.outcome {
                Some(Outcome::Hopeless(cause)) => Trouble { cause, is_final: true },
                Some(Outcome::Refused(cause)) => Trouble {
                    cause,
                    is_final: matches!(key, Key::Write(_, step) if *step == discriminant(&Step::Open))
                        && last.failures >= PATIENCE,
                },
                Some(Outcome::Unknown(cause)) => Trouble { cause, is_final: false },
                _ => continue,
            };
            found.push((matches!(key, Key::Chore(_)), uid.as_str(), trouble));
        }
        found.sort_by_key(|(is_chore, _, trouble)| (trouble.is_final, *is_chore, trouble.cause));
        found.into_iter().map(|(_, uid, trouble)| (uid, trouble)).collect()
    }

    /// The UIDs of the nodes whose last write of some sort was refused.
    pub fn refused_writes(&self) -> impl Iterator<Item = &str> {
        let refused = self.tries.iter().filter(|(_, last)| matches!(last.outcome, Some(Outcome::Refused(_))));
        refused.filter_map(|(key, _)| key.written())
    }

    /// The namespaces that this keeper has taken into a pool, or seen in one, and has not put back.
    pub fn namespaces_not_left(&self) -> impl Iterator<Item = &str> {
        self.tries.iter().filter_map(|(key, last)| match key {
            Key::Namespace(name) if !last.has_left() => Some(name.as_str()),
            _ => None,
        })
    }

    /// Why a namespace cannot join or leave its pool, if it cannot.
    pub fn refused_namespace(&self, name: &str) -> Option<&str> {
        match &self.tries.get(&Key::Namespace(name.to_owned()))?.outcome {
            Some(Outcome::Refused(cause)) => Some(cause),
            _ => None,
        }
    }

    /// How the last try at this step of a pool's life ended.
    pub fn pool_outcome(&self, pool: &Pool, step: &PoolStep) -> Option<&Outcome> {
        self.at_pool(pool, step)?.outcome.as_ref()
    }

    /// Whether something takes the pool's Pod Security label away again and again.
    pub fn is_contested(&self, pool: &Pool) -> bool {
        self.at_pool(pool, &PoolStep::SetUp).is_some_and(|last| last.repairs > 0)
    }

    pub fn has_tried(&self, pool: &Pool, step: &PoolStep) -> bool {
        self.at_pool(pool, step).is_some()
    }

    fn at_pool(&self, pool: &Pool, step: &PoolStep) -> Option<&Try> {
        self.tries
            .get(&Key::Pool(pool.name().to_owned()))
            .filter(|last| matches!(&last.purpose, Purpose::Pool { stage, .. } if *stage == Stage::of(pool, step)))
    }
}

fn needs_repair(action: &Action, snapshot: &Snapshot) -> bool {
    let Action::Pool(name, PoolStep::SetUp) = action else { return false };
    snapshot.catalog.pool(name).is_some_and(|policy| snapshot.refuses_privileged_labels(policy))
}

/// The slot that the action takes, its purpose, and how long to rest after it succeeds.
fn terms(action: &Action, snapshot: &Snapshot) -> (Key, Purpose, Span) {
    match action {
        Action::Write(entry, Step::Fence) => {
            (Key::Fence(entry.node.uid.clone()), Purpose::Fence { version: entry.node.version.clone() }, Span(0))
        }
        Action::Write(entry, step) => (Key::Write(entry.node.uid.clone(), discriminant(step)), Purpose::Same, Span(0)),
        Action::Chore(entry, chore) => {
            let node = &entry.node;
            let has_namespace = || snapshot.namespaces.contains_key(&node.work_namespace());
            let (purpose, rest) = match chore {
                Chore::Furnish => (Purpose::Provision { access: node.wanted_access() }, Span(2)),
                Chore::Dismantle => (Purpose::Dismantle { has_namespace: has_namespace() }, Span(3)),
                Chore::CheckMounts => (Purpose::CheckMounts, Span(60)),
                Chore::CheckSecrets => return (Key::Secrets(node.uid.clone()), Purpose::Same, Span(60)),
                Chore::Force => {
                    let rest = Span(if node.is_emptied() { 30 } else { 3 });
                    return (Key::Force(node.uid.clone()), Purpose::Same, rest);
                }
                Chore::Tend => tending(snapshot, node),
            };
            (Key::Chore(node.uid.clone()), purpose, rest)
        }
        Action::Stock { pool, id, .. } => (Key::Stock(pool.clone(), id.clone()), Purpose::Same, Span(0)),
        // A change of the condition is written at once; counts at most once a second.
        Action::Pool(name, PoolStep::Status(status)) => {
            let ready = status.conditions.first();
            let purpose =
                ready.map(|it| Purpose::Status { reason: it.reason.clone(), generation: it.observed_generation });
            (Key::PoolStatus(name.clone()), purpose.unwrap_or_default(), Span(1))
        }
        Action::Pool(name, step) => {
            let pool = snapshot.catalog.pool(name).map(|policy| &policy.pool);
            let namespace = pool.and_then(|pool| snapshot.namespaces.get(pool.namespace()));
            let is_intact = namespace.is_some_and(|it| it.pool == *name && it.terminating.is_none());
            let lacks_seal = namespace.is_some_and(|it| it.seal.is_none());
            let rest = if matches!(step, PoolStep::SetUp) && is_intact { SET_UP_AGAIN } else { Span(2) };
            let purpose = pool.map(|pool| Purpose::Pool { stage: Stage::of(pool, step), is_intact, lacks_seal });
            (Key::Pool(name.clone()), purpose.unwrap_or_default(), rest)
        }
        Action::Namespace(name, step) => {
            let uid = snapshot.namespaces.get(name).map(|namespace| namespace.uid.clone());
            let rest = if *step == NamespaceStep::Check { SET_UP_AGAIN } else { Span(2) };
            (Key::Namespace(name.clone()), Purpose::Namespace { step: step.clone(), uid }, rest)
        }
        Action::QuotaStatus(name, _) => (Key::QuotaStatus(name.clone()), Purpose::Same, Span(1)),
        Action::Sweep(name) => (Key::Sweep(name.clone()), Purpose::Same, Span(10)),
    }
}

/// Only a cluster's own API shows whether a member is Ready, so it is polled: often while something is under way.
fn tending(snapshot: &Snapshot, node: &Node) -> (Purpose, Span) {
    let Some(sandbox) = &node.sandbox else { return (Purpose::TendVm, Span(3)) };
    let members = snapshot.entries_in(&node.work_namespace()).map(|it| (it.node.id.clone(), it.node.health.clone()));
    let (wanted, status) = (sandbox.workers_wanted, &sandbox.status);
    let is_steady = status.phase == Some(Phase::Ready) && status.message.is_empty();
    let purpose = Purpose::TendCluster { wanted, charged: status.workers, is_steady, members: members.collect() };
    (purpose, Span(if is_steady { 20 } else { 1 }))
}

/// When to try again after `failures` in a row: `first_millis` from now, doubling up to `longest`.
pub fn back_off(now: Timestamp, first_millis: i64, failures: u32, longest: Span) -> Timestamp {
    let wait = SignedDuration::from_millis(first_millis << failures.saturating_sub(1).min(20));
    now.checked_add(wait).unwrap_or(now).min(longest.after(now))
}
