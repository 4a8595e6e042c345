//! Changes to a stored pod: only what changes is judged.

use nodepool::keys;
use serde_json::{Value, json};

use super::{
    desk::{Desk, IMAGE, KEEPER, REPLICASETS, bare, controlled, cpu, opened, pod},
    pods::with,
};

const MAIN_IMAGE: &str = "/spec/containers/0/image";

fn debugged(pod: &Value, security: &Value) -> Value {
    with(
        pod.clone(),
        "/spec/ephemeralContainers",
        json!([{"name": "debug", "image": IMAGE, "securityContext": security}]),
    )
}

fn annotated(pod: &Value, key: &str, value: impl Into<Value>) -> Value {
    with(pod.clone(), &format!("/metadata/annotations/{}", key.replace('/', "~1")), value)
}

#[test]
fn an_update_that_changes_nothing_we_govern_passes_under_any_policy() {
    let old = with(
        with(cpu(pod("p"), "8"), "/spec/hostPID", true),
        "/metadata/finalizers",
        json!(["batch.kubernetes.io/job-tracking"]),
    );
    let old = with(old, "/spec/nodeName", "worker-1");
    let mut desk = Desk::new(json!({
        "podSecurity": "restricted", "limits": {"nodes": 0}, "maxNode": {"cpu": 1}, "allowedImages": ["quay.io"],
        "requiredLabels": ["team"], "defaults": {"requests": {"memory": "1Gi"}}, "labels": [],
    }));
    for (field, value) in [
        ("/metadata/finalizers", Value::Null),
        ("/metadata/labels/app", json!("web")),
        ("/spec/activeDeadlineSeconds", json!(5)),
    ] {
        let new = with(old.clone(), field, value);
        assert_eq!(desk.update("bob", &old, new.clone()).allowed(), new);
    }
    desk.update_part("resize", "bob", &old, cpu(old.clone(), "4")).allowed();
}

#[test]
fn a_debug_container_gets_what_the_label_grants_and_no_more() {
    let mut desk = Desk::new(json!({}));
    let [small, dind] = ["small", "dind"].map(|label| opened(desk.create("alice", bare("p", label)).allowed()));
    let mut debug = |pod: &Value, security| {
        desk.update_part("ephemeralcontainers", "alice", pod, debugged(pod, &security)).broken()
    };
    assert_eq!(debug(&small, json!({})), [""; 0]);
    assert_eq!(
        debug(&small, json!({"privileged": true})),
        ["privileged spec.ephemeralContainers[0].securityContext.privileged"]
    );
    assert_eq!(debug(&dind, json!({"privileged": true})), [""; 0]);
}

#[test]
fn a_pod_may_grow_only_behind_its_gate_and_shrink_at_any_time() {
    let mut desk = Desk::new(json!({"maxNode": {"cpu": "4"}}));
    let gated = desk.create("bob", cpu(pod("p"), "1")).allowed();
    let running = opened(gated.clone());
    let mut resize = |pod: &Value, amount| desk.update_part("resize", "bob", pod, cpu(pod.clone(), amount));
    resize(&gated, "4").allowed();
    resize(&running, "500m").allowed();
    assert_eq!(resize(&gated, "5").broken(), ["max-node spec"]);
    assert_eq!(
        resize(&running, "2").denied(),
        "spec: cpu cannot grow from 1 to 2 once the gate is open, since quota was checked then; create a larger one [growth]"
    );
}

#[test]
fn a_new_image_must_be_allowed() {
    let mut desk = Desk::new(json!({"allowedImages": ["debian"]}));
    let old = desk.create("bob", pod("p")).allowed();
    desk.update("bob", &old, with(old.clone(), MAIN_IMAGE, "debian:13")).allowed();
    assert_eq!(
        desk.update("bob", &old, with(old.clone(), MAIN_IMAGE, "alpine")).broken(),
        ["allowed-images spec.containers[0].image"]
    );
}

#[test]
fn only_someone_with_the_grant_may_put_a_new_image_into_a_privileged_pod() {
    let mut desk = Desk::new(json!({}));
    let old = desk.create("alice", controlled(bare("p", "dind"))).allowed();
    let new = with(old.clone(), MAIN_IMAGE, "mine");
    desk.update("alice", &old, new.clone()).allowed();
    assert_eq!(
        desk.update("bob", &old, new).denied(),
        "spec.containers[0].image: cannot change, since the workload has privileges that are not granted to you (privileged); create a new one [takeover]"
    );
}

