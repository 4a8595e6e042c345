//! Ends borrowers' preemptible nodes, so that a request within its tenant's guarantee can start.
//!
//! ```text
//! mark the claimant -> give the victims notice -> delete them -> the claimant starts
//! ```
//!
//! The victims are chosen afresh in every plan, with those that have notice first. So a notice is taken back as soon as
//! the room is not needed, or the node is held. A claimant stays within its guarantee and a victim's tenant is above its
//! own, so no two tenants can end each other's nodes in turn.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use super::{
    victims::{Borrowers, request_of},
    waiting::Request,
};
use crate::api::Reclaim;
use crate::keeper::{
    Step, Why,
    plan_state::{PlanState, PlannedNode},
};
use crate::node::{Reclaimed, Tenure};
use crate::policy::{Shortfall, Tenant, Usage};
use crate::values::Amounts;

/// What one plan reclaims.
#[derive(Default)]
pub struct Reclaims<'a> {
    /// By pool, from the first claim in it.
    borrowers: HashMap<&'a str, Borrowers<'a>>,
    /// Room that will come free, though not as soon as the plan's `draining`.
    later: Option<Usage>,
    /// The UIDs of the victims.
    chosen: HashSet<&'a str>,
}

impl<'a> Reclaims<'a> {
    /// For a request within its guarantee that is first in line and lacks `short`: since when it is a claimant, if it is.
    pub fn claim(
        &mut self,
        plan: &mut PlanState<'a>,
        request: &Request<'a>,
        tenant: Tenant,
        short: &[Shortfall],
    ) -> Option<Timestamp> {
        let (head, marked) = (request.head(), request.reclaiming());
        let pool = &head.policy.pool;
        let terms = pool.reclaim().filter(|terms| plan.now >= terms.after().after(request.arrived(plan.now)))?;
        // A guarantee says nothing of what only a quota limits.
        if !head.node.gated || !short.iter().all(|short| pool.spec.limits.contains_key(&short.resource)) {
            return None;
        }
        let later = self.later.get_or_insert_with(|| slowly_leaving(plan));
        let mut lacking = Amounts::default();
        for Shortfall { scope, resource, asked, used, limit } in short {
            let room = *limit + plan.draining.of(scope, resource) + later.of(scope, resource);
            lacking.set(resource, lacking.of(resource).max(*used + *asked - room));
        }
        let borrowers = self.borrowers.entry(pool.name()).or_insert_with(|| Borrowers::new(plan, pool, terms));
        let victims = borrowers.take(&lacking)?;
        for nodes in &victims {
            if marked.is_some() {
                advance(plan, nodes, terms, tenant);
            }
            for planned in nodes {
                self.chosen.insert(&planned.node.uid);
                if planned.node.is_charged() && !plan.is_deleted(*planned) {
                    later.add(&planned.limits(plan.snapshot), &planned.node.charge);
                }
            }
        }
        marked.or((!victims.is_empty()).then_some(plan.now))
    }

    /// Takes back each notice that no claimant needs, unless the rest of its request has been ended already.
    pub fn finish(&self, plan: &mut PlanState<'a>) {
        let is_due = |planned: &PlannedNode| planned.node.reclaimed.as_ref().is_some_and(|it| plan.now >= it.at);
        let noticed = plan.select(|planned| planned.node.reclaimed.is_some() && planned.tenure == Tenure::Leased);
        let ending = noticed.iter().filter(|planned| planned.node.deleting && is_due(planned));
        let broken: HashSet<_> = ending.map(|planned| request_of(*planned)).collect();
        for planned in noticed {
            if plan.is_deleted(planned) || self.chosen.contains(planned.node.uid.as_str()) {
                continue;
            }
            let is_rest = broken.contains(&request_of(planned)) && planned.node.hold.is_none();
            plan.write(planned, if is_rest { Step::Delete(Why::Reclaimed) } else { Step::Notice(None) });
        }
    }
}

/// Gives the nodes of one request notice, and deletes them once the last notice has run out.
fn advance<'a>(plan: &mut PlanState<'a>, nodes: &[PlannedNode<'a>], terms: &Reclaim, tenant: Tenant) {
    let is_due = nodes.iter().all(|it| it.node.reclaimed.as_ref().is_some_and(|notice| plan.now >= notice.at));
    for planned in nodes {
        if is_due {
            plan.write(*planned, Step::Delete(Why::Reclaimed));
        } else if planned.node.reclaimed.is_none() {
            let notice = Reclaimed { at: terms.notice().after(plan.now), tenant: tenant.name().to_owned() };
            plan.write(*planned, Step::Notice(Some(notice)));
        }
    }
}

/// Our own nodes that are terminating, and that force will remove if nothing else does.
fn slowly_leaving(plan: &PlanState) -> Usage {
    let mut usage = Usage::default();
    for planned in plan.nodes().filter(|planned| planned.tenure != Tenure::Plain && planned.node.deleting) {
        let node = planned.node;
        if node.is_charged() && !plan.is_going(node) && !node.is_overdue(&planned.policy.pool.spec.lease, plan.now) {
            usage.add(&planned.limits(plan.snapshot), &node.charge);
        }
    }
    usage
}
