//! Every node ends, whatever fails on the way.

use nodepool::{
    Span,
    ask::Ask,
    draft::Draft,
    keeper::Outcome,
    keys,
    kinds::Kind,
    node::{cap_grace, may_remove_finalizer},
};
use serde_json::json;

use super::bench::{Bench, only, refused};

const GUEST_HOLD: &str = r#"{"reason": "flaky", "for": [{"kind": "User", "name": "bob"}]}"#;

fn bench() -> Bench {
    Bench::new(&json!({"limits": {"nodes": 1}, "launchTimeout": "2m", "lease": {"default": "10m", "maxHold": "1h"}}))
}

/// Time passes in steps that are short enough for retries to be counted.
fn tick(bench: &mut Bench, seconds: u32) {
    (0..seconds / 5).for_each(|_| drop(bench.wait(5)));
}

#[test]
fn a_hold_ends_though_its_guest_cannot_be_let_in() {
    let mut bench = bench();
    bench.request("job", &["small"]);
    bench.fault = Some(("Furnish", refused()));
    bench.cluster.annotate("job-0", keys::HOLD, GUEST_HOLD);
    bench.settle();
    assert_eq!(only(&bench.wait(3599), "HoldEnded"), [""; 0]);
    assert_eq!(only(&bench.wait(1), "HoldEnded"), ["HoldEnded job-0"]);
}

#[test]
fn a_hold_whose_start_cannot_be_written_counts_from_the_end_of_the_lease() {
    let mut bench = bench();
    bench.request("job", &["small"]);
    bench.fault = Some(("MarkHeld", refused()));
    bench.cluster.annotate("job-0", keys::HOLD, GUEST_HOLD);
    assert_eq!(only(&bench.wait(600 + 3599), "HoldEnded"), [""; 0]);
    assert_eq!(only(&bench.wait(1), "HoldEnded"), ["HoldEnded job-0"]);
}

#[test]
fn a_node_that_takes_no_write_but_a_delete_ends_with_its_lease() {
    for outcome in [refused(), Outcome::Unknown("another webhook is down".into())] {
        let mut bench = bench();
        bench.kubelet = false;
        bench.request("job", &["small"]);
        let fault = |name: &str| (name.ends_with("job-0") && !name.starts_with("LeaseEnded")).then(|| outcome.clone());
        for _ in 0..600 / 5 {
            assert!(bench.has("job-0"), "it went early");
            bench.pass(5);
            bench.keeper.settle(&mut bench.cluster, |_| true, &fault, true);
        }
        assert!(!bench.has("job-0"), "{outcome:?}");
    }
}

#[test]
fn a_deleted_node_is_forced_after_90_seconds_whatever_its_grace_period() {
    let mut bench = bench();
    bench.request("job", &["small"]);
    bench.request("next", &["small"]);
    bench.kubelet = false;
    let due = Span::hours(24 * 3650).after(bench.cluster.now);
    let deleted = json!({"deletionTimestamp": due, "deletionGracePeriodSeconds": 3650 * 24 * 3600});
    bench.cluster.patch("job-0", &json!({"metadata": deleted, "spec": {"nodeName": "host-1"}}));
    assert_eq!(only(&bench.wait(89), "Force"), [""; 0]);
    assert_eq!(bench.node("job-0").held_up_by().unwrap(), "the machine host-1 has yet to stop it");
    assert_eq!(only(&bench.wait(1), "Force"), ["Force job-0"]);
    assert_eq!(bench.states(&["job", "next"]), "gone, building");
}

#[test]
fn only_an_admins_force_cuts_that_short() {
    for (forced, after) in [("now", 3), ("true", 90)] {
        let mut bench = bench();
        bench.request("job", &["small"]);
        bench.kubelet = false;
        bench.cluster.annotate("job-0", keys::FORCED, forced);
        bench.release("job");
        assert_eq!(only(&bench.wait(after - 1), "Force"), [""; 0]);
        assert_eq!(only(&bench.wait(1), "Force"), ["Force job-0"]);
    }
}

#[test]
fn a_namespace_that_never_goes_stops_counting_and_says_why() {
    let mut bench = bench();
    bench.request("job", &["scratch"]);
    bench.request("next", &["small"]);
    bench.cluster.pinned.insert(bench.node("job-0").work_namespace());
    bench.release("job");
    bench.wait(90);
    assert_eq!(bench.states(&["job", "next"]), "deleting, in-use");
    let told = bench.node("job-0").held_up_by().unwrap();
    assert!(told.ends_with("is still terminating: something remains; it counts against no limit"), "{told}");
}

#[test]
fn what_is_not_ours_is_never_forced() {
    let mut bench = Bench::with_nodes(2);
    bench.cluster.submit("ci", "ann", "own");
    bench.request("forged", &["small"]);
    bench.cluster.annotate("forged-0", keys::POOL_UID, "another-pool");
    bench.kubelet = false;
    bench.release("own");
    bench.release("forged");
    assert_eq!(only(&bench.wait(100_000), "Force"), [""; 0]);
    assert_eq!(bench.status().nodes, Some(2));
}

#[test]
fn a_node_whose_delete_is_refused_says_so_until_it_need_not_go() {
    let mut bench = bench();
    bench.request("job", &["small"]);
    bench.fault = Some(("LeaseEnded", refused()));
    tick(&mut bench, 660);
    assert_eq!(bench.node("job-0").held_up_by().unwrap(), "it cannot be deleted: denied by another webhook");
    assert_eq!(bench.status().nodes, Some(1));
    bench.cluster.annotate("job-0", keys::TTL, "1h");
    bench.wait(1);
    assert_eq!(bench.node("job-0").stuck, None);
}

#[test]
fn a_grace_period_is_cut_to_a_minute() {
    for (asked, got) in [(json!(315_360_000), json!(60)), (json!(5), json!(5)), (json!(null), json!(null))] {
        let spec = json!({"terminationGracePeriodSeconds": asked});
        for (kind, object, path) in [
            (Kind::Pod, json!({"spec": spec}), "/spec"),
            (Kind::Vm, json!({"spec": {"template": {"spec": spec}}}), "/spec/template/spec"),
        ] {
            let mut draft = Draft::new(object);
            cap_grace(&mut draft, kind);
            assert_eq!(draft.value().pointer(path).unwrap()["terminationGracePeriodSeconds"], got);
        }
    }
}

#[test]
fn finalizers_stay_only_where_they_free_something() {
    for (kind, name, removable) in [
        ("PersistentVolumeClaim", "kubernetes.io/pvc-protection", false),
        ("Service", "service.kubernetes.io/load-balancer-cleanup", false),
        ("VirtualMachine", "kubevirt.io/virtualMachineControllerFinalize", false),
        ("NodeSandbox", keys::FINALIZER, false),
        ("Service", "notkubernetes.io/keep", true),
        ("ConfigMap", "kubernetes.io/pvc-protection", true),
        ("ConfigMap", keys::FINALIZER, true),
        ("Pod", "batch.kubernetes.io/job-tracking", true),
    ] {
        assert_eq!(may_remove_finalizer(kind, name), removable, "{name} on a {kind}");
    }
}

#[test]
fn a_short_lease_does_not_end_a_launch_that_may_still_succeed() {
    let mut bench = bench();
    bench.kubelet = false;
    bench.request_with("job", &["small"], &Ask { ttl: Some(Span(10)), ..Ask::default() });
    bench.wait(119);
    assert_eq!(bench.states(&["job"]), "building");
}
