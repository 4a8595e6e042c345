use nodepool::{Span, ask::Ask, keeper::Outcome, keys, node::FailureKind};
use serde_json::json;

use super::bench::{Bench, only, refused};

fn holding(ask: &Ask) -> Bench {
    let mut bench = Bench::new(&json!({"lease": {"default": "10m", "maxHold": "1h", "keepFailed": "5m"}}));
    bench.request_with("job", &["small"], ask);
    bench
}

fn beating() -> Ask {
    Ask { heartbeat: Some("0".into()), ..Ask::default() }
}

/// The node lasts exactly this much longer, and then goes for this reason.
#[track_caller]
fn assert_lasts(bench: &mut Bench, seconds: u32, why: &str) {
    bench.wait(seconds - 1);
    assert!(bench.has("job-0"), "it went early");
    assert_eq!(only(&bench.wait(1), why), [format!("{why} job-0")]);
}

fn starting() -> Bench {
    let mut bench = Bench::new(&json!({"launchTimeout": "2m"}));
    bench.kubelet = false;
    bench.request_with("job", &["small"], &Ask { ttl: Some(Span(30)), ..Ask::default() });
    bench
}

fn kind(bench: &Bench) -> FailureKind {
    bench.node("job-0").failure.as_ref().unwrap().kind
}

#[test]
fn a_labelled_pod_that_exits_0_has_not_failed_and_is_kept_as_long_as_one_that_has() {
    let mut bench = Bench::new(&json!({"lease": {"keepFailed": "5m"}}));
    bench.kubelet = false;
    bench.request("job", &["small"]);
    let end = json!({"state": {"terminated": {"exitCode": 0, "finishedAt": bench.cluster.now}}});
    let status = json!({"phase": "Succeeded", "containerStatuses": [end]});
    bench.cluster.patch("job-0", &json!({"metadata": {"labels": {keys::REQUEST: null}}, "status": status}));
    assert_eq!(only(&bench.settle(), "Fail"), [""; 0]);
    assert_eq!(bench.states(&["job-0"]), "completed");
    bench.kubelet = true;
    assert_lasts(&mut bench, 300, "Reaped");
}

#[test]
fn a_lease_is_the_pools_default_or_what_was_asked() {
    assert_lasts(&mut holding(&Ask::default()), 600, "LeaseEnded");
    assert_lasts(&mut holding(&Ask { ttl: Some(Span(30)), ..Ask::default() }), 30, "LeaseEnded");
}

#[test]
fn a_lease_can_be_extended() {
    let mut bench = holding(&Ask::default());
    bench.cluster.annotate("job-0", keys::TTL, "1h");
    assert_lasts(&mut bench, 3600, "LeaseEnded");
}

#[test]
fn a_lease_starts_when_the_node_is_ready() {
    let mut bench = starting();
    bench.wait(100);
    bench.kubelet = true;
    bench.settle();
    assert_lasts(&mut bench, 30, "LeaseEnded");
}

#[test]
fn a_node_goes_when_its_heartbeat_stops() {
    let mut bench = holding(&beating());
    for beat in 1..5 {
        bench.wait(60);
        bench.cluster.annotate("job-0", keys::HEARTBEAT, beat.to_string());
        bench.settle();
    }
    assert_lasts(&mut bench, 75, "ClientGone");
}

#[test]
fn a_killed_client_loses_its_place_in_the_queue() {
    let mut bench = Bench::with_nodes(1);
    bench.request("running", &["small"]);
    bench.request_with("job", &["small"], &beating());
    assert_lasts(&mut bench, 75, "ClientGone");
}

#[test]
fn a_new_keeper_gives_clients_time_to_beat_again() {
    let mut bench = holding(&beating());
    bench.pass(200);
    bench.replace_keeper();
    assert_lasts(&mut bench, 75, "ClientGone");
}

