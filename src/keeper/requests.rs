//! Gathers what waits at a gate into requests, in the order in which they are served.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap, HashSet},
};

use jiff::Timestamp;

use super::{
    Step, Why,
    board::{Board, Piece},
};
use crate::{
    Span,
    api::Enforcement,
    node::{Failure, FailureKind, Tenure},
};

/// How long the rest of a request may take to arrive.
const INCOMPLETE: Span = Span(60);
/// By how much the API server's clock may be ahead of the keeper's.
const CLOCK_SKEW: Span = Span(30);

/// Nodes that are let in together. Anything without a ticket is a request of one.
pub struct Request<'a> {
    /// Gated nodes in index order, or one cluster that wants to grow. Never empty.
    pub waiting: Vec<Piece<'a>>,
    /// Those that were let in while these waited.
    pub served: Vec<Piece<'a>>,
}

impl<'a> Request<'a> {
    pub fn head(&self) -> Piece<'a> {
        self.waiting[0]
    }

    /// Whether part of it has been let in, so that the rest goes before anything else.
    pub fn is_committed(&self) -> bool {
        !self.served.is_empty() || self.waiting.iter().any(|piece| piece.node.replaced_by.is_some())
    }

    /// When anything last happened to it.
    pub fn last_moved(&self) -> Timestamp {
        let arrivals = self.waiting.iter().map(|piece| piece.entry.seen);
        arrivals.chain(self.served.iter().filter_map(|piece| piece.node.started)).max().unwrap_or_default()
    }

    pub fn fail(&self, board: &mut Board<'a>, kind: FailureKind, message: &str) {
        // Those that run go first: were the keeper to die in between, the gated ones would bring the next one back here.
        let unfailed: Vec<_> =
            self.served.iter().filter(|piece| piece.node.failure.is_none() && kind == FailureKind::NoRoom).collect();
        for piece in if unfailed.is_empty() { self.waiting.iter().collect() } else { unfailed } {
            board.write(*piece, Step::Fail(Failure { kind, message: message.to_owned(), at: board.now }));
        }
    }
}

type Key<'a> = (&'a str, &'a str, &'a str, u32);

fn key(piece: Piece<'_>) -> Option<Key<'_>> {
    let ticket = piece.node.ticket.as_ref().filter(|_| piece.tenure == Tenure::Leased)?;
    Some((piece.policy.pool.name(), piece.node.holder()?, &ticket.key, ticket.size))
}

pub fn gather<'a>(board: &mut Board<'a>) -> Vec<Request<'a>> {
    let mut requests = Vec::new();
    let mut groups: BTreeMap<Key, Vec<Piece>> = BTreeMap::new();
    let wants_room =
        |piece: &Piece| piece.tenure != Tenure::Warm && (piece.node.gated || piece.node.growth().is_some());
    for piece in board.select(|piece| wants_room(piece) && !board.is_ending(*piece)) {
        let pool = &piece.policy.pool;
        let ungoverned = pool.is_deleting() || pool.spec.enforcement == Enforcement::Warn;
        match key(piece).filter(|_| piece.node.gated) {
            _ if piece.tenure == Tenure::Plain && piece.node.gated && ungoverned => {
                board.usage.add(&piece.limits(board.snapshot), &piece.node.charge);
                board.write(piece, Step::Open);
            }
            Some(key) => groups.entry(key).or_default().push(piece),
            None => requests.push(Request { waiting: vec![piece], served: Vec::new() }),
        }
    }
    let mut others: HashMap<Key, Vec<Piece>> = HashMap::new();
    let waiting_keys: HashSet<_> = groups.keys().map(|key| key.2).collect();
    for piece in board.pieces().filter(|piece| !piece.node.gated || piece.node.failure.is_some()) {
        if let Some(key) = key(piece).filter(|key| waiting_keys.contains(key.2)) {
            others.entry(key).or_default().push(piece);
        }
    }
    for (key, gated) in groups {
        requests.extend(assemble(board, gated, others.remove(&key).unwrap_or_default(), key.3));
    }
    requests.sort_by_cached_key(|request| {
        let head = request.head();
        let priority =
            head.node.ticket.as_ref().map_or(0, |ticket| ticket.priority).min(head.policy.pool.max_priority());
        let age = request.waiting.iter().map(|piece| (piece.node.created, piece.entry.seen)).min();
        (!request.is_committed(), Reverse(priority), age, head.node.uid.as_str())
    });
    requests
}

/// `others` are the request's nodes that are past their gates, or failed.
fn assemble<'a>(
    board: &mut Board<'a>,
    mut gated: Vec<Piece<'a>>,
    others: Vec<Piece<'a>>,
    size: u32,
) -> Option<Request<'a>> {
    let index = |piece: &Piece| piece.node.ticket.as_ref().map_or(0, |ticket| ticket.index);
    let (released, others): (Vec<_>, Vec<_>) = others.into_iter().partition(|piece| piece.node.deleting);
    let failure = others.iter().find_map(|piece| piece.node.failure.as_deref());
    let mut served: Vec<_> = others.into_iter().filter(|piece| !piece.node.gated).collect();
    let by_index: HashMap<_, _> = served.iter().map(|piece| (index(piece), *piece)).collect();

    gated.sort_by_key(|piece| {
        (index(piece), piece.node.replaced_by.is_none(), piece.node.created, piece.node.uid.as_str())
    });
    let mut waiting: Vec<Piece> = Vec::new();
    for piece in gated {
        // A hand-over has happened, even if the node has been released since, or a retried job sent one place twice.
        let handed = piece.node.replaced_by.as_ref().and_then(|uid| released.iter().find(|node| node.node.uid == *uid));
        match by_index.get(&index(&piece)).or(handed).or(waiting.last().filter(|last| index(last) == index(&piece))) {
            Some(server) if server.pending => {}
            Some(_) => board.write(piece, Step::Delete(Why::Served)),
            None => waiting.push(piece),
        }
    }
    // A node that is asked for again, long after its request was served, takes its turn like any other.
    let arrived = waiting.iter().map(|piece| piece.node.created).max();
    served.retain(|piece| piece.node.started.map(|started| CLOCK_SKEW.after(started)) >= arrived);
    let request = Some(Request { waiting, served }).filter(|request| !request.waiting.is_empty())?;
    if let Some(failure) = failure {
        request.fail(board, failure.kind, &failure.message);
        return None;
    }
    if request.is_committed() || !by_index.is_empty() || u32::try_from(request.waiting.len()) == Ok(size) {
        return Some(request);
    }
    if board.now >= INCOMPLETE.after(request.last_moved()) {
        for piece in request.waiting {
            board.write(piece, Step::Delete(Why::Incomplete));
        }
    }
    None
}
