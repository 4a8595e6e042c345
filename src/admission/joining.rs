//! Namespaces that join a pool by their labels. One that is created with them is marked before it is stored, so the
//! API server sends us even its first pod.

use super::{Context, Review, Target, Verdict, is_member_by_keeper, mutate::LABELS};
use crate::api::Kind;
use crate::provision::joining;
use crate::raw::Draft;
use crate::state::{Index, Namespace};
use crate::values::names;

/// Marks a new Namespace as its pool's.
pub fn mark(index: &Index, review: &mut Review) -> Verdict {
    let Some(policy) = index.catalog().pool_for(&review.object) else { return Verdict::default() };
    let (mut draft, mut verdict) = (Draft::new(review.object.take()), Verdict::default());
    for (key, value) in joining::marks(&policy.pool, names::digest(&review.uid)) {
        draft.put(&[LABELS, &[key]].concat(), value);
    }
    (review.object, verdict.patch) = draft.finish();
    verdict
}

/// Whether the webhook has just been turned off in the review's namespace, which its API server has yet to see.
pub fn has_left(index: &Index, review: &Review) -> bool {
    review.target() != Target::Workload(Kind::Sandbox)
        && index.snapshot().namespaces.get(&review.namespace).is_some_and(Namespace::is_leaving)
}

/// Whether the review may come from a namespace that has joined a pool since the watch last told of it.
pub fn awaits_namespace(index: &Index, review: &Review) -> bool {
    let known = || index.snapshot().namespaces.get(&review.namespace);
    !index.catalog().selectors().is_empty()
        && matches!(review.target(), Target::Workload(Kind::Pod | Kind::Vm) | Target::Instance | Target::Entry)
        && known().is_none_or(|namespace| namespace.pool.is_empty() && !namespace.joined)
        && !is_member_by_keeper(index.catalog(), review)
        && Context::of(index, review).is_none()
}
