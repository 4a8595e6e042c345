//! What became of the warm nodes that this keeper made. However they are lost, it backs off and can say why.

use std::collections::HashMap;

use jiff::Timestamp;

use super::{Outcome, Step, Why, retries::back_off};
use crate::api::Kind;
use crate::node::{Node, Tenure};
use crate::raw::keys;
use crate::state::Snapshot;
use crate::values::Span;

/// How long a new warm node is followed. It counts for this long even if no watch shows it.
const YOUTH: Span = Span(60);
/// A label whose warm nodes have worked this long starts its next back-off afresh.
const RECOVERY: Span = Span(60);
const LONGEST_PAUSE: Span = Span::minutes(5);

const REMOVED: &str = "something other than nodepool deletes them as soon as they are made; look for an autoscaler, a \
    descheduler or a clean-up policy, and exempt the pool's namespace";
const NEVER_ALIKE: &str = "requests start cold, since their pods come out of admission otherwise than warm ones do; look \
    for a webhook that writes the user or a random value into a pod's spec, and exempt the label from it";

/// A pool, and the name of one of its labels or nodes.
type Key = (String, String);

/// The settings of one label, as they were when something happened.
#[derive(Clone, Debug)]
struct Edition {
    label: Key,
    fingerprint: String,
}

/// A warm node that was created lately, or may have been.
#[derive(Debug)]
struct Young {
    edition: Edition,
    seen: bool,
    until: Timestamp,
}

/// Why a label's warm nodes do not last.
#[derive(Debug, Default)]
pub struct Setback {
    fingerprint: String,
    problem: String,
    /// When the next one may be made.
    pub not_before: Timestamp,
    failures: u32,
    /// When one last did start. The failures are kept for a while, since it may die at once.
    recovered: Option<Timestamp>,
}

/// A warm pod was ended because it differed from a request's.
#[derive(Debug)]
struct Renewal {
    at: Timestamp,
    /// That pod was itself made after such a renewal.
    in_vain: bool,
}

/// The ledger's memory of warm nodes.
#[derive(Debug, Default)]
pub struct StockHistory {
    /// By node.
    young: HashMap<Key, Young>,
    /// By label.
    setbacks: HashMap<Key, Setback>,
    renewals: HashMap<Key, Renewal>,
}

impl Edition {
    fn current(snapshot: &Snapshot, pool: &str, label: &str) -> Option<Self> {
        let fingerprint = snapshot.catalog.pool(pool)?.offer(label)?.fingerprint.clone();
        Some(Self { label: key(pool, label), fingerprint })
    }
}

fn key(pool: &str, name: &str) -> Key {
    (pool.to_owned(), name.to_owned())
}

impl StockHistory {
    /// Notices the young nodes that have gone without our doing, and forgets what is old.
    pub fn observe(&mut self, snapshot: &Snapshot, now: Timestamp) {
        let mut lost = Vec::new();
        self.young.retain(|(pool, id), young| {
            let Some(policy) = snapshot.catalog.pool(pool) else { return false };
            let found = Kind::ALL.iter().find_map(|kind| snapshot.entry(*kind, policy.pool.namespace(), id));
            young.seen |= found.is_some();
            let is_due = young.seen || now >= young.until;
            let is_lost = is_due && found.is_none_or(|entry| entry.node.deleting);
            lost.extend(is_lost.then(|| young.edition.clone()));
            !is_lost && now < young.until
        });
        for edition in lost {
            let setback = self.set_back(edition, REMOVED, now);
            // Anyone may delete one. It is replaced at once, and only the next is a problem.
            if setback.failures == 1 {
                setback.recovered = Some(now);
            }
        }
        self.setbacks.retain(|(pool, label), setback| {
            Edition::current(snapshot, pool, label).is_some_and(|edition| edition.fingerprint == setback.fingerprint)
                && setback.recovered.is_none_or(|since| now < RECOVERY.after(since))
        });
        self.renewals.retain(|_, renewal| now < LONGEST_PAUSE.after(renewal.at));
    }

