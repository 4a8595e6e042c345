//! Fills in, stamps and gates. It denies only what it cannot work on, so that `validate` can give every reason.

use serde_json::{Value, json};

use super::{
    Operation, Review, Site, Target, Verdict, copies, is_member_by_keeper, no_pool, sender, size,
    stamps::{self, Stamps},
};
use crate::{
    api::Resources,
    catalog::Offer,
    draft::{Draft, Path},
    index::Index,
    json::{Json, to_value},
    keys,
    kinds::{Kind, pod, vm},
    names,
    node::Tenure,
};

pub(super) const LABELS: Path = &["metadata", "labels"];
pub(super) const ANNOTATIONS: Path = &["metadata", "annotations"];
pub(super) const INSTANCE_LABELS: Path = &["spec", "template", "metadata", "labels"];

/// Changes `review.object` in place, and returns the same changes as a patch.
pub fn mutate(index: &Index, review: &mut Review) -> Verdict {
    let Target::Workload(kind) = review.target() else { return Verdict::default() };
    if is_member_by_keeper(index.catalog(), review) {
        return Verdict::default();
    }
    if let Some(excess) = size::excess(review) {
        return Verdict { denials: vec![excess], ..Verdict::default() };
    }
    let mut draft = Draft::new(review.object.take());
    let mut verdict = Verdict::default();
    match (Site::of(index, review), review.operation) {
        (None, _) => verdict.denials.push(no_pool(review)),
        (Some(site), Operation::Create) if kind == Kind::Pod && site.by_kubevirt() => mark_helper(&mut draft),
        (Some(site), Operation::Create) => verdict = create(&site, kind, &mut draft, review),
        (Some(site), Operation::Update) if kind == Kind::Vm => {
            super::vm_update::mutate(&site, &mut draft, &review.old_object)
        }
        _ => {}
    }
    (review.object, verdict.patch) = draft.finish();
    verdict
}

/// A launcher copies the labels of its VM's template, which a user wrote. See [`vm::is_helper_pod`].
fn mark_helper(draft: &mut Draft) {
    for key in [keys::POOL, keys::LEASED] {
        draft.remove(&[LABELS, &[key]].concat());
    }
    if !vm::is_helper_pod(draft.value()) {
        draft.set(&[LABELS, &["kubevirt.io"]].concat(), "helper");
    }
}

fn create(site: &Site, kind: Kind, draft: &mut Draft, review: &Review) -> Verdict {
    copies::start_afresh(draft, kind, &review.uid);
    let mut verdict = Verdict::default();
    let tenure = site.tenure(kind, draft.value());
    let lenient = site.is_lenient(kind, draft.value());
    let offer = site.offer(kind, draft.value());
    let pool = &site.policy.pool;

    // A leased node's ID goes into its labels and its disks' names, so it cannot wait for the API server to pick one.
    let metadata = draft.get(&["metadata"]);
    if tenure != Tenure::Plain && metadata["name"].is_blank() && !metadata["generateName"].is_blank() {
        let random = u64::from_str_radix(&names::digest(&review.uid), 16).unwrap_or_default();
        let id = names::node_id(metadata["generateName"].text(), random);
        draft.set(&["metadata", "name"], id);
    }
    if let Some(offer) = offer {
        let labels = to_value(&stamps::own_labels(site, &offer.label, draft.value()));
        // A controller whose selector stopped matching its pods would make more for ever.
        if tenure == Tenure::Plain { draft.fill(LABELS, &labels) } else { draft.force(LABELS, &labels) }
    }
    if lenient {
        relieve(site, draft);
    } else if site.sandbox.is_none() {
        if let Some(name) = review.first_sent_container.as_deref().filter(|_| offer.is_some()) {
            draft.set(&[ANNOTATIONS, &[pod::DEFAULT_CONTAINER]].concat(), name);
        }
        inject(site, kind, draft, offer, tenure);
    }

    let stamps = Stamps::new(site, kind, draft.value(), offer);
    for (map, expected) in [(LABELS, stamps.labels), (ANNOTATIONS, stamps.annotations)] {
        for (key, value) in expected {
            let path: Path = &[map, &[key]].concat();
            match value {
                Some(value) => draft.set(path, value),
                None => draft.remove(path),
            }
        }
    }
    if kind == Kind::Vm {
        label_instance(draft, offer, tenure);
    }

    if !lenient && site.sandbox.is_none() && !pool.is_deleting() {
        match kind {
            // The API server would refuse the two together, before `validate` could say why.
            Kind::Pod if !draft.get(&["spec", "nodeName"]).is_blank() => {}
            Kind::Pod => draft.join(&["spec", "schedulingGates"], &[json!({"name": keys::GATE})], Some("name")),
            Kind::Vm => vm::inject::gate(draft, tenure != Tenure::Plain),
            Kind::Sandbox => {}
        }
    }
    // Likewise for a bare pod whose label was refused: without an image it would never reach `validate`.
    if offer.is_none() && !lenient {
        verdict.denials.extend(
            super::create::label_problem(site, kind, draft.value()).filter(|_| is_incomplete(kind, draft.value())),
        );
    }
    verdict
}

