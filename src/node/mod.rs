//! The compact record of one workload. The queue, quota, leases and commands are written over this alone.

mod ending;
mod secrets;

use std::collections::BTreeMap;

pub use ending::{Ending, FORCE_AFTER, FORCE_NOW, MAX_GRACE, Stuck, cap_grace, may_remove_finalizer};
use jiff::Timestamp;
pub use secrets::SECRETS_CHANGED;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::api::{Kind, Lease, NodeType, Pool, SandboxStatus, Subject, User};
use crate::raw::{Json, keys, to_text};
use crate::values::{Amounts, Heartbeat, Span, names};

/// How often a live client changes the heartbeat annotation.
pub const HEARTBEAT_EVERY: Span = Span(20);
/// Three missed beats and some slack: a killed job is gone well within two minutes.
pub const HEARTBEAT_LAPSE: Span = Span(75);
/// A `request` for one node that is ready this soon is served at once.
const AT_ONCE: Span = Span(10);

/// What nodepool knows of one pod, VM or sandbox.
#[derive(Clone, Debug, Default, PartialEq)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts, and not one state")]
pub struct Node {
    pub r#type: NodeType,
    pub id: String,
    /// The namespace of the object itself. See also [`Node::work_namespace`].
    pub namespace: String,
    pub uid: String,
    pub version: String,
    pub created: Timestamp,
    pub label: Option<String>,
    pub tenure: Tenure,
    /// The holder of a leased node, or whoever made a plain workload; with the tenant that they act for, if any.
    pub user: Option<User>,
    pub pool_uid: Option<String>,
    pub fingerprint: Option<String>,
    /// Of a bare pod that is warm or gated: a digest of its stored spec. Only pods that share one change places.
    pub spec_digest: Option<String>,
    pub ticket: Option<Box<Ticket>>,
    pub tags: BTreeMap<String, String>,
    pub charge: Amounts,
    pub gated: bool,
    /// Another controller's scheduling gate. Ours opens last, so that a pod that cannot run takes no room.
    pub other_gate: Option<String>,
    /// Whether its volumes need a Secret or a ConfigMap.
    pub mounts_others: bool,
    /// Of a warm pod or VM: the Secrets that its spec names, but for its own.
    pub secrets: Vec<String>,
    /// Whether it is a pod whose grace period is over [`MAX_GRACE`].
    pub has_long_grace: bool,
    pub deleting: bool,
    pub ending: Option<Box<Ending>>,
    /// While it is deleting: when its grace period ends.
    pub due_gone: Option<Timestamp>,
    pub health: Health,
    /// Of a pod that does its own work, rather than being entered: when it finished that, if all went well.
    pub completed: Option<Timestamp>,
    pub address: Option<String>,
    pub host: Option<String>,
    pub sandbox: Option<Box<Sandbox>>,
    /// What a gated VM starts with.
    pub run_strategy: Option<String>,
    /// Since when a user's `Manual` VM has been stopped, until its next start is let in.
    pub manual_stop: Option<String>,

    pub ttl: Option<Span>,
    pub heartbeat: Option<String>,
    pub hold: Option<Box<Hold>>,
    pub wants_credentials: bool,
    pub preemptible: bool,

    /// See [`keys::ASKED_AT`].
    pub asked_at: Option<Timestamp>,
    pub started: Option<Timestamp>,
    pub ready_at: Option<Timestamp>,
    pub held_since: Option<Timestamp>,
    pub waiting: Option<Box<Waiting>>,
    pub failure: Option<Box<Failure>>,
    pub reclaimed: Option<Box<Reclaimed>>,
    /// See [`keys::REPLACES`].
    pub replaces: Option<String>,
    /// See [`keys::REPLACED_BY`].
    pub replaced_by: Option<String>,
    pub access: Option<String>,
    pub stuck: Option<Box<Stuck>>,
    /// See [`keys::SECRETS`].
    pub secret_versions: Option<String>,
}

/// Whose a workload is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tenure {
    /// A controller's or a user's own workload: counted and gated, never ended.
    #[default]
    Plain,
    /// Started ahead of need, and nobody's yet.
    Warm,
    Leased,
}

/// A node's place in a request.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ticket {
    /// The request ID as the label holds it.
    pub key: String,
    pub id: String,
    pub index: u32,
    pub size: u32,
    pub priority: i32,
    pub no_queue: bool,
}

