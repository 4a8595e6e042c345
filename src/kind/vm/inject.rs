//! Puts a label's settings, a pool's defaults and the gate onto a VM.

use serde_json::{Value, json};

use super::{
    is_at_rest, size, strategy,
    template::{self, INSTANCE},
};
use crate::api::{Resources, VmLabel};
use crate::kind::pod::inject::resolve;
use crate::raw::{Draft, Json, keys};
use crate::values::Quantity;

/// KubeVirt requests a tenth of a host CPU for each virtual one.
const CPU_ALLOCATION_RATIO: u32 = 10;
/// Enough for a cloud image to boot.
const DEFAULT_MEMORY: &str = "1Gi";

/// Whether the VM has nothing to boot from, so that it is to be its label's VM.
pub fn is_bare(vm: &Value) -> bool {
    let instance = &vm["spec"]["template"]["spec"];
    instance["volumes"].is_blank() && size(instance).is_empty() && vm["spec"]["instancetype"].is_null()
}

/// A VM with no disks takes the label's whole spec; any other only its placement and, if it has no size, its instancetype.
pub fn label(draft: &mut Draft, vm: &VmLabel, dependent: &str, seed: Option<&str>) {
    let instance = draft.get(&INSTANCE);
    // KubeVirt refuses a size beside an instancetype.
    let sizeless = size(instance).is_empty();
    let diskless = instance["volumes"].is_blank();
    let mut spec = Draft::new(template::spec(vm, dependent, seed));
    let instancetype = spec.get(&["instancetype"]).clone();
    if diskless {
        spec.remove(&["instancetype"]);
        draft.fill(&["spec"], spec.value());
    }
    if sizeless {
        draft.fill_whole(&["spec", "instancetype"], &instancetype);
    }
    for (key, value) in template::placement(vm).entries() {
        let path = [&INSTANCE[..], &[key]].concat();
        match key {
            "tolerations" => draft.join(&path, value.items(), None),
            _ => draft.force(&path, value),
        }
    }
}

/// Gives a VM the size and limits that it leaves out, unless an instancetype sets them.
pub fn resources(draft: &mut Draft, vm: Option<&VmLabel>, label: &Resources, defaults: &Resources) {
    if !draft.get(&["spec", "instancetype"]).is_null() {
        return;
    }
    let at = |rest: &[&'static str]| [&INSTANCE[..], &["domain"], rest].concat();
    let offered = resolve(&Resources::default(), label, defaults, false);
    let own = size(draft.get(&INSTANCE));
    if !own.contains_key("cpu") {
        let cpus = vm.and_then(|vm| vm.cpu).map_or(offered.requests.of("cpu").ceil(), i64::from);
        // A preference counts sockets unless it says otherwise, and some multiply all three.
        draft.force(&at(&["cpu"]), &json!({"sockets": cpus.max(1), "cores": 1, "threads": 1}));
    }
    if !own.contains_key("memory") {
        let memory = vm.and_then(|vm| vm.memory).or(offered.requests.get("memory").copied());
        draft.fill_whole(
            &at(&["memory", "guest"]),
            &memory.map_or(DEFAULT_MEMORY.into(), |memory| memory.to_string().into()),
        );
    }
    let size = size(draft.get(&INSTANCE));
    // With no topology, a limit would change the number of CPUs; with dedicated ones, KubeVirt sets it.
    let cpu = draft.get(&at(&["cpu"]));
    let cpu_is_fixed = ["sockets", "cores", "threads"].iter().any(|factor| cpu[factor].is_number())
        && cpu["dedicatedCpuPlacement"] != true;
    for (resource, parts) in [("cpu", CPU_ALLOCATION_RATIO), ("memory", 1)] {
        let Some(limit) = offered.limits.get(resource).filter(|_| resource != "cpu" || cpu_is_fixed) else { continue };
        if draft.get(&at(&["resources", "limits", resource])).is_null() {
            let amount: Quantity = size.of(resource);
            // KubeVirt would take a lone limit for the request.
            draft.fill(&at(&["resources", "requests", resource]), &amount.share(parts).to_string().into());
            draft.set(&at(&["resources", "limits", resource]), amount.max(*limit).to_string());
        }
    }
}

/// The run strategies that a gate can open to.
pub const STRATEGIES: [&str; 5] = ["Always", "RerunOnFailure", "Once", "Manual", "WaitAsReceiver"];

/// Halts a VM that wants to run, and notes how it wanted to. A leased VM always wants to.
pub fn gate(draft: &mut Draft, leased: bool) {
    let wanted = match strategy(draft.value()) {
        "Halted" if leased => draft.value().annotation(keys::RUN_STRATEGY).unwrap_or("Once"),
        _ if !leased && is_at_rest(draft.value()) => return,
        other => other,
    };
    let wanted = wanted.to_owned();
    draft.remove(&["spec", "running"]);
    draft.set(&["spec", "runStrategy"], "Halted");
    draft.set(&["metadata", "annotations", keys::RUN_STRATEGY], wanted);
    // Or KubeVirt would import its disks while it waits.
    draft.set(&["metadata", "annotations", "kubevirt.io/immediate-data-volume-creation"], "false");
}
