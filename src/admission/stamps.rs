//! The labels and annotations that admission puts on a new workload. `mutate` writes them and `validate` compares them.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Context, delegation};
use crate::api::{Kind, Label, NodeType};
use crate::node::{Tenure, Ticket, decoded};
use crate::policy::{Offer, Violation, identity_labels, nodepool_labels};
use crate::raw::{Json, Meta, keys, to_text};
use crate::state::abridge;
use crate::values::Amounts;

/// What a user may write under our prefix on a new workload.
pub const ASKED_LABELS: [&str; 2] = [keys::LABEL, keys::REQUEST];
pub const ASKED_ANNOTATIONS: [&str; 11] = [
    keys::REQUEST_ID,
    keys::REQUEST_SIZE,
    keys::REQUEST_INDEX,
    keys::PRIORITY,
    keys::NO_QUEUE,
    keys::PREEMPTIBLE,
    keys::TENANT,
    keys::TAGS,
    keys::TTL,
    keys::HEARTBEAT,
    keys::CREDENTIALS,
];
pub const NODEPOOL_LABELS: [&str; 4] = [keys::NODE_ID, keys::NODE_LABEL, keys::POOL_NAME, keys::PROVIDER_NAME];

/// Keys with the value that each must have; `None` if it must be absent.
pub type Expected = Vec<(&'static str, Option<String>)>;

pub struct Stamps {
    pub labels: Expected,
    pub annotations: Expected,
    /// Why it may not be for the tenant that it names.
    pub refusal: Option<Violation>,
}

impl Stamps {
    pub fn new(context: &Context, kind: Kind, object: &Value, offer: Option<&Offer>) -> Self {
        let pool = context.pool;
        let tenure = context.tenure(kind, object);
        let flag = |on: bool| on.then(|| "true".to_owned());
        let mut labels = vec![
            (keys::POOL, Some(pool.name().to_owned())),
            (keys::LEASED, flag(tenure != Tenure::Plain)),
            (keys::WARM, flag(tenure == Tenure::Warm)),
        ];
        if !context.is_lenient(kind, object) {
            let id = context.sandbox.map_or(object.name(), |sandbox| &sandbox.id);
            let label = context.sandbox.map_or(object.label(keys::LABEL), |sandbox| sandbox.label.as_deref());
            labels.extend(nodepool_labels(pool, label, id));
        }

        let author = context.author(object).filter(|_| tenure == Tenure::Plain);
        let user = author.as_ref().unwrap_or(context.user);
        let by_person = tenure != Tenure::Warm
            && context.sandbox.is_none()
            && (tenure == Tenure::Leased || !user.is_built_in_controller());
        let name_if = |wanted| (by_person && tenure == wanted).then(|| user.username.clone());
        let (extra, per_worker) = charges(context, kind, object, offer);
        let amounts = |amounts: Amounts| (!amounts.is_empty()).then(|| to_text(&amounts));
        let mut annotations = vec![
            (keys::HOLDER, name_if(Tenure::Leased)),
            (keys::CREATOR, name_if(Tenure::Plain)),
            (keys::GROUPS, by_person.then(|| abridge::stamped_groups(&user.groups, context.catalog))),
            (keys::SEALED, context.seal.filter(|_| by_person && author.is_some()).map(str::to_owned)),
            (keys::POOL_UID, pool.metadata.uid.clone().filter(|_| tenure != Tenure::Plain)),
            (keys::EXTRA_CHARGE, amounts(extra)),
            (keys::WORKER_CHARGE, amounts(per_worker)),
            (
                keys::TYPE,
                offer.filter(|_| kind == Kind::Sandbox).map(|offer| offer.label.node_type().name().to_owned()),
            ),
        ];
        // One that is refused is left as it was sent, for `validate` to find.
        let tenant = delegation::tenant(context, by_person.then_some(user), object);
        annotations.extend(tenant.as_ref().ok().map(|tenant| (keys::TENANT, tenant.map(str::to_owned))));
        Self { labels, annotations, refusal: tenant.err() }
    }
}

/// An instancetype that does not exist counts as nothing here; `validate` denies it.
fn charges(context: &Context, kind: Kind, object: &Value, offer: Option<&Offer>) -> (Amounts, Amounts) {
    let mut extra = offer.map(|offer| offer.label.extra_resources.clone()).unwrap_or_default();
    let mut per_worker = Amounts::default();
    match (kind, offer) {
        (Kind::Vm, _) => extra.add(&context.instancetype(object).unwrap_or_default()),
        (Kind::Sandbox, Some(offer)) => {
            extra = offer.base_charge(context.catalog).unwrap_or_default();
            if offer.label.node_type() == NodeType::Cluster {
                per_worker = offer.worker_charge(context.catalog).unwrap_or_default();
            }
        }
        _ => {}
    }
    (extra, per_worker)
}

impl Context<'_> {
    pub(super) fn instancetype(&self, vm: &Value) -> Result<Amounts, String> {
        let namespace = if self.is_joined() { &self.review.namespace } else { self.pool.namespace() };
        self.catalog.instancetype_size(namespace, &vm["spec"]["instancetype"])
    }
}

/// [`identity_labels`] for the object under review.
pub fn own_labels(context: &Context, label: &Label, object: &Value) -> BTreeMap<String, String> {
    let author = context.author(object);
    let user = author.as_ref().or(Some(context.user)).filter(|_| !context.by_keeper());
    let tenant = delegation::tenant(context, user, object).unwrap_or_default();
    let user = user.map(|user| user.clone().acting_for(tenant));
    let tags = decoded(object, keys::TAGS).unwrap_or_default();
    identity_labels(
        context.catalog,
        context.pool,
        label,
        object.name(),
        user.as_ref(),
        Ticket::read(object).as_ref(),
        tags,
    )
}
