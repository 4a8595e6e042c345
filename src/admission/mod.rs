//! The two admission calls. Both read the [`Index`] and nothing else.
//!
//! [`mutate`] fills a workload in, stamps it and closes its gate. [`validate`] then decides, trusting nothing that
//! `mutate` did, and [`Decision::verdict`] applies the pool's enforcement to what was found.

mod access;
mod ask;
mod authors;
mod config;
mod copies;
mod create;
mod delegation;
mod gate;
mod joining;
mod kubevirt;
mod mutate;
mod network;
pub mod preview;
mod queue;
mod review;
mod sender;
mod size;
mod stamps;
mod update;

pub use mutate::mutate;
pub use review::{BadReview, MAX_REVIEW_BYTES, Operation, Review, Target, Verdict};
use serde_json::Value;

use crate::api::{Enforcement, Kind, Pool, User};
use crate::node::{Node, Tenure};
#[doc(hidden)]
pub use crate::policy::identity_labels;
use crate::policy::{Catalog, Offer, Policy, Shortfall, Violation};
use crate::raw::{Json, Meta, keys};
use crate::state::{Claim, Index};

// The IDs of the rules that are about the request rather than the workload. `rules::RULES` has the others.
/// The namespace is marked as a pool's, but no such pool is known.
pub const NO_POOL: &str = "no-pool";
/// The label does not exist, or is not for this kind or this user.
pub const LABEL: &str = "label";
/// Something was written that only nodepool may write.
pub const RESERVED: &str = "reserved";
/// A name, lease, hold or other part of a request is bad.
pub const REQUEST: &str = "request";
/// There is no room, or the workload cannot be charged.
pub const QUOTA: &str = "quota";
/// A workload would change its size after it was charged.
pub const GROWTH: &str = "growth";
/// A NetworkPolicy, Ingress or Service could undo the isolation of a namespace node.
pub const NETWORK: &str = "network";
/// New code would run under privileges that are not the sender's.
pub const TAKEOVER: &str = "takeover";
/// The node is someone else's.
pub const HOLDER: &str = "holder";
/// The sender may not act for the tenant that the workload names.
pub const TENANT: &str = "tenant";
/// The object is malformed.
pub const INVALID: &str = "invalid";

/// What `validate` found, before quota and enforcement.
#[derive(Debug, Default)]
pub struct Decision {
    violations: Vec<Violation>,
    warnings: Vec<String>,
    /// Violations become warnings.
    lenient: bool,
    pool: String,
    /// Limits that are too low even with nothing in use.
    never: Vec<Shortfall>,
    /// How many of the violations only waiting would mend.
    passing: usize,
    /// The new workload, as the API server would name it: `pods "job-1"`.
    subject: String,
    /// Room that must be free now.
    pub claim: Option<Claim>,
}

impl Decision {
    fn deny(violation: Violation) -> Self {
        Self { violations: vec![violation], ..Self::default() }
    }

    /// The verdict, once `claim` has taken the claim to [`Index::claim`], with whether to keep the room.
    pub fn settle(mut self, review: &Review, claim: impl FnOnce(Claim, bool) -> Vec<Shortfall>) -> Verdict {
        let would_pass = self.lenient || (self.violations.is_empty() && self.never.is_empty());
        let kept = would_pass && !review.is_dry_run();
        let shortfalls = self.claim.take().map(|wanted| claim(wanted, kept));
        self.verdict(&shortfalls.unwrap_or_default())
    }

    /// The verdict, given what the claim lacks.
    pub fn verdict(mut self, shortfalls: &[Shortfall]) -> Verdict {
        let live = if self.never.is_empty() || shortfalls.iter().any(Shortfall::can_never_fit) {
            shortfalls
        } else {
            &self.never
        };
        // Advice to wait would be wrong beside a limit that waiting cannot mend.
        let told = live.iter().filter(|short| self.never.is_empty() || short.can_never_fit());
        self.passing += told.clone().filter(|short| !short.can_never_fit()).count();
        self.violations.extend(told.map(|short| no_room(short, &self.pool)));
        if self.lenient {
            let pool = &self.pool;
            self.warnings.extend(
                self.violations.drain(..).map(|violation| format!("pool {pool:?} would deny this: {violation}")),
            );
        }
        // A ResourceQuota's words. CI engines try again on them, so they stand only where that can succeed.
        if self.passing == self.violations.len()
            && let Some(first) = self.violations.first_mut()
        {
            first.message = format!("{} is forbidden: exceeded quota: {}", self.subject, first.message);
        }
        Verdict { denials: self.violations, warnings: self.warnings, patch: Vec::new() }
    }
}

fn no_room(short: &Shortfall, pool: &str) -> Violation {
    let way_out = if short.can_never_fit() {
        "Ask for less, or ask an admin to raise the limit.".to_owned()
    } else {
        format!(
            "Wait for it with `kubectl nodepool request`, or see who holds it with `kubectl nodepool quota {pool}`."
        )
    };
    Violation::new(QUOTA, "", format!("{short}.\n{way_out}"))
}

/// Whether the API server seems to know more of the review's namespace than the index does. The watch will soon tell, so
/// the answer is worth putting off for a moment.
pub fn is_early(index: &Index, review: &Review) -> bool {
    authors::awaits_seal(index, review) || joining::awaits_namespace(index, review)
}

