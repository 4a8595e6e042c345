//! Whether one request fits, after those before it. Nothing here writes.

use std::collections::HashMap;

use super::{endless::Endless, waiting::Request};
use crate::keeper::{
    plan_state::{PlanState, PlannedNode},
    warm::WarmStock,
};
use crate::policy::{Limit, Scope, Shortfall, Usage};
use crate::values::Amounts;

/// Whether a request may be let in now, and if not, why.
pub enum Verdict<'a> {
    /// There is room for all of it.
    Fits,
    /// It is larger than a limit.
    NeverFits(Shortfall),
    /// Another controller's gate of this name is still on one of its pods.
    OtherGate(&'a str),
    /// It lacks this for as long as workloads with no end, such as these, run. It holds up nobody meanwhile.
    Stalled(Shortfall, Vec<PlannedNode<'a>>),
    /// An earlier request lacks this, and this one wants some of it too.
    Behind(Shortfall),
    /// A quota of its holder's own stops it, so it holds up only those who share that quota.
    OwnQuota { room_coming: bool },
    /// It is first in line for a shared limit, and enough is on its way out.
    RoomComing,
    /// It is first in line for a shared limit, and holds that line.
    Full,
}

/// A verdict, with what acting on it needs.
pub struct Fit<'a> {
    pub verdict: Verdict<'a>,
    /// One for each waiting node.
    pub routes: Vec<Route<'a>>,
    pub demands: Vec<Demand<'a>>,
    /// What it lacks itself.
    pub short: Vec<Shortfall>,
    /// Idle warm nodes whose room it needs.
    pub in_the_way: Vec<PlannedNode<'a>>,
}

/// How one node of a request would be served.
#[derive(Clone, Copy)]
pub enum Route<'a> {
    Open,
    Grow,
    /// By this warm node.
    Claim(PlannedNode<'a>),
}

/// What a request would add to one limit.
pub struct Demand<'a> {
    pub limit: Limit<'a>,
    pub amounts: Amounts,
    /// Warm nodes count towards this limit, so it is not the user's own.
    shared: bool,
}

impl<'a> Fit<'a> {
    fn outright(verdict: Verdict<'a>) -> Self {
        Self { verdict, routes: Vec::new(), demands: Vec::new(), short: Vec::new(), in_the_way: Vec::new() }
    }

    /// Whether it has room, or waits only for its turn at a shared limit.
    pub fn is_in_line(&self) -> bool {
        match &self.verdict {
            Verdict::Fits | Verdict::RoomComing | Verdict::Full => true,
            Verdict::Behind(short) => self.demands.iter().any(|it| it.shared && it.limit.scope == short.scope),
            Verdict::NeverFits(_) | Verdict::OtherGate(_) | Verdict::Stalled(..) | Verdict::OwnQuota { .. } => false,
        }
    }

    /// Why the request waits, in words that do not change by the second.
    pub fn reason(&self) -> String {
        match (&self.verdict, self.short.first()) {
            (Verdict::Stalled(short, _), _) => {
                format!("{}, and others pass while it waits for workloads with no end", short.summary())
            }
            (Verdict::NeverFits(short), _) | (_, Some(short)) => short.summary(),
            (Verdict::OtherGate(gate), _) => format!("another controller has yet to remove the scheduling gate {gate}"),
            (Verdict::Behind(short), _) => format!("behind a request for which {}", short.summary()),
            _ => String::new(),
        }
    }
}