/// What the cluster says of the workload now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    /// With what it is waiting for.
    Starting(String),
    Ready,
    /// It is not starting, for a cause that may pass. Its launch fails once that has lasted for `patience`.
    Troubled {
        cause: String,
        patience: Span,
    },
    /// It will not start, yet still takes its share. `permanent` if another try would end the same way.
    Stuck {
        cause: String,
        permanent: bool,
    },
    /// It has ended and takes no share.
    Finished(String),
}

impl Default for Health {
    fn default() -> Self {
        Self::Starting(String::new())
    }
}

/// What only a NodeSandbox has.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sandbox {
    pub status: SandboxStatus,
    pub workers_wanted: u32,
    pub worker_charge: Amounts,
    pub has_finalizer: bool,
    /// Other controllers'. A merge patch replaces the whole list, so ours is written with them.
    pub other_finalizers: Vec<String>,
    /// See [`keys::FORCED`].
    pub forced: bool,
}

/// Why a node is kept for debugging, and for whom.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Hold {
    pub reason: String,
    /// Who may enter and release it besides the holder.
    #[serde(rename = "for", skip_serializing_if = "Vec::is_empty")]
    pub guests: Vec<Subject>,
    /// Counted from when the node was first held. Default: the pool's `maxHold`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttl: Option<Span>,
}

/// Why a node is still at its gate.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Waiting {
    pub reason: String,
    /// 1 is next. Exact up to 10, then rounded down to one digit, to spare writes.
    pub place: u32,
    pub at: Timestamp,
    /// For what has run before, such as a cluster that wants to grow: when it joined the queue.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    /// Since when room is being reclaimed for it. That room is its alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reclaiming: Option<Timestamp>,
}

/// The notice that a preemptible node will be ended for another tenant's guarantee.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reclaimed {
    /// When it ends. Until then the notice can be taken back.
    pub at: Timestamp,
    /// The tenant that needs the room.
    pub tenant: String,
}

/// Why the keeper gave a node up.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
    pub at: Timestamp,
}

/// How a node failed, which decides whether its request is tried again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FailureKind {
    /// It did not start; another try may.
    #[default]
    Launch,
    /// It did not start, and would not on another try in this pool.
    Permanent,
    /// Its request can never fit, or would not wait.
    NoRoom,
    /// It ended after it had been ready.
    Died,
}

/// A node's state as users see it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum State {
    Queued,
    Building,
    Ready,
    InUse,
    Hold,
    Failed,
    Deleting,
    Completed,
}

impl State {
    /// Every state, in the order of a node's life.
    pub const ALL: [Self; 8] = [
        Self::Queued,
        Self::Building,
        Self::Ready,
        Self::InUse,
        Self::Hold,
        Self::Completed,
        Self::Failed,
        Self::Deleting,
    ];

    /// The word that `list` shows.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl Node {
    /// Reads what every kind has: the metadata, and our stamps on it.
    pub(crate) fn from_metadata(object: &Value) -> Self {
        let metadata = &object["metadata"];
        let text = |key| object.annotation(key).map(str::to_owned);
        let tenure = match (object.label(keys::LEASED), object.label(keys::WARM)) {
            (Some("true"), Some("true")) => Tenure::Warm,
            (Some("true"), _) => Tenure::Leased,
            _ => Tenure::Plain,
        };
        let user = text(keys::HOLDER).or_else(|| text(keys::CREATOR)).map(|username| {
            let tenant = object.annotation(keys::TENANT).filter(|tenant| names::is_tenant(tenant));
            User { username, groups: decoded(object, keys::GROUPS).unwrap_or_default() }.acting_for(tenant)
        });
        let mut secrets = if tenure == Tenure::Warm { secrets::named_in(&object["spec"]) } else { Vec::new() };
        secrets.retain(|name| !name.starts_with(&Kind::Vm.dependent_name(metadata["name"].text())));
        Self {
            secrets,
            has_long_grace: object["spec"]["terminationGracePeriodSeconds"].as_u64() > Some(MAX_GRACE.0.into()),
            ending: Ending::read(object).map(Box::new),
            stuck: decoded(object, keys::STUCK).filter(|_| tenure != Tenure::Plain),
            secret_versions: text(keys::SECRETS),
            id: metadata["name"].text().to_owned(),
            namespace: metadata["namespace"].text().to_owned(),
            uid: metadata["uid"].text().to_owned(),
            version: metadata["resourceVersion"].text().to_owned(),
            created: metadata["creationTimestamp"].text().parse().unwrap_or_default(),
            label: object.label(keys::LABEL).map(str::to_owned),
            tenure,
            user,
            pool_uid: text(keys::POOL_UID),
            fingerprint: text(keys::FINGERPRINT),
            ticket: Ticket::read(object).filter(|_| tenure == Tenure::Leased).map(Box::new),
            tags: decoded(object, keys::TAGS).unwrap_or_default(),
            deleting: !metadata["deletionTimestamp"].is_null(),
            due_gone: metadata["deletionTimestamp"].text().parse().ok(),
            ttl: parsed(object, keys::TTL),
            heartbeat: text(keys::HEARTBEAT),
            hold: decoded(object, keys::HOLD),
            wants_credentials: object.annotation(keys::CREDENTIALS) == Some("true"),
            preemptible: tenure == Tenure::Leased && object.annotation(keys::PREEMPTIBLE) == Some("true"),
            asked_at: parsed(object, keys::ASKED_AT),
            reclaimed: decoded(object, keys::RECLAIMED).filter(|_| tenure == Tenure::Leased),
            started: parsed(object, keys::STARTED),
            ready_at: parsed(object, keys::READY_AT),
            held_since: parsed(object, keys::HELD_SINCE),
            waiting: decoded(object, keys::WAITING),
            failure: decoded(object, keys::FAILURE),
            replaces: text(keys::REPLACES),
            replaced_by: text(keys::REPLACED_BY),
            access: text(keys::ACCESS),
            ..Self::default()
        }
    }

