//! Limits, and sums of charges against them.

use std::{collections::HashMap, fmt};

use crate::api::{Pool, User};
use crate::policy::Catalog;
use crate::values::{Amounts, NODES, Quantity};

/// Whose share of what a limit is about.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Scope {
    Pool(String),
    /// With the user, if the quota is per user.
    Quota(String, Option<String>),
}

/// The most that one scope may have.
#[derive(Clone, Debug)]
pub struct Limit<'a> {
    pub scope: Scope,
    pub amounts: &'a Amounts,
}

/// Every limit that a workload of this user in this pool is under.
pub fn limits<'a>(catalog: &'a Catalog, pool: &'a Pool, user: Option<&User>) -> Vec<Limit<'a>> {
    let quotas = catalog.quotas.values().filter(|quota| quota.covers(pool.name(), user)).map(|quota| {
        let whose = user.filter(|_| quota.spec.per_user).map(|user| user.username.clone());
        Limit { scope: Scope::Quota(quota.name().to_owned(), whose), amounts: &quota.spec.limits }
    });
    std::iter::once(Limit { scope: Scope::Pool(pool.name().to_owned()), amounts: &pool.spec.limits })
        .chain(quotas)
        .collect()
}

/// One resource of one limit, of which there is too little.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shortfall {
    pub scope: Scope,
    pub resource: String,
    pub asked: Quantity,
    pub used: Quantity,
    pub limit: Quantity,
}

/// What each scope has.
#[derive(Clone, Debug, Default)]
pub struct Usage(HashMap<Scope, Amounts>);

impl Usage {
    /// Counts `charge` towards each of `limits`.
    pub fn add(&mut self, limits: &[Limit], charge: &Amounts) {
        for limit in limits {
            match self.0.get_mut(&limit.scope) {
                Some(sum) => sum.add(charge),
                None => drop(self.0.insert(limit.scope.clone(), charge.clone())),
            }
        }
    }

    /// Undoes [`Usage::add`].
    pub fn subtract(&mut self, limits: &[Limit], charge: &Amounts) {
        for limit in limits {
            let sum = self.0.entry(limit.scope.clone()).or_default();
            sum.subtract(charge);
            if sum.is_empty() {
                self.0.remove(&limit.scope);
            }
        }
    }

    /// How much of a resource a scope has.
    pub fn of(&self, scope: &Scope, resource: &str) -> Quantity {
        self.0.get(scope).map(|sum| sum.of(resource)).unwrap_or_default()
    }

    /// Each scope, with what it has.
    pub fn iter(&self) -> impl Iterator<Item = (&Scope, &Amounts)> {
        self.0.iter()
    }

    /// Where `charge` on top of this usage would go over a limit.
    pub fn shortfalls(&self, limits: &[Limit], charge: &Amounts) -> Vec<Shortfall> {
        let mut short = Vec::new();
        for Limit { scope, amounts } in limits {
            for (resource, asked) in charge.positive() {
                let Some(&limit) = amounts.get(resource) else { continue };
                let used = self.of(scope, resource);
                if used + asked > limit {
                    short.push(Shortfall { scope: scope.clone(), resource: resource.to_owned(), asked, used, limit });
                }
            }
        }
        short
    }
}

impl Shortfall {
    /// Whether it would lack room even with nothing in use.
    pub fn can_never_fit(&self) -> bool {
        self.asked > self.limit
    }

    /// The shortfall without the amount in use, which changes by the second.
    pub fn summary(&self) -> String {
        format!("{} has no room for {} (limit {})", self.scope, self.ask(), self.limit)
    }

    fn ask(&self) -> String {
        let one_node = self.resource == NODES && self.asked == Quantity::whole(1);
        format!("{} {}", self.asked, if one_node { "node" } else { &self.resource })
    }
}

impl fmt::Display for Shortfall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { scope, used, limit, .. } = self;
        if self.can_never_fit() {
            write!(f, "{scope} can never fit {}: its limit is {limit}, with {used} in use", self.ask())
        } else {
            write!(f, "{scope} has no room for {}: {used} of {limit} in use", self.ask())
        }
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pool(name) => write!(f, "pool {name:?}"),
            Self::Quota(name, None) => write!(f, "quota {name:?}"),
            Self::Quota(name, Some(user)) => write!(f, "quota {name:?} of {user:?}"),
        }
    }
}
