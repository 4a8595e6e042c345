//! What a launcher does next, from the records alone.

use std::collections::BTreeMap;

use jiff::Timestamp;
use nodepool::api::{Label, NodeType, Pool, User};
use nodepool::node::Node;
use nodepool::values::names;

use super::records::{PROVIDER, Record, Registration, Request, Stage, is_held_by_hand};
use crate::nodes::may_use;

/// Who asks for Nodepool's own warm nodes. Ours are the keeper's to make.
const MIN_READY: &str = "NodePool:min-ready";

/// What is in ZooKeeper, each part by the name of its znode.
#[derive(Default)]
pub struct View {
    /// Every launcher's, ours too.
    pub registry: BTreeMap<String, Registration>,
    pub requests: BTreeMap<String, Request>,
    /// Only ours.
    pub records: BTreeMap<String, Record>,
}

/// How a pool is registered. `None` if it has nothing for this user that Zuul can enter.
pub fn registration(pool: &Pool, user: &User) -> Option<Registration> {
    // Zuul takes only tokens, and a cluster's credentials are a certificate.
    let is_offered = |label: &&Label| label.node_type() != NodeType::Cluster && may_use(user, pool, label);
    let labels: Vec<_> = pool.spec.labels.iter().filter(is_offered).map(|label| label.name.clone()).collect();
    let provider = format!("{PROVIDER}{}", pool.name());
    (!labels.is_empty() && !pool.is_deleting()).then(|| Registration {
        // Replicas share it: what one has declined, so would the other.
        id: format!("{provider}-{}", names::digest(&format!("{} {}", pool.uid(), user.username))),
        name: pool.name().into(),
        provider,
        labels,
        priority: pool.priority().into(),
        paused: !pool.is_ready() || pool.status.queued > Some(0),
    })
}

/// The pool delegates tenants to the launcher, and not this one.
#[derive(Debug, PartialEq, Eq)]
pub struct NotDelegated;

/// The tenant that a request counts for. In a pool that delegates none to the launcher, all count as its own.
pub fn tenant(request: &Request, pool: &Pool, user: &User) -> Result<Option<String>, NotDelegated> {
    let is_delegate = pool.spec.delegates.iter().any(|delegate| user.is_among(&delegate.users));
    match request.tenant.clone().filter(|_| is_delegate) {
        Some(tenant) if !pool.delegates(&tenant, user) => Err(NotDelegated),
        tenant => Ok(tenant),
    }
}

/// One of our pools, as one request finds it.
pub struct Offer<'a> {
    pub registration: &'a Registration,
    /// Whether the request's tenant may be served there.
    pub admits: bool,
    /// False while the pool is not ready, or has enough of this tenant's requests in hand.
    pub is_open: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// From the pool with this registration ID.
    Serve(String),
    /// For the pools with these. With none, everyone has declined, and nobody has yet said that it failed.
    Decline(Vec<String>),
    /// Its launcher died, so it is offered again.
    Reopen,
}

