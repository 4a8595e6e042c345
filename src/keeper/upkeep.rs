//! The life of each leased or warm node, apart from its gate.

use std::sync::Arc;

use jiff::Timestamp;

use super::{
    Action, Chore, Step, Why,
    board::{Board, Piece},
    tries::Trouble,
    warm,
};
use crate::{
    Span,
    kinds::Kind,
    node::{Failure, FailureKind, HEARTBEAT_LAPSE, Health, Tenure},
    snapshot::Entry,
};

/// A node that never started has no logs to keep, yet takes room; this is long enough for its client to read why.
const KEEP_UNSTARTED: Span = Span(60);
/// How long another controller gets to make a Secret or a ConfigMap that a new pod mounts.
const MOUNTS_WITHIN: Span = Span(10);

/// Returns whether every write of an earlier keeper is ruled out.
pub fn fence(board: &mut Board) -> bool {
    let mut fenced = true;
    for piece in board.select(|piece| piece.pending) {
        let Some(pending) = board.ledger.pending.get(&piece.node.uid) else { continue };
        fenced &= !pending.inherited;
        if board.now >= pending.fence_at {
            board.act(Action::Write(Arc::clone(piece.entry), Step::Fence));
        }
    }
    fenced
}

pub fn run(board: &mut Board) {
    let troubles = board.ledger.tries.troubles();
    for piece in board.select(|piece| piece.tenure != Tenure::Plain && !piece.node.deleting && !piece.pending) {
        let node = piece.node;
        if let Some(why) = reason_to_end(board, piece) {
            board.write(piece, Step::Delete(why));
            continue;
        }
        if let Some((kind, message)) = new_failure(board, piece, troubles.get(node.uid.as_str()).copied()) {
            let step = match piece.tenure {
                Tenure::Warm => Step::Delete(Why::WarmFailed(message)),
                _ => Step::Fail(Failure { kind, message, at: board.now }),
            };
            board.write(piece, step);
            if piece.tenure == Tenure::Warm {
                continue;
            }
        }
        // A node that has died is still furnished, so that its holder can read its logs.
        if !node.gated
            && piece.entry.furnished.is_none()
            && (node.failure.is_none() || node.sandbox.is_none() || node.access.is_some())
        {
            board.act(Action::Chore(Arc::clone(piece.entry), Chore::Furnish));
        } else if node.hold.is_some() && node.held_since.is_none() {
            board.write(piece, Step::MarkHeld);
        } else if !node.gated && node.health == Health::Ready && node.ready_at.is_none() && node.failure.is_none() {
            board.write(piece, Step::MarkReady);
        } else if !node.gated && node.waiting.is_some() && node.growth().is_none() {
            board.write(piece, Step::Wait(None));
        } else if is_slow_to_mount(board, piece) {
            board.act(Action::Chore(Arc::clone(piece.entry), Chore::CheckMounts));
        }
    }
}

fn is_slow_to_mount(board: &Board, piece: Piece) -> bool {
    let node = piece.node;
    let is_slow = node.started.is_some_and(|started| board.now >= MOUNTS_WITHIN.after(started));
    let is_mounting = |pod: &Entry| pod.node.mounts_others && pod.node.host.is_some();
    piece.is_launching()
        && is_slow
        && board.snapshot.entry(Kind::Pod, &node.work_namespace(), &node.id).is_some_and(is_mounting)
}

fn reason_to_end(board: &Board, piece: Piece) -> Option<Why> {
    let (node, pool) = (piece.node, &piece.policy.pool);
    let passed = |span: Span, since: Timestamp| board.now >= span.after(since);
    let expired = node.expires(&pool.spec.lease).is_some_and(|end| board.now >= end);
    if pool.is_deleting() {
        return Some(Why::PoolDeleted);
    }
    if piece.tenure == Tenure::Warm {
        return (!warm::is_current(board, piece)).then_some(Why::WarmOutdated);
    }
    if node.hold.is_some() {
        return expired.then_some(Why::HoldEnded);
    }
    // While there was no keeper, the client's beats may have been refused.
    if node.heartbeat.is_some() && passed(HEARTBEAT_LAPSE, piece.entry.renewed.max(board.ledger.elected)) {
        return Some(Why::ClientGone);
    }
    if let Some(failure) = &node.failure {
        let kept = pool.spec.lease.failed_kept();
        let has_logs = failure.kind == FailureKind::Died || matches!(node.health, Health::Finished(_));
        // A launch may time out long after a short lease would have ended.
        let expired = expired && node.ready_at.is_some();
        return (expired || passed(if has_logs { kept } else { kept.min(KEEP_UNSTARTED) }, failure.at))
            .then_some(Why::Reaped);
    }
    // A launch has its own timeout, and the lease starts when it succeeds.
    let launching = piece.is_managed() && node.ready_at.is_none();
    (expired && !launching).then_some(Why::LeaseEnded)
}

fn new_failure(board: &Board, piece: Piece, trouble: Option<Trouble>) -> Option<(FailureKind, String)> {
    let (node, pool) = (piece.node, &piece.policy.pool);
    if node.failure.is_some() {
        return None;
    }
    let kind = if node.ready_at.is_some() { FailureKind::Died } else { FailureKind::Launch };
    match (&node.health, trouble) {
        (_, Some(Trouble { cause, is_final: true })) => Some((kind, cause.to_owned())),
        _ if node.gated => None,
        (Health::Finished(cause), _) => Some((kind, cause.clone())),
        // A user's own pod may be waiting for an image or a Secret that is still to come.
        _ if !piece.is_managed() => None,
        (Health::Stuck { cause, permanent: true }, _) if kind == FailureKind::Launch => {
            Some((FailureKind::Permanent, cause.clone()))
        }
        (Health::Stuck { cause, .. }, _) => Some((kind, cause.clone())),
        (Health::Troubled { cause, .. }, _) if piece.entry.lasting_trouble(board.now).is_some() => {
            Some((kind, cause.clone()))
        }
        // A holder may wait for a probe to pass again. A warm node would only take up a place in the stock.
        (Health::Starting(doing), _) if piece.tenure == Tenure::Warm && node.ready_at.is_some() => {
            Some((kind, format!("it is no longer ready: {doing}")))
        }
        _ if node.ready_at.is_some() => None,
        (health, _) => {
            let timeout = pool.spec.launch_timeout.unwrap_or(node.r#type.launch_timeout());
            let doing = match (trouble, health) {
                (Some(trouble), _) => trouble.cause,
                (None, Health::Starting(doing) | Health::Troubled { cause: doing, .. }) => doing,
                (None, _) => return None,
            };
            (board.now >= timeout.after(node.started?)).then(|| (kind, format!("not ready after {timeout}: {doing}")))
        }
    }
}
