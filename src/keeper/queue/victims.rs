//! Which requests to end for a claimant. Nothing here writes.
//!
//! Again and again, the tenant that is furthest above its guarantee in a lacking resource gives up its lowest-priority,
//! newest whole request. Then the victims are gone through backwards, and each is spared that is not needed. If the
//! claimant cannot be made to fit, there are none.

use std::{cmp::Reverse, collections::BTreeMap};

use crate::api::{Pool, Reclaim};
use crate::keeper::plan_state::{PlanState, PlannedNode};
use crate::node::Tenure;
use crate::policy::tenant::{Tenant, Tenants};
use crate::values::{Amounts, Ratio};

/// The tenants of one pool, by name, with what they could give up.
pub struct Borrowers<'a> {
    pool: &'a Pool,
    tenants: Vec<Borrower<'a>>,
}

struct Borrower<'a> {
    tenant: Tenant<'a>,
    /// Leaving out what is ending, or is taken.
    used: Amounts,
    /// The first to go is first.
    requests: Vec<Victim<'a>>,
}

struct Victim<'a> {
    nodes: Vec<PlannedNode<'a>>,
    charge: Amounts,
    has_notice: bool,
    is_taken: bool,
}

/// What the nodes of one request have in common. A node with no ticket is a request of its own.
pub fn request_of(planned: PlannedNode<'_>) -> (&str, Option<&str>, &str) {
    let node = planned.node;
    (&node.namespace, node.holder(), node.ticket.as_ref().map_or(&node.uid, |ticket| &ticket.key))
}

impl<'a> Borrowers<'a> {
    pub fn new(plan: &PlanState<'a>, pool: &'a Pool, terms: &Reclaim) -> Self {
        let (mut directory, mut found) = (Tenants::new(&plan.snapshot.catalog), BTreeMap::new());
        for planned in plan.nodes_of(pool).iter().filter(|it| it.tenure != Tenure::Warm && !plan.is_deleted(**it)) {
            let tenant = directory.of(pool, planned.node.user.as_ref());
            let (_, used, requests) = found.entry(tenant.id).or_insert((tenant, Amounts::default(), BTreeMap::new()));
            if planned.node.is_charged() {
                used.add(&planned.node.charge);
            }
            if planned.tenure == Tenure::Leased {
                requests.entry(request_of(*planned)).or_insert_with(Vec::new).push(*planned);
            }
        }
        let may_end = |PlannedNode { node, .. }: &PlannedNode| {
            node.preemptible
                && node.hold.is_none()
                && !node.gated
                && node.started.is_some_and(|started| plan.now >= terms.min_runtime().after(started))
                && plan.ledger.retries.refused_delete(&node.uid).is_none()
        };
        let borrower = |(tenant, used, requests): (_, _, BTreeMap<_, Vec<_>>)| {
            let mut requests: Vec<_> =
                requests.into_values().filter(|nodes| nodes.iter().all(may_end)).map(Victim::new).collect();
            requests.sort_by_key(|it| (!it.has_notice, it.nodes[0].priority(), Reverse(it.nodes[0].node.started)));
            Borrower { tenant, used, requests }
        };
        Self { pool, tenants: found.into_values().map(borrower).collect() }
    }

    /// Takes requests that free `lacking` between them, if there are enough.
    pub fn take(&mut self, lacking: &Amounts) -> Option<Vec<Vec<PlannedNode<'a>>>> {
        let (mut lacking, mut picked) = (lacking.clone(), Vec::new());
        while let Some(pick) = self.pick(&lacking) {
            lacking.subtract(&self.mark(pick, true));
            picked.push(pick);
        }
        let is_met = |lacking: &Amounts| lacking.positive().next().is_none();
        let is_enough = is_met(&lacking);
        let mut victims = Vec::new();
        for (tenant, request) in picked.into_iter().rev() {
            let victim = &self.tenants[tenant].requests[request];
            let mut without = lacking.clone();
            without.add(&victim.charge);
            if is_enough && !is_met(&without) {
                victims.push(victim.nodes.clone());
            } else {
                self.mark((tenant, request), false);
                lacking = without;
            }
        }
        is_enough.then_some(victims)
    }

    /// The indexes of the next victim's tenant and request.
    fn pick(&self, lacking: &Amounts) -> Option<(usize, usize)> {
        let offers = self.tenants.iter().enumerate().filter_map(|(index, borrower)| {
            let (request, excess) = borrower.offer(self.pool, lacking)?;
            Some((borrower.requests[request].has_notice, excess, Reverse(index), request))
        });
        offers.max().map(|(_, _, Reverse(tenant), request)| (tenant, request))
    }

    /// Returns the request's charge.
    fn mark(&mut self, (tenant, request): (usize, usize), is_taken: bool) -> Amounts {
        let Borrower { used, requests, .. } = &mut self.tenants[tenant];
        let victim = &mut requests[request];
        victim.is_taken = is_taken;
        if is_taken {
            used.subtract(&victim.charge);
        } else {
            used.add(&victim.charge);
        }
        victim.charge.clone()
    }
}

impl Borrower<'_> {
    /// Its first request that has a lacking resource which it has borrowed, and the largest part that it has borrowed.
    fn offer(&self, pool: &Pool, lacking: &Amounts) -> Option<(usize, Ratio)> {
        let borrowed = self.tenant.borrowed(&self.used);
        let wanted: Vec<_> = borrowed.positive().filter(|(resource, _)| lacking.of(resource).is_positive()).collect();
        let excess = wanted.iter().map(|(resource, amount)| amount.over(pool.spec.limits.of(resource))).max()?;
        let helps =
            |it: &Victim| !it.is_taken && wanted.iter().any(|(resource, _)| it.charge.of(resource).is_positive());
        Some((self.requests.iter().position(helps)?, excess))
    }
}

impl<'a> Victim<'a> {
    fn new(mut nodes: Vec<PlannedNode<'a>>) -> Self {
        let mut charge = Amounts::default();
        nodes.iter().filter(|it| it.node.is_charged()).for_each(|planned| charge.add(&planned.node.charge));
        nodes.sort_by_key(|planned| planned.node.index());
        Self { has_notice: nodes.iter().any(|it| it.node.reclaimed.is_some()), nodes, charge, is_taken: false }
    }
}
