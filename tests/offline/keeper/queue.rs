use nodepool::{ask::Ask, keys, node::FailureKind};
use serde_json::json;

use super::bench::{Bench, no_queue, only, refused};

fn with_priority(priority: i32) -> Ask {
    Ask { priority, ..Ask::default() }
}

#[test]
fn a_request_that_fits_is_opened_furnished_and_marked_ready() {
    let mut bench = Bench::with_nodes(1);
    let done = bench.request("a", &["small"]);
    let on_node: Vec<_> = done.iter().filter(|action| action.ends_with("a-0")).collect();
    assert_eq!(on_node, ["Open a-0", "Furnish a-0", "MarkReady a-0"]);
    assert_eq!(bench.states(&["a"]), "in-use");
}

#[test]
fn opening_leaves_other_scheduling_gates_shut() {
    let mut bench = Bench::with_nodes(1);
    bench.send("a", &["small"]);
    bench.cluster.objects.get_mut("a-0").unwrap().value["spec"]["schedulingGates"] =
        json!([{"name": "example.com/theirs"}, {"name": keys::GATE}]);
    bench.settle();
    assert_eq!(bench.cluster.objects["a-0"].value["spec"]["schedulingGates"], json!([{"name": "example.com/theirs"}]));
}

#[test]
fn a_vm_is_started_once() {
    let mut bench = Bench::with_nodes(1);
    bench.request("a", &["vm"]);
    assert_eq!(bench.cluster.objects["a-0"].value["spec"]["runStrategy"], "Once");
    assert_eq!(bench.states(&["a"]), "in-use");
}

#[test]
fn higher_priority_goes_first_and_then_the_older() {
    let mut bench = Bench::with_nodes(1);
    for request in ["running", "z-old", "a-new"] {
        bench.request(request, &["small"]);
    }
    bench.request_with("urgent", &["small"], &with_priority(5));
    assert_eq!(only(&bench.release("running"), "Open"), ["Open urgent-0"]);
    assert_eq!(only(&bench.release("urgent"), "Open"), ["Open z-old-0"]);
}

#[test]
fn priority_above_the_pools_cap_gains_nothing() {
    let mut bench = Bench::new(&json!({"limits": {"nodes": 1}, "maxPriority": 3}));
    bench.request("running", &["small"]);
    bench.request_with("modest", &["small"], &with_priority(3));
    bench.request_with("greedy", &["small"], &with_priority(99));
    assert_eq!(only(&bench.release("running"), "Open"), ["Open modest-0"]);
}

#[test]
fn a_waiting_request_is_told_why_and_its_place() {
    let mut bench = Bench::with_nodes(1);
    for request in ["running", "a", "b"] {
        bench.request(request, &["small"]);
    }
    let place = |bench: &Bench, id| bench.node(id).waiting.as_ref().map(|waiting| waiting.place);
    assert_eq!(bench.reason("a-0"), "pool \"ci\" has no room for 1 node (limit 1)");
    assert_eq!((place(&bench, "a-0"), place(&bench, "b-0")), (Some(1), Some(2)));
    bench.pass(2);
    bench.release("running");
    assert_eq!((place(&bench, "a-0"), place(&bench, "b-0")), (None, Some(1)));
}

#[test]
fn a_small_request_does_not_pass_a_large_one_at_the_same_limit() {
    let mut bench = Bench::new(&json!({"limits": {"cpu": 2}}));
    bench.request("running", &["small"]);
    bench.request("large", &["big"]);
    bench.request("little", &["small"]);
    assert_eq!(bench.reason("little-0"), "behind a request for which pool \"ci\" has no room for 2 cpu (limit 2)");
    bench.release("running");
    assert_eq!(bench.states(&["large", "little"]), "in-use, queued");
}

#[test]
fn a_request_passes_one_that_waits_for_another_resource() {
    let gpu = json!({"big": {"extraResources": {"example.com/gpu": 1}}});
    let mut bench = Bench::with_labels(&json!({"limits": {"nodes": 5, "example.com/gpu": 1}}), &gpu);
    for (request, label) in [("running", "big"), ("waiting", "big"), ("passing", "small")] {
        bench.request(request, &[label]);
    }
    assert_eq!(bench.states(&["waiting", "passing"]), "queued, in-use");
}

