//! Which new workloads wait at a gate.
//!
//! A gate costs a second write, and does two things. It keeps a burst within the limits, and it keeps a pod from running
//! until no grant on an earlier pod of its name is left. An unleased pod that is under no limit and leaves its name to
//! chance needs neither. Where a pool keeps workloads private, not even chance is trusted.

use serde_json::Value;

use super::{Context, copies};
use crate::api::Kind;
use crate::node::{Node, Tenure};
use crate::policy::usage;
use crate::raw::{Json, Meta, keys};
use crate::state::Index;
use crate::values::names;

impl Context<'_> {
    /// Whether the object must wait at a gate. A sandbox is charged for what is inside it.
    pub(super) fn gates(&self, kind: Kind, object: &Value) -> bool {
        !self.is_lenient(kind, object) && self.sandbox.is_none() && !self.pool.is_deleting()
    }

    /// Whether a stamped pod may go without. A sender who only feigns a drawn name exposes no pod but their own.
    pub(super) fn may_skip_gate(&self, kind: Kind, object: &Value) -> bool {
        let is_unlimited = || {
            let user = Node::from_metadata(object).user;
            usage::limits(self.catalog, self.pool, user.as_ref()).iter().all(|limit| limit.amounts.is_empty())
        };
        kind == Kind::Pod
            && self.pool.spec.limits.is_empty()
            && !self.pool.keeps_workloads_private()
            && !object["metadata"]["generateName"].is_blank()
            && self.tenure(kind, object) == Tenure::Plain
            && is_unlimited()
    }
}

/// Whether the sender left the name to chance. On a second call, the first has drawn it.
pub fn has_no_chosen_name(object: &Value) -> bool {
    let name = object.name();
    name.is_empty() || (object.label(keys::NODE_ID) == Some(&names::label_unique(name)) && !copies::is_copy(object))
}

/// A name that no pod has. No later write could put the API server's choice into the label [`keys::NODE_ID`].
pub fn draw_name(index: &Index, context: &Context, pod: &Value) -> String {
    let random = u64::from_str_radix(&names::digest(&context.review.uid), 16).unwrap_or_default();
    let mut names = (0..100).map(|nth| names::generated(pod["metadata"]["generateName"].text(), random ^ nth));
    names.find(|name| index.snapshot().entry(Kind::Pod, &context.review.namespace, name).is_none()).unwrap_or_default()
}
