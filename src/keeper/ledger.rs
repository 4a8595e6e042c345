//! One keeper's memory of its own actions, for as long as it is the keeper.
//!
//! A write carries the version that it was planned on. So once the watch shows any other version, the write has either
//! happened or can no longer happen. Until then it is counted as if it had, whatever the API server answered.

use std::collections::HashMap;

use jiff::Timestamp;

use super::{
    Action, Step,
    demand::Demand,
    retries::{Key, Retries},
    stock::StockHistory,
    turns::Turns,
    writes,
};
use crate::api::Kind;
use crate::node::{Node, Tenure};
use crate::state::Snapshot;
use crate::values::{Span, names};

/// A write that was answered yet never shows, as one that changed nothing would not, is fenced after this long.
const WRITE_UNSEEN: Span = Span(10);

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

/// A write that no watch has shown yet.
#[derive(Debug)]
pub(super) struct Pending {
    place: (Kind, String, String),
    version: String,
    serial: u64,
    pub assumed: Option<Node>,
    pub fence: FenceDue,
    pub doubt: Doubt,
}

/// When a fence must change the version, since nothing else can be counted on to.
#[derive(Clone, Copy, Debug)]
pub(super) enum FenceDue {
    Now,
    At(Timestamp),
    /// A write is on its way, and its answer will tell.
    Unanswered,
}

/// Whose write on this version has landed or still may, whatever becomes of the latest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Doubt {
    Nobodys,
    Ours,
    /// No gate opens until it is fenced, or we give up on that.
    EarlierKeepers,
}

impl FenceDue {
    pub fn has_come(self, now: Timestamp) -> bool {
        matches!(self, Self::Now) || matches!(self, Self::At(due) if now >= due)
    }
}

/// What this keeper has begun and how it ended, until the watches show it.
#[derive(Debug)]
pub struct Ledger {
    epoch: String,
    /// Since when this keeper has seen all that happens. No client is blamed for silence before that.
    pub(super) watching_since: Timestamp,
    serial: u64,
    pub(super) pending: HashMap<String, Pending>,
    pub(super) retries: Retries,
    pub(super) stock: StockHistory,
    pub(super) demand: Demand,
    pub(super) turns: Turns,
}

impl Ledger {
    /// `snapshot` must have been listed after the election was won. `epoch` is unique to this term.
    pub fn new(epoch: &str, snapshot: &Snapshot, now: Timestamp) -> Self {
        let nodes =
            snapshot.catalog.pools().flat_map(|policy| snapshot.workloads_of(&policy.pool)).map(|entry| &entry.node);
        let open_to_writes = nodes
            .filter(|node| !node.deleting && (node.gated || node.tenure == Tenure::Warm || node.growth().is_some()));
        let pending = open_to_writes.map(|node| {
            let step = if node.gated { Step::Open } else { Step::Grow };
            let pending = Pending {
                assumed: writes::assume(node, &step, now),
                fence: FenceDue::Now,
                doubt: Doubt::EarlierKeepers,
                ..Pending::on(node, 0)
            };
            (node.uid.clone(), pending)
        });
        let (retries, stock, turns) = Default::default();
        let (pending, demand) = (pending.collect(), Demand::new(snapshot, now));
        Self { epoch: epoch.to_owned(), watching_since: now, serial: 0, pending, retries, stock, demand, turns }
    }

    /// The name of this keeper's term.
    pub fn epoch(&self) -> &str {
        &self.epoch
    }

    /// Call this for as long as a watch is broken.
    pub fn note_blindness(&mut self, now: Timestamp) {
        self.watching_since = now;
    }

    /// Forgets what the snapshot has caught up with.
    pub fn observe(&mut self, snapshot: &Snapshot, now: Timestamp) {
        self.pending.retain(|uid, pending| {
            let (kind, namespace, name) = &pending.place;
            let shown = snapshot.entry(*kind, namespace, name).map(|entry| &entry.node).filter(|node| node.uid == *uid);
            let is_unseen = shown.is_some_and(|node| node.version == pending.version);
            if let Some(assumed) = pending.assumed.as_ref().filter(|_| !is_unseen) {
                self.turns.note(&snapshot.catalog, shown.unwrap_or(assumed));
            }
            is_unseen
        });
        self.retries.forget_old(snapshot, now);
        self.stock.observe(snapshot, now);
        self.demand.observe(snapshot, now);
    }

    /// Call this for each action of a plan before the next plan is made.
    pub fn begin(&mut self, action: &Action, snapshot: &Snapshot, now: Timestamp) -> Receipt {
        self.serial += 1;
        let serial = self.serial;
        match action {
            Action::Write(entry, step) => {
                let node = &entry.node;
                let earlier = self.pending.remove(&node.uid);
                let pending = match earlier.filter(|_| matches!(step, Step::Fence | Step::Delete(_))) {
                    Some(earlier) => Pending { serial, fence: FenceDue::Unanswered, ..earlier },
                    None => Pending { assumed: writes::assume(node, step, now), ..Pending::on(node, serial) },
                };
                self.pending.insert(node.uid.clone(), pending);
                self.stock.begin_write(node, step, snapshot, now);
                self.demand.begin_write(node, step, snapshot, now);
            }
            Action::Stock { pool, label, id } => self.stock.begin_create(pool, label, id, snapshot),
            _ => {}
        }
        Receipt { key: self.retries.begin(action, serial, snapshot), serial }
    }

    /// Takes note of how an action ended.
    pub fn finish(&mut self, receipt: &Receipt, outcome: Outcome, _snapshot: &Snapshot, now: Timestamp) {
        match &receipt.key {
            Key::Write(uid, _) | Key::Fence(uid) => self.finish_write(uid, receipt, &outcome, now),
            Key::Stock(pool, id) => self.stock.finish_create(pool, id, &outcome, now),
            _ => {}
        }
        self.retries.finish(&receipt.key, receipt.serial, outcome, now);
    }

    fn finish_write(&mut self, uid: &str, receipt: &Receipt, outcome: &Outcome, now: Timestamp) {
        let Some(pending) = self.pending.get_mut(uid).filter(|pending| pending.serial == receipt.serial) else {
            return;
        };
        let doubt = pending.doubt.max(Doubt::Ours);
        (pending.doubt, pending.fence) = match outcome {
            Outcome::Done | Outcome::Conflict => (doubt, FenceDue::At(WRITE_UNSEEN.after(now))),
            Outcome::Refused(_) | Outcome::Hopeless(_) if pending.doubt == Doubt::Nobodys => {
                return drop(self.pending.remove(uid));
            }
            // One object that nobody may write must not stop every gate. It goes on counting as open.
            _ if self.retries.is_out_of_patience(&receipt.key) => (Doubt::Ours, FenceDue::Now),
            _ => (doubt, FenceDue::Now),
        };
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
        let version = node.version.clone();
        Self { place, version, serial, assumed: None, fence: FenceDue::Unanswered, doubt: Doubt::Nobodys }
    }
}