    /// The object that it is.
    pub fn kind(&self) -> Kind {
        self.r#type.kind()
    }

    /// The user name of whoever has leased it.
    pub fn holder(&self) -> Option<&str> {
        self.user.as_ref().filter(|_| self.tenure == Tenure::Leased).map(|user| user.username.as_str())
    }

    /// The tenant that a delegate made it for.
    pub fn tenant(&self) -> Option<&str> {
        self.user.as_ref()?.acts_for()
    }

    /// What its request asked for, up to the pool's cap.
    pub fn priority_in(&self, pool: &Pool) -> i32 {
        self.ticket.as_ref().map_or(0, |ticket| ticket.priority).min(pool.max_priority())
    }

    /// The notice by which it was reclaimed, if it ended at this time.
    pub fn reclaimed_by(&self, ended: Timestamp) -> Option<&Reclaimed> {
        self.reclaimed.as_deref().filter(|notice| self.hold.is_none() && notice.at <= ended)
    }

    /// Whether the keeper takes its heartbeat off if it becomes ready now, which spares the client that write.
    pub fn is_served_at_once(&self, now: Timestamp) -> bool {
        self.ticket.as_ref().is_some_and(|ticket| ticket.size == 1)
            && now < AT_ONCE.after(self.asked_at.unwrap_or(self.created))
            && self.heartbeat.as_ref().is_some_and(|text| text.parse().is_ok_and(|it: Heartbeat| it.ends_when_served()))
    }

    /// Whether it is the warm node that was handed over for this gated one.
    pub fn serves_in_place_of(&self, asker: &Self) -> bool {
        self.replaces.as_ref() == Some(&asker.uid) || asker.replaced_by.as_ref() == Some(&self.uid)
    }

    /// Its place in its request, if it has one.
    pub fn index(&self) -> Option<u32> {
        self.ticket.as_ref().map(|ticket| ticket.index)
    }

    /// Whether its work runs in a namespace that is made for it.
    pub fn has_own_namespace(&self) -> bool {
        match self.kind() {
            Kind::Sandbox => true,
            Kind::Pod | Kind::Vm => false,
        }
    }

    /// Where the node's pod or VMs run: its own namespace if it has one, else the object's.
    pub fn work_namespace(&self) -> String {
        if self.has_own_namespace() { namespace_of(&self.id, &self.uid) } else { self.namespace.clone() }
    }

    /// Whether it takes a share of the limits: its gate is open and it has not finished.
    pub fn is_charged(&self) -> bool {
        !self.gated && !matches!(self.health, Health::Finished(_)) && !self.is_emptied()
    }

    /// What a running cluster wants on top of its charge, since it was scaled out.
    pub fn growth(&self) -> Option<Amounts> {
        let sandbox = self.sandbox.as_ref().filter(|_| !self.gated)?;
        let more = sandbox.workers_wanted.saturating_sub(sandbox.status.workers?);
        (more > 0).then(|| sandbox.worker_charge.times(more))
    }