#[test]
fn a_request_is_served_whole_or_not_at_all() {
    let mut bench = Bench::with_nodes(3);
    bench.request("running", &["small"]);
    bench.request("three", &["small", "scratch", "vm"]);
    assert_eq!(bench.states(&["three"]), "queued queued queued");
    bench.release("running");
    assert_eq!(bench.states(&["three"]), "in-use in-use in-use");
}

#[test]
fn a_half_opened_request_is_finished_before_anything_else() {
    let mut bench = Bench::with_nodes(2);
    bench.fault = Some(("Open pair-1", refused()));
    bench.request("pair", &["small", "small"]);
    bench.fault = None;
    bench.replace_keeper();
    bench.request_with("urgent", &["small"], &with_priority(9));
    assert_eq!(bench.states(&["pair", "urgent"]), "in-use in-use, queued");
}

#[test]
fn a_half_opened_request_that_lost_its_room_fails_whole() {
    let mut bench = Bench::with_nodes(3);
    bench.request("running", &["small"]);
    bench.fault = Some(("Open pair-1", refused()));
    bench.request("pair", &["small", "small"]);
    bench.set_node_limit(2);
    bench.wait(59);
    assert_eq!(bench.states(&["pair"]), "in-use queued");
    bench.wait(1);
    assert_eq!(bench.states(&["pair"]), "failed failed");
}

#[test]
fn an_incomplete_request_holds_no_place_and_expires() {
    let mut bench = Bench::with_nodes(2);
    bench.request_with("half", &["small"], &Ask { size: 2, ..Ask::default() });
    bench.request("whole", &["small", "small"]);
    assert_eq!(bench.states(&["half", "whole"]), "queued, in-use in-use");
    assert_eq!(only(&bench.wait(59), "Incomplete"), ["Incomplete half-0"]);
}

#[test]
fn a_request_that_can_never_fit_fails_at_once_and_blocks_nobody() {
    let mut bench = Bench::new(&json!({"limits": {"cpu": 3}}));
    bench.send("huge", &["big", "big"]);
    bench.request("next", &["small"]);
    assert_eq!(bench.states(&["huge", "next"]), "failed failed, in-use");
    assert_eq!(bench.failure("huge-1"), "pool \"ci\" can never fit 4 cpu: its limit is 3, with 0 in use");
}

#[test]
fn a_users_own_pod_that_can_never_fit_waits_for_a_higher_limit() {
    let mut bench = Bench::with_nodes(0);
    bench.cluster.submit("ci", "ann", "own");
    bench.wait(3600);
    assert_eq!(bench.states(&["own"]), "queued");
    bench.set_node_limit(1);
    bench.settle();
    assert_eq!(bench.states(&["own"]), "in-use");
}

#[test]
fn no_queue_fails_when_the_pool_is_full() {
    let mut bench = Bench::with_nodes(1);
    bench.request_with("first", &["small"], &no_queue());
    bench.request_with("second", &["small"], &no_queue());
    assert_eq!(bench.states(&["first", "second"]), "in-use, failed");
    assert_eq!(bench.node("second-0").failure.as_ref().unwrap().kind, FailureKind::NoRoom);
    assert_eq!(bench.failure("second-0"), "pool \"ci\" has no room for 1 node: 1 of 1 in use");
}

#[test]
fn a_terminating_node_keeps_its_share_but_no_queue_waits_for_it() {
    let mut bench = Bench::with_nodes(1);
    bench.request("first", &["small"]);
    bench.kubelet = false;
    bench.release("first");
    bench.request_with("second", &["small"], &no_queue());
    assert_eq!(bench.states(&["first", "second"]), "deleting, queued");
    bench.wait(15);
    assert_eq!(bench.states(&["second"]), "failed", "it does not wait for one that is stuck");
}

