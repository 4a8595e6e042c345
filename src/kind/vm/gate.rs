//! A VM's gate. It is the run strategy `Halted`, with the strategy that the VM wants kept in an annotation.
//!
//! A user's `Manual` VM is started through its status, which no admission can gate. So it is free while it is stopped,
//! it waits once it is asked to start, and admission refuses its instance until the keeper has opened for that start.

use serde_json::{Value, json};

use crate::node::Node;
use crate::raw::{Json, Meta, keys};

const MANUAL: &str = "Manual";

/// The run strategy that a VM asks for, in either of KubeVirt's spellings.
pub fn strategy(vm: &Value) -> &str {
    vm["spec"]["runStrategy"].some_text().unwrap_or(if vm["spec"]["running"] == true { "Always" } else { "Halted" })
}

/// Whether a VM is told not to run. Its guest may still be shutting down.
pub fn is_halted(vm: &Value) -> bool {
    strategy(vm) == "Halted"
}

/// Whether no guest can start until the keeper opens the gate.
pub fn is_at_rest(vm: &Value) -> bool {
    is_halted(vm) || manual_stop(vm).is_some()
}

/// What tells this stop of a user's `Manual` VM from any other, unless the keeper has opened for the start after it.
fn manual_stop(vm: &Value) -> Option<&str> {
    let status = &vm["status"];
    let has_guest = status["created"] == true && status["printableStatus"] != "Stopped";
    if strategy(vm) != MANUAL || vm.label(keys::LEASED).is_some() || has_guest {
        return None;
    }
    let since = vm.condition("Ready")["lastTransitionTime"].some_text().unwrap_or("new");
    (vm.annotation(keys::OPENED_AFTER) != Some(since)).then_some(since)
}

/// Reads whether the VM waits at its gate, and how it is to be opened.
pub(super) fn read(vm: &Value, node: &mut Node) {
    let status = &vm["status"];
    node.manual_stop = manual_stop(vm).map(str::to_owned);
    let wants_to_start = if node.manual_stop.is_some() {
        node.run_strategy = Some(MANUAL.into());
        status["stateChangeRequests"].items().iter().any(|request| request["action"] == "Start")
    } else {
        node.run_strategy = vm.annotation(keys::RUN_STRATEGY).map(str::to_owned);
        is_halted(vm) && node.run_strategy.is_some()
    };
    node.gated = wants_to_start && status["created"] != true;
}

/// A merge patch that gives a gated VM a run strategy.
pub fn opening(strategy: &str) -> Value {
    json!({"metadata": {"annotations": {keys::RUN_STRATEGY: null}}, "spec": {"runStrategy": strategy}})
}

/// A merge patch that starts a gated VM as it asked.
pub fn opening_of(node: &Node) -> Value {
    let mut patch = opening(node.run_strategy.as_deref().unwrap_or("Once"));
    if let Some(stop) = &node.manual_stop {
        patch["metadata"]["annotations"][keys::OPENED_AFTER] = stop.as_str().into();
    }
    patch
}
