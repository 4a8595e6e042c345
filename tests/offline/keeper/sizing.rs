//! A warm stock that follows demand and the clock.

use std::path::Path;

use jiff::Timestamp;
use nodepool::{Span, api::Label, node::Tenure, policy::schedule::Floor};
use serde_json::{Value, json};

use super::bench::Bench;
use crate::simulation::load::{Load, Work};

/// A pool with no limit, whose label `small` takes a minute to start.
fn slow(small: &Value) -> Load {
    let mut load = Load::new(Bench::with_labels(&json!({"lease": {"default": "24h"}}), &json!({"small": small})));
    load.launch = Span(60);
    load
}

fn stock(load: &Load) -> usize {
    load.bench.cluster.nodes().filter(|node| node.tenure == Tenure::Warm).count()
}

fn burst(load: &mut Load, jobs: u32, seconds_apart: u32) -> usize {
    for _ in 0..jobs {
        load.send(Work::of("ann", 100));
        load.run_for(seconds_apart);
    }
    load.run_for(300);
    stock(load)
}

#[test]
fn the_stock_follows_the_last_hours_peak_between_its_bounds() {
    let mut load = slow(&json!({"minReady": 1, "maxReady": 5}));
    assert_eq!(burst(&mut load, 4, 200), 1, "never two within a launch");
    assert_eq!(burst(&mut load, 3, 10), 3, "misses count");
    assert_eq!(burst(&mut load, 9, 1), 5);
    load.run_for(1500);
    assert_eq!(burst(&mut load, 2, 1), 5);
    load.run_for(1800);
    assert_eq!(stock(&load), 2, "the lower, later peak");
    load.run_for(1800);
    assert_eq!(stock(&load), 1);
}

#[test]
fn a_label_that_starts_quickly_needs_fewer() {
    let mut load = slow(&json!({"maxReady": 9}));
    load.launch = Span(5);
    assert_eq!(burst(&mut load, 6, 10), 1);
}

#[test]
fn with_no_max_ready_the_stock_stays_as_it_is() {
    assert_eq!(burst(&mut slow(&json!({"minReady": 1})), 5, 1), 1);
}

#[test]
fn a_new_keeper_keeps_the_stock_that_it_finds_for_an_hour() {
    let mut load = slow(&json!({"maxReady": 9}));
    assert_eq!(burst(&mut load, 4, 1), 4);
    load.bench.replace_keeper();
    load.run_for(3500);
    assert_eq!(stock(&load), 4);
    load.run_for(200);
    assert_eq!(stock(&load), 0);
}

#[test]
fn a_schedule_gives_the_floor_by_the_local_clock() {
    let week = ["Mon", "Tue", "Wed", "Thu", "Fri"];
    let label: Label = serde_json::from_value(json!({"minReady": 1, "schedule": [
        {"days": week, "from": "08:00", "to": "18:00", "timeZone": "Europe/Berlin", "minReady": 4},
        {"days": ["Fri"], "from": "16:00", "to": "02:00", "minReady": 6},
        {"days": ["Sun"], "minReady": 0},
    ]}))
    .unwrap();
    for (time, floor) in [
        ("2027-01-04T06:59:59Z", 1),
        ("2027-01-04T07:00:00Z", 4),
        ("2027-07-05T06:00:00Z", 4),
        ("2027-07-05T16:00:00Z", 1),
        ("2027-01-08T01:00:00Z", 1),
        ("2027-01-08T16:30:00Z", 6),
        ("2027-01-09T01:59:00Z", 6),
        ("2027-01-09T02:00:00Z", 1),
        ("2027-01-10T23:59:00Z", 0),
        ("2027-01-11T00:00:00Z", 1),
    ] {
        assert_eq!(Floor::new(&label).at(time.parse().unwrap()), floor, "{time}");
    }
}

#[test]
fn the_stock_follows_the_schedule_and_an_edit_of_it_replaces_no_node() {
    let hours = json!([{"from": "09:00", "to": "10:00", "minReady": 2}]);
    let mut bench = Bench::with_labels(&json!({}), &json!({"small": {"schedule": hours}}));
    let at = |bench: &mut Bench, time: &str| {
        bench.cluster.now = format!("2027-02-01T{time}:00Z").parse::<Timestamp>().unwrap();
        bench.settle();
        bench.warm()
    };
    assert_eq!(at(&mut bench, "08:59").len(), 0);
    let stock = at(&mut bench, "09:00");
    bench.edit_pool(|pool| {
        let small = pool.spec.labels.iter_mut().find(|label| label.name == "small").unwrap();
        (small.max_ready, small.schedule[0].to) = (Some(5), Some("11:00".into()));
    });
    assert_eq!((stock.len(), at(&mut bench, "10:30")), (2, stock));
    assert_eq!(at(&mut bench, "11:00").len(), 0);
}

#[test]
#[ignore = "needs ../shared/data"]
fn shared_data_trace_is_served_85_percent_warm_by_fewer_than_six_idle_nodes() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/data/traces/github-actions.csv");
    let (mut load, mut elapsed) = (slow(&json!({"minReady": 1, "maxReady": 100})), 0);
    for line in std::fs::read_to_string(path).unwrap().lines().skip(1) {
        let (arrival, duration) = line.split_once(',').unwrap();
        let arrival: u32 = arrival.parse().unwrap();
        load.run_for(arrival - std::mem::replace(&mut elapsed, arrival));
        load.send(Work::of("ci", duration.parse().unwrap()));
    }
    load.run_for(60);
    let warm = load.jobs.iter().filter(|job| job.wait() == Some(0)).count();
    let idle = f64::from(load.idle_seconds) / f64::from(elapsed);
    println!("{warm} of {} served warm, by {idle:.2} idle nodes on average", load.jobs.len());
    assert!(warm * 100 >= load.jobs.len() * 85 && idle < 6.0);
}