/// Decides on a review. It trusts nothing that [`mutate`] did.
pub fn validate(index: &Index, review: &Review) -> Decision {
    let target = review.target();
    match (size::excess(review), target) {
        (Some(excess), Target::Template) => {
            return Decision { warnings: vec![excess.to_string()], ..Decision::default() };
        }
        (Some(excess), _) => return Decision::deny(excess),
        (None, _) => {}
    }
    match target {
        Target::Pool | Target::Quota => return config::check(index.catalog(), review),
        Target::Namespace | Target::Other => return Decision::default(),
        _ if is_member_by_keeper(index.catalog(), review) || joining::has_left(index, review) => {
            return Decision::default();
        }
        _ => {}
    }
    let Some(context) = Context::of(index, review) else {
        return if target == Target::Template { Decision::default() } else { Decision::deny(no_pool(review)) };
    };
    match (target, review.operation) {
        (Target::Template, _) => {
            Decision { warnings: preview::template_warnings(index, review), ..Decision::default() }
        }
        (Target::Network, _) => network::check(&context, review),
        (Target::Entry, _) => access::enter(index, &context, review),
        (Target::Instance, Operation::Create) => kubevirt::create_instance(index, &context, review),
        (Target::Workload(Kind::Sandbox), Operation::Create) if context.is_joined() => {
            let message = format!(
                "pool {:?} leases nodes only in its own namespace, {}; use `kubectl nodepool request`",
                context.pool.name(),
                context.pool.namespace()
            );
            Decision::deny(Violation::new(LABEL, "metadata.namespace", message))
        }
        (Target::Workload(kind), Operation::Create) => create::check(index, &context, kind, review),
        (Target::Workload(kind), Operation::Update) => update::check(&context, kind, review),
        _ => Decision::default(),
    }
}

fn no_pool(review: &Review) -> Violation {
    let message = format!(
        "no pool is known for the namespace {:?}. If one was just created, try again; else see `kubectl get pools`.",
        review.namespace
    );
    Violation::new(NO_POOL, "", message)
}

/// The keeper builds a sandbox's members from a label that was checked when its pool was applied.
fn is_member_by_keeper(catalog: &Catalog, review: &Review) -> bool {
    review.user.username == catalog.accounts.keeper && review.object.label(keys::SANDBOX).is_some()
}

/// Where a request lands, and who sent it.
struct Context<'a> {
    catalog: &'a Catalog,
    policy: &'a Policy,
    pool: &'a Pool,
    /// The sandbox whose namespace it is, if it is not the pool's own.
    sandbox: Option<&'a Node>,
    /// The namespace's, if its pool shares fairly.
    seal: Option<&'a str>,
    user: &'a User,
    review: &'a Review,
}

impl<'a> Context<'a> {
    fn of(index: &'a Index, review: &'a Review) -> Option<Self> {
        let catalog = index.catalog();
        let (policy, sandbox) = match catalog.pool_in(&review.namespace) {
            Some(policy) => (policy, None),
            None => index
                .sandbox_of(&review.namespace)
                .and_then(|node| Some((catalog.pool_in(&node.namespace)?, Some(node))))?,
        };
        let seal = authors::seal(index, &review.namespace);
        Some(Self { catalog, policy, pool: &policy.pool, sandbox, seal, user: &review.user, review })
    }

    /// Whether the namespace is in the pool by its selector.
    fn is_joined(&self) -> bool {
        self.sandbox.is_none() && self.review.namespace != self.pool.namespace()
    }

    fn by_keeper(&self) -> bool {
        self.user.username == self.catalog.accounts.keeper
    }

    fn by_kubevirt(&self) -> bool {
        self.catalog.accounts.kubevirt.contains(&self.user.username)
    }

    fn decision(&self, lenient: bool) -> Decision {
        let subject = format!("{} {:?}", self.review.resource.resource, self.review.object.name());
        Decision { lenient, subject, pool: self.pool.name().to_owned(), ..Decision::default() }
    }

    /// The label that an object names, if the pool offers it as that kind and to this user.
    fn offer(&self, kind: Kind, object: &Value) -> Option<&'a Offer> {
        let offer = self.policy.offer(object.label(keys::LABEL)?).filter(|_| self.sandbox.is_none())?;
        let admitted =
            self.by_keeper() || self.review.administrator || self.policy.admits(offer, self.user, self.review.member);
        (admitted && offer.label.node_type().kind() == kind).then_some(offer)
    }

    /// `Warn` is for adopting what already runs. Nodes that are requested through the plugin are always enforced.
    fn is_lenient(&self, kind: Kind, object: &Value) -> bool {
        let requested = kind == Kind::Sandbox || object.label(keys::REQUEST).is_some() || self.by_keeper();
        self.pool.spec.enforcement == Enforcement::Warn && self.sandbox.is_none() && !requested
    }

    /// What a new object is to be.
    fn tenure(&self, kind: Kind, object: &Value) -> Tenure {
        let controlled = object.owners().iter().any(|owner| owner["controller"] == true);
        let wants_label = object.label(keys::LABEL).is_some() && self.sandbox.is_none() && !self.is_joined();
        match wants_label && !self.is_lenient(kind, object) && (!controlled || kind == Kind::Sandbox) {
            true if self.by_keeper() => Tenure::Warm,
            true => Tenure::Leased,
            false => Tenure::Plain,
        }
    }
}
