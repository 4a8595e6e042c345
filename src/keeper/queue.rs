//! Opens gates. This is the only place where usage grows, and it never grows past a limit.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use super::{
    Step, Why,
    board::{Board, Piece},
    requests::{self, Request},
    warm::Shelf,
};
use crate::{
    Amounts, Span,
    node::{FailureKind, Tenure, Waiting},
    usage::{Limit, Scope, Shortfall, Usage},
};

/// A half-served request that is stuck this long has lost its room to a lowered limit. It is failed, since two such
/// requests could wait for each other for ever.
const HALF_SERVED: Span = Span(60);
/// A request's place is rewritten no more often than this.
const PLACE_EVERY: Span = Span(2);

/// What is left waiting.
#[derive(Default)]
pub struct Queue<'a> {
    /// Requests by pool, leaving out those that can never fit.
    pub lengths: HashMap<&'a str, u32>,
    /// What the requests at the head of each limit lack.
    blocked: HashMap<Scope, Vec<Shortfall>>,
    /// What the requests that have no room yet will take.
    unmet: Vec<Demand<'a>>,
    pub launching: HashMap<&'a str, u32>,
    /// Pools where a request waits for other launches to finish.
    throttled: HashSet<&'a str>,
    pub shelf: Shelf<'a>,
}

/// How one node of a request would be served.
#[derive(Clone, Copy)]
enum Route<'a> {
    Open,
    Grow,
    /// By this warm node, which is not yet marked for it.
    Replace(Piece<'a>),
    Claim(Piece<'a>),
    /// Its warm node is gone. It is unmarked, and then starts cold or takes another.
    Unreplace,
}

/// What a request would add to one limit.
struct Demand<'a> {
    limit: Limit<'a>,
    amounts: Amounts,
    /// Warm nodes count towards this limit, so it is not the user's own.
    shared: bool,
}

pub fn serve<'a>(board: &mut Board<'a>) -> Queue<'a> {
    let requests = requests::gather(board);
    let mut queue = Queue { shelf: Shelf::new(board), ..Queue::default() };
    for piece in board.pieces().filter(Piece::is_launching) {
        *queue.launching.entry(piece.policy.pool.name()).or_default() += 1;
    }
    for request in &requests {
        queue.consider(board, request);
    }
    // A warm node started in this room, by any pool that shares a quota, would only have to give way again.
    reserve(board, &queue.unmet);
    queue
}

impl<'a> Queue<'a> {
    fn consider(&mut self, board: &mut Board<'a>, request: &Request<'a>) {
        let head = request.head();
        let limits = head.limits(board.snapshot);
        if let Some(never) = never_fits(board, request, &limits) {
            if head.tenure == Tenure::Leased && head.node.gated {
                request.fail(board, FailureKind::NoRoom, &never.to_string());
            } else {
                explain(board, head, never.summary(), 0);
            }
            return;
        }
        if let Some(gate) = request.waiting.iter().find_map(|piece| piece.node.other_gate.as_ref()) {
            if board.now >= PLACE_EVERY.after(head.entry.seen) {
                explain(board, head, format!("another controller has yet to remove the scheduling gate {gate}"), 0);
            }
            return;
        }
        let routes: Vec<_> = request.waiting.iter().map(|piece| self.route(board, *piece)).collect();
        let demands = demands(board, request, &routes, limits);
        let shortfalls = |demand: &Demand| board.usage.shortfalls(std::slice::from_ref(&demand.limit), &demand.amounts);
        let ahead = |demand: &Demand| {
            let lacking = self.blocked.get(&demand.limit.scope).filter(|_| !request.is_committed())?;
            lacking.iter().find(|short| demand.amounts.of(&short.resource).is_positive())
        };
        // Whoever is stopped by a quota of their own holds up only those who share that quota.
        let personal =
            demands.iter().any(|demand| !demand.shared && (!shortfalls(demand).is_empty() || ahead(demand).is_some()));
        let stopping = || demands.iter().filter(|demand| demand.shared != personal);
        let short: Vec<_> = stopping().flat_map(shortfalls).collect();
        let behind = stopping().find_map(ahead);
        let reason = short.first().map(Shortfall::summary);
        let Some(reason) = reason.or_else(|| Some(format!("behind a request for which {}", behind?.summary()))) else {
            return self.launch(board, request, &routes, &demands);
        };

        let is_first = behind.is_none();
        if personal || !is_first {
            self.shelve(&routes);
        }
        let no_queue = head.node.gated && head.node.ticket.as_ref().is_some_and(|ticket| ticket.no_queue);
        let room_is_coming = is_first && self.make_room(board, &short, !personal, no_queue);
        let stuck =
            request.is_committed() && board.now >= HALF_SERVED.after(request.last_moved().max(board.ledger.elected));
        if (no_queue && !room_is_coming) || (stuck && !request.served.is_empty()) {
            self.shelve(if is_first && !personal { &routes } else { &[] });
            return request.fail(board, FailureKind::NoRoom, &short.first().map_or(reason, ToString::to_string));
        }
        for (piece, route) in request.waiting.iter().zip(&routes) {
            // Nothing was served yet, so it can go back to being an ordinary request.
            if matches!(route, Route::Unreplace)
                || (matches!(route, Route::Claim(warm) if !warm.pending) && request.served.is_empty())
            {
                board.write(*piece, Step::Unreplace);
            }
        }
        if room_is_coming && !personal {
            // It need not hold the line, so the next request can have warm nodes give way at the same time.
            reserve(board, &demands);
        } else {
            self.block(short);
            self.unmet.extend(demands);
        }
        self.wait(board, head, reason);
    }

