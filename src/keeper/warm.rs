//! Warm nodes: which can be handed over, and keeping each label's stock.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{
    Action, Outcome, PoolStep, Step, Why,
    board::{Board, Piece},
    queue::Queue,
};
use crate::{
    Amounts, Span,
    catalog::{Offer, Policy},
    json::Json,
    kinds::NodeType,
    node::{Health, State, Tenure},
    snapshot::Snapshot,
    usage,
};

/// The running warm nodes of one plan.
#[derive(Default)]
pub struct Shelf<'a> {
    /// By pool and label, the best last.
    idle: BTreeMap<(&'a str, &'a str), Vec<Piece<'a>>>,
    /// Those that a gated node is marked for, by UID.
    promised: HashMap<&'a str, Piece<'a>>,
    /// The UIDs of the promised ones, and of those that this plan has taken.
    spoken_for: HashSet<&'a str>,
}

fn stock_key(piece: Piece<'_>) -> (&str, &str) {
    (piece.policy.pool.name(), piece.node.label.as_deref().unwrap_or_default())
}

impl<'a> Shelf<'a> {
    pub fn new(board: &Board<'a>) -> Self {
        let askers = board.pieces().filter(|piece| piece.node.gated && !board.is_ending(*piece));
        let mut shelf = Self {
            spoken_for: askers.filter_map(|piece| piece.node.replaced_by.as_deref()).collect(),
            ..Self::default()
        };
        for piece in
            board.pieces().filter(|piece| piece.tenure == Tenure::Warm && !piece.node.gated && !board.is_ending(*piece))
        {
            if shelf.spoken_for.contains(piece.node.uid.as_str()) {
                shelf.promised.insert(&piece.node.uid, piece);
            } else if is_current(board, piece) {
                shelf.idle.entry(stock_key(piece)).or_default().push(piece);
            }
        }
        for stock in shelf.idle.values_mut() {
            stock.sort_by_key(|piece| (piece.node.state() == State::Ready, std::cmp::Reverse(piece.node.created)));
        }
        shelf
    }

