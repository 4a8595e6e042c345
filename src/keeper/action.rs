//! What the keeper can do.

use std::sync::Arc;

use crate::api::{PoolQuotaStatus, PoolStatus, SandboxStatus};
use crate::node::{Failure, Node, Reclaimed, Stuck, Tenure, Waiting};
use crate::state::Entry;

/// One thing for the keeper to do.
#[derive(Clone, Debug)]
pub enum Action {
    /// One write to a node, on condition that it is still at the version in the entry.
    Write(Arc<Entry>, Step),
    /// Several writes around a node, safe to repeat and to interrupt.
    Chore(Arc<Entry>, Chore),
    /// Create a bare warm node.
    Stock {
        pool: String,
        label: String,
        id: String,
    },
    Pool(String, PoolStep),
    /// Bring a namespace in line with the pools' selectors. The step is why: the work is decided from the object itself.
    Namespace(String, NamespaceStep),
    QuotaStatus(String, PoolQuotaStatus),
    /// Delete a sandbox's namespace, or let it finish terminating, if the API server confirms that the sandbox is gone.
    Sweep(String),
}

/// One write to a node.
#[derive(Clone, Debug, strum::IntoStaticStr)]
pub enum Step {
    /// Change the version, so that any write still on its way conflicts.
    Fence,
    Open,
    /// Mark a gated node as served by this warm one, as 0.1.0 does. No plan has this step.
    Replace(Arc<Entry>),
    /// Take that mark off.
    Unreplace,
    /// Give a warm node to the request of this gated one.
    Claim(Arc<Entry>),
    /// Charge a cluster for the workers that it now wants.
    Grow,
    Wait(Option<Waiting>),
    MarkReady,
    MarkHeld,
    /// Set its heartbeat to this text.
    Beat(String),
    /// Say why it cannot be deleted, or stop saying so.
    MarkStuck(Option<Stuck>),
    /// Say when it will be ended for another tenant's guarantee, or take that back.
    Notice(Option<Reclaimed>),
    Fail(Failure),
    Report(SandboxStatus),
    Delete(Why),
}

/// Work around a node that takes several calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
pub enum Chore {
    /// Provision the node: make what belongs to it and let its holder in, then stamp [`crate::raw::keys::ACCESS`].
    Furnish,
    /// Bring a cluster's members in line with its worker count, and report on them; or look at a VM's disks or host.
    Tend,
    /// Delete a sandbox's namespace; once it is gone, remove the finalizer.
    Dismantle,
    /// Look whether the Secrets and ConfigMaps of a pod's volumes exist. Its status does not say when one is missing.
    CheckMounts,
    /// Look whether a warm node's Secrets have changed, and if so mark it.
    CheckSecrets,
    /// Remove what is left of an overdue node without waiting for machines or finalizers, and say what remains.
    Force,
}

/// One step in the life of a pool.
#[derive(Clone, Debug, strum::IntoStaticStr)]
pub enum PoolStep {
    /// Namespace, webhook, Pod Security, users: in that order.
    SetUp,
    /// Unbind the users and restore Pod Security.
    Withdraw,
    /// Turn the webhook off, give the namespace up and remove the finalizer.
    Finish,
    Status(PoolStatus),
}

/// What a namespace needs that a pool selects, or used to.
#[derive(Clone, Debug, PartialEq, Eq, strum::IntoStaticStr)]
pub enum NamespaceStep {
    /// Let the keeper open gates there, and then mark it as this pool's, with the pool's settings.
    Join(String),
    /// It is marked. See that the keeper may open its gates.
    Check,
    /// The same, since a gate did not open.
    Repair,
    /// Turn the webhook off, open every gate, and take the binding and the last mark off.
    Leave,
}

/// The cause for which the keeper ends a node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Why {
    LeaseEnded,
    HoldEnded,
    ClientGone,
    Reaped,
    PoolDeleted,
    /// Another tenant needs its guarantee back.
    Reclaimed,
    /// Another node serves its place in the request.
    Served,
    Incomplete,
    WarmOutdated,
    /// The pod of a request came out of admission otherwise than this one did.
    WarmDiffers,
    WarmSurplus,
    WarmGivesWay,
    WarmFailed(String),
}