fn is_incomplete(kind: Kind, object: &Value) -> bool {
    kind == Kind::Pod && object["spec"]["containers"].items().iter().any(|container| container["image"].is_blank())
}

/// Under `Warn` nothing is denied, so what would be denied as a forgery is taken off instead.
fn relieve(site: &Site, draft: &mut Draft) {
    for map in [LABELS, ANNOTATIONS] {
        let reserved = draft.get(map).entries().map(|(key, _)| key).filter(|key| key.starts_with(keys::PREFIX));
        let restamped = [keys::LABEL, keys::POOL, keys::CREATOR, keys::GROUPS, keys::EXTRA_CHARGE];
        for key in reserved.filter(|key| !restamped.contains(key)).map(str::to_owned).collect::<Vec<_>>() {
            draft.remove(&[map, &[&key]].concat());
        }
    }
    let object = draft.value();
    let labels =
        stamps::nodepool_labels(&site.policy.pool, object.label(keys::LABEL), object["metadata"]["name"].text());
    draft.fill(LABELS, &labels.into_iter().filter_map(|(key, value)| Some((key, value?))).collect());
}

fn inject(site: &Site, kind: Kind, draft: &mut Draft, offer: Option<&Offer>, tenure: Tenure) {
    let defaults = &site.policy.pool.spec.defaults;
    let label = offer.map(|offer| &offer.label);
    // On a second call it is filled in already, and what later webhooks have changed must stay.
    let claimed = tenure != Tenure::Plain
        && sender::claims_bare(draft.value())
        && draft.value().annotation(keys::FINGERPRINT).is_none();
    let bare = match kind {
        Kind::Pod => {
            let bare = offer.is_some() && (claimed || pod::inject::is_bare(draft.value()));
            if let Some(offer) = offer {
                pod::inject::label(draft, &offer.pod_template, bare);
                if tenure != Tenure::Plain {
                    draft.fill(
                        ANNOTATIONS,
                        &pod::template::without_blanks(pod::autoscaler_annotations(&offer.label, tenure)),
                    );
                }
            }
            pod::inject::resources(draft, label, defaults);
            bare
        }
        Kind::Vm => {
            let diskless = draft.get(&vm::template::INSTANCE)["volumes"].is_blank();
            let bare = (claimed && diskless) || vm::inject::is_bare(draft.value());
            let settings = label.and_then(|label| label.vm.as_ref());
            if let Some(settings) = settings {
                let name = draft.get(&["metadata", "name"]).text().to_owned();
                // The keeper makes keys and disks for leased nodes only.
                let furniture = if tenure == Tenure::Plain { name } else { Kind::Vm.furniture(&name) };
                vm::inject::label(
                    draft,
                    settings,
                    &furniture,
                    Some(furniture.as_str()).filter(|_| tenure != Tenure::Plain && diskless),
                );
            }
            vm::inject::resources(
                draft,
                settings,
                label.map_or(&Resources::default(), |label| &label.resources),
                defaults,
            );
            bare
        }
        Kind::Sandbox => {
            let count = label.and_then(|label| label.cluster.as_ref()).map(|cluster| cluster.workers.count);
            draft.fill(&["spec"], &count.map_or(json!({}), |count| json!({"workers": count})));
            *draft.get(&["spec", "workers"]) == json!(count)
        }
    };
    if let Some(offer) = offer {
        if !offer.label.annotations.is_empty() {
            draft.force(ANNOTATIONS, &to_value(&offer.label.annotations));
        }
        if bare && tenure != Tenure::Plain {
            draft.set(&[ANNOTATIONS, &[keys::FINGERPRINT]].concat(), offer.fingerprint.as_str());
        }
    }
}

/// An instance takes its metadata from the template, and its launcher pod from the instance.
fn label_instance(draft: &mut Draft, offer: Option<&Offer>, tenure: Tenure) {
    let own = offer
        .iter()
        .flat_map(|offer| offer.label.labels.keys().chain(offer.label.dynamic_labels.keys()))
        .map(String::as_str);
    let mut labels: Value =
        own.chain(stamps::NODEPOOL_LABELS).filter_map(|key| Some((key, draft.value().label(key)?))).collect();
    if tenure != Tenure::Plain {
        labels[keys::NODE] = draft.get(&["metadata", "name"]).clone();
    }
    draft.force(INSTANCE_LABELS, &labels);
    if let Some(offer) = offer.filter(|offer| tenure != Tenure::Plain && !offer.label.annotations.is_empty()) {
        draft.force(&["spec", "template", "metadata", "annotations"], &to_value(&offer.label.annotations));
    }
}

impl Site<'_> {
    /// What a stored VM's extra charge must be after its instancetype has changed.
    pub(super) fn vm_extra_charge(&self, vm: &Value) -> crate::Amounts {
        let mut extra = self.instancetype(vm).unwrap_or_default();
        if let Some(offer) = vm.label(keys::LABEL).and_then(|label| self.policy.offer(label)) {
            extra.add(&offer.label.extra_resources);
        }
        extra
    }
}
