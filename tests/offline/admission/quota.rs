//! What a pod is charged, and when admission says that there is no room.

use nodepool::{
    Span,
    api::{PoolQuota, PoolQuotaSpec},
    kinds::pod::charge,
};
use serde_json::{Value, json};

use super::{
    desk::{Desk, IMAGE, KEEPER, bare, cpu, opened, pod, request},
    pods::with,
};

const FULL: [&str; 1] = ["quota"];

fn container(amount: &str) -> Value {
    json!({"name": amount, "resources": {"requests": {"cpu": amount}}})
}

fn charged(pod: &Value) -> String {
    charge(pod).to_string()
}

#[test]
fn a_pod_is_charged_as_kubernetes_sums_it() {
    let (sidecar, init) = (with(container("200m"), "/restartPolicy", "Always"), container("1"));
    let pod = json!({"spec": {"initContainers": [sidecar, init], "containers": [container("500m")], "overhead": {"cpu": "100m"}}});
    assert_eq!(charged(&pod), "cpu=1300m");
    assert_eq!(charged(&with(pod, "/spec/initContainers", json!([init, sidecar]))), "cpu=1100m");
    assert_eq!(charged(&json!({"spec": {"containers": [{}], "resources": {"requests": {"cpu": 2}}}})), "cpu=2");
}

#[test]
fn a_shrinking_pod_is_charged_what_it_still_has() {
    let status = json!({"name": "1", "allocatedResources": {"cpu": "2"}, "resources": {"requests": {"cpu": "3"}}});
    assert_eq!(
        charged(&json!({"spec": {"containers": [container("1")]}, "status": {"containerStatuses": [status]}})),
        "cpu=3"
    );
}

#[test]
fn a_denial_says_which_limit_how_much_is_used_and_how_much_was_asked() {
    let mut desk = Desk::new(json!({"limits": {"cpu": "40"}}));
    desk.store(&cpu(pod("older-than-the-pool"), "39"));
    assert_eq!(
        desk.create("bob", cpu(pod("p"), "2")).denied(),
        "pods \"p\" is forbidden: exceeded quota: pool \"ci\" has no room for 2 cpu: 39 of 40 in use.\n\
         Wait for it with `kubectl nodepool request`, or see who holds it with `kubectl nodepool quota ci`."
    );
    desk.create("bob", cpu(pod("p"), "1000m")).allowed();
}

#[test]
fn what_would_queue_is_denied_only_if_it_can_never_fit() {
    let mut desk = Desk::new(json!({"limits": {"cpu": "4", "nodes": 1}, "whenFull": "Queue"}));
    desk.store(&cpu(pod("running"), "3"));
    desk.create("bob", cpu(pod("p"), "4")).allowed();
    assert_eq!(
        desk.create("bob", cpu(pod("p"), "5")).denied(),
        "pool \"ci\" can never fit 5 cpu: its limit is 4, with 3 in use.\nAsk for less, or ask an admin to raise the limit."
    );
}

#[test]
fn a_request_queues_in_a_pool_that_denies_unless_it_is_larger_than_the_pool() {
    let mut desk = Desk::new(json!({"limits": {"nodes": 2}}));
    ["a", "b"].map(pod).iter().for_each(|pod| desk.store(pod));
    let requested = with(bare("p", "small"), "/metadata/labels/nodepool.dev~1request", "r");
    desk.create("bob", requested.clone()).allowed();
    let three = with(requested, "/metadata/annotations/nodepool.dev~1request-size", "3");
    assert!(desk.create("bob", three).denied().contains("can never fit 3 nodes"));
}

#[test]
fn pods_with_one_generate_name_each_take_their_own_room() {
    let mut desk = Desk::new(json!({"limits": {"nodes": 2}}));
    let nameless = with(with(pod(""), "/metadata/name", Value::Null), "/metadata/generateName", "job-");
    let broken = [(); 3].map(|()| desk.create("bob", nameless.clone()).broken().len());
    assert_eq!(broken, [0, 0, 1]);
}

#[test]
fn dry_runs_and_denied_pods_take_no_room() {
    let mut desk = Desk::new(json!({"limits": {"nodes": 1}}));
    let dry = |name: &str| with(request("bob", "CREATE", &pod(name)), "/dryRun", true);
    for index in 0..100 {
        desk.admit(dry(&format!("dry-{index}"))).allowed();
    }
    assert_eq!(desk.create("bob", with(pod("bad"), "/spec/hostPID", true)).broken(), ["host-namespaces spec.hostPID"]);
    desk.create("bob", pod("real")).allowed();
    assert_eq!(desk.admit(dry("late")).broken(), FULL);
}

#[test]
fn a_create_that_failed_after_us_frees_its_room_soon_and_nobody_elses() {
    let mut desk = Desk::new(json!({"limits": {"nodes": 2}}));
    let first = desk.create("bob", pod("a")).allowed();
    desk.create("bob", pod("a")).allowed();
    desk.store(&opened(first));
    desk.create("bob", pod("a")).allowed();
    desk.create("bob", pod("never-stored")).allowed();
    assert_eq!(desk.create("bob", pod("b")).broken(), FULL);
    desk.now = Span(6).after(desk.now);
    desk.create("bob", pod("b")).allowed();
    assert_eq!(desk.create("bob", pod("c")).broken(), FULL);
}

#[test]
fn finished_pods_and_warm_nodes_leave_room_but_terminating_pods_do_not() {
    let mut desk = Desk::new(json!({"limits": {"nodes": 2}}));
    let warm = desk.create(KEEPER, bare("warm", "small")).allowed();
    desk.store(&opened(warm));
    desk.store(&with(pod("done"), "/status/phase", "Succeeded"));
    desk.store(&with(pod("going"), "/metadata/deletionTimestamp", "2026-01-01T00:00:00Z"));
    desk.create("bob", pod("a")).allowed();
    assert_eq!(desk.create("bob", pod("b")).broken(), FULL);
}

#[test]
fn a_labels_extra_resources_are_charged_but_not_put_on_the_pod() {
    let label = json!({"name": "l", "extraResources": {"licences": 1}, "pod": {"image": IMAGE}});
    let mut desk = Desk::new(json!({"limits": {"licences": 1}, "labels": [label]}));
    assert!(desk.create("bob", bare("a", "l")).allowed()["spec"]["containers"][0]["resources"].is_null());
    assert!(desk.create("bob", bare("b", "l")).denied().contains("no room for 1 licences: 1 of 1 in use"));
}

#[test]
fn a_quota_per_user_names_the_user() {
    let mut desk = Desk::new(json!({}));
    let spec: PoolQuotaSpec = serde_json::from_value(json!({"perUser": true, "limits": {"nodes": 1}})).unwrap();
    desk.index.edit_catalog(|catalog| drop(catalog.quotas.insert("each".into(), PoolQuota::new("each", spec).into())));
    desk.create("bob", pod("a")).allowed();
    desk.create("alice", pod("b")).allowed();
    assert!(
        desk.create("bob", pod("c"))
            .denied()
            .contains(r#"quota "each" of "bob" has no room for 1 node: 1 of 1 in use."#)
    );
}