    fn block(&mut self, short: Vec<Shortfall>) {
        for short in short {
            let lacking = self.blocked.entry(short.scope.clone()).or_default();
            if lacking.iter().all(|other| other.resource != short.resource) {
                lacking.push(short);
            }
        }
    }

    fn route(&mut self, board: &Board<'a>, piece: Piece<'a>) -> Route<'a> {
        match &piece.node.replaced_by {
            _ if !piece.node.gated => Route::Grow,
            Some(uid) => self.shelf.promised(board, uid, piece).map_or(Route::Unreplace, Route::Claim),
            None => self.shelf.take(board, piece).map_or(Route::Open, Route::Replace),
        }
    }

    fn shelve(&mut self, routes: &[Route<'a>]) {
        for route in routes.iter().rev() {
            if let Route::Replace(warm) = route {
                self.shelf.put_back(*warm);
            }
        }
    }

    /// The request fits. It takes its room even if its writes must wait, so that nobody passes it meanwhile.
    fn launch(&mut self, board: &mut Board<'a>, request: &Request<'a>, routes: &[Route<'a>], demands: &[Demand]) {
        let head = request.head();
        let pool = &head.policy.pool;
        let cold = routes.iter().filter(|route| matches!(route, Route::Open) && head.is_managed()).count();
        let cold = u32::try_from(cold).unwrap_or(u32::MAX);
        let launching = self.launching.get(pool.name()).copied().unwrap_or(0);
        reserve(board, demands);
        if let Some(cap) = pool.spec.max_launching.filter(|_| cold > 0 && !request.is_committed()) {
            // A request larger than the cap goes alone.
            if self.throttled.contains(pool.name()) || (launching > 0 && launching + cold > cap) {
                self.throttled.insert(pool.name());
                return self.wait(board, head, format!("pool {:?} launches at most {cap} nodes at once", pool.name()));
            }
        }
        self.launching.insert(pool.name(), launching + cold);

        let writes = request.waiting.iter().zip(routes).map(|(piece, route)| match route {
            Route::Open => (*piece, Step::Open),
            Route::Grow => (*piece, Step::Grow),
            Route::Unreplace => (*piece, Step::Unreplace),
            Route::Replace(warm) => (*piece, Step::Replace(Arc::clone(warm.entry))),
            Route::Claim(warm) => (*warm, Step::Claim(Arc::clone(piece.entry))),
        });
        let writes: Vec<_> = writes.collect();
        if request.is_committed() || writes.iter().all(|(piece, step)| board.may_write(*piece, step)) {
            // A claim follows only a mark that is known to be there, or an old keeper could still open the marked node.
            for ((piece, step), asker) in writes.into_iter().zip(&request.waiting) {
                if board.is_free(*asker) {
                    if matches!(step, Step::Open | Step::Replace(_)) {
                        self.shelf.renew(board, *asker);
                    }
                    board.write(piece, step);
                }
            }
        }
    }

    /// Deletes idle warm nodes that stand in the way of a `shared` limit, though not in vain for a request that will
    /// not wait. Returns whether enough is then on its way out.
    fn make_room(&mut self, board: &mut Board<'a>, short: &[Shortfall], shared: bool, no_queue: bool) -> bool {
        let snapshot = board.snapshot;
        let (mut leaving, mut freed, mut enough) = (Vec::new(), Usage::default(), true);
        for Shortfall { scope, resource, asked, used, limit } in short {
            let in_the_way = |warm: Piece<'a>| {
                warm.node.charge.of(resource).is_positive()
                    && warm.limits(snapshot).iter().any(|limit| limit.scope == *scope)
            };
            while *used + *asked > *limit + board.draining.of(scope, resource) + freed.of(scope, resource) {
                let Some(warm) = shared.then(|| self.shelf.take_any(in_the_way)).flatten() else {
                    enough = false;
                    break;
                };
                freed.add(&warm.limits(snapshot), &warm.node.charge);
                leaving.push(warm);
            }
        }
        for warm in leaving {
            if enough || !no_queue {
                board.write(warm, Step::Delete(Why::WarmGivesWay));
            } else {
                self.shelf.put_back(warm);
            }
        }
        enough
    }

    fn wait(&mut self, board: &mut Board<'a>, head: Piece<'a>, reason: String) {
        let length = self.lengths.entry(head.policy.pool.name()).or_default();
        *length += 1;
        explain(board, head, reason, *length);
    }
}

