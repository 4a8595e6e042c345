//! Which clients have gone. A node lapses by its own heartbeat, and one that has none by its request's.
//!
//! A delete carries its node's version, so a beat that the watch has not shown yet stops it. The other nodes of a
//! request have no such guard. They go in three steps, each of which waits until the watch shows the one before:
//!
//! 1. The silent heartbeat is overwritten with [`LAPSED`]. That fails if there was a beat after all.
//! 2. The nodes that follow it are deleted.
//! 3. The node that carries it is deleted.
//!
//! A carrier that ends for another cause first passes its heartbeat on to a node that stays.

use std::collections::HashMap;

use super::{
    Step, Why,
    plan_state::{PlanState, PlannedNode},
};
use crate::node::{HEARTBEAT_LAPSE, Tenure};
use crate::values::{Heartbeat, Span};

/// What the keeper writes over a heartbeat that has stopped.
const LAPSED: &str = "lapsed";
/// Added to a client's patience: the beat that it missed first, and the one that it sends once it is back.
const SLACK: Span = Span(40);

/// A pool, a holder and a request's key.
type Key<'a> = (&'a str, &'a str, &'a str);

/// The nodes of the requests in which some have a heartbeat and some have none.
pub struct Heartbeats<'a>(HashMap<Key<'a>, Sharing<'a>>);

#[derive(Default)]
struct Sharing<'a> {
    carriers: Vec<PlannedNode<'a>>,
    followers: Vec<PlannedNode<'a>>,
}

fn key(planned: PlannedNode<'_>) -> Option<Key<'_>> {
    let ticket = planned.node.ticket.as_ref().filter(|_| planned.tenure == Tenure::Leased)?;
    Some((planned.policy.pool.name(), planned.node.holder()?, &ticket.key))
}

impl<'a> Heartbeats<'a> {
    pub fn new(plan: &PlanState<'a>) -> Self {
        // As the watch shows them: a delete that is only on its way may yet be lost.
        let present = || plan.nodes().filter(|planned| !planned.entry.node.deleting);
        let mut requests: HashMap<_, Sharing> = HashMap::new();
        for planned in present().filter(|planned| planned.node.heartbeat.is_some()) {
            if let Some(key) = key(planned) {
                requests.entry(key).or_default().carriers.push(planned);
            }
        }
        for planned in present().filter(|planned| planned.node.heartbeat.is_none() && planned.node.hold.is_none()) {
            if let Some(request) = key(planned).and_then(|key| requests.get_mut(&key))
                && request.carriers.iter().any(|carrier| may_follow(planned, *carrier))
            {
                request.followers.push(planned);
            }
        }
        requests.retain(|_, request| !request.followers.is_empty());
        Self(requests)
    }

    /// Takes the first of the three steps, wherever it is due.
    pub fn mark_silent(&self, plan: &mut PlanState<'a>) {
        let is_shared = |planned: &PlannedNode<'a>| self.of(*planned).is_some();
        for carrier in plan.select(|planned| is_silent(plan, *planned) && !is_marked(*planned) && is_shared(planned)) {
            plan.write(carrier, Step::Beat(LAPSED.into()));
        }
    }

    pub fn has_lapsed(&self, plan: &PlanState, planned: PlannedNode<'a>) -> bool {
        if planned.node.heartbeat.is_some() {
            return is_silent(plan, planned);
        }
        self.of(planned).is_some_and(|request| {
            request.carriers.iter().all(|carrier| is_marked(*carrier))
                && request.carriers.iter().any(|carrier| may_follow(planned, *carrier))
        })
    }

    /// Deletes a node, once no other depends on its heartbeat. `is_due` tells which nodes are to be deleted.
    pub fn delete(
        &self,
        plan: &mut PlanState<'a>,
        planned: PlannedNode<'a>,
        why: Why,
        is_due: impl Fn(PlannedNode) -> bool,
    ) {
        let (Some(beat), Some(request)) = (&planned.node.heartbeat, self.of(planned)) else {
            return plan.write(planned, Step::Delete(why));
        };
        // A node that cannot be written must not keep this one.
        let is_writable = |other: &&PlannedNode| !plan.ledger.retries.has_given_up_on(&other.node.uid);
        let followers: Vec<_> = request.followers.iter().filter(is_writable).copied().collect();
        let is_needed = !followers.is_empty()
            && request.carriers.iter().all(|carrier| is_due(*carrier))
            && !plan.ledger.retries.has_given_up_on(&planned.node.uid);
        if !is_needed {
            return plan.write(planned, Step::Delete(why));
        }
        plan.count_as_ended(planned);
        if let Some(heir) = followers.into_iter().rfind(|it| !is_due(*it)).filter(|_| !is_silent(plan, planned)) {
            plan.write(heir, Step::Beat(beat.clone()));
        }
    }

    fn of(&self, planned: PlannedNode<'a>) -> Option<&Sharing<'a>> {
        self.0.get(&key(planned)?)
    }
}

/// A held node may be left from an earlier request of the same name.
fn may_follow(follower: PlannedNode, carrier: PlannedNode) -> bool {
    carrier.node.hold.is_none() || carrier.node.held_since.is_none_or(|since| follower.node.created <= since)
}

fn is_marked(carrier: PlannedNode) -> bool {
    carrier.node.heartbeat.as_deref() == Some(LAPSED)
}

fn is_silent(plan: &PlanState, planned: PlannedNode) -> bool {
    let Some(text) = planned.node.heartbeat.as_ref().filter(|_| !planned.node.deleting) else { return false };
    let has_passed = |span: Span| plan.now >= span.after(planned.entry.renewed.max(plan.ledger.watching_since));
    let is_patient = |beat: Heartbeat| !has_passed(Span(beat.patience.0.saturating_add(SLACK.0)));
    is_marked(planned) || (has_passed(HEARTBEAT_LAPSE) && !text.parse().is_ok_and(is_patient))
}
