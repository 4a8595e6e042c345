//! How many warm nodes a label with `maxReady` needs: the most requests in any one refill time of the last hour.
//!
//! A request that found no warm node counts too, or the stock could never grow. The refill time is what the label's last
//! nodes took to become ready. A new keeper takes the stock that it finds for the peak, so a failover ends no node.

use std::collections::{HashMap, VecDeque};

use jiff::Timestamp;

use super::Step;
use crate::node::{Node, Tenure};
use crate::policy::Offer;
use crate::state::Snapshot;
use crate::values::Span;

/// How long a peak counts.
const MEMORY: Span = Span::hours(1);
/// The refill time until a launch has been seen.
const FIRST_GUESS: Span = Span(60);
/// The refill time is the mean of this many launches.
const LAUNCHES: usize = 8;
/// What a refill takes beside the launch: the hand-over goes first, and then the new node is made.
const OVERHEAD: Span = Span(2);

/// The ledger's memory of demand, by pool and label.
#[derive(Debug, Default)]
pub struct Demand(HashMap<(String, String), History>);

#[derive(Debug, Default)]
struct History {
    /// The UIDs of those let in during the last refill time, and no more than `maxReady` of them.
    arrivals: VecDeque<(Timestamp, String)>,
    /// Each is later and lower than the one before.
    peaks: VecDeque<(Timestamp, u32)>,
    launches: VecDeque<Span>,
}

impl Demand {
    /// Starts from the warm nodes that there are.
    pub fn new(snapshot: &Snapshot, now: Timestamp) -> Self {
        let mut demand = Self::default();
        for node in snapshot.entries().map(|entry| &entry.node).filter(|it| it.tenure == Tenure::Warm && !it.deleting) {
            if let Some((history, _)) = demand.of(snapshot, node) {
                history.reach(history.peak() + 1, now);
            }
        }
        demand
    }

    /// The history of a label that sizes itself, with its `maxReady`, if the node is just what its warm nodes are.
    fn of(&mut self, snapshot: &Snapshot, node: &Node) -> Option<(&mut History, u32)> {
        let policy = snapshot.catalog.pool_in(&node.namespace)?;
        let offer =
            policy.offer(node.label.as_deref()?).filter(|it| node.fingerprint.as_ref() == Some(&it.fingerprint))?;
        let most = offer.label.max_ready?;
        Some((self.0.entry((policy.pool.name().to_owned(), offer.label.name.clone())).or_default(), most))
    }

    /// Forgets the peaks that are too old, and the labels that have gone.
    pub fn observe(&mut self, snapshot: &Snapshot, now: Timestamp) {
        self.0.retain(|(pool, label), history| {
            history.peaks.retain(|(at, _)| now < MEMORY.after(*at));
            snapshot.catalog.pool(pool).and_then(|it| it.offer(label)).is_some_and(|it| it.label.max_ready.is_some())
        });
    }

    /// Notes a write of ours to any node.
    pub fn begin_write(&mut self, node: &Node, step: &Step, snapshot: &Snapshot, now: Timestamp) {
        let node = if let Step::Claim(asker) = step { &asker.node } else { node };
        match step {
            Step::Open | Step::Claim(_) if node.ticket.is_some() => {
                if let Some((history, most)) = self.of(snapshot, node) {
                    history.arrive(&node.uid, most, now);
                }
            }
            // One that changed hands has lost the time of its own start.
            Step::MarkReady if node.asked_at.is_none() => {
                if let Some(((history, _), started)) = self.of(snapshot, node).zip(node.started) {
                    history.launches.truncate(LAUNCHES - 1);
                    history.launches.push_front(Span::between(started, now).min(MEMORY));
                }
            }
            _ => {}
        }
    }

    /// How many warm nodes a label should have.
    pub fn target(&self, pool: &str, offer: &Offer, now: Timestamp) -> u32 {
        let peak = |most: u32| Some(self.0.get(&(pool.to_owned(), offer.label.name.clone()))?.peak().min(most));
        offer.floor.at(now).max(offer.label.max_ready.and_then(peak).unwrap_or(0))
    }
}

impl History {
    fn peak(&self) -> u32 {
        self.peaks.front().map_or(0, |(_, count)| *count)
    }

    fn refill_time(&self) -> Span {
        let count = u32::try_from(self.launches.len()).unwrap_or(u32::MAX);
        let mean = self.launches.iter().map(|span| span.0).sum::<u32>().checked_div(count);
        Span(mean.unwrap_or(FIRST_GUESS.0) + OVERHEAD.0)
    }

    fn arrive(&mut self, uid: &str, most: u32, now: Timestamp) {
        let refill = self.refill_time();
        // A write that is tried again is no new request.
        self.arrivals.retain(|(at, known)| now < refill.after(*at) && known != uid);
        self.arrivals.push_front((now, uid.to_owned()));
        self.arrivals.truncate(most as usize);
        self.reach(u32::try_from(self.arrivals.len()).unwrap_or(most), now);
    }

    fn reach(&mut self, count: u32, now: Timestamp) {
        self.peaks.retain(|(_, earlier)| *earlier > count);
        self.peaks.push_back((now, count));
    }
}