#[test]
fn only_the_keeper_opens_a_gate_or_edits_the_bookkeeping_even_through_status() {
    let mut desk = Desk::new(json!({}));
    let old = desk.create("bob", bare("p", "small")).allowed();
    for (new, path) in [
        (opened(old.clone()), "spec.schedulingGates"),
        (annotated(&old, keys::HOLDER, "alice"), "metadata.annotations[nodepool.dev/holder]"),
        (annotated(&old, keys::STARTED, "2030-01-01T00:00:00Z"), "metadata.annotations[nodepool.dev/started]"),
        (
            with(old.clone(), "/metadata/labels/nodepool.dev~1leased", Value::Null),
            "metadata.labels[nodepool.dev/leased]",
        ),
        (with(old.clone(), "/metadata/labels/nodepool.dev~1label", "dind"), "metadata.labels[nodepool.dev/label]"),
        (with(old.clone(), "/metadata/labels/nodepool_node_id", "x"), "metadata.labels[nodepool_node_id]"),
    ] {
        for subresource in ["", "status"] {
            assert_eq!(desk.update_part(subresource, "bob", &old, new.clone()).broken(), [format!("reserved {path}")]);
        }
        desk.update(KEEPER, &old, new).allowed();
    }
}

#[test]
fn an_older_pod_cannot_be_made_to_pass_for_a_launcher() {
    let old = pod("older");
    let new = with(old.clone(), "/metadata/labels/kubevirt.io", "virt-launcher");
    assert_eq!(Desk::new(json!({})).update("bob", &old, new).broken(), ["reserved metadata.labels"]);
}

#[test]
fn a_holder_may_extend_and_hold_within_the_pools_bounds() {
    let mut desk = Desk::new(json!({"lease": {"max": "8h", "maxHold": "1h"}}));
    let old = desk.create("bob", bare("p", "small")).allowed();
    for (key, value, complaint) in [
        (keys::TTL, "8h", ""),
        (keys::HEARTBEAT, "7", ""),
        (keys::HOLD, r#"{"reason":"flaky","for":[{"kind":"User","name":"alice"}]}"#, ""),
        (keys::TTL, "9h", "the longest lease"),
        (keys::HOLD, r#"{"reason":"flaky","ttl":"2h"}"#, "the longest hold"),
        (keys::HOLD, "{}", "a hold needs a reason"),
        (keys::PRIORITY, "9", "is reserved"),
    ] {
        let message = desk.update("bob", &old, annotated(&old, key, value)).verdict.message();
        assert!(message.contains(complaint) && message.is_empty() == complaint.is_empty(), "{value}: {message}");
    }
}

#[test]
fn a_leased_node_cannot_be_adopted_but_may_lose_a_dead_owner() {
    let mut desk = Desk::new(json!({}));
    let node = desk.create("bob", bare("p", "small")).allowed();
    for controller in [REPLICASETS, "system:kube-controller-manager"] {
        assert_eq!(
            desk.update(controller, &node, controlled(node.clone())).broken(),
            ["reserved metadata.ownerReferences"]
        );
    }
    let owned = with(node.clone(), "/metadata/ownerReferences", json!([{"kind": "ConfigMap", "uid": "gone"}]));
    desk.update("system:serviceaccount:kube-system:generic-garbage-collector", &owned, node).allowed();
    let plain = desk.create("bob", pod("q")).allowed();
    desk.update(REPLICASETS, &plain, controlled(plain.clone())).allowed();
}

#[test]
fn warn_lets_any_change_through_but_a_forged_lease() {
    let mut desk = Desk::new(json!({"enforcement": "Warn"}));
    let old = desk.create("bob", pod("p")).allowed();
    let answer = desk.update_part("ephemeralcontainers", "bob", &old, debugged(&old, &json!({"privileged": true})));
    assert!(answer.verdict.warnings[0].contains("would deny") && answer.broken().is_empty());
    let leased = with(old.clone(), "/metadata/labels/nodepool.dev~1leased", "true");
    assert_eq!(desk.update("bob", &old, leased).broken(), ["reserved metadata.labels[nodepool.dev/leased]"]);
}

#[test]
fn the_access_stamp_may_be_taken_off_but_not_written() {
    let mut desk = Desk::new(json!({}));
    let unfurnished = desk.create("bob", bare("p", "small")).allowed();
    let furnished = annotated(&unfurnished, keys::ACCESS, "digest");
    desk.update("bob", &furnished, unfurnished.clone()).allowed();
    for old in [&unfurnished, &furnished] {
        let broken = desk.update("bob", old, annotated(old, keys::ACCESS, "forged")).broken();
        assert_eq!(broken, ["reserved metadata.annotations[nodepool.dev/access]"]);
    }
}