/// A Kubernetes Event on a node.
#[derive(Debug, PartialEq, Eq)]
pub struct Event {
    pub warning: bool,
    pub reason: &'static str,
    pub message: String,
}

impl Step {
    /// What to tell whoever describes the node, once the write is done.
    pub fn event(&self, node: &Node) -> Option<Event> {
        let (warning, reason, message) = match self {
            // A controller's pod that never waited has nothing to tell.
            Self::Open if node.tenure == Tenure::Plain && node.waiting.is_none() => return None,
            Self::Open => (false, "Admitted", "there is room; starting".into()),
            Self::Claim(asker) => {
                (false, "HandedOver", format!("warm node given to {}", asker.node.holder().unwrap_or_default()))
            }
            Self::Grow => (false, "Scaled", "there is room for more workers".into()),
            Self::Wait(Some(waiting)) if node.waiting.as_ref().is_none_or(|old| old.reason != waiting.reason) => {
                (false, "Queued", waiting.reason.clone())
            }
            Self::MarkReady => (false, "Ready", "the node is ready".into()),
            Self::MarkHeld => (false, "Held", node.hold.as_ref()?.reason.clone()),
            Self::MarkStuck(Some(stuck)) => (true, "Stuck", stuck.cause.clone()),
            Self::Notice(Some(Reclaimed { at, tenant })) => (
                true,
                "Reclaiming",
                format!("it ends at {at:.0}, since the tenant {tenant:?} needs its guarantee back"),
            ),
            Self::Notice(None) => (false, "Spared", "it is no longer to be reclaimed".into()),
            Self::Fail(failure) => (true, "Failed", failure.message.clone()),
            Self::Delete(why) => (matches!(why, Why::WarmFailed(_) | Why::ClientGone), "Released", why.explain()?),
            _ => return None,
        };
        Some(Event { warning, reason, message })
    }

    /// Whether this is the ordinary course of a node that never waited. Its stamps tell of that, so it costs no Event.
    pub fn is_ordinary(&self, node: &Node) -> bool {
        match self {
            Self::Open => node.waiting.is_none(),
            Self::Claim(asker) => asker.node.waiting.is_none(),
            Self::MarkReady => true,
            _ => false,
        }
    }

    /// Whether it gives the node up for a fault.
    pub fn is_failure(&self) -> bool {
        matches!(self, Self::Fail(_) | Self::Delete(Why::WarmFailed(_)))
    }
}

/// The `action` of a warm node's last Event, so that a program need not read its message: it failed.
pub const WARM_FAILED: &str = "WarmFailed";
/// The same: another had to take its place.
pub const WARM_REPLACED: &str = "WarmReplaced";
/// The same: it was sound, but not wanted.
pub const WARM_UNWANTED: &str = "WarmUnwanted";

impl Why {
    /// The `action` of the Event that tells of this.
    pub fn action(&self) -> &'static str {
        match self {
            Self::WarmFailed(_) => WARM_FAILED,
            Self::WarmOutdated | Self::WarmDiffers => WARM_REPLACED,
            Self::WarmSurplus | Self::WarmGivesWay => WARM_UNWANTED,
            _ => "Ended",
        }
    }

    fn explain(&self) -> Option<String> {
        let text = match self {
            Self::LeaseEnded => "its lease ended",
            Self::HoldEnded => "its hold ended",
            Self::ClientGone => "the command that requested it stopped renewing it",
            Self::Reaped => "it had failed or completed",
            Self::PoolDeleted => "its pool is being deleted",
            Self::Reclaimed => "it was preemptible, and another tenant needed its guarantee back",
            Self::Served => return None,
            Self::Incomplete => "the rest of its request never arrived",
            Self::WarmOutdated => "the warm node was too old, or its label or one of its Secrets changed",
            Self::WarmDiffers => {
                "the warm pod is not what a request gets now: a LimitRange or another webhook has changed"
            }
            Self::WarmSurplus => "there were more warm nodes than the label keeps",
            Self::WarmGivesWay => "the warm node gave way to a waiting request",
            Self::WarmFailed(cause) => return Some(format!("the warm node failed: {cause}")),
        };
        Some(text.to_owned())
    }
}
