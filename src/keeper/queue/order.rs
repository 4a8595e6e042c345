//! The order in which requests are judged. In any order, a request that is partly let in goes before the others.

use std::cmp::Reverse;

use jiff::Timestamp;

use super::waiting::Request;

/// The higher priority first, and then the older.
pub fn by_priority(requests: &mut [Request], now: Timestamp) {
    requests.sort_by_cached_key(|request| {
        let head = request.head();
        let asked = head.node.ticket.as_ref().map_or(0, |ticket| ticket.priority);
        let age = (request.arrived(now), request.waiting.iter().map(|planned| planned.entry.seen).max());
        (!request.is_committed(), Reverse(asked.min(head.policy.pool.max_priority())), age, head.node.uid.as_str())
    });
}