fn reserve(board: &mut Board, demands: &[Demand]) {
    for demand in demands {
        board.usage.add(std::slice::from_ref(&demand.limit), &demand.amounts);
    }
}

fn never_fits(board: &Board, request: &Request, limits: &[Limit]) -> Option<Shortfall> {
    let mut whole = Amounts::default();
    for piece in request.waiting.iter().chain(&request.served) {
        whole.add(&piece.node.charge);
    }
    whole.add(&request.head().node.growth().unwrap_or_default());
    let never = Usage::default().shortfalls(limits, &whole).into_iter().next()?;
    Some(Shortfall { used: board.found.of(&never.scope, &never.resource), ..never })
}

fn demands<'a>(board: &Board<'a>, request: &Request<'a>, routes: &[Route], limits: Vec<Limit<'a>>) -> Vec<Demand<'a>> {
    let (mut cold, mut warm) = (Amounts::default(), Amounts::default());
    for (piece, route) in request.waiting.iter().zip(routes) {
        match route {
            Route::Open | Route::Unreplace => cold.add(&piece.node.charge),
            Route::Grow => cold.add(&piece.node.growth().unwrap_or_default()),
            Route::Replace(node) | Route::Claim(node) => warm.add(&node.node.charge),
        }
    }
    let pool = request.head().policy.pool.name();
    let demand = |limit: Limit<'a>| {
        let shared = match &limit.scope {
            Scope::Pool(_) => true,
            Scope::Quota(name, _) => {
                board.snapshot.catalog.quotas.get(name).is_some_and(|quota| quota.covers(pool, None))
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

fn explain<'a>(board: &mut Board<'a>, head: Piece<'a>, reason: String, place: u32) {
    let step = 10_u32.pow(place.max(1).ilog10());
    // Nobody watches the place of a controller's pod, and it would cost a write each time the queue moves.
    let place = if head.tenure == Tenure::Plain { 0 } else { place / step * step };
    let current = head
        .node
        .waiting
        .as_ref()
        .is_some_and(|old| (old.reason == reason && old.place == place) || board.now < PLACE_EVERY.after(old.at));
    if !current {
        board.write(head, Step::Wait(Some(Waiting { reason, place, at: board.now })));
    }
}
