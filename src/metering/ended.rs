//! What is told of a workload when it ends.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::Account;
use crate::api::{Kind, Pool};
use crate::node::{FailureKind, Health, Node, Tenure};
use crate::values::Span;

/// A workload that has given its room back, or has left the queue without any.
#[derive(Clone, Debug, PartialEq)]
pub struct Ended {
    pub at: Timestamp,
    pub namespace: String,
    pub id: String,
    pub uid: String,
    pub account: Account,
    pub tags: BTreeMap<String, String>,
    pub was_warm: bool,
    pub wait_seconds: f64,
    pub duration_seconds: f64,
    pub outcome: Outcome,
}

/// How a workload ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Outcome {
    /// A user's own pod, whose containers all exited 0.
    Completed,
    Failed,
    /// It was deleted before its time was up.
    Released,
    /// Its lease or its hold ran out.
    Expired,
    /// It made way for another tenant's guarantee.
    Reclaimed,
    /// A VM that was halted.
    Stopped,
    /// It was deleted while it waited.
    Withdrawn,
    /// It could never fit, or would not wait.
    NoRoom,
}

impl Outcome {
    /// From the last that was seen of the workload.
    pub(super) fn of(node: &Node, pool: &Pool, now: Timestamp) -> Self {
        // The API server gives the time of a delete in whole seconds.
        let ended = node.ending.as_ref().map_or(now, |ending| Span(1).after(ending.since));
        let has_finished = matches!(node.health, Health::Finished(_)) && !node.deleting;
        match &node.failure {
            Some(failure) if failure.kind == FailureKind::NoRoom => Self::NoRoom,
            Some(_) => Self::Failed,
            None if node.gated && node.started.is_none() => Self::Withdrawn,
            None if node.gated || (has_finished && node.kind() == Kind::Vm) => Self::Stopped,
            None if has_finished && node.completed.is_some() => Self::Completed,
            None if has_finished => Self::Failed,
            None if node.tenure == Tenure::Plain => Self::Released,
            None if node.reclaimed_by(ended).is_some() => Self::Reclaimed,
            None if node.expires(&pool.spec.lease).is_some_and(|end| end <= ended) => Self::Expired,
            None => Self::Released,
        }
    }
}
