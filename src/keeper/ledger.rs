//! One keeper's memory of its own actions, for as long as it is the keeper.
//!
//! A write carries the version that it was planned on. So once the watch shows any other version, the write has either
//! happened or can no longer happen. Until then it is counted as if it had, whatever the API server answered.

use std::collections::HashMap;

use jiff::Timestamp;

use super::{
    Action, Step,
    stock::StockHistory,
    tries::{Key, Tries},
    writes,
};
use crate::{
    Span,
    kinds::Kind,
    names,
    node::{Node, Tenure},
    snapshot::Snapshot,
};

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

#[derive(Debug)]
pub(super) struct Pending {
    place: (Kind, String, String),
    version: String,
    serial: u64,
    pub assumed: Option<Node>,
    /// From when on nothing can be counted on to change the version, so that a fence must.
    pub fence_at: Timestamp,
    /// A write on this version has landed or still may, whatever becomes of the latest.
    unsure: bool,
    /// That write would be an earlier keeper's, and we have not given up on fencing it.
    pub inherited: bool,
}

#[derive(Debug)]
pub struct Ledger {
    epoch: String,
    pub(super) elected: Timestamp,
    serial: u64,
    pub(super) pending: HashMap<String, Pending>,
    pub(super) tries: Tries,
    pub(super) stock: StockHistory,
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
                fence_at: Timestamp::MIN,
                unsure: true,
                inherited: true,
                ..Pending::on(node, 0)
            };
            (node.uid.clone(), pending)
        });
        let (tries, stock) = Default::default();
        Self { epoch: epoch.to_owned(), elected: now, serial: 0, pending: pending.collect(), tries, stock }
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
        self.tries.forget_old(snapshot, now);
        self.stock.observe(snapshot, now);
    }

    /// Call this for each action of a plan before the next plan is made.
    pub fn begin(&mut self, action: &Action, snapshot: &Snapshot, now: Timestamp) -> Receipt {
        self.serial += 1;
        let serial = self.serial;
        match action {
            Action::Write(entry, step) => {
                let node = &entry.node;
                let earlier = self.pending.remove(&node.uid);
                let pending = match earlier.filter(|_| matches!(step, Step::Fence)) {
                    Some(earlier) => Pending { serial, fence_at: Timestamp::MAX, ..earlier },
                    None => Pending { assumed: writes::assume(node, step, now), ..Pending::on(node, serial) },
                };
                self.pending.insert(node.uid.clone(), pending);
                self.stock.begin_write(node, step, snapshot, now);
            }
            Action::Stock { pool, label, id } => self.stock.begin_create(pool, label, id, snapshot),
            _ => {}
        }
        Receipt { key: self.tries.begin(action, serial, snapshot), serial }
    }

    pub fn finish(&mut self, receipt: &Receipt, outcome: Outcome, _snapshot: &Snapshot, now: Timestamp) {
        match &receipt.key {
            Key::Write(uid) | Key::Fence(uid) => self.finish_write(uid, receipt, &outcome, now),
            Key::Stock(pool, id) => self.stock.finish_create(pool, id, &outcome, now),
            _ => {}
        }
        self.tries.finish(&receipt.key, receipt.serial, outcome, now);
    }

    fn finish_write(&mut self, uid: &str, receipt: &Receipt, outcome: &Outcome, now: Timestamp) {
        let Some(pending) = self.pending.get_mut(uid).filter(|pending| pending.serial == receipt.serial) else {
            return;
        };
        match outcome {
            Outcome::Done | Outcome::Conflict => (pending.unsure, pending.fence_at) = (true, WRITE_UNSEEN.after(now)),
            Outcome::Refused(_) | Outcome::Hopeless(_) if !pending.unsure => drop(self.pending.remove(uid)),
            _ => {
                (pending.unsure, pending.fence_at) = (true, now);
                // One object that nobody may write must not stop every gate. It goes on counting as open.
                pending.inherited &= !self.tries.is_out_of_patience(&receipt.key);
            }
        }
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
        Self {
            place,
            version: node.version.clone(),
            serial,
            assumed: None,
            fence_at: Timestamp::MAX,
            unsure: false,
            inherited: false,
        }
    }
}
