//! Puts what was converted through the checks that it will meet when it is applied.

use super::entry::Entry;
use crate::api::{Custom, Label, Pool, PoolQuota, Spec};
use crate::policy::{Findings, validate_pool, validate_quota};
use crate::values::Problem;

/// Refuses `origin` for whatever is wrong with the pool made from it, which has no labels yet.
pub fn pool(pool: &Pool, origin: &Entry) -> Option<()> {
    file(&validate_pool(pool), origin, "spec.")
}

/// Refuses `origin` for whatever is wrong with the label made from it, in a pool that is sound without it.
pub fn label(label: Label, bare: &Pool, origin: &Entry) -> Option<Label> {
    const PREFIX: &str = "spec.labels[0]";
    if origin.report.is_spoilt() {
        return None;
    }
    let mut pool = bare.clone();
    pool.spec.labels = vec![label];
    let mut found = validate_pool(&pool);
    found.warnings.retain(|warning| warning.path.starts_with(PREFIX));
    file(&found, origin, PREFIX)?;
    pool.spec.labels.pop()
}

pub fn quota(quota: &PoolQuota, origin: &Entry) -> Option<()> {
    bounds(quota, origin)?;
    file(&validate_quota(quota), origin, "spec.")
}

/// Refuses `origin` if the finished object breaks a bound of its CRD. This is too slow to do for each label.
pub fn bounds<S: Spec>(object: &Custom<S>, origin: &Entry) -> Option<()> {
    let errors = Custom::<S>::parse(&object.manifest()).err().unwrap_or_default();
    file(&Findings { errors, warnings: Vec::new() }, origin, "spec.")
}

fn file(found: &Findings, origin: &Entry, prefix: &str) -> Option<()> {
    let place = |problem: &Problem| {
        let path = as_written(problem.path.strip_prefix(prefix).unwrap_or(&problem.path));
        let message = if path.is_empty() { problem.message.clone() } else { format!("{path}: {}", problem.message) };
        (origin.near(&path), message)
    };
    for (entry, message) in found.warnings.iter().map(place) {
        entry.note(message);
    }
    for (entry, message) in found.errors.iter().map(place) {
        entry.refuse::<()>(message);
    }
    found.errors.is_empty().then_some(())
}

/// Nodepool's path for one of a label's: `pod.volumeMounts[0].name` is `volume-mounts[0].name`.
fn as_written(path: &str) -> String {
    let path = path.trim_start_matches('.');
    let path = path.strip_prefix("pod.").unwrap_or(path);
    let (key, rest) = path.split_at(path.find(['.', '[']).unwrap_or(path.len()));
    let dashed = key.chars().flat_map(|c| c.is_ascii_uppercase().then_some('-').into_iter().chain(c.to_lowercase()));
    dashed.chain(rest.chars()).collect()
}
