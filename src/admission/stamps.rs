//! The labels and annotations that admission puts on a new workload. `mutate` writes them and `validate` compares them.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Site;
use crate::{
    Amounts,
    api::{Label, Pool, User},
    catalog::{Catalog, Offer},
    json::{Json, to_text},
    keys,
    kinds::{Kind, NodeType},
    names,
    node::{Tenure, Ticket, decoded},
    template,
};

/// What a user may write under our prefix on a new workload.
pub const ASKED_LABELS: [&str; 2] = [keys::LABEL, keys::REQUEST];
pub const ASKED_ANNOTATIONS: [&str; 9] = [
    keys::REQUEST_ID,
    keys::REQUEST_SIZE,
    keys::REQUEST_INDEX,
    keys::PRIORITY,
    keys::NO_QUEUE,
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
}

impl Stamps {
    pub fn new(site: &Site, kind: Kind, object: &Value, offer: Option<&Offer>) -> Self {
        let pool = &site.policy.pool;
        let tenure = site.tenure(kind, object);
        let flag = |on: bool| on.then(|| "true".to_owned());
        let mut labels = vec![
            (keys::POOL, Some(pool.name().to_owned())),
            (keys::LEASED, flag(tenure != Tenure::Plain)),
            (keys::WARM, flag(tenure == Tenure::Warm)),
        ];
        if !site.is_lenient(kind, object) {
            let id = site.sandbox.map_or(object["metadata"]["name"].text(), |sandbox| &sandbox.id);
            let label = site.sandbox.map_or(object.label(keys::LABEL), |sandbox| sandbox.label.as_deref());
            labels.extend(nodepool_labels(pool, label, id));
        }

        let user = site.user;
        let by_person = tenure != Tenure::Warm
            && site.sandbox.is_none()
            && (tenure == Tenure::Leased || !user.is_built_in_controller());
        let name_if = |wanted| (by_person && tenure == wanted).then(|| user.username.clone());
        let (extra, per_worker) = charges(site, kind, object, offer);
        let amounts = |amounts: Amounts| (!amounts.is_empty()).then(|| to_text(&amounts));
        let annotations = vec![
            (keys::HOLDER, name_if(Tenure::Leased)),
            (keys::CREATOR, name_if(Tenure::Plain)),
            (keys::GROUPS, by_person.then(|| to_text(&user.groups))),
            (keys::POOL_UID, pool.metadata.uid.clone().filter(|_| tenure != Tenure::Plain)),
            (keys::EXTRA_CHARGE, amounts(extra)),
            (keys::WORKER_CHARGE, amounts(per_worker)),
            (
                keys::TYPE,
                offer.filter(|_| kind == Kind::Sandbox).map(|offer| offer.label.node_type().name().to_owned()),
            ),
        ];
        Self { labels, annotations }
    }
}

/// An instancetype that does not exist counts as nothing here; `validate` denies it.
fn charges(site: &Site, kind: Kind, object: &Value, offer: Option<&Offer>) -> (Amounts, Amounts) {
    let mut extra = offer.map(|offer| offer.label.extra_resources.clone()).unwrap_or_default();
    let mut per_worker = Amounts::default();
    match (kind, offer) {
        (Kind::Vm, _) => extra.add(&site.instancetype(object).unwrap_or_default()),
        (Kind::Sandbox, Some(offer)) => {
            extra = offer.base_charge(site.catalog).unwrap_or_default();
            if offer.label.node_type() == NodeType::Cluster {
                per_worker = offer.worker_charge(site.catalog).unwrap_or_default();
            }
        }
        _ => {}
    }
    (extra, per_worker)
}

impl Site<'_> {
    pub(super) fn instancetype(&self, vm: &Value) -> Result<Amounts, String> {
        self.catalog.instancetype_size(self.policy.pool.namespace(), &vm["spec"]["instancetype"])
    }
}

/// Zuul Nodepool's four labels. A pod that is still to be named gets its ID when its gate opens.
pub fn nodepool_labels(pool: &Pool, label: Option<&str>, id: &str) -> Expected {
    vec![
        (keys::NODE_ID, (!id.is_empty()).then(|| names::label_unique(id))),
        (keys::NODE_LABEL, label.map(str::to_owned)),
        (keys::POOL_NAME, Some(pool.spec.pool_name.as_deref().unwrap_or(pool.name()).to_owned())),
        (keys::PROVIDER_NAME, Some(pool.provider().to_owned())),
    ]
}

/// A node's static labels, then its dynamic ones, then Nodepool's four; later ones win. A template that fails is skipped.
pub fn identity_labels(
    catalog: &Catalog,
    pool: &Pool,
    label: &Label,
    id: &str,
    user: Option<&User>,
    ticket: Option<&Ticket>,
    tags: BTreeMap<String, String>,
) -> BTreeMap<String, String> {
    let request = template::Request {
        id: ticket.map_or(id, |ticket| &ticket.id),
        label: &label.name,
        requestor: user.map_or("NodePool:min-ready", |user| &user.username),
        tenant: user.and_then(|user| catalog.tenant(pool.name(), user)),
        priority: ticket.map_or(0, |ticket| ticket.priority),
        tags,
    };
    let mut labels = label.labels.clone();
    labels.extend(
        label
            .dynamic_labels
            .iter()
            .filter_map(|(key, text)| Some((key.clone(), template::render(text, &request).ok()?))),
    );
    labels.extend(
        nodepool_labels(pool, Some(&label.name), id)
            .into_iter()
            .filter_map(|(key, value)| Some((key.to_owned(), value?))),
    );
    labels
}

/// [`identity_labels`] for the object under review.
pub fn own_labels(site: &Site, label: &Label, object: &Value) -> BTreeMap<String, String> {
    let user = Some(site.user).filter(|_| !site.by_keeper());
    let tags = decoded(object, keys::TAGS).unwrap_or_default();
    identity_labels(
        site.catalog,
        &site.policy.pool,
        label,
        object["metadata"]["name"].text(),
        user,
        Ticket::read(object).as_ref(),
        tags,
    )
}