#[test]
fn a_hold_outlasts_lease_heartbeat_and_death_up_to_max_hold() {
    let mut bench = holding(&beating());
    bench.cluster.annotate("job-0", keys::HOLD, r#"{"reason": "flaky", "for": [{"kind": "User", "name": "bob"}]}"#);
    assert_eq!(only(&bench.settle(), "Furnish"), ["Furnish job-0"], "the guest is let in");
    bench.cluster.kill("job-0");
    assert_lasts(&mut bench, 3600, "HoldEnded");
}

#[test]
fn holding_again_does_not_restart_the_hold() {
    let mut bench = holding(&Ask::default());
    bench.cluster.annotate("job-0", keys::HOLD, r#"{"reason": "first"}"#);
    bench.settle();
    bench.wait(3000);
    bench.cluster.annotate("job-0", keys::HOLD, r#"{"reason": "second", "ttl": "1h"}"#);
    assert_lasts(&mut bench, 600, "HoldEnded");
}

#[test]
fn a_dead_node_frees_its_room_shows_why_and_is_reaped() {
    let mut bench = holding(&Ask::default());
    bench.cluster.kill("job-0");
    bench.settle();
    assert_eq!((kind(&bench), bench.failure("job-0")), (FailureKind::Died, "Evicted: out of disk"));
    assert_eq!(bench.status().nodes, Some(0));
    assert_lasts(&mut bench, 299, "Reaped");
}

#[test]
fn a_launch_fails_by_its_cause() {
    for (reason, expected) in [("InvalidImageName", FailureKind::Permanent), ("ErrImagePull", FailureKind::Launch)] {
        let mut bench = starting();
        bench
            .cluster
            .patch("job-0", &json!({"status": {"containerStatuses": [{"state": {"waiting": {"reason": reason}}}]}}));
        bench.settle();
        assert_eq!((kind(&bench), bench.failure("job-0")), (expected, reason));
    }
}

#[test]
fn a_launch_times_out_and_its_cause_can_be_read_whatever_the_lease() {
    let mut bench = starting();
    bench.wait(120);
    assert_eq!(bench.failure("job-0"), "not ready after 2m: waiting for the scheduler");
    assert_lasts(&mut bench, 60, "Reaped");
}

#[test]
fn a_gate_that_cannot_be_opened_fails_the_node_in_the_end() {
    let mut bench = Bench::with_nodes(1);
    bench.fault = Some(("Open", refused()));
    bench.send("job", &["small"]);
    let tries: usize = (0..20).map(|_| only(&bench.wait(1), "Open").len()).sum();
    assert_eq!((tries, bench.failure("job-0")), (7, "denied by another webhook"));
}

#[test]
fn a_hopeless_chore_fails_the_node_at_once() {
    let mut bench = Bench::with_nodes(1);
    bench.fault = Some(("Furnish", Outcome::Hopeless("the pull secret is missing".into())));
    bench.request("job", &["scratch"]);
    assert_eq!(bench.failure("job-0"), "the pull secret is missing");
}

#[test]
fn a_node_that_cannot_be_furnished_times_out_with_the_cause() {
    let mut bench = Bench::with_nodes(1);
    bench.fault = Some(("Furnish", refused()));
    bench.request("job", &["small"]);
    (0..30).for_each(|_| drop(bench.wait(10)));
    assert_eq!(bench.failure("job-0"), "not ready after 5m: denied by another webhook");
}

#[test]
fn what_is_not_provably_ours_is_counted_but_never_ended() {
    let mut bench = Bench::with_nodes(9);
    bench.cluster.submit("ci", "ann", "own");
    bench.cluster.submit("ci", "ann", "zuuls");
    let four = json!({keys::NODE_ID: "0000000001", keys::NODE_LABEL: "small", keys::POOL_NAME: "ci"});
    bench.cluster.patch("zuuls", &json!({"metadata": {"labels": four}}));
    bench.request("forged", &["small"]);
    bench.cluster.annotate("forged-0", keys::POOL_UID, "another-pool");
    bench.cluster.kill("own");
    bench.wait(1_000_000);
    bench.wait(1_000_000);
    assert_eq!(bench.states(&["own", "zuuls", "forged"]), "failed, in-use, in-use");
    assert_eq!(bench.status().nodes, Some(2));
}
