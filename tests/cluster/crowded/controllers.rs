//! Other controllers gate, evict, reset and delete.

use lab_needs::needs;
use nodepool::{json::Json, keys, kinds::sandbox::furniture::POD_SECURITY_LABEL};
use serde_json::json;

use super::{await_warm, pods, privileged_label, warm_label};
use crate::harness::{Autoscaler, IMAGE, Lab, Neighbour, eventually, pod_label, wait_for};

#[needs(neighbours)]
#[test]
fn autoscalers_take_warm_pods_and_leave_jobs() {
    let lab = Lab::shared();
    let pool = lab.pool_beside(&[], json!({"labels": [warm_label("small"), pod_label("cold")]}));
    let (alice, handed) = (pool.user("alice"), await_warm(&pool, &[]));
    assert_eq!(alice.request("small"), handed);
    alice.request("cold");
    let first = await_warm(&pool, &[]);
    assert_eq!(pool.shrink(Autoscaler::ClusterAutoscaler), [first.as_str()]);
    let second = await_warm(&pool, &[&first]);
    assert_eq!(pool.shrink(Autoscaler::Karpenter), [second]);
}

#[needs(neighbours)]
#[test]
fn a_pod_behind_another_gate_is_not_charged() {
    let lab = Lab::shared();
    let pool = lab
        .pool_beside(&[Neighbour::StalledMultiarch], json!({"limits": {"nodes": 1}, "labels": [pod_label("small")]}));
    let alice = pool.user("alice");
    let id = alice.request("small --no-wait");
    let waiting = wait_for("the keeper says why it waits", || pods(&pool).pop()?.waiting);
    assert!(waiting.reason.contains("multiarch.openshift.io/scheduling-gate"), "{waiting:?}");
    assert!(!pods(&pool)[0].is_charged());
    pool.resume_multiarch();
    eventually("it runs", || alice.node(&id).is_some_and(|node| node["state"] == "in-use"));
}

#[test]
fn a_pod_security_label_that_is_reset_and_a_deleted_role_come_back() {
    let lab = Lab::shared();
    let pool = lab.pool_beside(&[], json!({"labels": [privileged_label("dind")]}));
    let (admin, alice) = (pool.cluster_admin(), pool.user("alice"));
    let namespace = format!("namespace {}", pool.namespace);
    admin.kubectl(format!("label {namespace} --overwrite {POD_SECURITY_LABEL}=baseline")).ok();
    eventually("the label is back", || admin.get(&namespace).unwrap().label(POD_SECURITY_LABEL) == Some("privileged"));

    let id = alice.request("dind");
    admin.kubectl(format!("delete roles -l {}", keys::POOL_ROLE)).ok();
    alice.request("dind");
    eventually("her next node brings the Role back", || alice.may_enter(&id));
}

#[needs(containers)]
#[test]
fn a_volumes_missing_secret_is_named_long_before_the_timeout() {
    let lab = Lab::shared();
    let (volume, mount) =
        (json!({"name": "key", "secret": {"secretName": "deploy"}}), json!({"name": "key", "mountPath": "/key"}));
    let label = json!({"name": "small", "pod": {"image": IMAGE, "volumes": [volume], "volumeMounts": [mount]}});
    let pool = lab.pool_beside(&[], json!({"launchRetries": 1, "launchTimeout": "1h", "labels": [label]}));
    pool.user("alice").nodepool("request small").fails(r#"a volume needs the Secret "deploy""#);
}
