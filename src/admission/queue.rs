//! Caps what one holder may have waiting in one pool, since every replica keeps a record of each.

use super::QUOTA;
use crate::api::Pool;
use crate::node::{Node, Tenure};
use crate::policy::Violation;
use crate::state::Index;

/// Four of the largest requests.
const DEFAULT_MAX_QUEUED: u32 = 2000;

fn most(pool: &Pool) -> u32 {
    pool.spec.max_queued.unwrap_or(DEFAULT_MAX_QUEUED)
}

/// Why a request could not wait even in an empty queue, if it could not.
pub fn too_large(pool: &Pool, node: &Node) -> Option<Violation> {
    let (name, most, size) = (pool.name(), most(pool), node.ticket.as_ref()?.size);
    (node.gated && size > most).then(|| {
        let message = format!(
            "pool {name:?} lets one holder have {most} waiting, and all {size} nodes of a request wait together.\n\
             Ask for fewer, or ask an admin to raise maxQueued."
        );
        Violation::new(QUOTA, "", message)
    })
}

/// Why a new workload may not wait at its gate now, if it may not.
pub fn full(index: &Index, pool: &Pool, namespace: &str, node: &Node) -> Option<Violation> {
    if !node.gated || node.tenure == Tenure::Warm {
        return None;
    }
    let (name, most) = (pool.name(), most(pool));
    let user = node.user.as_ref().map(|user| user.username.as_str());
    let waiting = index.queued(pool.namespace(), user);
    // A second create of one name must hear that it exists.
    if waiting < most || index.snapshot().entry(node.kind(), namespace, &node.id).is_some() {
        return None;
    }
    let who = user.map_or("Kubernetes' controllers have".into(), |user| format!("{user:?} has"));
    let message = format!(
        "{who} {waiting} waiting in the queue of pool {name:?}, and its maxQueued is {most}.\n\
         Let some start or release them, or ask an admin to raise it; `kubectl nodepool request-list` shows them."
    );
    Some(Violation::new(QUOTA, "", message))
}
