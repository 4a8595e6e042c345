//! Which pods pass no gate.

use nodepool::{json::Json, keys, names};
use serde_json::{Value, json};

use super::{
    desk::{Desk, REPLICASETS, controlled, labelled, opened, pod, request},
    pods::with,
};
use crate::simulation::settings::quota;

fn unnamed() -> Value {
    with(with(pod("p"), "/metadata/name", Value::Null), "/metadata/generateName", "web-")
}

fn is_gated(pod: &Value) -> bool {
    pod["spec"]["schedulingGates"].items().iter().any(|gate| gate["name"] == keys::GATE)
}

fn with_quota(spec: &Value) -> Desk {
    let mut desk = Desk::new(json!({}));
    desk.index.edit_catalog(|catalog| drop(catalog.quotas.insert("team".into(), quota("team", spec).into())));
    desk
}

#[test]
fn a_pod_under_no_limit_that_leaves_its_name_to_chance_gets_a_name_its_labels_and_no_gate() {
    let mut desk = Desk::new(json!({}));
    for (sender, sent) in [("bob", unnamed()), (REPLICASETS, controlled(labelled(unnamed(), "small")))] {
        let stored = desk.create(sender, sent).allowed();
        let name = stored["metadata"]["name"].text();
        assert!(!is_gated(&stored) && name.starts_with("web-") && name.len() == 9, "{stored}");
        assert_eq!(stored.label(keys::NODE_ID), Some(name));
        assert_eq!(desk.mutate(&request(sender, "CREATE", &stored)).verdict.patch, [], "a second call");
    }
    let long = desk.create("bob", with(unnamed(), "/metadata/generateName", "x".repeat(100))).allowed();
    assert_eq!(long["metadata"]["name"].text().len(), names::MAX_LABEL);
}

#[test]
fn a_drawn_name_is_no_living_pods() {
    let (mut desk, sent) = (Desk::new(json!({})), request("bob", "CREATE", &unnamed()));
    let first = desk.mutate(&sent).object;
    desk.store(&first);
    assert_ne!(desk.mutate(&sent).object["metadata"]["name"], first["metadata"]["name"]);
}

#[test]
fn a_chosen_name_a_copy_and_a_lease_keep_the_gate() {
    let mut desk = Desk::new(json!({}));
    let of_a_stateful_set = with(unnamed(), "/metadata/name", "web-0");
    let started = "/metadata/annotations/nodepool.dev~1started";
    let copy = with(opened(desk.create("bob", of_a_stateful_set.clone()).allowed()), started, "2026-01-01T00:00:00Z");
    for sent in [pod("p"), of_a_stateful_set, copy, labelled(unnamed(), "small")] {
        assert!(is_gated(&desk.create("bob", sent.clone()).allowed()), "{sent}");
    }
}

#[test]
fn any_limit_on_the_sender_and_private_workloads_keep_the_gate_and_validate_insists() {
    let of = |name: &str| json!({"users": [{"kind": "User", "name": name}], "limits": {"cpu": 9}});
    for mut desk in [
        Desk::new(json!({"limits": {"nodes": 9}})),
        Desk::new(json!({"privateWorkloads": true})),
        with_quota(&json!({"limits": {"nodes": 9}})),
        with_quota(&of("bob")),
    ] {
        let sent = with(unnamed(), "/spec/containers/0/resources/requests/cpu", "1");
        let stored = desk.create("bob", sent).allowed();
        assert!(is_gated(&stored));
        assert_eq!(
            desk.validate(&request("bob", "CREATE", &opened(stored))).broken(),
            ["reserved spec.schedulingGates"]
        );
    }
    assert!(!is_gated(&with_quota(&of("alice")).create("bob", unnamed()).allowed()));
}
