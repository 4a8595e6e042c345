//! Mutates a change to a VM: it gates a start, and keeps the stamps and the charge true when KubeVirt rewrites the VM.

use serde_json::Value;

use super::{Site, stamps::NODEPOOL_LABELS, update};
use crate::{
    api::Resources,
    draft::Draft,
    json::{Json, to_text},
    keys,
    kinds::{Kind, vm},
    node::Node,
};

pub fn mutate(site: &Site, draft: &mut Draft, old: &Value) {
    let plain = old.label(keys::LEASED).is_none();
    let gating = plain
        && !site.by_keeper()
        && site.sandbox.is_none()
        && !site.is_lenient(Kind::Vm, old)
        && !site.policy.pool.is_deleting();
    // The controller of a VirtualMachinePool writes its template over the whole VM.
    let overwritten =
        plain && site.by_kubevirt() && old.label(keys::POOL).is_some() && draft.value().label(keys::POOL).is_none();
    if overwritten {
        restore_stamps(draft, old);
    }
    if overwritten && gating {
        fill_in_again(site, draft, old);
        let [before, after] = [old, draft.value()].map(|vm| update::vm_size(site, vm));
        if before != after && Node::read(Kind::Vm, old).is_charged() {
            return halt_instead(draft, old);
        }
    }
    // Starting a VM, by an edit or by `virtctl start`, puts it at its gate. One that is there already stays as it is.
    if gating && vm::is_at_rest(old) && (overwritten || old.annotation(keys::RUN_STRATEGY).is_none()) {
        vm::inject::gate(draft, false);
    }
    if update::is_retyped(old, draft.value()) && update::may_retype(site, old) {
        let charge = to_text(&site.vm_extra_charge(draft.value()));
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
fn fill_in_again(site: &Site, draft: &mut Draft, old: &Value) {
    let label = site.offer(Kind::Vm, old).map(|offer| &offer.label);
    let settings = label.and_then(|label| label.vm.as_ref());
    if let Some(settings) = settings {
        vm::inject::label(draft, settings, old["metadata"]["name"].text(), None);
    }
    let own = label.map_or_else(Resources::default, |label| label.resources.clone());
    vm::inject::resources(draft, settings, &own, &site.policy.pool.spec.defaults);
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