/// What to do about a request. `None` leaves it to others, or for later.
pub fn answer(request: &Request, offers: &[Offer], registry: &[&Registration]) -> Option<Answer> {
    match request.stage {
        _ if request.is_locked => return None,
        Stage::Answered => return None,
        Stage::Pending => return Some(Answer::Reopen),
        Stage::Requested => {}
    }
    let is_asked = |pool: &Registration| !request.declined_by.contains(&pool.id);
    let has_labels = |pool: &Registration| request.labels.iter().all(|label| pool.labels.contains(label));
    let mut candidates: Vec<_> = registry.iter().copied().filter(|it| is_asked(it) && has_labels(it)).collect();
    let is_preferred = |pool: &Registration| request.preferred.as_ref() == Some(&pool.provider);
    if candidates.iter().any(|it| is_preferred(it)) {
        candidates.retain(|it| is_preferred(it));
    }

    // Nodepool gives way to a better priority even where it is preferred, so each would wait for the other.
    let is_awaited = |ours: &Registration| {
        let gives_way =
            |it: &&Registration| is_preferred(it) && !it.provider.starts_with(PROVIDER) && ours.priority < it.priority;
        candidates.iter().any(gives_way)
    };
    let must_decline = |offer: &&Offer| {
        if has_labels(offer.registration) {
            !offer.admits || request.requestor == MIN_READY || is_awaited(offer.registration)
        } else {
            candidates.is_empty()
        }
    };
    let asked = || offers.iter().filter(|offer| is_asked(offer.registration));
    let declining: Vec<_> = asked().filter(must_decline).map(|offer| offer.registration.id.clone()).collect();
    if !declining.is_empty() || has_failed(request, registry) {
        return Some(Answer::Decline(declining));
    }

    // Unlike Nodepool we take requests while we wait for room, if nobody else has any: the keeper then shares it fairly.
    let is_ours = |ours: &&Registration| {
        let is_better =
            |it: &&Registration| it.id != ours.id && !it.paused && (ours.paused || it.priority < ours.priority);
        candidates.iter().any(|it| it.id == ours.id) && !candidates.iter().any(is_better)
    };
    let best = asked().filter(|it| it.is_open).map(|it| it.registration).filter(is_ours).min_by_key(|it| it.priority);
    best.map(|pool| Answer::Serve(pool.id.clone()))
}

/// Whether every registered pool has declined it.
pub fn has_failed(request: &Request, registry: &[&Registration]) -> bool {
    !request.declined_by.is_empty() && registry.iter().all(|pool| request.declined_by.contains(&pool.id))
}

/// Sorts requests as Zuul wants them served.
pub fn turn(request: &Request) -> (i64, i64, &str) {
    (request.precedence(), request.relative_priority, &request.id)
}

/// The same order as a priority in the keeper's queue, from 60 down. A normal pipeline's first change has the usual 0.
pub fn priority(request: &Request) -> i32 {
    let ahead = [100, 199, 200, 299, 300].iter().filter(|step| request.precedence() >= **step).map(|_| 20).sum::<i32>();
    60 - ahead - i32::try_from(request.relative_priority.clamp(0, 19)).unwrap_or_default()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Hold,
    /// The node is released, and its record removed.
    End,
}

/// What to do about a record of ours, given the request that it is allocated to. `None` leaves it as it is.
pub fn fate(record: &Record, request: Option<&Request>, now: Timestamp) -> Option<Fate> {
    match record.state.as_str() {
        _ if record.is_locked => None,
        "init" if request.is_some_and(|it| it.stage == Stage::Pending) => None,
        // It waits for an executor, which locks it before it deletes the request.
        "ready" if request.is_some() => None,
        "hold" if record.hold_end.is_none_or(|end| now < end) => Some(Fate::Hold),
        // This takes in `in-use`: an executor that is alive has the lock.
        _ => Some(Fate::End),
    }
}

/// Our request ID for the try that made Zuul's request pending. `site` tells this Zuul from another in the same pool.
pub fn try_id(site: &str, request: &Request) -> String {
    format!("{site}{}-{}", request.id, request.version)
}

/// The [`try_id`] of a node, if it was made for this site.
pub fn try_of<'a>(node: &'a Node, site: &str) -> Option<&'a str> {
    node.ticket.as_ref().map(|it| it.id.as_str()).filter(|id| id.starts_with(site))
}

/// Whether a node is left from a try that is over, and no record names it. The view must be younger than the node,
/// and its records younger than its requests.
pub fn is_stray(node: &Node, site: &str, view: &View) -> bool {
    let Some(id) = try_of(node, site) else { return false };
    !is_held_by_hand(node)
        && !view.requests.values().any(|it| it.stage == Stage::Pending && try_id(site, it) == id)
        && !view.records.values().any(|it| it.node.as_ref() == Some(&node.id))
}
