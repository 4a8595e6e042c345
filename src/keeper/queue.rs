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
    Amounts, Quantity, Span,
    node::{FailureKind, Tenure, Waiting},
    usage::{self, Limit, Scope, Shortfall, Usage},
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
    /// The limits that a request is at the head of, with why it waits.
    pub blocked: HashMap<(Scope, String), String>,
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
    queue
}

impl<'a> Queue<'a> {
    fn consider(&mut self, board: &mut Board<'a>, request: &Request<'a>) {
        let head = request.head();
        if let Some(never) = never_fits(board, request) {
            if head.tenure == Tenure::Leased && head.node.gated {
                request.fail(board, FailureKind::NoRoom, &never.to_string());
            } else {
                explain(board, head, never.summary(), 0);
            }
            return;
        }
        let routes: Vec<_> = request.waiting.iter().map(|piece| self.route(board, *piece)).collect();
        let demands = demands(board, request, &routes);
        let shortfalls = |demand: &Demand| board.usage.shortfalls(std::slice::from_ref(&demand.limit), &demand.amounts);
        let ahead = |demand: &Demand| {
            let mut resources =
                demand.amounts.positive().filter(|_| !request.is_committed() && !self.blocked.is_empty());
            resources
                .find_map(|(resource, _)| self.blocked.get(&(demand.limit.scope.clone(), resource.to_owned())))
                .cloned()
        };
        // Whoever is stopped by a quota of their own holds up only those who share that quota.
        let personal =
            demands.iter().any(|demand| !demand.shared && (!shortfalls(demand).is_empty() || ahead(demand).is_some()));
        let stopping = || demands.iter().filter(|demand| demand.shared != personal);
        let short: Vec<_> = stopping().flat_map(shortfalls).collect();
        let behind = stopping().find_map(ahead);
        let Some(reason) = short
            .first()
            .map(Shortfall::summary)
            .or_else(|| behind.as_ref().map(|reason| format!("behind a request for which {reason}")))
        else {
            return self.launch(board, request, &routes, &demands);
        };

        if personal || behind.is_some() {
            self.shelve(&routes);
        }
        let room_is_coming = behind.is_none() && self.make_room(board, &short);
        let no_queue = head.node.gated && head.node.ticket.as_ref().is_some_and(|ticket| ticket.no_queue);
        let stuck =
            request.is_committed() && board.now >= HALF_SERVED.after(request.last_moved().max(board.ledger.elected));
        if (no_queue && !room_is_coming) || (stuck && !request.served.is_empty()) {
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
        for short in &short {
            self.blocked.entry((short.scope.clone(), short.resource.clone())).or_insert_with(|| short.summary());
        }
        self.wait(board, head, reason);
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
        for demand in demands {
            board.usage.add(std::slice::from_ref(&demand.limit), &demand.amounts);
        }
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
                    board.write(piece, step);
                }
            }
        }
    }

    /// Deletes idle warm nodes that stand in the way. Returns whether enough is then on its way out.
    fn make_room(&mut self, board: &mut Board<'a>, short: &[Shortfall]) -> bool {
        let mut enough = true;
        for Shortfall { scope, resource, asked, used, limit } in short {
            while *used + *asked - *limit - board.draining.of(scope, resource) > Quantity::ZERO {
                let snapshot = board.snapshot;
                let in_the_way = |warm: Piece<'a>| {
                    warm.node.charge.of(resource).is_positive()
                        && warm.limits(snapshot).iter().any(|limit| limit.scope == *scope)
                };
                let Some(warm) = self.shelf.take_any(in_the_way) else {
                    enough = false;
                    break;
                };
                board.write(warm, Step::Delete(Why::WarmGivesWay));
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

fn never_fits(board: &Board, request: &Request) -> Option<Shortfall> {
    let mut whole = Amounts::default();
    for piece in request.waiting.iter().chain(&request.served) {
        whole.add(&piece.node.charge);
    }
    whole.add(&request.head().node.growth().unwrap_or_default());
    let never = Usage::default().shortfalls(&request.head().limits(board.snapshot), &whole).into_iter().next()?;
    Some(Shortfall { used: board.found.of(&never.scope, &never.resource), ..never })
}

fn demands<'a>(board: &Board<'a>, request: &Request<'a>, routes: &[Route]) -> Vec<Demand<'a>> {
    let (mut cold, mut warm) = (Amounts::default(), Amounts::default());
    for (piece, route) in request.waiting.iter().zip(routes) {
        match route {
            Route::Open | Route::Unreplace => cold.add(&piece.node.charge),
            Route::Grow => cold.add(&piece.node.growth().unwrap_or_default()),
            Route::Replace(node) | Route::Claim(node) => warm.add(&node.node.charge),
        }
    }
    let head = request.head();
    let shared = usage::limits(&board.snapshot.catalog, &head.policy.pool, None);
    let demand = |limit: Limit<'a>| {
        let shared = shared.iter().any(|other| other.scope == limit.scope);
        let mut amounts = cold.clone();
        if !shared {
            amounts.add(&warm);
        }
        Demand { limit, amounts, shared }
    };
    head.limits(board.snapshot).into_iter().map(demand).collect()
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