    /// Its holder, and the guests of its hold.
    pub fn entrants(&self) -> Vec<Subject> {
        let guests = self.hold.iter().flat_map(|hold| &hold.guests).cloned();
        self.holder().map(Subject::user).into_iter().chain(guests).collect()
    }

    /// What [`keys::ACCESS`] says once the keeper has given everyone their access.
    pub fn wanted_access(&self) -> String {
        names::digest(&to_text(&(self.entrants(), self.wants_credentials)))
    }

    /// Whether its entrants can enter, and it has its ServiceAccount if one was asked for.
    pub fn is_provisioned(&self) -> bool {
        self.access.as_ref().is_some_and(|access| *access == self.wanted_access())
    }

    /// Why the node failed, if it did.
    pub fn failure_message(&self) -> Option<&str> {
        match (&self.failure, &self.health) {
            _ if self.completed.is_some() => None,
            (Some(failure), _) => Some(&failure.message),
            (None, Health::Stuck { cause, .. } | Health::Finished(cause)) if !self.gated => Some(cause),
            _ => None,
        }
    }

    /// A leased node is `InUse` only once its holder can enter it.
    pub fn state(&self) -> State {
        // The keeper stamps a VM's address when it marks it ready.
        let awaits_address = self.kind() == Kind::Vm && self.tenure != Tenure::Plain;
        let up = self.ready_at.is_some() || (self.health == Health::Ready && !awaits_address);
        match self.tenure {
            _ if self.deleting => State::Deleting,
            _ if self.hold.is_some() => State::Hold,
            _ if self.completed.is_some() => State::Completed,
            _ if self.failure_message().is_some() => State::Failed,
            _ if self.gated => State::Queued,
            Tenure::Warm if up && self.access.is_some() => State::Ready,
            Tenure::Leased if up && self.is_provisioned() => State::InUse,
            Tenure::Plain if up => State::InUse,
            _ => State::Building,
        }
    }

    /// When the lease began: once the node was both its holder's and ready, or, until it is ready, when its gate opened.
    pub fn lease_start(&self) -> Option<Timestamp> {
        let opened = self.started.or((!self.gated).then_some(self.created))?;
        Some(opened.max(self.ready_at.unwrap_or_default()))
    }

    /// When the lease or the hold ends.
    pub fn expires(&self, lease: &Lease) -> Option<Timestamp> {
        match &self.hold {
            _ if self.tenure != Tenure::Leased => None,
            Some(hold) => Some(hold.length(lease).after(self.held_since?)),
            None => self.lease_end(lease),
        }
    }

    pub(crate) fn lease_end(&self, lease: &Lease) -> Option<Timestamp> {
        Some(self.ttl.unwrap_or(lease.default_ttl()).after(self.lease_start()?))
    }
}

impl Hold {
    pub(crate) fn length(&self, lease: &Lease) -> Span {
        self.ttl.unwrap_or(Span(u32::MAX)).min(lease.longest_hold())
    }
}

impl Ticket {
    pub(crate) fn read(object: &Value) -> Option<Self> {
        let key = object.label(keys::REQUEST)?;
        Some(Self {
            key: key.to_owned(),
            id: object.annotation(keys::REQUEST_ID).unwrap_or(key).to_owned(),
            index: parsed(object, keys::REQUEST_INDEX).unwrap_or(0),
            size: parsed(object, keys::REQUEST_SIZE).unwrap_or(1),
            priority: parsed(object, keys::PRIORITY).unwrap_or(0),
            no_queue: object.annotation(keys::NO_QUEUE) == Some("true"),
        })
    }
}

/// The sandbox's own namespace. The UID makes it unique for ever and impossible to aim at another namespace. It never
/// ends in a dash and a number, so Zuul Nodepool's leak sweep does not take it for its own.
pub fn namespace_of(id: &str, uid: &str) -> String {
    format!("{id}-ns{}", uid.chars().take(8).collect::<String>())
}

fn parsed<T: std::str::FromStr>(object: &Value, key: &str) -> Option<T> {
    object.annotation(key)?.parse().ok()
}

pub(crate) fn decoded<T: DeserializeOwned>(object: &Value, key: &str) -> Option<T> {
    serde_json::from_str(object.annotation(key)?).ok()
}