    /// The warm node that `asker` is marked for, if it can still serve. It is given out once.
    pub fn promised(&mut self, board: &Board, uid: &str, asker: Piece) -> Option<Piece<'a>> {
        self.promised.remove(uid).filter(|warm| can_serve(board, *warm, asker))
    }

    pub fn take(&mut self, board: &Board, asker: Piece<'a>) -> Option<Piece<'a>> {
        let stock = self.idle.get_mut(&stock_key(asker))?;
        // They are all current, so one tells whether any has the asker's spec.
        stock.last().filter(|warm| warm.node.fingerprint == asker.node.fingerprint && asker.is_managed())?;
        let warm = stock.remove(stock.iter().rposition(|warm| can_serve(board, *warm, asker))?);
        self.spoken_for.insert(&warm.node.uid);
        Some(warm)
    }

    /// Ends one idle pod that differs from what a bare request has just come to, so that the stock follows a change in
    /// the cluster. A request that only claims to be bare costs no more this way than one that takes a warm pod.
    pub fn renew(&mut self, board: &mut Board<'a>, asker: Piece<'a>) {
        let (key, asked) = (stock_key(asker), asker.node);
        let Some(stock) = self.idle.get_mut(&key).filter(|_| asker.is_managed()) else { return };
        let differs =
            |warm: &Piece| warm.node.fingerprint == asked.fingerprint && warm.node.spec_digest != asked.spec_digest;
        if let Some(index) = stock.iter().position(differs).filter(|_| board.ledger.stock.may_renew(key.0, key.1)) {
            board.write(stock.remove(index), Step::Delete(Why::WarmDiffers));
        }
    }

    /// The least useful idle node of a label that `wanted` accepts.
    pub fn take_any(&mut self, wanted: impl Fn(Piece<'a>) -> bool) -> Option<Piece<'a>> {
        let stock = self.idle.values_mut().find(|stock| stock.first().is_some_and(|warm| wanted(*warm)))?;
        Some(stock.remove(0))
    }

    pub fn put_back(&mut self, warm: Piece<'a>) {
        self.spoken_for.remove(warm.node.uid.as_str());
        self.idle.entry(stock_key(warm)).or_default().push(warm);
    }
}

/// One that is still starting serves too, since it is ahead of a cold start.
fn can_serve(board: &Board, warm: Piece, asker: Piece) -> bool {
    let (offered, asked) = (warm.node, asker.node);
    asker.is_managed()
        && stock_key(warm) == stock_key(asker)
        && offered.fingerprint == asked.fingerprint
        && offered.spec_digest == asked.spec_digest
        && offered.charge == asked.charge
        && asked.hold.is_none()
        && is_current(board, warm)
        && (offered.health == Health::Ready
            || (offered.ready_at.is_none() && matches!(offered.health, Health::Starting(_))))
}

pub fn is_current(board: &Board, warm: Piece) -> bool {
    warm.policy.offer(stock_key(warm).1).is_some_and(|offer| {
        let too_old =
            offer.label.max_ready_age.zip(warm.node.ready_at).is_some_and(|(age, since)| board.now >= age.after(since));
        warm.node.fingerprint.as_ref() == Some(&offer.fingerprint) && !too_old
    })
}

/// Why no node of a label can start, whatever the room.
pub fn obstacle(snapshot: &Snapshot, offer: &Offer) -> Option<String> {
    if !matches!(offer.label.node_type(), NodeType::Vm | NodeType::Cluster) {
        return None;
    }
    if !snapshot.has_kubevirt {
        return Some(
            "KubeVirt is not installed in this cluster; install it, and this label works with no restart".into(),
        );
    }
    offer.samples.iter().find_map(|vm| {
        snapshot.catalog.instancetype_size(vm["metadata"]["namespace"].text(), &vm["spec"]["instancetype"]).err()
    })
}

pub fn run<'a>(board: &mut Board<'a>, queue: &Queue<'a>) {
    let mut stocks: HashMap<_, Vec<_>> = HashMap::new();
    for piece in board.pieces().filter(|piece| piece.tenure == Tenure::Warm) {
        stocks.entry(stock_key(piece)).or_default().push(piece);
    }
    let mut leaving: HashMap<_, usize> = HashMap::new();
    for piece in board.pieces().filter(|piece| is_changing_hands(board, *piece)) {
        *leaving.entry(stock_key(piece)).or_default() += 1;
    }
    let policies: Vec<_> =
        board.pools.iter().map(|(policy, _)| *policy).filter(|policy| !policy.pool.is_deleting()).collect();
    for policy in policies {
        let mut launching = queue.launching.get(policy.pool.name()).copied().unwrap_or(0);
        for offer in policy.offers() {
            let key = (policy.pool.name(), offer.label.name.as_str());
            let (stock, leaving) = (stocks.remove(&key).unwrap_or_default(), leaving.remove(&key).unwrap_or(0));
            if offer.label.min_ready > 0 || !stock.is_empty() {
                keep(board, queue, policy, offer, &stock, leaving, &mut launching);
            }
        }
    }
}

/// Such a node is replaced only once its holder can enter it, so that the writes which let them in go first.
fn is_changing_hands(board: &Board, piece: Piece) -> bool {
    let node = piece.node;
    let is_recent = node.started.is_some_and(|started| board.now < Span(1).after(started));
    is_recent && piece.tenure == Tenure::Leased && node.access.as_ref().is_some_and(|it| *it != node.wanted_access())
}

fn keep<'a>(
    board: &mut Board<'a>,
    queue: &Queue,
    policy: &'a Policy,
    offer: &Offer,
    stock: &[Piece<'a>],
    leaving: usize,
    launching: &mut u32,
) {
    let (pool, label) = (&policy.pool, &offer.label);
    let target = label.min_ready as usize;
    let mut live: Vec<_> = stock
        .iter()
        .copied()
        .filter(|piece| !board.is_ending(*piece) && !queue.shelf.spoken_for.contains(piece.node.uid.as_str()))
        .collect();
    live.sort_by_key(|piece| (piece.node.gated, piece.node.state() != State::Ready, piece.node.created));
    for surplus in live.drain(target.min(live.len())..) {
        board.write(surplus, Step::Delete(Why::WarmSurplus));
    }

    if queue.lengths.contains_key(pool.name()) {
        return;
    }
    let limits = usage::limits(&board.snapshot.catalog, pool, None);
    let mut make_room = |board: &mut Board, charge: &Amounts| {
        let fits = board.usage.shortfalls(&limits, charge).is_empty()
            && pool.spec.max_launching.is_none_or(|cap| *launching < cap);
        if fits {
            board.usage.add(&limits, charge);
            *launching += 1;
        }
        fits
    };
    for piece in live.into_iter().filter(|piece| piece.node.gated && piece.node.other_gate.is_none()) {
        if make_room(board, &piece.node.charge) {
            board.write(piece, Step::Open);
        }
    }

    let ledger = board.ledger;
    let setback = ledger.stock.setback(pool.name(), &label.name);
    let unseen = ledger.stock.unseen(pool.name(), &label.name);
    // Those on their way out count too, so a label that cannot start never has more than its target. After a failure,
    // one node tries alone.
    let working = stock.iter().filter(|piece| piece.node.ready_at.is_some()).count();
    let target = if setback.is_some() { target.min(working + 1) } else { target };
    let wanted = target.saturating_sub(stock.len() + unseen + leaving);
    if wanted == 0 {
        return;
    }
    let may_try = setback.is_none_or(|setback| board.now >= setback.not_before)
        && ledger.tries.pool_outcome(pool, &PoolStep::SetUp) == Some(&Outcome::Done);
    if !may_try || obstacle(board.snapshot, offer).is_some() {
        return;
    }
    let Ok(charge) = offer.charge(&board.snapshot.catalog) else { return };
    for nth in 0..unseen + wanted {
        if make_room(board, &charge) && nth >= unseen {
            let id = ledger.fresh_id(&label.name, board.actions.len());
            board.act(Action::Stock { pool: pool.name().to_owned(), label: label.name.clone(), id });
        }
    }
}
