//! What admission must do because KubeVirt makes instances and pods of a VM, and rewrites the VM itself.

use serde_json::Value;

use super::mutate::{INSTANCE_LABELS, LABELS};
use super::{Context, Decision, INVALID, QUOTA, RESERVED, Review, stamps::NODEPOOL_LABELS, update};
use crate::api::{Kind, Resources};
use crate::kind::vm;
use crate::node::{Node, Tenure};
use crate::policy::{Offer, Violation};
use crate::raw::{Draft, Json, Meta, keys, to_text, to_value};
use crate::state::Index;
use crate::values::Amounts;

/// Gates a start, and keeps the stamps and the charge true when KubeVirt rewrites the VM.
pub fn mutate_update(context: &Context, draft: &mut Draft, old: &Value) {
    let plain = old.label(keys::LEASED).is_none();
    let gating = plain && !context.by_keeper() && context.gates(Kind::Vm, old);
    // The controller of a VirtualMachinePool writes its template over the whole VM.
    let overwritten =
        plain && context.by_kubevirt() && old.label(keys::POOL).is_some() && draft.value().label(keys::POOL).is_none();
    if overwritten {
        restore_stamps(draft, old);
    }
    if overwritten && gating {
        fill_in_again(context, draft, old);
        let [[before, _], [after, _]] = [old, draft.value()].map(|vm| update::size(context, Kind::Vm, vm));
        if before != after && Node::read(Kind::Vm, old).is_charged() {
            return halt_instead(draft, old);
        }
    }
    // Starting a VM, by an edit or by `virtctl start`, puts it at its gate. One that is there already stays as it is.
    if gating && vm::is_at_rest(old) && (overwritten || old.annotation(keys::RUN_STRATEGY).is_none()) {
        vm::inject::gate(draft, false);
    }
    if is_retyped(old, draft.value()) && may_retype(context, old) {
        let charge = to_text(&extra_charge(context, draft.value()));
        draft.set(&["metadata", "annotations", keys::EXTRA_CHARGE], charge);
    }
}

/// Puts back what is ours, but for the gate, which follows from the new run strategy.
fn restore_stamps(draft: &mut Draft, old: &Value) {
    let is_stamp =
        |key: &str| (key.starts_with(keys::PREFIX) && key != keys::RUN_STRATEGY) || NODEPOOL_LABELS.contains(&key);
    let maps: [&[&str]; 3] =
        [&["metadata", "labels"], &["metadata", "annotations"], &["spec", "template", "metadata", "labels"]];
    for map in maps {
        let before = map.iter().fold(old, |value, step| &value[step]);
        for (key, value) in before.entries().filter(|(key, _)| is_stamp(key)) {
            draft.fill(&[map, &[key]].concat(), value);
        }
    }
}

/// Gives the VM what its label and its pool gave it when it was created.
fn fill_in_again(context: &Context, draft: &mut Draft, old: &Value) {
    let label = context.offer(Kind::Vm, old).map(|offer| &offer.label);
    let settings = label.and_then(|label| label.vm.as_ref());
    if let Some(settings) = settings {
        vm::inject::label(draft, settings, old.name(), None);
    }
    let own = label.map_or_else(Resources::default, |label| label.resources.clone());
    vm::inject::resources(draft, settings, &own, &context.pool.spec.defaults);
    for key in label.iter().flat_map(|label| label.labels.keys().chain(label.dynamic_labels.keys())) {
        draft.fill(&["metadata", "labels", key], &old["metadata"]["labels"][key]);
        draft.fill(&["spec", "template", "metadata", "labels", key], &old["metadata"]["labels"][key]);
    }
    for key in label.iter().flat_map(|label| label.annotations.keys()) {
        draft.fill(&["metadata", "annotations", key], &old["metadata"]["annotations"][key]);
    }
}

/// A guest keeps the size that it is charged. The controller finds the halted VM still outdated and sends its change
/// again, which takes the VM to its gate at the new size once the guest is gone.
fn halt_instead(draft: &mut Draft, old: &Value) {
    for map in ["labels", "annotations"] {
        draft.set(&["metadata", map], old["metadata"][map].clone());
    }
    draft.set(&["spec"], old["spec"].clone());
    draft.remove(&["spec", "running"]);
    draft.set(&["spec", "runStrategy"], "Halted");
}

