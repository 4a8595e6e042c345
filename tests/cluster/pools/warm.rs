use nodepool::{
    json::Json,
    node::{Node, State},
};
use serde_json::{Value, json};

use super::{await_status, nodes};
use crate::harness::{IMAGE, Lab, TestPool, wait_for};

/// Waits for a ready warm node that is not one of `known`.
#[track_caller]
fn await_warm(pool: &TestPool, known: &[&Node]) -> Node {
    let is_new = |node: &Node| node.state() == State::Ready && known.iter().all(|known| known.id != node.id);
    wait_for("a new warm node", || nodes(pool).into_iter().find(is_new))
}

fn warm_label(pod: &Value) -> Value {
    let dynamic = json!({"who": "{request.requestor}", "job": "{request.requestor_data[job]}"});
    json!({"labels": [{"name": "small", "minReady": 1, "dynamicLabels": dynamic, "pod": pod}]})
}

#[test]
fn a_warm_node_is_shut_until_it_is_handed_over_with_its_holders_labels() {
    let lab = Lab::shared();
    let pool = lab.pool(warm_label(&json!({"image": IMAGE})));
    let (alice, warm) = (pool.user("alice"), await_warm(&pool, &[]));
    let id = &warm.id;
    alice.kubectl(format!("exec {id} -- true")).fails("pods/exec");
    alice.kubectl(format!("delete pod {id}")).fails("is warm and not yet held");

    assert_eq!(alice.request("small --tag job=lint"), *id);
    let pod = alice.get(format!("pod {id}")).unwrap();
    assert_eq!((pod.label("who"), pod.label("job")), (Some(alice.name.as_str()), Some("lint")));
    if Lab::has_containers() {
        assert_eq!(alice.kubectl(format!("exec {id} -- echo in")).ok(), "in");
    }
    await_warm(&pool, &[&warm]);
    assert_eq!(nodes(&pool).len(), 2, "the gated pod that asked is gone");
}

#[test]
fn a_warm_sandbox_is_handed_over_with_its_namespace_and_pod_relabelled() {
    let lab = Lab::shared();
    let pool = lab.pool(warm_label(&json!({"image": IMAGE, "ownNamespace": true})));
    let (alice, warm) = (pool.user("alice"), await_warm(&pool, &[]));
    let (namespace, pod) = (warm.work_namespace(), format!("pod {} -n {}", warm.id, warm.work_namespace()));
    alice.kubectl(format!("get {pod}")).fails("forbidden");

    assert_eq!(alice.request("small --tag job=lint"), warm.id);
    for object in [alice.get(&pod).unwrap(), lab.admin().get(format!("namespace {namespace}")).unwrap()] {
        assert_eq!((object.label("who"), object.label("job")), (Some(alice.name.as_str()), Some("lint")));
    }
}

#[test]
fn a_warm_node_is_replaced_when_its_label_changes_or_it_dies_and_gives_way() {
    let lab = Lab::shared();
    let mut spec = warm_label(&json!({"image": IMAGE}));
    spec["limits"] = json!({"nodes": 1});
    let pool = lab.pool(spec);
    let first = await_warm(&pool, &[]);

    let mut edited = warm_label(&json!({"image": IMAGE, "env": [{"name": "EDITED", "value": "yes"}]}));
    edited["labels"].as_array_mut().unwrap().push(crate::harness::pod_label("other"));
    pool.edit(&edited);
    let second = await_warm(&pool, &[&first]);
    assert_ne!(second.fingerprint, first.fingerprint);

    super::keeping::kill(&pool, &second.id);
    await_warm(&pool, &[&first, &second]);

    let other = pool.user("alice").request("other --no-queue");
    assert_eq!(nodes(&pool).into_iter().filter(Node::is_charged).map(|node| node.id).collect::<Vec<_>>(), [other]);
}

#[test]
fn a_label_that_cannot_start_says_why_until_it_is_mended() {
    let lab = Lab::shared();
    let pool = lab.pool(warm_label(&json!({"image": "registry.invalid/absent:1", "imagePullPolicy": "Never"})));
    let status = await_status(&pool, "a problem", |status| status.labels.iter().any(|label| !label.problem.is_empty()));
    assert!(status.labels[0].problem.starts_with("warm nodes fail: ErrImage"), "{status:?}");
    assert!(nodes(&pool).len() <= 1);

    pool.edit(&warm_label(&json!({"image": IMAGE})));
    await_status(&pool, "a ready node", |status| {
        status.labels.iter().any(|label| label.ready == 1 && label.problem.is_empty())
    });
}
