//! When an action may be repeated: not while it runs, later and later while it fails, and after a rest once it is done.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

use super::{Action, Chore, Outcome, PoolStep, Step, sandboxes};
use crate::{Span, api::Pool, snapshot::Snapshot};

/// A pool is set up again this often, in case someone removed a binding.
const SET_UP_AGAIN: Span = Span::minutes(10);
/// After this many refusals in a row, which takes about 13 s, a write is given up on.
const PATIENCE: u32 = 7;
/// How long failures are remembered once nothing tries again.
const MEMORY: Span = Span(60);
const OPEN: &str = "open";

/// The slot that an action takes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Key {
    /// By UID.
    Write(String),
    /// Apart from other writes, so that one which times out again and again still backs off.
    Fence(String),
    Chore(String),
    /// By pool and node ID.
    Stock(String, String),
    /// By name.
    Pool(String),
    PoolStatus(String),
    QuotaStatus(String),
    Sweep(String),
}

#[derive(Debug, Default)]
struct Try {
    /// What it was for. Something else may be tried at once.
    about: String,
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

/// What keeps going wrong with a node.
#[derive(Clone, Copy)]
pub struct Trouble<'a> {
    pub cause: &'a str,
    pub is_final: bool,
}

/// The last try in each slot.
#[derive(Debug, Default)]
pub struct Tries(HashMap<Key, Try>);

impl Tries {
    pub fn forget_old(&mut self, snapshot: &Snapshot, now: Timestamp) {
        self.0.retain(|key, last| match key {
            _ if last.running => true,
            Key::Pool(name) => snapshot.catalog.pool(name).is_some(),
            _ if last.failures > 0 => now < MEMORY.after(last.not_before),
            _ => now < last.not_before,
        });
    }

    pub fn begin(&mut self, action: &Action, serial: u64, snapshot: &Snapshot) -> Key {
        let (key, about, rest) = terms(action, snapshot);
        let last = self.0.entry(key.clone()).or_default();
        if last.about != about {
            *last = Try { about, ..Try::default() };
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
        let Some(last) = self.0.get_mut(key).filter(|last| last.serial == serial) else { return };
        let failed = !matches!(outcome, Outcome::Done | Outcome::Conflict);
        last.failures = if failed { last.failures + 1 } else { 0 };
        last.not_before = if failed { back_off(now, 200, last.failures, Span(10)) } else { last.rest.after(now) };
        (last.running, last.outcome, last.finished) = (false, Some(outcome), now);
    }

    pub fn is_due(&self, action: &Action, snapshot: &Snapshot, now: Timestamp) -> bool {
        let (key, about, _) = terms(action, snapshot);
        let Some(last) = self.0.get(&key) else { return true };
        let rested = last.about != about || now >= last.not_before;
        match action {
            // The version orders a node's writes, so a slow answer holds up none but its own repeat.
            Action::Write(..) if last.about != about => true,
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
        self.0.get(key).is_some_and(|last| last.failures >= PATIENCE)
    }

    /// By UID. Of two troubles with one node, a final one counts, else the chore's.
    pub fn troubles(&self) -> HashMap<&str, Trouble<'_>> {
        let mut found = Vec::new();
        for (key, last) in &self.0 {
            let (Key::Chore(uid) | Key::Write(uid)) = key else { continue };
            let trouble = match &last.outcome {
                Some(Outcome::Hopeless(cause)) => Trouble { cause, is_final: true },
                Some(Outcome::Refused(cause)) => {
                    Trouble { cause, is_final: last.about == OPEN && last.failures >= PATIENCE }
                }
                Some(Outcome::Unknown(cause)) => Trouble { cause, is_final: false },
                _ => continue,
            };
            found.push((matches!(key, Key::Chore(_)), uid.as_str(), trouble));
        }
        found.sort_by_key(|(is_chore, _, trouble)| (trouble.is_final, *is_chore));
        found.into_iter().map(|(_, uid, trouble)| (uid, trouble)).collect()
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
        self.0.get(&Key::Pool(pool.name().to_owned())).filter(|last| last.about.starts_with(&pool_terms(pool, step)))
    }
}

fn needs_repair(action: &Action, snapshot: &Snapshot) -> bool {
    let Action::Pool(name, PoolStep::SetUp) = action else { return false };
    snapshot.catalog.pool(name).is_some_and(|policy| snapshot.refuses_privileged_labels(policy))
}

/// The slot that the action takes, what it is about, and how long to rest after it succeeds.
fn terms(action: &Action, snapshot: &Snapshot) -> (Key, String, Span) {
    match action {
        Action::Write(entry, Step::Fence) => (Key::Fence(entry.node.uid.clone()), entry.node.version.clone(), Span(0)),
        Action::Write(entry, Step::Open) => (Key::Write(entry.node.uid.clone()), OPEN.into(), Span(0)),
        Action::Write(entry, step) => {
            (Key::Write(entry.node.uid.clone()), format!("{:?}", std::mem::discriminant(step)), Span(0))
        }
        Action::Chore(entry, chore) => {
            let node = &entry.node;
            let (about, rest) = match chore {
                Chore::Furnish => (node.wanted_access(), Span(2)),
                Chore::Dismantle => (snapshot.namespaces.contains_key(&node.work_namespace()).to_string(), Span(3)),
                Chore::CheckMounts => (String::new(), Span(60)),
                Chore::Tend if node.sandbox.is_none() => (String::new(), Span(3)),
                Chore::Tend => sandboxes::tending(snapshot, node),
            };
            (Key::Chore(node.uid.clone()), format!("{chore:?} {about}"), rest)
        }
        Action::Stock { pool, id, .. } => (Key::Stock(pool.clone(), id.clone()), String::new(), Span(0)),
        // A change of the condition is written at once; counts at most once a second.
        Action::Pool(name, PoolStep::Status(status)) => {
            let about =
                status.conditions.first().map(|ready| format!("{} {}", ready.reason, ready.observed_generation));
            (Key::PoolStatus(name.clone()), about.unwrap_or_default(), Span(1))
        }
        Action::Pool(name, step) => {
            let pool = snapshot.catalog.pool(name).map(|policy| &policy.pool);
            let intact = pool
                .and_then(|pool| snapshot.namespaces.get(pool.namespace()))
                .is_some_and(|namespace| namespace.pool == *name && namespace.terminating.is_none());
            let rest = if matches!(step, PoolStep::SetUp) && intact { SET_UP_AGAIN } else { Span(2) };
            let about = pool.map(|pool| pool_terms(pool, step)).unwrap_or_default();
            (Key::Pool(name.clone()), format!("{about} {intact}"), rest)
        }
        Action::QuotaStatus(name, _) => (Key::QuotaStatus(name.clone()), String::new(), Span(1)),
        Action::Sweep(name) => (Key::Sweep(name.clone()), String::new(), Span(10)),
    }
}

fn pool_terms(pool: &Pool, step: &PoolStep) -> String {
    format!("{step:?} {} {}.", pool.uid(), pool.metadata.generation.unwrap_or_default())
}

pub fn back_off(now: Timestamp, first_millis: i64, failures: u32, longest: Span) -> Timestamp {
    let wait = SignedDuration::from_millis(first_millis << failures.saturating_sub(1).min(20));
    now.checked_add(wait).unwrap_or(now).min(longest.after(now))
}
