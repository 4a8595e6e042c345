//! Whose turn it is in a pool with `sharing: Fair`.
//!
//! Each tenant offers one request: its highest priority, then its oldest. First come those that have a right to their
//! room, then those that would stay within their guarantee, then the tenant with the lowest borrowed share. The share is
//! taken before the request is added, or a large request would never come first. Ties go to the earliest turn: the later
//! of the request's arrival and the tenant's last admission.
//!
//! A request that waits in line counts as let in for those after it, so its place is the one that it would really have.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap},
};

use jiff::Timestamp;

use super::waiting::{Request, Right};
use crate::api::Pool;
use crate::keeper::plan_state::PlanState;
use crate::policy::tenant::{Share, Tenant, TenantId, Tenants};
use crate::values::Amounts;

/// The waiting requests of one pool.
pub struct FairQueue<'a, 'r> {
    pool: &'a Pool,
    now: Timestamp,
    lines: Vec<Line<'a, 'r>>,
    heads: BinaryHeap<Reverse<Rank>>,
    admissions: u32,
}

/// One tenant's part.
struct Line<'a, 'r> {
    tenant: Tenant<'a>,
    /// Each with its place by age. The next is last.
    requests: Vec<(usize, &'r Request<'a>)>,
    /// Of the resources that the pool limits.
    used: Amounts,
    /// With its number, if it was in this plan.
    last_admission: (Timestamp, u32),
}

/// Where a tenant's next request stands. The fields are in the order in which they count.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    right: Right,
    borrows: bool,
    share: Share,
    turn: (Timestamp, u32),
    age: usize,
    line: usize,
}

impl<'a, 'r> FairQueue<'a, 'r> {
    /// `requests` are all of one pool's, the oldest first, and at least one.
    pub fn new(plan: &PlanState<'a>, tenants: &mut Tenants<'a>, requests: &[&'r Request<'a>]) -> Self {
        let pool = &requests[0].head().policy.pool;
        let (mut lines, mut line_of) = (Vec::new(), HashMap::<TenantId, usize>::new());
        for (age, request) in requests.iter().enumerate() {
            let tenant = tenants.of(pool, request.head().node.user.as_ref());
            let line = *line_of.entry(tenant.id).or_insert_with(|| {
                let last_admission = (plan.ledger.turns.last(pool.name(), tenant.id), 0);
                lines.push(Line { tenant, requests: Vec::new(), used: Amounts::default(), last_admission });
                lines.len() - 1
            });
            lines[line].requests.push((age, *request));
        }
        for held in plan.holdings.get(pool.name()).into_iter().flatten().filter(|held| !held.is_warm) {
            if let Some(line) = line_of.get(&tenants.of(pool, held.user).id) {
                lines[*line].take(pool, &held.charge, (held.last_start, 0));
            }
        }
        let mut queue = Self { pool, now: plan.now, lines, heads: BinaryHeap::new(), admissions: 0 };
        for line in 0..queue.lines.len() {
            let best_last = |(age, request): &(usize, &Request)| {
                (Reverse(request.right()), request.head().priority(), Reverse(*age))
            };
            queue.lines[line].requests.sort_by_key(best_last);
            queue.offer(line);
        }
        queue
    }

    /// Hands the next request to `judge`, as [`super::order::each`] does.
    pub fn next(&mut self, judge: impl FnOnce(&Request<'a>, Option<Tenant<'a>>) -> bool) {
        let Some(Reverse(rank)) = self.heads.pop() else { return };
        let line = &mut self.lines[rank.line];
        if let Some((_, request)) = line.requests.pop()
            && judge(request, (!rank.borrows).then_some(line.tenant))
        {
            self.admissions += 1;
            line.take(self.pool, &request.wanted(), (self.now, self.admissions));
        }
        self.offer(rank.line);
    }

    fn offer(&mut self, line: usize) {
        let Line { tenant, requests, used, last_admission } = &self.lines[line];
        let Some(&(age, request)) = requests.last() else { return };
        self.heads.push(Reverse(Rank {
            right: request.right(),
            borrows: !tenant.is_within_guarantee(self.pool, used, &request.wanted()),
            share: tenant.share(self.pool, used),
            turn: (request.arrived(self.now), 0).max(*last_admission),
            age,
            line,
        }));
    }
}

impl Line<'_, '_> {
    fn take(&mut self, pool: &Pool, charge: &Amounts, admission: (Timestamp, u32)) {
        for resource in pool.spec.limits.keys() {
            self.used.set(resource, self.used.of(resource) + charge.of(resource));
        }
        self.last_admission = self.last_admission.max(admission);
    }
}
