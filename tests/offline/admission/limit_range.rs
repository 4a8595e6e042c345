//! What a LimitRange set is told apart from what the sender wrote.

use nodepool::keys;
use serde_json::{Value, json};

use super::{
    desk::{Desk, bare, labelled, pod},
    pods::with,
};

fn ranged(pod: Value, name: &str, requests: &Value, note: &str) -> Value {
    let pod =
        with(with(pod, "/spec/containers/0/name", name), "/spec/containers/0/resources/requests", requests.clone());
    with(pod, "/metadata/annotations/kubernetes.io~1limit-ranger", format!("LimitRanger plugin set: {note}"))
}

#[test]
fn only_the_requests_that_it_set_on_this_container_get_no_limit() {
    let requests = json!({"cpu": "2", "memory": "1Gi"});
    for (name, note, limits) in [
        ("app", "memory request for container app", json!({"cpu": "2"})),
        ("cpu-x", "memory request for container cpu-x", json!({"cpu": "2"})),
        ("app", "cpu, memory request for container app", Value::Null),
        ("app", "cpu request for container app-2; memory request for container app", json!({"cpu": "2"})),
        ("app", "cpu request for init container app-setup", requests.clone()),
    ] {
        let sent = ranged(labelled(pod("p"), "small"), name, &requests, note);
        let stored = Desk::new(json!({})).create("alice", sent).allowed();
        assert_eq!(stored["spec"]["containers"][0]["resources"]["limits"], limits, "{note}");
    }
}

#[test]
fn a_request_of_the_senders_own_is_kept_beside_its_defaults() {
    let stored = |requests| {
        let sent = ranged(bare("p", "small"), "app", &requests, "memory request for container app");
        Desk::new(json!({})).create("alice", sent).allowed()
    };
    assert!(stored(json!({"memory": "1Gi"}))["metadata"]["annotations"][keys::FINGERPRINT].is_string());
    assert_eq!(
        stored(json!({"cpu": "2", "memory": "1Gi"}))["spec"]["containers"][0]["resources"]["requests"]["cpu"],
        "2"
    );
}
