//! Room for workloads that were admitted and have not appeared yet.
//!
//! Anyone who reaches the webhook's port can send a review, and a create may fail after us. So a reservation proves
//! nothing: it is only a reason to look again in a moment, and there are never many.

use std::collections::VecDeque;

use jiff::Timestamp;

use super::{Claim, abridge};
use crate::policy::{Catalog, Usage, usage};
use crate::values::Span;

const LIFETIME: Span = Span(5);
/// More than an API server has writes in flight.
const MOST: usize = 1024;
/// Of a claim's name and its user's together.
const MAX_NAMES: usize = 1024;

#[derive(Default)]
pub(super) struct Reservations {
    /// Each with its end, the oldest first.
    claims: VecDeque<(Timestamp, Claim)>,
    pub usage: Usage,
}

impl Reservations {
    pub fn add(&mut self, mut claim: Claim, catalog: &Catalog, now: Timestamp) {
        if claim.name.len() + claim.user.as_ref().map_or(0, |user| user.username.len()) > MAX_NAMES {
            return;
        }
        if let Some(user) = &mut claim.user {
            user.groups = abridge::counted_groups(&user.groups, catalog);
        }
        abridge::charge(&mut claim.charge, catalog);
        if self.claims.len() == MOST {
            self.remove(0, catalog);
        }
        self.usage.add(&limits(&claim, catalog), &claim.charge);
        self.claims.push_back((LIFETIME.after(now), claim));
    }

    pub fn expire(&mut self, catalog: &Catalog, now: Timestamp) {
        while self.claims.front().is_some_and(|(until, _)| *until <= now) {
            self.remove(0, catalog);
        }
    }

    pub fn cancel(&mut self, catalog: &Catalog, which: impl Fn(&Claim) -> bool) {
        while let Some(index) = self.claims.iter().position(|(_, claim)| which(claim)) {
            self.remove(index, catalog);
        }
    }

    fn remove(&mut self, index: usize, catalog: &Catalog) {
        if let Some((_, claim)) = self.claims.remove(index) {
            self.usage.subtract(&limits(&claim, catalog), &claim.charge);
        }
    }
}

/// Every limit that a claim is under.
pub(super) fn limits<'a>(claim: &Claim, catalog: &'a Catalog) -> Vec<usage::Limit<'a>> {
    let policy = catalog.pool_in(&claim.namespace);
    policy.map(|policy| usage::limits(catalog, &policy.pool, claim.user.as_ref())).unwrap_or_default()
}