    /// Notes that a warm node is about to be created.
    pub fn begin_create(&mut self, pool: &str, label: &str, id: &str, snapshot: &Snapshot) {
        let young = Edition::current(snapshot, pool, label).map(|edition| Young {
            edition,
            seen: false,
            until: Timestamp::MAX,
        });
        self.young.extend(young.map(|young| (key(pool, id), young)));
    }

    /// Notes the API server's answer to that.
    pub fn finish_create(&mut self, pool: &str, id: &str, outcome: &Outcome, now: Timestamp) {
        let Some(mut young) = self.young.remove(&key(pool, id)) else { return };
        if let Outcome::Refused(cause) | Outcome::Hopeless(cause) = outcome {
            self.set_back(young.edition, cause, now);
        } else {
            young.until = YOUTH.after(now);
            self.young.insert(key(pool, id), young);
        }
    }

    /// Notes a write of ours to any node.
    pub fn begin_write(&mut self, node: &Node, step: &Step, snapshot: &Snapshot, now: Timestamp) {
        let policy = snapshot.catalog.pool_in(&node.namespace).filter(|_| node.tenure == Tenure::Warm);
        let Some(pool) = policy.map(|policy| policy.pool.name()) else { return };
        let ends = matches!(step, Step::Delete(_) | Step::Claim(_));
        let young = ends.then(|| self.young.remove(&key(pool, &node.id))).flatten();
        let Some(edition) = Edition::current(snapshot, pool, node.label.as_deref().unwrap_or_default()) else { return };
        match step {
            Step::Delete(Why::WarmFailed(cause)) => _ = self.set_back(edition, cause, now),
            Step::Delete(Why::WarmOutdated)
                if young.is_some_and(|young| young.edition.fingerprint == edition.fingerprint)
                    && node.fingerprint.as_ref() != Some(&edition.fingerprint) =>
            {
                let cause =
                    format!("they are stored without their {}; stop the webhook that changes it", keys::FINGERPRINT);
                self.set_back(edition, &cause, now);
            }
            Step::Delete(Why::WarmDiffers) => {
                let is_replacement = |last: &Renewal| node.created.as_second() >= last.at.as_second();
                let in_vain = self.renewals.get(&edition.label).is_some_and(is_replacement);
                self.renewals.insert(edition.label, Renewal { at: now, in_vain });
            }
            Step::Claim(_) => _ = self.renewals.remove(&edition.label),
            Step::MarkReady => {
                self.setbacks.entry(edition.label).and_modify(|setback| setback.recovered = Some(now));
            }
            _ => {}
        }
    }

    fn set_back(&mut self, edition: Edition, cause: &str, now: Timestamp) -> &mut Setback {
        let setback = self.setbacks.entry(edition.label).or_default();
        // Nodes that fail together are one setback.
        if now >= setback.not_before || setback.recovered.is_some() {
            setback.failures += 1;
            setback.not_before = back_off(now, 2000, setback.failures, LONGEST_PAUSE);
        }
        (setback.recovered, setback.fingerprint) = (None, edition.fingerprint);
        cause.clone_into(&mut setback.problem);
        setback
    }

    /// How many of a label's new nodes no watch has shown yet.
    pub fn unseen(&self, pool: &str, label: &str) -> usize {
        self.young
            .values()
            .filter(|young| !young.seen && young.edition.label.0 == pool && young.edition.label.1 == label)
            .count()
    }

    /// What holds a label's stock back now.
    pub fn setback(&self, pool: &str, label: &str) -> Option<&Setback> {
        self.setbacks.get(&key(pool, label)).filter(|setback| setback.recovered.is_none())
    }

    /// Whether replacing a pod that differs from a request's may still help.
    pub fn may_renew(&self, pool: &str, label: &str) -> bool {
        self.renewals.get(&key(pool, label)).is_none_or(|renewal| !renewal.in_vain)
    }

    /// What the pool's status should say of a label's stock.
    pub fn problem(&self, pool: &str, label: &str) -> Option<String> {
        let failing = self.setback(pool, label).map(|setback| format!("warm nodes fail: {}", setback.problem));
        failing.or_else(|| (!self.may_renew(pool, label)).then(|| NEVER_ALIKE.to_owned()))
    }
}
