#![allow(clippy::float_cmp, reason = "whole seconds add up exactly")]

use nodepool::metering::{Account, Day, date_of};
use nodepool::raw::{keys, to_value};
use serde_json::json;

use super::{Replica, annotated, asked, at, let_in, sum, with};

#[test]
fn a_node_counts_from_its_gate_until_it_has_gone() {
    let (mut replica, pod) = (Replica::new(), asked("a", "ann", 0));
    replica.see(0, &pod);
    assert!(replica.between(0, 30).is_empty());
    replica.see(30, &let_in(&pod, 30));
    let while_running = replica.between(0, 100);
    replica.lose(100, "a");
    assert_eq!(replica.between(0, 500), while_running);

    let account = Account { pool: "ci".into(), tenant: "web".into(), user: "ann".into(), label: "small".into() };
    let totals = json!({
        "seconds": {"nodes": 70.0, "cpu": 140.0}, "jobs": 1, "warmHits": 0, "waitSeconds": 30.0, "longestWaitSeconds": 30.0,
    });
    assert_eq!(to_value(&while_running[&account]), totals);
}

#[test]
fn a_warm_node_counts_from_its_hand_over_and_idle_stock_leaves_nothing_to_write() {
    let (mut replica, request) = (Replica::new(), asked("request", "bob", 200));
    let nobodys = json!({"metadata": {"labels": {keys::WARM: "true"}, "annotations": {keys::HOLDER: null}}});
    replica.see(0, &with(&let_in(&asked("warm", "", 0), 0), &nobodys));
    let mut day = Day::new(date_of(at(0)));
    assert!(replica.meter.history().add_to(&mut day, replica.index.snapshot(), at(200)).is_empty());

    replica.see(200, &request);
    let claim = json!({keys::ASKED_AT: at(200), keys::REPLACES: request["metadata"]["uid"]});
    replica.see(203, &annotated(&let_in(&asked("warm", "bob", 0), 203), &claim));
    replica.lose(203, "request");
    replica.lose(263, "warm");
    let totals = sum(&replica.between(0, 500));
    assert_eq!((totals.of("nodes"), totals.jobs, totals.warm_hits, totals.wait_seconds), (60.0, 1, 1, 3.0));
    let lines: Vec<_> = replica.ended().into_iter().map(|it| (it.id, it.was_warm, it.wait_seconds)).collect();
    assert_eq!(lines, [("warm".into(), true, 3.0)]);
}

#[test]
fn a_charge_that_changes_counts_for_the_time_of_each_and_as_one_job() {
    let (mut replica, pod) = (Replica::new(), let_in(&asked("a", "ann", 0), 0));
    replica.see(0, &pod);
    replica.see(10, &annotated(&pod, &json!({keys::EXTRA_CHARGE: r#"{"cpu":"3"}"#})));
    assert!(replica.ended().is_empty());
    replica.lose(30, "a");
    let totals = sum(&replica.between(0, 500));
    assert_eq!((totals.of("nodes"), totals.of("cpu"), totals.jobs), (30.0, 120.0, 1));
    assert_eq!(replica.ended()[0].duration_seconds, 30.0);
}

#[test]
fn only_resources_and_labels_that_an_admin_has_named_are_counted() {
    let mut replica = Replica::new();
    let made_up = json!({
        "metadata": {"labels": {keys::LEASED: null, keys::LABEL: "made-up"}},
        "spec": {"containers": [{"resources": {"requests": {"example.com/gpu": "1", "example.com/made-up": "1"}}}]},
    });
    for name in ["runs", "ends"] {
        replica.see(0, &with(&let_in(&asked(name, "ann", 0), 0), &made_up));
    }
    replica.lose(5, "ends");
    let rows = replica.between(0, 10);
    assert_eq!(to_value(&sum(&rows).seconds), json!({"nodes": 15.0, "example.com/gpu": 15.0}));
    assert!(rows.keys().all(|account| account.label.is_empty()));
}

#[test]
fn midnight_splits_the_time_and_not_the_job() {
    let mut replica = Replica::new();
    replica.see(500, &let_in(&asked("a", "ann", 500), 500));
    let days = [at(0), at(600)].map(|moment| {
        let mut day = Day::new(date_of(moment));
        replica.meter.history().add_to(&mut day, replica.index.snapshot(), at(640));
        (day.date.to_string(), day.through, sum(&day.rows).of("nodes"), sum(&day.rows).jobs)
    });
    assert_eq!(days, [("2026-01-31".into(), at(600), 100.0, 1), ("2026-02-01".into(), at(640), 40.0, 0)]);
}

#[test]
fn a_keeper_whose_clock_is_behind_adds_nothing() {
    let (mut replica, mut day) = (Replica::new(), Day::new(date_of(at(0))));
    replica.see(0, &let_in(&asked("a", "ann", 0), 0));
    for until in [100, 60, 100, 110] {
        replica.meter.history().add_to(&mut day, replica.index.snapshot(), at(until));
    }
    assert_eq!((sum(&day.rows).of("nodes"), sum(&day.rows).jobs), (110.0, 1));
}