#[test]
fn no_queue_does_not_wait_out_a_long_grace_period() {
    let mut bench = Bench::with_nodes(1);
    bench.request("first", &["small"]);
    bench.kubelet = false;
    bench.cluster.patch("first-0", &json!({"metadata": {"deletionTimestamp": "2099-01-01T00:00:00Z"}}));
    bench.request_with("second", &["small"], &no_queue());
    assert_eq!(bench.states(&["second"]), "failed");
}

#[test]
fn launches_are_capped_and_a_larger_request_goes_alone() {
    let mut bench = Bench::new(&json!({"maxLaunching": 2}));
    bench.kubelet = false;
    bench.request("a", &["small"]);
    bench.request("b", &["small"; 3]);
    bench.request("c", &["small"]);
    assert_eq!(bench.states(&["a", "b", "c"]), "building, queued queued queued, queued");
    assert_eq!(bench.reason("c-0"), "pool \"ci\" launches at most 2 nodes at once");
    bench.cluster.catch_up();
    bench.settle();
    assert_eq!(bench.states(&["a", "b", "c"]), "in-use, building building building, queued");
}

#[test]
fn a_retried_request_keeps_its_nodes_and_the_copies_go() {
    let mut bench = Bench::with_nodes(5);
    bench.request("job", &["small"]);
    let again = Ask { request_id: "job".into(), size: 1, ..Ask::default() };
    bench.cluster.ask("ci", "small", "ann", "copy", &again);
    bench.cluster.ask("ci", "small", "bob", "bobs", &again);
    let done = bench.settle();
    assert_eq!((only(&done, "Served"), only(&done, "Open")), (vec!["Served copy"], vec!["Open bobs"]));
}

#[test]
fn a_lowered_limit_ends_nothing_and_opens_nothing() {
    let mut bench = Bench::with_nodes(2);
    bench.request("a", &["small"]);
    bench.request("b", &["small"]);
    bench.set_node_limit(1);
    bench.request("c", &["small"]);
    bench.release("a");
    assert_eq!(bench.states(&["b", "c"]), "in-use, queued");
}

#[test]
fn a_cluster_grows_only_into_free_room() {
    let mut bench = Bench::new(&json!({"limits": {"cpu": 4}}));
    bench.request("k", &["k8s"]);
    bench.request("other", &["small"]);
    let workers = |bench: &Bench| bench.node("k-0").sandbox.as_ref().unwrap().status.workers;
    bench.cluster.patch("k-0", &json!({"spec": {"workers": 3}}));
    bench.settle();
    assert_eq!((workers(&bench), bench.reason("k-0")), (Some(1), "pool \"ci\" has no room for 2 cpu (limit 4)"));
    bench.release("other");
    assert_eq!((workers(&bench), &bench.node("k-0").waiting), (Some(3), &None));
    assert_eq!(bench.status().used.of("cpu").to_string(), "4");
}

#[test]
fn a_cluster_scaled_past_the_limit_lives_on_and_blocks_nobody() {
    let mut bench = Bench::new(&json!({"limits": {"cpu": 3}}));
    bench.request("k", &["k8s"]);
    bench.cluster.patch("k-0", &json!({"spec": {"workers": 9}}));
    bench.request("other", &["small"]);
    assert_eq!(bench.states(&["k", "other"]), "in-use, in-use");
    assert_eq!(bench.reason("k-0"), "pool \"ci\" has no room for 10 cpu (limit 3)");
}

#[test]
fn a_node_that_is_asked_for_again_later_takes_its_turn() {
    let mut bench = Bench::with_nodes(2);
    bench.request("pair", &["small", "small"]);
    bench.request("next", &["small"]);
    bench.request("patient", &["small"]);
    bench.cluster.delete("pair-1");
    bench.wait(60);

    let again = Ask { request_id: "pair".into(), index: 1, size: 2, ..Ask::default() };
    bench.cluster.ask("ci", "small", "ann", "pair-again", &again);
    assert_eq!(only(&bench.wait(120), "Fail"), [""; 0]);
    assert_eq!(only(&bench.release("next"), "Open"), ["Open patient-0"]);
    assert_eq!(only(&bench.release("patient"), "Open"), ["Open pair-again"]);
}
