//! The order in which requests are judged. In any order, a request that is partly let in goes before the others.
//!
//! Pools can share a quota, so there is one order for all: the higher priority first, and then the older. The requests of
//! a fair pool count there as of priority 0, and only mark when it is that pool's turn; [`super::fair`] says whose.

use std::{cmp::Reverse, collections::HashMap};

use super::{fair::FairQueue, waiting::Request};
use crate::api::Sharing;
use crate::keeper::plan_state::PlanState;
use crate::policy::tenant::{Tenant, Tenants};

/// Hands each request to `judge`, with its tenant if it is within that tenant's guarantee. `judge` answers whether the
/// request takes room, now or when its turn comes.
pub fn each<'a>(
    plan: &mut PlanState<'a>,
    mut requests: Vec<Request<'a>>,
    mut judge: impl FnMut(&mut PlanState<'a>, &Request<'a>, Option<Tenant<'a>>) -> bool,
) {
    let is_fair = |request: &Request| request.head().policy.pool.spec.sharing == Sharing::Fair;
    let pool = |request: &Request<'a>| request.head().policy.pool.name();
    requests.sort_by_cached_key(|request| {
        let priority = if is_fair(request) { 0 } else { request.head().priority() };
        (
            request.right(),
            Reverse(priority),
            request.arrived(plan.now),
            request.seen(),
            request.head().node.uid.as_str(),
        )
    });
    let mut of_fair_pools: HashMap<_, Vec<_>> = HashMap::new();
    for request in requests.iter().filter(|request| is_fair(request)) {
        of_fair_pools.entry(pool(request)).or_default().push(request);
    }
    let mut tenants = Tenants::new(&plan.snapshot.catalog);
    let fair = of_fair_pools.into_iter().map(|(pool, requests)| (pool, FairQueue::new(plan, &mut tenants, &requests)));
    let mut fair: HashMap<_, _> = fair.collect();
    for request in &requests {
        match fair.get_mut(pool(request)) {
            Some(queue) => queue.next(|request, guaranteed| judge(plan, request, guaranteed)),
            None => _ = judge(plan, request, None),
        }
    }
}
