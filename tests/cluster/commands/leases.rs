//! `extend`, `hold` and `release`.

use jiff::Timestamp;
use serde_json::json;

use super::{column, live_nodes, small_pool};
use crate::harness::{Lab, pod_label, unique};

#[test]
fn a_lease_grows_up_to_the_pools_limit_and_never_shrinks() {
    let lab = Lab::shared();
    let pool = lab.pool(json!({"lease": {"max": "3h"}, "labels": [pod_label("small")]}));
    let alice = pool.user("alice");
    let id = alice.request("small --ttl 1h");
    let minutes_left = || {
        let end: Timestamp = alice.node(&id).unwrap()["expires"].as_str().unwrap().parse().unwrap();
        end.duration_since(Timestamp::now()).as_mins()
    };
    for (arguments, minutes) in [("--by 30m", 90), ("--ttl 2h", 120), ("--ttl 5m", 120), ("", 180)] {
        alice.nodepool(format!("extend {id} {arguments}")).ok();
        assert!((minutes - 10..=minutes).contains(&minutes_left()), "extend {arguments}");
    }
    alice.nodepool(format!("extend {id} --by 1m")).fails("3h");
}

#[needs(faketime)]
#[test]
fn a_lease_goes_by_the_servers_clock() {
    let lab = Lab::shared();
    let pool = small_pool(&lab, 1);
    let alice = pool.user("alice");
    let id = alice.request("small --ttl 10m");
    alice.nodepool(format!("extend {id} --ttl 30m")).in_script(r#"DONT_FAKE_MONOTONIC=1 faketime -f +2h "$@""#).ok();
    let end: Timestamp = alice.node(&id).unwrap()["expires"].as_str().unwrap().parse().unwrap();
    assert!((25..=30).contains(&end.duration_since(Timestamp::now()).as_mins()), "{end}");
}

#[test]
fn release_takes_ids_tags_or_all_of_ones_own_and_may_be_repeated() {
    let lab = Lab::shared();
    let pool = small_pool(&lab, 4);
    let (alice, bob) = (pool.user("alice"), pool.user("bob"));
    let [named, tagged, _rest] = ["a", "b", "c"].map(|job| alice.request(format!("small --no-wait --tag job={job}")));
    let bobs = bob.request("small --no-wait --tag job=b");

    assert_eq!(alice.nodepool(format!("delete --wait {named}")).ok(), format!("{named} released"));
    assert!(alice.get(format!("pod {named}")).is_none());
    assert_eq!(alice.nodepool(format!("release {named}")).ok(), "");
    assert_eq!(alice.nodepool("release --tag job=b").ok(), format!("{tagged} released"));
    alice.nodepool("release --all").ok();
    assert_eq!(column(&live_nodes(&pool), "id"), [bobs]);

    alice.nodepool("release ../pods").fails("not a node ID");
    alice.nodepool("release").fails("required");
}

#[needs(containers)]
#[test]
fn a_hold_keeps_the_whole_request_and_lets_its_guests_in() {
    let lab = Lab::shared();
    let pool = small_pool(&lab, 2);
    let (ci, debuggers) = (pool.user("ci"), unique("debuggers"));
    let guest = lab.user("dora", &[&debuggers]);
    let ids = ci.request("small small --tag job=1");
    let (first, second) = ids.split_once('\n').unwrap();

    ci.nodepool(format!("hold {first} --reason 'flaky \x1b[2J' --for {debuggers}")).ok();
    assert_eq!(guest.nodepool(format!("exec {second} -- hostname")).ok(), second);
    let clean_up = ci.nodepool("release --tag job=1").outcome();
    assert!(clean_up.stderr.contains("stays on hold") && !clean_up.stderr.contains('\x1b'), "{clean_up:?}");
    assert_eq!(clean_up.ok(), "");
    assert_eq!(column(&live_nodes(&pool), "state"), ["hold"; 2]);

    guest.nodepool(format!("release --held {first}")).ok();
    ci.nodepool("release --all --held").ok();
    assert!(live_nodes(&pool).is_empty());
}
