//! One heartbeat for a whole request.

use nodepool::{Span, ask::Ask, keys};
use serde_json::{Value, json};

use super::bench::{Bench, names, only, refused};

const THREE: &str = "in-use in-use in-use";

/// A request of three, of which the first has this heartbeat.
fn send(bench: &mut Bench, beat: &str) {
    bench.send("job", &["small"; 3]);
    bench.cluster.annotate("job-0", keys::HEARTBEAT, beat);
}

fn running(beat: &str) -> Bench {
    let mut bench = Bench::with_nodes(9);
    send(&mut bench, beat);
    bench.settle();
    bench
}

#[track_caller]
fn assert_all_last(bench: &mut Bench, seconds: u32) {
    assert_eq!(only(&bench.wait(seconds - 1), "ClientGone"), [""; 0]);
    bench.wait(1);
    assert_eq!(bench.states(&["job"]), "gone");
}

#[test]
fn a_request_lives_by_one_heartbeat_and_its_carrier_goes_last() {
    let mut bench = running("0");
    for beat in 1..5 {
        bench.wait(60);
        bench.cluster.annotate("job-0", keys::HEARTBEAT, beat.to_string());
        bench.settle();
    }
    assert_eq!(bench.states(&["job"]), THREE);
    bench.pass(75);
    for step in [&["Beat job-0"][..], &["ClientGone job-1", "ClientGone job-2"], &["ClientGone job-0"]] {
        let flights = bench.plan_afresh();
        assert_eq!(names(&flights).iter().filter(|name| name.contains("job")).collect::<Vec<_>>(), step);
        bench.land(flights);
    }
}

#[test]
fn a_client_is_waited_for_as_long_as_it_says_that_it_tries() {
    for (patience, lapse) in [("1m", 100), ("10m", 640), ("5s", 75), ("soon", 75)] {
        assert_all_last(&mut running(&format!("2026-01-01T10:00:00Z run-a {patience}")), lapse);
    }
}

#[test]
fn a_keeper_that_dies_at_any_point_leaves_nothing_behind() {
    for writes in 1..4 {
        let mut bench = running("0");
        bench.pass(75);
        for _ in 0..writes {
            let mut flights = bench.plan_afresh();
            flights.retain(|flight| flight.describe().contains("job"));
            flights.truncate(1);
            bench.land(flights);
            bench.replace_keeper();
        }
        bench.settle();
        assert_eq!(bench.states(&["job"]), "gone", "after {writes} writes");
    }
}

#[test]
fn a_node_with_its_own_heartbeat_lapses_by_that_alone() {
    let mut bench = Bench::with_nodes(9);
    bench.request_with("job", &["small"; 2], &Ask { heartbeat: Some("0".into()), ..Ask::default() });
    bench.pass(60);
    bench.cluster.annotate("job-1", keys::HEARTBEAT, "1");
    bench.settle();
    assert_eq!(only(&bench.wait(15), "ClientGone"), ["ClientGone job-0"]);
}

#[test]
fn held_nodes_and_other_peoples_do_not_lapse_with_a_request() {
    let mut bench = running("0");
    bench.cluster.annotate("job-1", keys::HOLD, r#"{"reason": "flaky"}"#);
    bench.cluster.ask("ci", "small", "bob", "bobs", &Ask { request_id: "job".into(), size: 1, ..Ask::default() });
    bench.settle();
    assert_eq!(only(&bench.wait(75), "ClientGone"), ["ClientGone job-2", "ClientGone job-0"]);
}

#[test]
fn a_held_carrier_ends_its_own_request_but_no_later_one() {
    let mut bench = running("0");
    bench.cluster.annotate("job-0", keys::HOLD, r#"{"reason": "flaky"}"#);
    bench.settle();
    bench.wait(75);
    assert_eq!(bench.states(&["job"]), "hold");
    let again = Ask { request_id: "job".into(), index: 1, size: 3, ..Ask::default() };
    bench.cluster.ask("ci", "small", "ann", "later", &again);
    bench.settle();
    bench.wait(200);
    assert_eq!(bench.states(&["later"]), "in-use");
}

#[test]
fn a_request_whose_heartbeat_is_taken_off_stays() {
    let mut bench = running("0");
    bench.cluster.annotate("job-0", keys::HEARTBEAT, Value::Null);
    bench.settle();
    bench.wait(600);
    assert_eq!(bench.states(&["job"]), THREE);
}

#[test]
fn a_carrier_that_ends_for_another_cause_passes_the_heartbeat_on() {
    let mut bench = running("0");
    bench.cluster.annotate("job-0", keys::TTL, Span(30).to_string());
    assert_eq!(
        bench.wait(30).iter().filter(|it| it.contains("job")).collect::<Vec<_>>(),
        ["Beat job-2", "LeaseEnded job-0"]
    );
    assert_all_last(&mut bench, 75);
}

#[test]
fn a_warm_node_takes_the_heartbeat_over() {
    let mut bench = Bench::with_labels(&json!({}), &json!({"small": {"minReady": 1}}));
    send(&mut bench, "0");
    assert_eq!(only(&bench.settle(), "Served"), ["Served job-0"]);
    assert_all_last(&mut bench, 75);
}

#[test]
fn a_node_that_cannot_be_deleted_does_not_keep_the_carrier() {
    let mut bench = running("0");
    bench.fault = Some(("ClientGone job-1", refused()));
    bench.wait(75);
    assert!(bench.has("job-0"));
    (0..20).for_each(|_| drop(bench.wait(1)));
    assert!(!bench.has("job-0"));
}

#[test]
fn a_watch_that_is_silently_late_ends_nothing() {
    let mut bench = running("0");
    for beat in 1..20 {
        bench.pass(20);
        bench.cluster.annotate("job-0", keys::HEARTBEAT, beat.to_string());
        let flights = bench.plan();
        bench.land(flights);
    }
    bench.settle();
    assert_eq!(bench.states(&["job"]), THREE);
}

#[test]
fn time_without_a_watch_or_a_keeper_does_not_count() {
    let blind = |bench: &mut Bench| bench.keeper.ledger.note_blindness(bench.cluster.now);
    for recover in [blind, Bench::replace_keeper] {
        let mut bench = running("0");
        bench.pass(1000);
        recover(&mut bench);
        assert_all_last(&mut bench, 75);
    }
}
