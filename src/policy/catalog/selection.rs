//! Which pool a namespace should join, by the pools' `namespaceSelector`s, and which it has joined.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::Value;

use super::{Catalog, Findings, Policy};
use crate::api::{NAMESPACE_UNAVAILABLE, Operator, Pool, Selector};
use crate::raw::{Json, Meta, keys};
use crate::values::{Problem, names};

/// Kubernetes keeps the names that begin so for its own namespaces.
pub const SYSTEM_PREFIX: &str = "kube-";

/// The pools that have a selector, by name and the oldest first.
pub type Selectors = Arc<Vec<(String, Selector)>>;

/// The namespaces that are marked as having joined a pool, which need not exist.
#[derive(Clone, Debug, Default)]
pub(super) struct Joined {
    pool_of: BTreeMap<String, String>,
    by_pool: BTreeMap<String, BTreeSet<String>>,
}

impl Catalog {
    /// It is another `Arc` whenever [`Catalog::selecting`] may answer otherwise.
    pub fn selectors(&self) -> &Selectors {
        &self.selectors
    }

    /// The pools whose selectors match a Namespace, the oldest first. None, if it may never join one.
    pub fn selecting(&self, namespace: &Value) -> Vec<String> {
        let name = Some(namespace.name()).filter(|name| !name.is_empty());
        let name = name.unwrap_or(namespace["metadata"]["generateName"].text());
        if name.starts_with(SYSTEM_PREFIX) || name == self.accounts.home || namespace.label(keys::SANDBOX).is_some() {
            return Vec::new();
        }
        let matching = self.selectors.iter().filter(|(_, it)| it.matches(&namespace["metadata"]["labels"]));
        matching.map(|(pool, _)| pool.clone()).collect()
    }

    /// Those of the pools `selecting` a namespace that could have it.
    pub fn suitors<'a>(&'a self, namespace: &str, selecting: &[String]) -> Vec<&'a Policy> {
        let pools = selecting.iter().filter(|_| self.owner_of(namespace).is_none()).filter_map(|name| self.pool(name));
        pools.filter(|policy| !policy.pool.is_deleting()).collect()
    }

    /// The pool that a namespace should be in: the one that it is in `now` if that still selects it, else the oldest.
    pub fn choose(&self, namespace: &str, selecting: &[String], now: Option<&str>) -> Option<&Policy> {
        // Such a pool opens no gates.
        let is_homeless = |pool: &Pool| pool.ready_condition().is_some_and(|it| it.reason == NAMESPACE_UNAVAILABLE);
        let suitors = self.suitors(namespace, selecting);
        let incumbent = suitors.iter().find(|policy| Some(policy.pool.name()) == now);
        incumbent.or_else(|| suitors.iter().find(|policy| !is_homeless(&policy.pool))).copied()
    }

    /// [`Catalog::choose`], for a Namespace as it is stored or sent.
    pub fn pool_for(&self, namespace: &Value) -> Option<&Policy> {
        let now = namespace.label(keys::POOL).filter(|_| namespace.label(keys::JOINED).is_some());
        self.choose(namespace.name(), &self.selecting(namespace), now)
    }

    /// The name of the pool that a namespace is marked as having joined.
    pub(crate) fn marked(&self, namespace: &str) -> Option<&str> {
        self.joined.pool_of.get(namespace).map(String::as_str)
    }

    /// Notes which pool a namespace has joined, if any.
    pub(crate) fn mark(&mut self, namespace: &str, pool: Option<&str>) {
        let Joined { pool_of, by_pool } = Arc::make_mut(&mut self.joined);
        if let Some(old) = pool_of.remove(namespace) {
            let others = by_pool.entry(old.clone()).or_default();
            others.remove(namespace);
            if others.is_empty() {
                by_pool.remove(&old);
            }
        }
        if let Some(pool) = pool {
            pool_of.insert(namespace.into(), pool.into());
            by_pool.entry(pool.into()).or_default().insert(namespace.into());
        }
    }

    /// The marks come from the namespaces, so they outlast even a catalog that is replaced whole.
    pub(crate) fn keep_marks_of(&mut self, earlier: &Self) {
        self.joined = Arc::clone(&earlier.joined);
    }

    /// Whether a pool governs this namespace beside its own.
    pub fn is_joined(&self, namespace: &str) -> bool {
        self.marked(namespace).is_some_and(|pool| self.pool(pool).is_some()) && self.owner_of(namespace).is_none()
    }

    /// The namespaces that a pool governs beside its own.
    pub fn joined<'a>(&'a self, pool: &Pool) -> impl Iterator<Item = &'a str> + use<'a> {
        let marked = self.joined.by_pool.get(pool.name()).into_iter().flatten().map(String::as_str);
        marked.filter(|namespace| self.owner_of(namespace).is_none())
    }

    /// Every namespace that a pool governs, its own first.
    pub fn namespaces_of<'a>(&'a self, pool: &'a Pool) -> impl Iterator<Item = &'a str> {
        std::iter::once(pool.namespace()).chain(self.joined(pool))
    }
}

pub(super) fn check(found: &mut Findings, selector: &Selector) {
    let term = |found: &mut Findings, key: &str, values: &[String], path: String| {
        found.require(names::is_qualified(key), &path, format!("{key:?} is not a label key, such as example.com/team"));
        let message = format!("{key} is set by nodepool itself; select by a label of your own");
        found.require(!keys::NAMESPACE_MARKS.contains(&key), &path, message);
        for value in values {
            found.label_value(value, &path);
        }
    };
    for (key, value) in &selector.match_labels {
        term(found, key, std::slice::from_ref(value), format!("matchLabels.{key}"));
    }
    for (index, it) in selector.match_expressions.iter().enumerate() {
        term(found, &it.key, &it.values, format!("matchExpressions[{index}]"));
        found.require(
            matches!(it.operator, Operator::In | Operator::NotIn) != it.values.is_empty(),
            format!("matchExpressions[{index}].values"),
            "is required for In and NotIn, and not allowed for Exists and DoesNotExist",
        );
    }
    if selector.matches(&Value::Null) {
        let message = "selects even a namespace with no labels, so with the webhook down hardly any could be created, \
                       nor any pod in one; require a label";
        found.warnings.push(Problem::new("", message));
    }
}