/// Judges a request. `blocked` is what earlier ones lack. The warm nodes in the answer are taken out of `stock`.
pub fn judge<'a>(
    plan: &PlanState<'a>,
    blocked: &HashMap<Scope, Vec<Shortfall>>,
    endless: &Endless<'a>,
    stock: &mut WarmStock<'a>,
    request: &Request<'a>,
) -> Fit<'a> {
    let limits = request.head().limits(plan.snapshot);
    let whole = whole(request);
    if let Some(never) = never_fits(plan, &whole, &limits) {
        return Fit::outright(Verdict::NeverFits(never));
    }
    if let Some(gate) = request.waiting.iter().find_map(|planned| planned.node.other_gate.as_ref()) {
        return Fit::outright(Verdict::OtherGate(gate));
    }
    let routes: Vec<_> = request.waiting.iter().map(|planned| route(plan, stock, *planned)).collect();
    let demands = demands(plan, request, &routes, limits);
    let shortfalls = |demand: &Demand| plan.usage.shortfalls(std::slice::from_ref(&demand.limit), &demand.amounts);
    let ahead = |demand: &Demand| {
        let lacking = blocked.get(&demand.limit.scope).filter(|_| !request.is_committed())?;
        lacking.iter().find(|short| demand.amounts.of(&short.resource).is_positive())
    };
    let by_own_quota =
        demands.iter().any(|demand| !demand.shared && (!shortfalls(demand).is_empty() || ahead(demand).is_some()));
    let stopping = || demands.iter().filter(|demand| demand.shared != by_own_quota);
    let short: Vec<_> = stopping().flat_map(shortfalls).collect();

    let mut in_the_way = Vec::new();
    let stalled = demands.iter().flat_map(shortfalls).find_map(|short| {
        let workloads = endless.in_the_way(plan, &short, whole.of(&short.resource), request.arrived(plan.now))?;
        Some(Verdict::Stalled(short, workloads))
    });
    if let Some(verdict) = stalled {
        return Fit { verdict, routes, demands, short, in_the_way };
    }
    let verdict = match stopping().find_map(ahead) {
        Some(lacking) => Verdict::Behind(lacking.clone()),
        None if short.is_empty() => Verdict::Fits,
        None if by_own_quota => {
            Verdict::OwnQuota { room_coming: find_room(plan, &short, &mut WarmStock::default(), &mut in_the_way) }
        }
        None if find_room(plan, &short, stock, &mut in_the_way) => Verdict::RoomComing,
        None => Verdict::Full,
    };
    Fit { verdict, routes, demands, short, in_the_way }
}

fn route<'a>(plan: &PlanState<'a>, stock: &mut WarmStock<'a>, planned: PlannedNode<'a>) -> Route<'a> {
    if planned.node.gated { stock.take(plan, planned).map_or(Route::Open, Route::Claim) } else { Route::Grow }
}

/// Moves the idle nodes whose room is lacking from `stock` to `leaving`. Returns whether enough is then on its way out.
fn find_room<'a>(
    plan: &PlanState<'a>,
    short: &[Shortfall],
    stock: &mut WarmStock<'a>,
    leaving: &mut Vec<PlannedNode<'a>>,
) -> bool {
    let (snapshot, mut freed, mut enough) = (plan.snapshot, Usage::default(), true);
    for Shortfall { scope, resource, asked, used, limit } in short {
        let in_the_way = |warm: PlannedNode<'a>| {
            warm.node.charge.of(resource).is_positive()
                && warm.limits(snapshot).iter().any(|limit| limit.scope == *scope)
        };
        while *used + *asked > *limit + plan.draining.of(scope, resource) + freed.of(scope, resource) {
            let Some(warm) = stock.take_any(in_the_way) else {
                enough = false;
                break;
            };
            freed.add(&warm.limits(snapshot), &warm.node.charge);
            leaving.push(warm);
        }
    }
    enough
}

/// What the request takes once all of it runs.
fn whole(request: &Request) -> Amounts {
    let mut whole = Amounts::default();
    for planned in request.waiting.iter().chain(&request.served) {
        whole.add(&planned.node.charge);
    }
    whole.add(&request.head().node.growth().unwrap_or_default());
    whole
}

fn never_fits(plan: &PlanState, whole: &Amounts, limits: &[Limit]) -> Option<Shortfall> {
    let never = Usage::default().shortfalls(limits, whole).into_iter().next()?;
    Some(Shortfall { used: plan.found.of(&never.scope, &never.resource), ..never })
}

fn demands<'a>(
    plan: &PlanState<'a>,
    request: &Request<'a>,
    routes: &[Route],
    limits: Vec<Limit<'a>>,
) -> Vec<Demand<'a>> {
    let (mut cold, mut warm) = (Amounts::default(), Amounts::default());
    for (planned, route) in request.waiting.iter().zip(routes) {
        match route {
            Route::Open => cold.add(&planned.node.charge),
            Route::Grow => cold.add(&planned.node.growth().unwrap_or_default()),
            Route::Claim(node) => warm.add(&node.node.charge),
        }
    }
    let pool = request.head().policy.pool.name();
    let demand = |limit: Limit<'a>| {
        let shared = match &limit.scope {
            Scope::Pool(_) => true,
            Scope::Quota(name, _) => {
                plan.snapshot.catalog.quotas.get(name).is_some_and(|quota| quota.covers(pool, None))
            }
        };
        let mut amounts = cold.clone();
        if !shared {
            amounts.add(&warm);
        }
        Demand { limit, amounts, shared }
    };
    limits.into_iter().map(demand).collect()
}
