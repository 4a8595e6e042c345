//! What the nodes of one request add up to.

use nodepool::node::{FailureKind, Node, State};

use crate::record;

/// How far a command waits for its nodes to get.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    /// The objects exist. With `no_queue`, the keeper has also found room for them.
    Created,
    /// Their holder can enter them.
    Usable,
}

/// How far a request has got.
#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Done,
    Failed(FailureKind, String),
    /// With the keeper's reason.
    Queued(String),
    Building(String),
    /// Nothing is left to serve one of the indexes.
    Lost,
}

/// Whether the node stands for its index: not on its way out, and not giving way to a warm one.
pub fn is_current(node: &Node) -> bool {
    !node.deleting && node.replaced_by.is_none()
}

pub fn is_served(node: &Node) -> bool {
    matches!(node.state(), State::InUse | State::Hold)
}

pub fn judge(nodes: &[&Node], size: u32, goal: Goal) -> Verdict {
    let current: Vec<_> = nodes.iter().filter(|node| is_current(node)).collect();
    if let Some((node, failure)) = current.iter().find_map(|node| Some((node, node.failure.as_ref()?))) {
        let cause = match failure.kind {
            FailureKind::NoRoom => failure.message.clone(),
            _ => format!("{} failed: {}", node.id, failure.message),
        };
        return Verdict::Failed(failure.kind, cause);
    }
    let (mut present, mut serving) = (vec![false; size as usize], vec![0; size as usize]);
    for node in nodes.iter().filter(|node| !node.deleting) {
        if let Some(at) = node.index().filter(|at| *at < size).map(|at| at as usize) {
            present[at] = true;
            serving[at] += u32::from(is_current(node));
        }
    }
    if present.contains(&false) {
        return Verdict::Lost;
    }
    let reached = |node: &Node| if goal == Goal::Created { !node.gated } else { is_served(node) };
    let pending: Vec<_> = current.iter().filter(|node| !reached(node)).collect();
    // Two for one index are a repeated request, of which the keeper will delete one.
    if pending.is_empty() && serving.iter().all(|count| *count == 1) {
        return Verdict::Done;
    }
    if let Some(reason) = pending.iter().filter(|node| node.gated).find_map(|node| record::message(node)) {
        return Verdict::Queued(format!("waiting, {reason}"));
    }
    let step = pending.iter().find_map(|node| Some(format!("{}: {}", node.id, record::message(node)?)));
    let step = step.unwrap_or_else(|| "waiting for the keeper".into());
    Verdict::Building(if size > 1 {
        format!("{} of {size} ready; {step}", current.len() - pending.len())
    } else {
        step
    })
}

#[cfg(test)]
mod tests {
    use nodepool::node::{Failure, Health, Tenure, Ticket};

    use super::*;

    fn gated(index: u32) -> Node {
        let ticket = Ticket { index, size: 2, ..Ticket::default() };
        Node { tenure: Tenure::Leased, ticket: Some(ticket.into()), gated: true, ..Node::default() }
    }

    fn in_use(index: u32) -> Node {
        let node = Node { gated: false, health: Health::Ready, ..gated(index) };
        Node { access: Some(node.wanted_access()), ..node }
    }

    fn judged(nodes: &[Node]) -> Verdict {
        judge(&nodes.iter().collect::<Vec<_>>(), 2, Goal::Usable)
    }

    #[test]
    fn a_hand_over_is_no_failure_at_any_step() {
        let replaced = Node { replaced_by: Some("warm".into()), ..gated(1) };
        assert!(matches!(judged(&[in_use(0), replaced.clone()]), Verdict::Building(_)));
        assert_eq!(judged(&[in_use(0), replaced.clone(), in_use(1)]), Verdict::Done);
        assert_eq!(judged(&[in_use(0), Node { deleting: true, ..replaced }, in_use(1)]), Verdict::Done);
    }

    #[test]
    fn the_failure_of_an_earlier_try_is_not_this_ones() {
        let failed = Node { failure: Some(Failure::default().into()), ..gated(1) };
        assert!(matches!(judged(&[in_use(0), failed.clone()]), Verdict::Failed(FailureKind::Launch, _)));
        assert_eq!(judged(&[in_use(0), Node { deleting: true, ..failed }, in_use(1)]), Verdict::Done);
    }

    #[test]
    fn every_index_needs_exactly_one_node() {
        assert_eq!(judged(&[in_use(0), in_use(0)]), Verdict::Lost);
        assert!(matches!(judged(&[in_use(0), in_use(1), gated(1)]), Verdict::Building(_)));
    }
}
