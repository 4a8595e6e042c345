//! Opens gates. This is the only place where usage grows, and it never grows past a limit.
//!
//! ```text
//! waiting (who waits) -> order (in what order) -> fit (a verdict on each) -> the writes, here
//! ```
//!
//! In a fair pool, `fair` gives the order, and `reclaim` may end the `victims` of a request that does not fit.

mod endless;
mod fair;
mod fit;
mod order;
mod reclaim;
mod victims;
mod waiting;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use endless::Endless;
use fit::{Demand, Fit, Route, Verdict};
use jiff::Timestamp;
use reclaim::Reclaims;
use waiting::Request;

use super::{
    Step, Why,
    plan_state::{PlanState, PlannedNode},
    warm::WarmStock,
};
use crate::node::{FailureKind, Tenure, Waiting};
use crate::policy::{Scope, Shortfall, Tenant};
use crate::values::Span;

/// A half-served request that is stuck this long has lost its room to a lowered limit. It is failed, since two such
/// requests could wait for each other for ever.
const HALF_SERVED: Span = Span(60);
/// A request's place is rewritten no more often than this.
const PLACE_EVERY: Span = Span(2);
/// Only so many requests of a pool are told which workloads they wait for, since each change costs a write.
const NAMES_FOR: u32 = 10;

/// What is left waiting.
#[derive(Default)]
pub struct Queue<'a> {
    /// How many requests wait in each pool, leaving out those that can never fit.
    pub lengths: HashMap<&'a str, u32>,
    /// The pools where a request waits that will get the next room.
    pub contended: HashSet<&'a str>,
    /// How many nodes are starting in each pool.
    pub launching: HashMap<&'a str, u32>,
    /// The warm nodes that no request has taken.
    pub stock: WarmStock<'a>,
    /// What the requests at the head of each limit lack.
    blocked: HashMap<Scope, Vec<Shortfall>>,
    /// What the requests that have no room yet will take.
    unmet: Vec<Demand<'a>>,
    /// Pools where a request waits for other launches to finish.
    throttled: HashSet<&'a str>,
    reclaims: Reclaims<'a>,
}

/// Lets in the requests that fit, and tells the others why they wait.
pub fn serve<'a>(plan: &mut PlanState<'a>) -> Queue<'a> {
    let requests = waiting::gather(plan);
    let mut queue = Queue { stock: WarmStock::new(plan), ..Queue::default() };
    for planned in plan.nodes().filter(PlannedNode::is_launching) {
        *queue.launching.entry(planned.policy.pool.name()).or_default() += 1;
    }
    let endless = Endless::default();
    order::each(plan, requests, |plan, request, guaranteed| {
        let fit = fit::judge(plan, &queue.blocked, &endless, &mut queue.stock, request);
        let is_in_line = fit.is_in_line();
        queue.act_on(plan, request, fit, guaranteed);
        is_in_line && !plan.is_ending(request.head())
    });
    queue.reclaims.finish(plan);
    // A warm node started in this room, by any pool that shares a quota, would only have to give way again.
    reserve(plan, &queue.unmet);
    queue
}

impl<'a> Queue<'a> {
    /// `guaranteed` is the request's tenant, if the request is within its guarantee.
    fn act_on(&mut self, plan: &mut PlanState<'a>, request: &Request<'a>, fit: Fit<'a>, guaranteed: Option<Tenant>) {
        let head = request.head();
        match &fit.verdict {
            Verdict::Fits => self.launch(plan, request, &fit.routes, &fit.demands),
            Verdict::NeverFits(never) if head.tenure == Tenure::Leased && head.node.gated => {
                request.fail(plan, FailureKind::NoRoom, &never.to_string());
            }
            // Most such gates go within a moment.
            Verdict::OtherGate(_) if plan.now < PLACE_EVERY.after(head.entry.seen) => {}
            Verdict::NeverFits(_) | Verdict::OtherGate(_) => explain(plan, request, fit.reason(), 0, None),
            Verdict::Stalled(..)
            | Verdict::Behind(_)
            | Verdict::OwnQuota { .. }
            | Verdict::RoomComing
            | Verdict::Full => {
                self.hold_back(plan, request, fit, guaranteed);
            }
        }
    }

