//! Who holds a new workload, and what a user may and may not write under our prefix.

use nodepool::{json::Json, keys};
use serde_json::{Value, json};

use super::{
    desk::{Desk, KEEPER, REPLICASETS, bare, controlled, labelled, opened, pod, request},
    pods::with,
};

fn marked(object: Value, map: &str, key: &str, value: &str) -> Value {
    with(object, &format!("/metadata/{map}/{}", key.replace('/', "~1")), value)
}

#[test]
fn only_a_labelled_pod_with_no_controller_is_leased() {
    let mut desk = Desk::new(json!({}));
    // Who creates what; then its holder, its creator, and whether it is leased and warm.
    for (user, pod, expected) in [
        ("bob", bare("p", "small"), [Some("bob"), None, Some("true"), None]),
        ("bob", pod("p"), [None, Some("bob"), None, None]),
        ("bob", controlled(bare("p", "small")), [None, Some("bob"), None, None]),
        (REPLICASETS, controlled(labelled(pod("p"), "small")), [None; 4]),
        (KEEPER, bare("p", "dind"), [None, None, Some("true"), Some("true")]),
    ] {
        let stored = desk.create(user, pod).allowed();
        assert_eq!(
            [
                stored.annotation(keys::HOLDER),
                stored.annotation(keys::CREATOR),
                stored.label(keys::LEASED),
                stored.label(keys::WARM)
            ],
            expected
        );
        assert_eq!(stored.label(keys::POOL), Some("ci"));
    }
}

#[test]
fn a_forged_stamp_is_written_over() {
    let mut desk = Desk::new(json!({}));
    let honest = desk.create("bob", bare("p", "small")).allowed();
    for (map, key) in [
        ("annotations", keys::HOLDER),
        ("annotations", keys::GROUPS),
        ("annotations", keys::EXTRA_CHARGE),
        ("labels", keys::WARM),
        ("labels", keys::POOL),
        ("labels", keys::NODE_ID),
    ] {
        assert_eq!(desk.create("bob", marked(bare("p", "small"), map, key, "true")).allowed(), honest, "{key}");
    }
}

#[test]
fn validate_trusts_nothing_that_mutate_did() {
    let mut desk = Desk::new(json!({}));
    let node = desk.create("bob", bare("p", "small")).allowed();
    let mut judged = |object: Value| desk.validate(&request("bob", "CREATE", &object)).broken();
    assert_eq!(
        judged(marked(node.clone(), "annotations", keys::HOLDER, "alice")),
        ["reserved metadata.annotations[nodepool.dev/holder]"]
    );
    assert_eq!(
        judged(with(node.clone(), "/metadata/labels/nodepool.dev~1pool", Value::Null)),
        ["reserved metadata.labels[nodepool.dev/pool]"]
    );
    assert_eq!(judged(opened(node)), ["reserved spec.schedulingGates"]);
}

#[test]
fn the_keepers_keys_and_gates_are_reserved() {
    let mut desk = Desk::new(json!({}));
    for key in [keys::STARTED, keys::ACCESS, keys::HOLD] {
        let stored = desk.create("bob", marked(bare("p", "small"), "annotations", key, "x")).allowed();
        assert_eq!(stored.annotation(key), None);
        let added_later = super::desk::request("bob", "CREATE", &marked(stored, "annotations", key, "x"));
        assert_eq!(desk.validate(&added_later).broken(), [format!("reserved metadata.annotations[{key}]")]);
    }
    for (map, key) in [
        ("annotations", keys::RUN_STRATEGY),
        ("annotations", "nodepool.dev/future"),
        ("labels", keys::SANDBOX),
        ("labels", keys::NODE),
        ("labels", keys::HOLDER),
    ] {
        let denial = desk.create("bob", marked(bare("p", "small"), map, key, "x")).denied();
        assert_eq!(denial, format!("metadata.{map}[{key}]: is reserved for nodepool; remove it [reserved]"));
    }
    let gated = with(pod("p"), "/spec/schedulingGates", json!([{"name": "nodepool.dev/other"}]));
    assert_eq!(desk.create("bob", gated).broken(), ["reserved spec.schedulingGates[0]"]);
}

#[test]
fn another_labels_fingerprint_does_not_get_its_warm_node() {
    let mut desk = Desk::new(json!({}));
    let warm = desk.create(KEEPER, bare("w", "dind")).allowed();
    let forged = marked(
        labelled(pod("p"), "small"),
        "annotations",
        keys::FINGERPRINT,
        warm.annotation(keys::FINGERPRINT).unwrap(),
    );
    assert_eq!(desk.create("bob", forged).broken(), ["reserved metadata.annotations[nodepool.dev/fingerprint]"]);
}

