use nodepool::{json::Json, keys, snapshot::Namespace};
use serde_json::json;

use super::bench::{Bench, only, refused};

/// With the sandbox `job-0` in use, and the name of its namespace.
fn sandbox(label: &str) -> (Bench, String) {
    let mut bench = Bench::with_nodes(2);
    bench.request("job", &[label]);
    let namespace = bench.node("job-0").work_namespace();
    (bench, namespace)
}

fn message(bench: &Bench) -> &str {
    bench.cluster.objects["job-0"].value["status"]["message"].text()
}

#[test]
fn a_sandbox_has_no_namespace_until_its_gate_opens() {
    let mut bench = Bench::with_nodes(1);
    bench.request("running", &["small"]);
    bench.request("job", &["scratch"]);
    assert_eq!(bench.cluster.namespaces.len(), 1);
    bench.release("running");
    assert_eq!((bench.cluster.namespaces.len(), bench.states(&["job"])), (2, "in-use".into()));
}

#[test]
fn a_released_sandbox_goes_after_its_namespace() {
    let (mut bench, namespace) = sandbox("scratch");
    bench.kubelet = false;
    bench.release("job");
    assert!(bench.has("job-0") && bench.cluster.namespaces[&namespace].terminating.is_some());
    bench.kubelet = true;
    bench.settle();
    assert!(!bench.has("job-0") && !bench.cluster.namespaces.contains_key(&namespace));
}

#[test]
fn a_namespace_deleted_by_hand_fails_its_sandbox() {
    let (mut bench, namespace) = sandbox("scratch");
    bench.cluster.delete_namespace(&namespace);
    bench.wait(15);
    assert_eq!(bench.failure("job-0"), format!("its namespace {namespace} was deleted"));
    bench.wait(600);
    assert!(!bench.has("job-0"));
}

#[test]
fn a_namespace_made_late_is_not_taken_for_deleted_before_the_watch_shows_it() {
    let mut bench = Bench::with_nodes(1);
    bench.fault = Some(("Furnish", refused()));
    bench.request("job", &["scratch"]);
    bench.pass(100);
    let furnishing = bench.plan_afresh();
    bench.land(furnishing);
    bench.keeper.watch(&bench.cluster, nodepool::kinds::Kind::Sandbox as usize, usize::MAX);
    let next = bench.plan();
    bench.land(next);
    assert_eq!(bench.states(&["job"]), "in-use");
}

#[test]
fn a_stuck_namespace_shows_its_cause_and_blocks_nothing_else() {
    let (mut bench, namespace) = sandbox("scratch");
    let stuck =
        Namespace { terminating: Some("discovery failed".into()), ..bench.cluster.namespaces[&namespace].clone() };
    bench.cluster.put_namespace(&namespace, Some(stuck));
    bench.release("job");
    assert_eq!(message(&bench), format!("the namespace {namespace} is still terminating: discovery failed"));
    bench.request("next", &["scratch"]);
    assert_eq!(bench.states(&["job", "next"]), "deleting, in-use");
}

#[test]
fn a_namespace_whose_sandbox_vanished_is_swept() {
    let (mut bench, namespace) = sandbox("scratch");
    bench.cluster.patch("job-0", &json!({"metadata": {"finalizers": null}}));
    assert_eq!(only(&bench.release("job"), "Sweep"), [format!("Sweep {namespace}")]);
}

#[test]
fn look_alike_namespaces_are_never_swept() {
    let (mut bench, namespace) = sandbox("scratch");
    let copy = bench.cluster.namespaces[&namespace].clone();
    bench.cluster.put_namespace("restored-from-backup", Some(copy));
    bench.cluster.put_namespace("ci-0000000042", Some(Namespace { pool: "ci".into(), ..Namespace::default() }));
    bench.release("job");
    bench.wait(3600);
    assert_eq!(bench.cluster.namespaces.keys().collect::<Vec<_>>(), ["ci", "ci-0000000042", "restored-from-backup"]);
    assert!(bench.cluster.namespaces.values().all(|namespace| namespace.terminating.is_none()));
}

#[test]
fn an_isolated_pod_gives_its_sandbox_its_state_and_is_not_charged_again() {
    let (mut bench, namespace) = sandbox("isolated");
    assert_eq!(bench.states(&["job"]), "building");
    let metadata = json!({"name": "job-0", "namespace": namespace, "labels": {keys::SANDBOX: bench.node("job-0").uid}});
    let status = json!({"podIP": "10.0.0.7", "conditions": [{"type": "Ready", "status": "True"}]});
    let pod = json!({"metadata": metadata, "spec": {"nodeName": "host-1"}, "status": status});
    bench.keeper.index.apply(nodepool::kinds::Kind::Pod, &pod, bench.cluster.now);
    assert_eq!(bench.status().nodes, Some(1));
    let node = bench.node("job-0");
    assert_eq!((node.address.as_deref(), node.host.as_deref()), (Some("10.0.0.7"), Some("host-1")));
    assert_eq!(bench.states(&["job"]), "in-use");
    bench.keeper.index.remove(nodepool::kinds::Kind::Pod, &namespace, "job-0");
    bench.settle();
    assert_eq!(bench.failure("job-0"), "its pod was deleted");
}

#[test]
fn opening_keeps_other_controllers_finalizers() {
    let mut bench = Bench::with_nodes(1);
    bench.send("job", &["scratch"]);
    bench.cluster.patch("job-0", &json!({"metadata": {"finalizers": ["example.com/backup"]}}));
    bench.settle();
    let finalizers = &bench.cluster.objects["job-0"].value["metadata"]["finalizers"];
    assert_eq!(*finalizers, json!(["example.com/backup", keys::FINALIZER]));
}

#[test]
fn a_keeper_on_the_hosts_network_reaches_members_from_its_ranges_or_from_anywhere() {
    let policy = |range: &str| nodepool::provision::sandbox::host_keeper_policy(&[range.into()]);
    let from = |range| policy(range)["spec"]["ingress"][0]["from"].take();
    assert_eq!(from("10.0.0.0/16"), json!([{"ipBlock": {"cidr": "10.0.0.0/16"}}]));
    assert!(from("0.0.0.0/0").is_null());
}
