//! Keeps each sandbox's status in line with what is in its namespace, and lets no namespace outlive its sandbox.

use std::{collections::HashSet, sync::Arc};

use super::{
    Action, Chore, Step,
    board::{Board, Piece},
};
use crate::{
    Span,
    api::{Phase, SandboxStatus},
    kinds::{Kind, NodeType, sandbox::namespace_of},
    node::{Health, Node, Tenure},
    snapshot::Snapshot,
};

/// How long what was just made may take to show in the watches before it counts as deleted.
const SHOWS_WITHIN: Span = Span(15);

pub fn run(board: &mut Board) {
    let snapshot = board.snapshot;
    let all = snapshot
        .workloads
        .values()
        .flat_map(|workloads| workloads.range((Kind::Sandbox, String::new())..).map(|(_, entry)| entry));
    let mut owners = HashSet::new();
    for entry in all {
        owners.insert(entry.node.uid.as_str());
        if entry.node.deleting && entry.node.sandbox.as_ref().is_some_and(|sandbox| sandbox.has_finalizer) {
            board.act(Action::Chore(Arc::clone(entry), Chore::Dismantle));
        }
    }
    for (name, namespace) in snapshot.namespaces.iter().filter(|(_, namespace)| namespace.terminating.is_none()) {
        // Labels can be copied to another namespace; the name is made from the same UID.
        let is_leaked = |uid| !owners.contains(uid) && name.ends_with(&namespace_of("", uid));
        if namespace.sandbox.as_deref().is_some_and(is_leaked) {
            board.act(Action::Sweep(name.clone()));
        }
    }

    let open = |piece: &Piece| {
        piece.node.kind() == Kind::Sandbox && piece.tenure != Tenure::Plain && !piece.node.gated && !piece.pending
    };
    for piece in board.select(open) {
        let Some(sandbox) = &piece.node.sandbox else { continue };
        let status = observe(board, piece, &sandbox.status);
        if status != sandbox.status {
            board.write(piece, Step::Report(status));
        } else if piece.node.r#type == NodeType::Cluster
            && piece.entry.furnished.is_some()
            && status.phase != Some(Phase::Failed)
            && !board.is_ending(piece)
        {
            board.act(Action::Chore(Arc::clone(piece.entry), Chore::Tend));
        }
    }
}

fn observe(board: &Board, piece: Piece, status: &SandboxStatus) -> SandboxStatus {
    let node = piece.node;
    let name = node.work_namespace();
    let namespace = board.snapshot.namespaces.get(&name);
    let with = |phase, message: String| SandboxStatus { phase: Some(phase), message, ..status.clone() };
    let terminating = namespace.and_then(|namespace| namespace.terminating.as_deref());
    if node.deleting {
        let message = terminating
            .filter(|cause| !cause.is_empty())
            .map(|cause| format!("the namespace {name} is still terminating: {cause}"));
        return SandboxStatus { message: message.unwrap_or(status.message.clone()), ..status.clone() };
    }
    if node.access.is_none() || status.phase == Some(Phase::Failed) {
        return status.clone();
    }
    let settled = piece.entry.furnished.is_some_and(|since| board.now >= SHOWS_WITHIN.after(since));
    if terminating.is_some() || (namespace.is_none() && settled) {
        return with(Phase::Failed, format!("its namespace {name} was deleted"));
    }
    let pod = board.snapshot.entry(Kind::Pod, &name, &node.id);
    match (node.r#type, pod) {
        (NodeType::IsolatedPod, Some(entry)) => {
            let pod = &entry.node;
            let status = match &pod.health {
                _ if pod.deleting => with(Phase::Failed, "its pod was deleted".into()),
                Health::Ready => with(Phase::Ready, String::new()),
                Health::Starting(doing) => with(Phase::Building, doing.clone()),
                Health::Troubled { cause, .. } if entry.lasting_trouble(board.now).is_none() => {
                    with(Phase::Building, cause.clone())
                }
                Health::Troubled { cause, .. } | Health::Stuck { cause, .. } | Health::Finished(cause) => {
                    with(Phase::Failed, cause.clone())
                }
            };
            SandboxStatus {
                address: pod.address.clone().unwrap_or_default(),
                host: pod.host.clone().unwrap_or_default(),
                ..status
            }
        }
        (NodeType::IsolatedPod, None) if settled || status.phase == Some(Phase::Ready) => {
            with(Phase::Failed, "its pod was deleted".into())
        }
        _ => status.clone(),
    }
}

/// What tending a cluster depends on, and how soon to look again if none of that changes. Only the cluster's own API
/// shows whether a member is Ready, so it is polled: often while something is under way, seldom otherwise.
pub fn tending(snapshot: &Snapshot, node: &Node) -> (String, Span) {
    let Some(sandbox) = &node.sandbox else { return Default::default() };
    let status = &sandbox.status;
    let members: Vec<_> =
        snapshot.entries_in(&node.work_namespace()).map(|entry| (&entry.node.id, &entry.node.health)).collect();
    let steady = status.phase == Some(Phase::Ready) && status.message.is_empty();
    (format!("{} {:?} {steady} {members:?}", sandbox.workers_wanted, status.workers), Span(if steady { 20 } else { 1 }))
}