#[test]
fn a_request_with_a_bad_value_says_which_and_why() {
    let mut desk = Desk::new(json!({"lease": {"max": "8h"}}));
    for (key, value, message) in [
        (keys::TTL, "9h", r#"9h is not possible: the longest lease in pool "ci" is 8h, and the shortest 1s"#),
        (keys::TTL, "soon", r#""soon" is not a duration; write whole numbers with units, like 90s, 1h30m or 2d"#),
        (keys::REQUEST_SIZE, "501", "must be from 1 to 500"),
        (keys::REQUEST_INDEX, "1", "is 1, but the request has 1 nodes; count from 0"),
        (keys::PRIORITY, "high", "must be a whole number"),
        (keys::TAGS, "[1]", "must be a JSON map of strings"),
        (keys::HEARTBEAT, &"x".repeat(8193), "is longer than 8192 bytes; shorten it"),
    ] {
        let pod = marked(marked(bare("p", "small"), "labels", keys::REQUEST, "r"), "annotations", key, value);
        assert_eq!(desk.create("bob", pod).denied(), format!("metadata.annotations[{key}]: {message} [request]"));
    }
    assert_eq!(desk.create("bob", bare("a.b", "small")).broken(), ["request metadata.name"]);
}

#[test]
fn a_node_with_a_generated_name_has_it_as_its_id() {
    let mut desk = Desk::new(json!({}));
    let nameless = with(with(bare("", "small"), "/metadata/name", Value::Null), "/metadata/generateName", "job-");
    let [first, second] = [(); 2].map(|()| desk.create("bob", nameless.clone()).allowed());
    assert_eq!(first.label(keys::NODE_ID), first["metadata"]["name"].as_str());
    assert!(
        first["metadata"]["name"].text().starts_with("job-") && first["metadata"]["name"] != second["metadata"]["name"]
    );
}

#[test]
fn the_pool_is_that_of_the_requests_namespace_and_none_means_denial() {
    let mut desk = Desk::new(json!({}));
    let elsewhere = with(request("bob", "CREATE", &pod("p")), "/namespace", "new");
    for answer in [desk.mutate(&elsewhere), desk.validate(&elsewhere)] {
        assert_eq!(
            answer.denied(),
            r#"no pool is known for the namespace "new". If one was just created, try again; else see `kubectl get pools`."#
        );
    }
}

#[test]
fn a_sandbox_is_charged_its_envelope_and_pods_inside_meet_the_policy_without_a_gate() {
    let mut desk = Desk::new(json!({"limits": {"cpu": "2"}}));
    let sandbox =
        json!({"apiVersion": keys::API_VERSION, "kind": "NodeSandbox", "metadata": {"name": "s", "uid": "12345678"}});
    assert_eq!(desk.create("bob", sandbox.clone()).broken(), ["label metadata.labels[nodepool.dev/label]"]);
    let sandbox = desk.create("bob", labelled(sandbox, "scratch")).allowed();
    assert_eq!(sandbox.annotation(keys::EXTRA_CHARGE), Some(r#"{"cpu":"2"}"#));
    desk.store(&sandbox);

    let inside = with(super::desk::cpu(pod("p"), "1"), "/metadata/namespace", "s-ns12345678");
    let stored = desk.create("bob", inside.clone()).allowed();
    assert_eq!((&stored["spec"], stored.label(keys::NODE_ID)), (&inside["spec"], Some("s")));
    for (changed, broken) in [
        (with(inside.clone(), "/spec/hostPID", true), "host-namespaces spec.hostPID"),
        (labelled(inside.clone(), "dind"), "label metadata.labels[nodepool.dev/label]"),
        (marked(inside.clone(), "labels", keys::SANDBOX, "12345678"), "reserved metadata.labels[nodepool.dev/sandbox]"),
        (with(inside.clone(), "/spec/containers/0/resources/limits/nvidia.com~1gpu", 1), "quota spec"),
    ] {
        assert_eq!(desk.create("alice", changed).broken(), [broken]);
    }
    let member = marked(with(inside, "/spec/hostPID", true), "labels", keys::SANDBOX, "12345678");
    assert_eq!(desk.create(KEEPER, member.clone()).allowed(), member);
}