/// A launcher copies the labels of its VM's template, which a user wrote. See [`vm::is_helper_pod`].
pub fn mark_helper(draft: &mut Draft) {
    for key in [keys::POOL, keys::LEASED] {
        draft.remove(&[LABELS, &[key]].concat());
    }
    if !vm::is_helper_pod(draft.value()) {
        draft.set(&[LABELS, &["kubevirt.io"]].concat(), "helper");
    }
}

/// An instance takes its metadata from the template, and its launcher pod from the instance.
pub fn label_instance(draft: &mut Draft, offer: Option<&Offer>, tenure: Tenure) {
    let own = offer
        .iter()
        .flat_map(|offer| offer.label.labels.keys().chain(offer.label.dynamic_labels.keys()))
        .map(String::as_str);
    let mut labels: Value =
        own.chain(NODEPOOL_LABELS).filter_map(|key| Some((key, draft.value().label(key)?))).collect();
    if tenure != Tenure::Plain {
        labels[keys::NODE] = draft.get(&["metadata", "name"]).clone();
    }
    draft.force(INSTANCE_LABELS, &labels);
    if let Some(offer) = offer.filter(|offer| tenure != Tenure::Plain && !offer.label.annotations.is_empty()) {
        draft.force(&["spec", "template", "metadata", "annotations"], &to_value(&offer.label.annotations));
    }
}

/// What a stored VM's extra charge must be after its instancetype has changed.
pub fn extra_charge(context: &Context, vm: &Value) -> Amounts {
    let mut extra = context.instancetype(vm).unwrap_or_default();
    if let Some(offer) = vm.label(keys::LABEL).and_then(|label| context.policy.offer(label)) {
        extra.add(&offer.label.extra_resources);
    }
    extra
}

/// Behind the gate, KubeVirt would not see a bad run strategy until the keeper tried to put it back.
pub fn strategy_problem(vm: &Value) -> Option<Violation> {
    let wanted = vm.annotation(keys::RUN_STRATEGY).filter(|wanted| !vm::inject::STRATEGIES.contains(wanted))?;
    let message = format!("{wanted:?} does not start a VM; use one of {}", vm::inject::STRATEGIES.join(", "));
    Some(Violation::new(INVALID, "spec.runStrategy", message))
}

/// KubeVirt itself adds a revision to the matcher; that changes no size.
pub fn is_retyped(old: &Value, new: &Value) -> bool {
    ["name", "kind"].iter().any(|field| old["spec"]["instancetype"][field] != new["spec"]["instancetype"][field])
}

/// Whether a VM's instancetype may change, with its charge stamped afresh: on a user's own VM at rest, or when KubeVirt
/// expands the instancetype into the spec. A VM that is charged must keep its size even then.
pub fn may_retype(context: &Context, old: &Value) -> bool {
    is_idle(old) || context.by_kubevirt()
}

/// Whether it is a user's own VM, and at rest.
pub fn is_idle(vm: &Value) -> bool {
    vm.label(keys::LEASED).is_none() && vm::is_at_rest(vm)
}

/// An instance has no gate, so only KubeVirt may make one, and only for a VM, which has.
pub fn create_instance(index: &Index, context: &Context, review: &Review) -> Decision {
    let owners = review.object.owners();
    let has_vm = owners.iter().any(|owner| owner["controller"] == true && owner["kind"] == Kind::Vm.name());
    let mut decision = context.decision(context.is_lenient(Kind::Vm, &serde_json::Value::Null));
    if !(has_vm && context.by_kubevirt()) {
        let message =
            "a VirtualMachineInstance must come from an admitted VirtualMachine; create a VirtualMachine instead";
        decision.violations.push(Violation::new(RESERVED, "metadata.ownerReferences", message));
    }
    // KubeVirt tries again when the keeper opens the gate, since that changes the VM.
    let vm = index.snapshot().entry(Kind::Vm, &review.namespace, review.object.name());
    if vm.is_some_and(|vm| vm.node.manual_stop.is_some()) && !context.pool.is_deleting() {
        let message = "the VM is queued, and starts once there is room; `kubectl nodepool quota` shows what is in use";
        decision.violations.push(Violation::new(QUOTA, "", message));
    }
    decision
}
