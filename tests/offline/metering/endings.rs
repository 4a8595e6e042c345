use nodepool::api::Kind;
use nodepool::metering::Outcome;
use nodepool::node::{Node, State};
use nodepool::raw::keys;
use serde_json::{Value, json};

use super::{Replica, annotated, asked, at, let_in, sum, with};

/// A pod that a user submitted with a label.
fn own(pod: &Value) -> Value {
    with(pod, &json!({"metadata": {"labels": {keys::REQUEST: null}}}))
}

fn phase(phase: &str) -> Value {
    json!({"status": {"phase": phase}})
}

#[test]
fn each_workload_gives_one_line_with_its_outcome() {
    let waiting = annotated(&asked("a", "ann", 0), &json!({keys::TAGS: r#"{"job":"7"}"#, keys::TTL: "1m"}));
    let running = let_in(&waiting, 5);
    let deleted = |pod: &Value, second| with(pod, &json!({"metadata": {"deletionTimestamp": at(second)}}));
    let failed = |pod, kind| annotated(pod, &json!({keys::FAILURE: json!({"kind": kind}).to_string()}));
    let warned = |second| annotated(&running, &json!({keys::RECLAIMED: json!({"at": at(second)}).to_string()}));
    for (outcome, has_run, last) in [
        (Outcome::Released, true, deleted(&running, 40)),
        // The kubelet has killed its containers.
        (Outcome::Released, true, with(&deleted(&running, 40), &phase("Failed"))),
        (Outcome::Expired, true, deleted(&running, 65)),
        (Outcome::Reclaimed, true, deleted(&warned(40), 40)),
        (Outcome::Released, true, deleted(&warned(60), 40)),
        (Outcome::Failed, true, deleted(&failed(&running, "launch"), 40)),
        (Outcome::Failed, true, with(&running, &phase("Failed"))),
        (Outcome::Completed, true, with(&own(&running), &phase("Succeeded"))),
        (Outcome::Withdrawn, false, waiting.clone()),
        (Outcome::NoRoom, false, failed(&waiting, "no-room")),
    ] {
        let mut replica = Replica::new();
        replica.see(0, &waiting);
        replica.see(5, if has_run { &running } else { &waiting });
        replica.see(70, &last);
        replica.see(70, &last);
        replica.lose(70, "a");
        let [line] = &replica.ended()[..] else { panic!("not one line for {outcome:?}") };
        let times = if has_run { (5.0, 65.0) } else { (70.0, 0.0) };
        assert_eq!((line.outcome, (line.wait_seconds, line.duration_seconds)), (outcome, times));
        let names = [&line.account.user, &line.account.tenant, &line.account.label, &line.tags["job"]];
        assert_eq!(names, ["ann", "web", "small", "7"]);
    }
}

#[test]
fn a_pod_that_ran_while_the_watch_was_broken_counts_and_one_that_had_ended_before_does_not() {
    let (mut replica, pod) = (Replica::new(), own(&asked("a", "ann", 0)));
    let end = json!({"state": {"terminated": {"exitCode": 0, "finishedAt": at(25)}}});
    let done = with(&let_in(&pod, 5), &json!({"status": {"phase": "Succeeded", "containerStatuses": [end]}}));
    replica.see(0, &pod);
    replica.see(50, &done);
    assert_eq!((sum(&replica.between(0, 99)).of("nodes"), replica.ended().len()), (20.0, 1));

    let mut later = Replica::new();
    later.see(60, &done);
    later.lose(70, "a");
    assert!(later.between(0, 99).is_empty() && later.ended().is_empty());
}

#[test]
fn a_new_keeper_tells_only_of_what_ended_since_the_last_one_was_heard_of() {
    let mut replica = Replica::new();
    for (name, end) in [("told", 10), ("untold", 20)] {
        replica.see(0, &let_in(&asked(name, "ann", 0), 0));
        replica.lose(end, name);
    }
    assert_eq!(replica.meter.take_ended(at(15)).into_iter().map(|it| it.id).collect::<Vec<_>>(), ["untold"]);
    assert!(replica.ended().is_empty());
}

#[test]
fn a_labelled_pod_is_in_use_while_any_container_runs_and_completed_once_all_exit_0() {
    let state = |pod: &Value, phase: &str, second: Value| {
        let first = json!({"name": "first", "state": {"terminated": {"exitCode": 0}}});
        let spec = json!({"restartPolicy": "Never", "containers": [{"name": "first"}, {"name": "second"}]});
        let status = json!({"phase": phase, "containerStatuses": [first, {"name": "second", "state": second}]});
        let node = Node::read(Kind::Pod, &with(pod, &json!({"spec": spec, "status": status})));
        Node { access: Some(node.wanted_access()), ..node }.state()
    };
    let (requested, exit) = (let_in(&asked("a", "ann", 0), 0), |code| json!({"terminated": {"exitCode": code}}));
    assert_eq!(state(&own(&requested), "Running", json!({"running": {}})), State::InUse);
    assert_eq!(state(&own(&requested), "Succeeded", exit(0)), State::Completed);
    assert_eq!(state(&own(&requested), "Failed", exit(1)), State::Failed);
    // A node that was requested is there to be entered.
    assert_eq!(state(&requested, "Running", json!({"running": {}})), State::Failed);
    assert_eq!(state(&requested, "Succeeded", exit(0)), State::Failed);
}
