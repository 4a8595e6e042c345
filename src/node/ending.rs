//! How long a deleted node may take to go, and what holds it if it does not.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Node, Tenure};
use crate::api::{Kind, Lease};
use crate::raw::{Draft, FieldPath, Json, keys};
use crate::values::Span;

/// The longest grace period of a node, and of a pod inside one.
pub const MAX_GRACE: Span = Span(60);
/// This long after its deletion began, the keeper removes what is left of a node by force.
pub const FORCE_AFTER: Span = Span(90);
/// The same after an admin's `release --force`, which leaves a working machine the time to end it in order.
const FORCE_NOW_AFTER: Span = Span(3);
/// The value of [`keys::FORCED`] that asks for that. Only admins may write it.
pub const FORCE_NOW: &str = "now";
/// What a user writes here is kept in memory, so only so much is.
const FINALIZERS_KEPT: usize = 3;

/// What is known of a node that is being deleted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ending {
    /// When its deletion began.
    pub since: Timestamp,
    /// The first few, leaving out ours.
    pub finalizers: Vec<String>,
    /// See [`FORCE_NOW`].
    pub is_urgent: bool,
}

/// What keeps a node that should have gone, as the keeper found it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Stuck {
    pub cause: String,
    /// No pod of it is left, so it takes no share of the limits.
    pub empty: bool,
}

impl Ending {
    pub(super) fn read(object: &Value) -> Option<Self> {
        let metadata = &object["metadata"];
        let due: Timestamp = metadata["deletionTimestamp"].text().parse().ok()?;
        let grace = jiff::SignedDuration::from_secs(metadata["deletionGracePeriodSeconds"].as_i64().unwrap_or(0));
        let others = metadata["finalizers"].items().iter().map(Json::text).filter(|name| *name != keys::FINALIZER);
        Some(Self {
            since: due.checked_sub(grace).unwrap_or_default(),
            finalizers: others.take(FINALIZERS_KEPT).map(|name| name.chars().take(100).collect()).collect(),
            is_urgent: object.annotation(keys::FORCED) == Some(FORCE_NOW),
        })
    }

    /// When the keeper stops waiting.
    pub fn deadline(&self) -> Timestamp {
        if self.is_urgent { FORCE_NOW_AFTER } else { FORCE_AFTER }.after(self.since)
    }
}

impl Stuck {
    /// A node that still takes its share, for this cause.
    pub fn on(cause: &str) -> Self {
        Self { cause: cause.chars().take(500).collect(), empty: false }
    }
}

impl Node {
    /// Whether it is being deleted and has nothing left that runs, though something keeps its object.
    pub fn is_emptied(&self) -> bool {
        self.deleting && self.stuck.as_ref().is_some_and(|stuck| stuck.empty)
    }

    /// Whether it should have gone by now.
    pub fn is_overdue(&self, lease: &Lease, now: Timestamp) -> bool {
        let end = match &self.ending {
            Some(ending) => Some(ending.since),
            None if self.stuck.is_some() => return true,
            // A launch has its own timeout.
            None => self.expires(lease).filter(|_| self.ready_at.is_some() || self.hold.is_some()),
        };
        self.tenure != Tenure::Plain && end.is_some_and(|end| now >= FORCE_AFTER.after(end))
    }

    /// What its end waits for, if that is known.
    pub fn held_up_by(&self) -> Option<String> {
        let of_namespace = self.sandbox.as_ref().map(|sandbox| &sandbox.status.message).filter(|text| !text.is_empty());
        if let Some(Stuck { cause, empty }) = self.stuck.as_deref() {
            let cause = of_namespace.filter(|_| *empty).unwrap_or(cause);
            return Some(if *empty { format!("{cause}; it counts against no limit") } else { cause.clone() });
        }
        let finalizers = &self.ending.as_ref()?.finalizers;
        let machine = self.host.as_ref().filter(|_| self.is_charged());
        let waits = [
            of_namespace.cloned(),
            machine.map(|host| format!("the machine {host} has yet to stop it")),
            (!finalizers.is_empty()).then(|| format!("it has the finalizer {}", finalizers.join(", "))),
        ];
        Some(waits.into_iter().flatten().collect::<Vec<_>>().join("; ")).filter(|text| !text.is_empty())
    }
}

/// Shortens a new workload's grace period to [`MAX_GRACE`]. Later is too late: a kubelet keeps to one that has begun.
pub fn cap_grace(draft: &mut Draft, kind: Kind) {
    let path: FieldPath = match kind {
        Kind::Pod => &["spec", "terminationGracePeriodSeconds"],
        Kind::Vm => &["spec", "template", "spec", "terminationGracePeriodSeconds"],
        Kind::Sandbox => return,
    };
    if draft.get(path).as_u64() > Some(MAX_GRACE.0.into()) {
        draft.set(path, MAX_GRACE.0);
    }
}

/// Whether a finalizer may be taken off something that belongs to an overdue node. Those stay with which Kubernetes and
/// KubeVirt free a disk, a load balancer or a guest, and ours on a sandbox.
pub fn may_remove_finalizer(kind: &str, name: &str) -> bool {
    let domain = name.split_once('/').map_or("", |(domain, _)| domain);
    let is_within = |parent: &str| domain.strip_suffix(parent).is_some_and(|sub| sub.is_empty() || sub.ends_with('.'));
    match kind {
        "NodeSandbox" => name != keys::FINALIZER,
        "PersistentVolumeClaim" | "Service" | "Ingress" | "VirtualMachine" => {
            !["kubernetes.io", "k8s.io", "k8s.aws", "gke.io", "kubevirt.io"].into_iter().any(is_within)
        }
        _ => true,
    }
}
