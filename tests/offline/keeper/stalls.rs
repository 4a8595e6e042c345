//! Nobody stalls the queue, and nobody jumps it.

use nodepool::ask::Ask;
use serde_json::json;

use super::bench::{Bench, no_queue, only, refused};

/// A pool of `limit` nodes with a pod that has no lease, and a request for all of the pool.
fn stalled(limit: u32, labels: &serde_json::Value) -> Bench {
    let mut bench = Bench::with_labels(&json!({"limits": {"nodes": limit}}), labels);
    bench.cluster.submit("ci", "cy", "forever");
    bench.settle();
    bench.request("whole", &vec!["small"; limit as usize]);
    bench
}

#[test]
fn a_request_that_waits_for_a_pod_with_no_lease_says_so_and_lets_others_pass() {
    let mut bench = stalled(2, &json!({}));
    assert_eq!(
        bench.reason("whole-0"),
        "pool \"ci\" has no room for 2 nodes (limit 2), and others pass while it waits for workloads with no end: forever"
    );
    bench.request("little", &["small"]);
    bench.request("later", &["small"]);
    assert_eq!(bench.states(&["little", "later"]), "in-use, queued");
    bench.release("forever");
    assert_eq!(bench.states(&["later"]), "queued", "it holds its line again");
    bench.release("little");
    assert_eq!(bench.states(&["whole", "later"]), "in-use in-use, queued");
}

#[test]
fn such_a_request_takes_no_warm_node_and_stops_no_refill() {
    let mut bench = stalled(3, &json!({"small": {"minReady": 1}}));
    assert_eq!(only(&bench.request_with("little", &["small"], &no_queue()), "Claim").len(), 1);
    bench.wait(2);
    assert_eq!(bench.warm().len(), 1);
}

#[test]
fn a_request_that_fits_beside_such_pods_holds_its_line() {
    let mut bench = Bench::with_nodes(3);
    bench.cluster.submit("ci", "cy", "forever");
    bench.request("running", &["small"]);
    bench.request("pair", &["small"; 2]);
    bench.request("little", &["small"]);
    assert_eq!(bench.states(&["little"]), "queued");
}

#[test]
fn a_stream_of_short_pods_with_no_lease_does_not_starve_a_large_request() {
    for length in [10, 100, 1000] {
        let mut bench = Bench::with_nodes(4);
        for turn in 0..20 {
            // There is always another, and each runs for two turns.
            bench.cluster.submit("ci", "cy", &format!("job-{turn}"));
            bench.settle();
            if turn == 2 {
                bench.request("whole", &["small"; 4]);
            }
            bench.wait(length / 2);
            let done = nodepool::Span(length);
            let over = bench
                .cluster
                .ids(|it| it.ticket.is_none() && it.started.is_some_and(|at| done.after(at) <= bench.cluster.now));
            for id in over {
                bench.cluster.delete(&id);
            }
            bench.settle();
        }
        assert_eq!(bench.states(&["whole"]), ["in-use"; 4].join(" "), "beside pods that run for {length} s");
    }
}

#[test]
fn a_pod_that_passed_and_stays_holds_up_the_line_only_for_a_while() {
    let mut bench = stalled(3, &json!({}));
    bench.wait(100);
    bench.cluster.submit("ci", "cy", "second");
    bench.settle();
    bench.release("forever");
    bench.request("little", &["small"]);
    bench.wait(98);
    assert_eq!(bench.states(&["little"]), "queued");
    bench.wait(1);
    assert_eq!(bench.states(&["little"]), "in-use");
}

#[test]
fn a_node_that_cannot_be_ended_is_no_reason_to_hold_the_line() {
    let mut bench = Bench::with_nodes(2);
    bench.request("stuck", &["small"]);
    (bench.kubelet, bench.fault) = (false, Some(("Force", refused())));
    bench.release("stuck");
    bench.request("whole", &["small"; 2]);
    bench.request("little", &["small"]);
    assert_eq!(bench.states(&["little"]), "queued");
    bench.wait(90);
    assert_eq!(bench.states(&["little"]), "building");
}

#[test]
fn a_shared_quota_is_not_stalled_from_another_pool_whose_workloads_go_unnamed() {
    let pools = ["ci", "other"].map(|name| crate::simulation::settings::pool(name, &json!({}), &json!({})));
    let mut bench = Bench::unsettled(pools.into());
    bench.add_quota("team", &json!({"users": [{"kind": "Group", "name": "team"}], "limits": {"nodes": 2}}));
    bench.settle();
    bench.cluster.submit("other", "bob", "forever");
    bench.settle();
    bench.request("whole", &["small"; 2]);
    bench.request("little", &["small"]);
    assert_eq!(bench.states(&["little"]), "in-use");
    assert!(bench.reason("whole-0").ends_with("with no end: one in another pool"), "{}", bench.reason("whole-0"));
}

#[test]
fn a_place_that_is_sent_again_at_once_takes_its_turn() {
    let mut bench = Bench::with_nodes(2);
    bench.request("pair", &["small"; 2]);
    bench.request("patient", &["small"]);
    bench.pass(1);
    bench.cluster.delete("pair-1");
    let again = Ask { request_id: "pair".into(), index: 1, size: 2, ..Ask::default() };
    bench.cluster.ask("ci", "small", "ann", "again", &again);
    assert_eq!(only(&bench.settle(), "Open"), ["Open patient-0"]);
}

#[test]
fn a_request_joins_the_queue_only_when_it_is_whole() {
    let mut bench = Bench::with_nodes(2);
    bench.request("running", &["small"; 2]);
    bench.request_with("early", &["small"], &Ask { size: 2, ..Ask::default() });
    bench.request("patient", &["small"]);
    bench.pass(1);
    let rest = Ask { request_id: "early".into(), index: 1, size: 2, ..Ask::default() };
    bench.cluster.ask("ci", "small", "ann", "early-1", &rest);
    assert_eq!(only(&bench.release("running"), "Open"), ["Open patient-0"]);
}

#[test]
fn an_old_cluster_that_grows_takes_its_turn_and_keeps_it() {
    let mut bench = Bench::new(&json!({"limits": {"cpu": 4}}));
    for (request, label) in [("k", "k8s"), ("one", "small"), ("two", "small"), ("patient", "small")] {
        bench.request(request, &[label]);
    }
    bench.pass(1);
    bench.cluster.patch("k-0", &json!({"spec": {"workers": 2}}));
    bench.settle();
    bench.request("later", &["small"]);
    bench.release("one");
    assert_eq!(bench.states(&["patient"]), "in-use");
    assert_eq!(only(&bench.release("two"), "Grow"), ["Grow k-0"]);
}
