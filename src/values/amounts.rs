//! Quantities by resource name: a charge, a usage or a set of limits.

use std::{collections::BTreeMap, fmt, ops::Deref};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::raw::Json;
use crate::values::Quantity;

/// The resource of which every workload takes one.
pub const NODES: &str = "nodes";

/// Devices and huge pages, which cannot be overcommitted: their limit must equal their request.
pub fn is_device(resource: &str) -> bool {
    resource.contains('/') || resource.starts_with("hugepages-")
}

/// A quantity for each resource name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Amounts(pub BTreeMap<String, Quantity>);

impl Amounts {
    /// Reads a resource list, passing over what the API server would refuse anyway.
    pub fn from_json(list: &Value) -> Self {
        list.entries().filter_map(|(name, value)| Some((name, Quantity::from_json(value).ok()?))).collect()
    }

    /// The amount of a resource; zero if it is not named.
    pub fn of(&self, resource: &str) -> Quantity {
        self.0.get(resource).copied().unwrap_or_default()
    }

    /// Sets the amount of one resource.
    pub fn set(&mut self, resource: &str, amount: Quantity) {
        match self.0.get_mut(resource) {
            Some(slot) => *slot = amount,
            None => drop(self.0.insert(resource.to_owned(), amount)),
        }
    }

    /// Adds each of `other`'s amounts.
    pub fn add(&mut self, other: &Self) {
        self.combine(other, |mine, theirs| mine + theirs);
    }

    /// Takes each of `other`'s amounts away, and drops what comes to zero.
    pub fn subtract(&mut self, other: &Self) {
        self.combine(other, |mine, theirs| mine - theirs);
        self.0.retain(|_, amount| *amount != Quantity::ZERO);
    }

    /// Keeps the larger amount of each resource.
    pub fn raise_to(&mut self, other: &Self) {
        self.combine(other, Quantity::max);
    }

    /// Takes from `other` the resources that are not named here.
    pub fn or(mut self, other: &Self) -> Self {
        for (resource, amount) in &other.0 {
            self.0.entry(resource.clone()).or_insert(*amount);
        }
        self
    }

    /// Each amount, `count` times over.
    pub fn times(&self, count: u32) -> Self {
        self.0.iter().map(|(resource, amount)| (resource.as_str(), amount.times(count))).collect()
    }

    /// The resources of which there is more than nothing.
    pub fn positive(&self) -> impl Iterator<Item = (&str, Quantity)> {
        self.0.iter().filter(|(_, amount)| amount.is_positive()).map(|(resource, amount)| (resource.as_str(), *amount))
    }

    fn combine(&mut self, other: &Self, operation: impl Fn(Quantity, Quantity) -> Quantity) {
        for (resource, amount) in &other.0 {
            self.set(resource, operation(self.of(resource), *amount));
        }
    }
}

impl Deref for Amounts {
    type Target = BTreeMap<String, Quantity>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<'a> FromIterator<(&'a str, Quantity)> for Amounts {
    fn from_iter<I: IntoIterator<Item = (&'a str, Quantity)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(resource, amount)| (resource.to_owned(), amount)).collect())
    }
}

/// `cpu=2,memory=1Gi`
impl fmt::Display for Amounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pairs: Vec<_> = self.0.iter().map(|(resource, amount)| format!("{resource}={amount}")).collect();
        f.write_str(&pairs.join(","))
    }
}
