//! Fills in, stamps and gates. It denies only what it cannot work on, so that `validate` can give every reason.

use serde_json::Value;

use super::{
    Context, Operation, Review, Target, Verdict, authors, copies, gate, is_member_by_keeper, joining, kubevirt,
    no_pool, sender, size,
    stamps::{self, Stamps},
};
use crate::api::Kind;
use crate::kind::{Settings, pod};
use crate::node::{Tenure, cap_grace};
use crate::policy::{Offer, nodepool_labels};
use crate::raw::{Draft, FieldPath, Json, Meta, keys, to_value};
use crate::state::Index;
use crate::values::names;

pub(super) const LABELS: FieldPath = &["metadata", "labels"];
pub(super) const ANNOTATIONS: FieldPath = &["metadata", "annotations"];
pub(super) const INSTANCE_LABELS: FieldPath = &["spec", "template", "metadata", "labels"];

/// Changes `review.object` in place, and returns the same changes as a patch.
pub fn mutate(index: &Index, review: &mut Review) -> Verdict {
    match review.target() {
        Target::Workload(kind) => workload(index, kind, review),
        Target::Template => authors::stamp(index, review),
        Target::Namespace => joining::mark(index, review),
        _ => Verdict::default(),
    }
}

fn workload(index: &Index, kind: Kind, review: &mut Review) -> Verdict {
    if is_member_by_keeper(index.catalog(), review) || joining::has_left(index, review) {
        return Verdict::default();
    }
    if let Some(excess) = size::excess(review) {
        return Verdict { denials: vec![excess], ..Verdict::default() };
    }
    let mut draft = Draft::new(review.object.take());
    let mut verdict = Verdict::default();
    match (Context::of(index, review), review.operation) {
        (None, _) => verdict.denials.push(no_pool(review)),
        (Some(context), Operation::Create) if kind == Kind::Pod && context.by_kubevirt() => {
            kubevirt::mark_helper(&mut draft);
        }
        (Some(context), Operation::Create) => verdict = create(index, &context, kind, &mut draft, review),
        (Some(context), Operation::Update) if kind == Kind::Vm => {
            kubevirt::mutate_update(&context, &mut draft, &review.old_object);
        }
        _ => {}
    }
    (review.object, verdict.patch) = draft.finish();
    verdict
}

fn create(index: &Index, context: &Context, kind: Kind, draft: &mut Draft, review: &Review) -> Verdict {
    let has_no_chosen_name = gate::has_no_chosen_name(draft.value());
    copies::start_afresh(draft, kind, &review.uid);
    let tenure = context.tenure(kind, draft.value());
    let lenient = context.is_lenient(kind, draft.value());
    let offer = context.offer(kind, draft.value());
    let gates = context.gates(kind, draft.value());

    // A leased node's ID goes into its labels and its disks' names, so it cannot wait for the API server to pick one.
    let metadata = draft.get(&["metadata"]);
    if tenure != Tenure::Plain && metadata["name"].is_blank() && !metadata["generateName"].is_blank() {
        let random = u64::from_str_radix(&names::digest(&review.uid), 16).unwrap_or_default();
        let id = names::node_id(metadata["generateName"].text(), random);
        draft.set(&["metadata", "name"], id);
    }
    if let Some(offer) = offer {
        let labels = to_value(&stamps::own_labels(context, &offer.label, draft.value()));
        // A controller whose selector stopped matching its pods would make more for ever.
        if tenure == Tenure::Plain { draft.fill(LABELS, &labels) } else { draft.force(LABELS, &labels) }
    }
    if lenient {
        relieve(context, draft);
    } else if context.sandbox.is_none() {
        if let Some(name) = review.first_sent_container.as_deref().filter(|_| offer.is_some()) {
            draft.set(&[ANNOTATIONS, &[pod::DEFAULT_CONTAINER]].concat(), name);
        }
        inject(context, kind, draft, offer, tenure);
    }

    if tenure != Tenure::Plain || context.sandbox.is_some() {
        cap_grace(draft, kind);
    }

    let stamps = Stamps::new(context, kind, draft.value(), offer);
    for (map, expected) in [(LABELS, stamps.labels), (ANNOTATIONS, stamps.annotations)] {
        for (key, value) in expected {
            draft.put(&[map, &[key]].concat(), value);
        }
    }
    if kind == Kind::Vm {
        kubevirt::label_instance(draft, offer, tenure);
    }

    if gates && has_no_chosen_name && context.may_skip_gate(kind, draft.value()) {
        if draft.value().name().is_empty() {
            let name = gate::draw_name(index, context, draft.value());
            draft.set(&[LABELS, &[keys::NODE_ID]].concat(), names::label_unique(&name));
            draft.set(&["metadata", "name"], name);
        }
    } else if gates {
        kind.behaviour().close_gate(draft, tenure);
    }
    // A bare pod whose label was refused has no image, so it would never reach `validate`.
    let lacks_image = || draft.get(&["spec", "containers"]).items().iter().any(|it| it["image"].is_blank());
    let is_refused = offer.is_none() && !lenient && lacks_image();
    let denial = is_refused.then(|| super::create::label_problem(context, kind, draft.value())).flatten();
    Verdict { denials: Vec::from_iter(denial), ..Verdict::default() }
}

/// Under `Warn` nothing is denied, so what would be denied as a forgery is taken off instead.
fn relieve(context: &Context, draft: &mut Draft) {
    for map in [LABELS, ANNOTATIONS] {
        let reserved = draft.get(map).entries().map(|(key, _)| key).filter(|key| key.starts_with(keys::PREFIX));
        let restamped = [keys::LABEL, keys::POOL, keys::CREATOR, keys::GROUPS, keys::EXTRA_CHARGE];
        for key in reserved.filter(|key| !restamped.contains(key)).map(str::to_owned).collect::<Vec<_>>() {
            draft.remove(&[map, &[&key]].concat());
        }
    }
    let object = draft.value();
    let labels = nodepool_labels(context.pool, object.label(keys::LABEL), object.name());
    draft.fill(LABELS, &labels.into_iter().filter_map(|(key, value)| Some((key, value?))).collect());
}

fn inject(context: &Context, kind: Kind, draft: &mut Draft, offer: Option<&Offer>, tenure: Tenure) {
    // On a second call it is filled in already, and what later webhooks have changed must stay.
    let is_first_call = draft.value().annotation(keys::FINGERPRINT).is_none();
    let settings = Settings {
        label: offer.map(|offer| &offer.label),
        pod_template: offer.map_or(&Value::Null, |offer| &offer.pod_template),
        defaults: &context.pool.spec.defaults,
        tenure,
        claims_bare: tenure != Tenure::Plain && is_first_call && sender::claims_bare(draft.value()),
    };
    let bare = kind.behaviour().fill_in(draft, &settings);
    if let Some(offer) = offer {
        if !offer.label.annotations.is_empty() {
            draft.force(ANNOTATIONS, &to_value(&offer.label.annotations));
        }
        if bare && tenure != Tenure::Plain {
            draft.set(&[ANNOTATIONS, &[keys::FINGERPRINT]].concat(), offer.fingerprint.as_str());
        }
    }
}