    /// The request waits, unless it will not or has waited half served for too long.
    fn hold_back(&mut self, plan: &mut PlanState<'a>, request: &Request<'a>, fit: Fit<'a>, guaranteed: Option<Tenant>) {
        let (head, reason) = (request.head(), fit.reason());
        let no_queue = head.node.gated && head.node.ticket.as_ref().is_some_and(|ticket| ticket.no_queue);
        let gives_up =
            no_queue && !matches!(fit.verdict, Verdict::RoomComing | Verdict::OwnQuota { room_coming: true });
        let is_stuck = !request.served.is_empty()
            && plan.now >= HALF_SERVED.after(request.last_moved().max(plan.ledger.watching_since));
        for warm in fit.in_the_way {
            if gives_up {
                self.stock.put_back(warm);
            } else {
                plan.write(warm, Step::Delete(Why::WarmGivesWay));
            }
        }
        // Only the first in line for a shared limit keeps the warm nodes that it would get.
        if gives_up || is_stuck || !matches!(fit.verdict, Verdict::RoomComing | Verdict::Full) {
            for route in fit.routes.iter().rev() {
                if let Route::Claim(warm) = route {
                    self.stock.put_back(*warm);
                }
            }
        }
        if gives_up || is_stuck {
            return request.fail(plan, FailureKind::NoRoom, &fit.short.first().map_or(reason, ToString::to_string));
        }
        if let Verdict::Stalled(_, workloads) = &fit.verdict {
            let place = self.take_place(head);
            let reason = if place <= NAMES_FOR { format!("{reason}: {}", names(head, workloads)) } else { reason };
            return explain(plan, request, reason, place, None);
        }
        let reclaiming = guaranteed.and_then(|tenant| match fit.verdict {
            Verdict::Full => self.reclaims.claim(plan, request, tenant, &fit.short),
            Verdict::RoomComing => request.reclaiming(),
            _ => None,
        });
        if matches!(fit.verdict, Verdict::RoomComing) || reclaiming.is_some() {
            // It need not hold the line, so the next request can have warm nodes give way at the same time.
            reserve(plan, &fit.demands);
        } else {
            for short in fit.short {
                let lacking = self.blocked.entry(short.scope.clone()).or_default();
                if lacking.iter().all(|other| other.resource != short.resource) {
                    lacking.push(short);
                }
            }
            self.unmet.extend(fit.demands);
        }
        let reason = if reclaiming.is_some() { format!("{reason}, and is reclaiming some") } else { reason };
        self.wait(plan, request, reason, reclaiming);
    }

    /// The request fits. It takes its room even if its writes must wait, so that nobody passes it meanwhile.
    fn launch(&mut self, plan: &mut PlanState<'a>, request: &Request<'a>, routes: &[Route<'a>], demands: &[Demand]) {
        let head = request.head();
        let pool = &head.policy.pool;
        let cold = routes.iter().filter(|route| matches!(route, Route::Open) && head.is_managed()).count();
        let cold = u32::try_from(cold).unwrap_or(u32::MAX);
        let launching = self.launching.get(pool.name()).copied().unwrap_or(0);
        reserve(plan, demands);
        if let Some(cap) = pool.spec.max_launching.filter(|_| cold > 0 && !request.is_committed()) {
            // A request larger than the cap goes alone.
            if self.throttled.contains(pool.name()) || (launching > 0 && launching + cold > cap) {
                self.throttled.insert(pool.name());
                let reason = format!("pool {:?} launches at most {cap} nodes at once", pool.name());
                return self.wait(plan, request, reason, request.reclaiming());
            }
        }
        self.launching.insert(pool.name(), launching + cold);

        let writes = request.waiting.iter().zip(routes).map(|(planned, route)| match route {
            Route::Open => (*planned, Step::Open),
            Route::Grow => (*planned, Step::Grow),
            Route::Claim(warm) => (*warm, Step::Claim(Arc::clone(planned.entry))),
        });
        let writes: Vec<_> = writes.collect();
        let may_go = request.waiting.iter().all(|asker| plan.is_free(*asker))
            && writes.iter().all(|(planned, step)| plan.may_write(*planned, step));
        if request.is_committed() || may_go {
            for ((planned, step), asker) in writes.into_iter().zip(&request.waiting) {
                // A write that is still on its way to the asker could open it, and its place would be served twice.
                if plan.is_free(*asker) {
                    if asker.node.gated {
                        self.stock.renew(plan, *asker);
                    }
                    plan.write(planned, step);
                }
            }
        }
    }

    fn wait(&mut self, plan: &mut PlanState<'a>, request: &Request<'a>, reason: String, reclaiming: Option<Timestamp>) {
        self.contended.insert(request.head().policy.pool.name());
        explain(plan, request, reason, self.take_place(request.head()), reclaiming);
    }

    fn take_place(&mut self, head: PlannedNode<'a>) -> u32 {
        let length = self.lengths.entry(head.policy.pool.name()).or_default();
        *length += 1;
        *length
    }
}

fn reserve(plan: &mut PlanState, demands: &[Demand]) {
    for demand in demands {
        plan.usage.add(std::slice::from_ref(&demand.limit), &demand.amounts);
    }
}

/// The users of one namespace may not see the workloads of another.
fn names(head: PlannedNode, workloads: &[PlannedNode]) -> String {
    let names = workloads.iter().map(|other| {
        if other.node.namespace == head.node.namespace {
            other.node.id.as_str()
        } else if other.policy.pool.name() == head.policy.pool.name() {
            "one in another namespace"
        } else {
            "one in another pool"
        }
    });
    names.collect::<Vec<_>>().join(", ")
}

fn explain<'a>(
    plan: &mut PlanState<'a>,
    request: &Request<'a>,
    reason: String,
    place: u32,
    reclaiming: Option<Timestamp>,
) {
    let head = request.head();
    let step = 10_u32.pow(place.max(1).ilog10());
    // Nobody watches the place of a controller's pod, and it would cost a write each time the queue moves.
    let place = if head.tenure == Tenure::Plain { 0 } else { place / step * step };
    let current = head.node.waiting.as_ref().is_some_and(|old| {
        let says_enough = (old.reason == reason && old.place == place) || plan.now < PLACE_EVERY.after(old.at);
        says_enough && old.reclaiming == reclaiming
    });
    if !current {
        let since = request.is_back().then(|| request.arrived(plan.now));
        plan.write(head, Step::Wait(Some(Waiting { reason, place, at: plan.now, since, reclaiming })));
    }
}
