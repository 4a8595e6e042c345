use nodepool::{Span, ask::Ask, json::Json, keys, node::State};
use serde_json::{Value, json};

use super::bench::{Bench, names, no_queue, only, refused};
use crate::simulation::settings::pool;

fn stocked(min_ready: u32, limit: u32) -> Bench {
    Bench::with_labels(&json!({"limits": {"nodes": limit}}), &json!({"small": {"minReady": min_ready}}))
}

fn set_small(bench: &mut Bench, small: &Value) -> Vec<String> {
    bench.edit_pool(|ci| ci.spec.labels = pool("ci", &json!({}), &json!({"small": small})).spec.labels);
    bench.settle()
}

#[test]
fn the_stock_is_filled_within_the_limit_and_trimmed() {
    let mut bench = stocked(5, 3);
    assert_eq!(bench.warm().iter().map(|id| bench.node(id).state()).collect::<Vec<_>>(), [State::Ready; 3]);
    assert_eq!(bench.status().labels[0].ready, 3);
    assert_eq!(only(&set_small(&mut bench, &json!({"minReady": 1})), "WarmSurplus").len(), 2);
}

#[test]
fn a_hand_over_claims_and_deletes_then_refills() {
    let mut bench = stocked(1, 5);
    let warm = bench.warm().remove(0);
    let done = bench.request("job", &["small"]);
    let at = |action: &str| done.iter().position(|done| done == action).unwrap();
    assert!(at(&format!("Claim {warm}")) == 0 && at("Served job-0") > 0);
    assert!(at(&format!("Furnish {warm}")) < done.iter().position(|done| done.starts_with("Stock")).unwrap());
    assert_eq!((bench.node(&warm).holder(), bench.states(&["job"])), (Some("ann"), "in-use".into()));
    assert_eq!(bench.warm().len(), 1);
}

#[test]
fn a_hand_over_carries_the_request_and_refreshes_dynamic_labels() {
    let dynamic = json!({"who": "{request.requestor}", "job": "{request.requestor_data[job]}"});
    let mut bench = Bench::with_labels(&json!({}), &json!({"small": {"minReady": 1, "dynamicLabels": dynamic}}));
    let warm = bench.warm().remove(0);
    let ask = Ask { ttl: Some(Span(90)), tags: [("job".into(), "lint".into())].into(), ..Ask::default() };
    bench.pass(1000);
    bench.send_as("ci", "bob", "job", &["small"], &ask);
    bench.cluster.annotate("job-0", keys::CREDENTIALS, "true");
    bench.settle();
    let (object, node) = (&bench.cluster.objects[&warm].value, bench.node(&warm));
    assert_eq!([object.label("who"), object.label("job"), object.label(keys::WARM)], [Some("bob"), Some("lint"), None]);
    assert!(node.wants_credentials && node.is_furnished());
    assert_eq!(node.expires(&nodepool::api::Lease::default()), Some(Span(90).after(bench.cluster.now)));
}

#[test]
fn a_node_with_settings_of_its_own_starts_cold() {
    let mut bench = stocked(1, 5);
    bench.send("job", &["small"]);
    bench.cluster.annotate("job-0", keys::FINGERPRINT, Value::Null);
    assert_eq!(only(&bench.settle(), "Open"), ["Open job-0"]);
}

#[test]
fn twenty_requests_share_five_warm_nodes_one_to_one() {
    let mut bench = stocked(5, 5);
    let warm = bench.warm();
    (0..20).for_each(|job| bench.send(&format!("job{job}"), &["small"]));
    for _ in 0..2 {
        let mut flights = bench.plan_afresh();
        flights.truncate(3);
        bench.land(flights);
        bench.replace_keeper();
        let fences = bench.plan();
        bench.land(fences);
    }
    bench.settle();
    let mut served: Vec<_> = warm.iter().map(|id| bench.node(id).ticket.as_ref().unwrap().id.as_str()).collect();
    served.sort_unstable();
    assert_eq!(served, ["job0", "job1", "job2", "job3", "job4"]);
    assert_eq!(bench.cluster.objects.len(), 20);
}

#[test]
fn a_request_whose_warm_node_dies_first_starts_cold() {
    let mut bench = stocked(1, 1);
    let warm = bench.warm().remove(0);
    bench.fault = Some(("Claim", refused()));
    bench.request("job", &["small"]);
    bench.cluster.kill(&warm);
    assert_eq!(only(&bench.settle(), "Open"), ["Open job-0"]);
}

#[test]
fn a_node_released_right_after_its_hand_over_is_not_started_again() {
    let mut bench = stocked(1, 5);
    let warm = bench.warm().remove(0);
    (bench.fault, bench.kubelet) = (Some(("Served", refused())), false);
    bench.request("job", &["small"]);
    bench.cluster.delete(&warm);
    bench.fault = None;
    assert_eq!(only(&bench.wait(1), "Served"), ["Served job-0"]);
}

#[test]
fn a_request_that_is_sent_again_while_its_last_node_goes_gets_another() {
    let mut bench = stocked(1, 5);
    let warm = bench.warm().remove(0);
    bench.kubelet = false;
    bench.request("job", &["small"]);
    bench.cluster.delete(&warm);
    bench.cluster.ask("ci", "small", "ann", "again", &Ask { request_id: "job".into(), size: 1, ..Ask::default() });
    bench.settle();
    assert_eq!(bench.states(&["job"]).split(' ').filter(|state| *state == "building").count(), 1);
}

#[test]
fn a_hand_over_that_0_1_0_began_is_finished_or_begun_anew() {
    for warm_node_lives in [true, false] {
        let mut bench = stocked(1, 5);
        let warm = bench.warm().remove(0);
        bench.send("job", &["small"]);
        bench.cluster.annotate("job-0", keys::REPLACED_BY, bench.node(&warm).uid.clone());
        if !warm_node_lives {
            bench.cluster.kill(&warm);
        }
        bench.replace_keeper();
        bench.settle();
        assert_eq!((bench.states(&["job"]), bench.has("job-0")), ("in-use".into(), !warm_node_lives));
        assert!(bench.cluster.nodes().all(|node| node.replaced_by.is_none()));
    }
}

#[test]
fn only_a_lone_request_that_is_served_at_once_loses_its_heartbeat_to_the_keeper() {
    for (sender, labels, waits, stays) in [
        ("request", &["small"][..], 0, false),
        ("request", &["big"], 0, false),
        ("request", &["small"], 10, true),
        ("request", &["big"], 10, true),
        ("request", &["small", "big"], 0, true),
        ("run", &["small"], 0, true),
        ("run", &["big"], 0, true),
    ] {
        let mut bench = stocked(1, 5);
        let heartbeat = Some(format!("{} {sender}-x7k2p9qd 4s", bench.cluster.now));
        bench.send_as("ci", "ann", "job", labels, &Ask { heartbeat, ..Ask::default() });
        bench.wait(waits);
        assert!(bench.states(&["job"]).starts_with("in-use"));
        assert_eq!(bench.cluster.nodes().any(|node| node.heartbeat.is_some()), stays, "{sender} {labels:?} {waits}");
    }
}

#[test]
fn warm_nodes_give_way_to_all_who_wait_at_once_and_no_further() {
    let mut bench = stocked(3, 3);
    bench.kubelet = false;
    bench.send_as("ci", "ann", "a", &["big"], &no_queue());
    assert_eq!(only(&bench.request_with("b", &["big"], &no_queue()), "WarmGivesWay").len(), 2);
    bench.kubelet = true;
    bench.settle();
    assert_eq!((bench.states(&["a", "b"]), bench.warm().len()), ("in-use, in-use".into(), 1));
}

#[test]
fn warm_nodes_do_not_give_way_in_vain_to_a_request_that_will_not_wait() {
    let mut bench = stocked(1, 2);
    bench.request("running", &["big"]);
    let warm = bench.warm();
    bench.request_with("pair", &["big", "big"], &no_queue());
    assert_eq!((bench.states(&["pair"]), bench.warm()), ("failed failed".into(), warm));
}

#[test]
fn nothing_is_refilled_while_anyone_waits() {
    let mut bench = stocked(1, 2);
    bench.request("running", &["big"]);
    bench.request("pair", &["big", "big"]);
    assert_eq!(bench.warm().len(), 0);
    bench.release("pair");
    assert_eq!(bench.warm().len(), 1);
}

#[test]
fn a_changed_label_replaces_its_stock_but_a_new_description_does_not() {
    let mut bench = stocked(1, 5);
    let warm = bench.warm();
    set_small(&mut bench, &json!({"minReady": 1, "description": "reworded"}));
    assert_eq!(bench.warm(), warm);
    let done = set_small(&mut bench, &json!({"minReady": 1, "pod": {"image": "newer"}}));
    assert_eq!((only(&done, "WarmOutdated").len(), only(&done, "Stock").len()), (1, 1));
    assert_eq!(only(&set_small(&mut bench, &Value::Null), "WarmOutdated").len(), 1);
}

#[test]
fn an_old_warm_node_is_replaced() {
    let mut bench = Bench::with_labels(&json!({}), &json!({"small": {"minReady": 1, "maxReadyAge": "1m"}}));
    let warm = bench.warm();
    bench.wait(59);
    assert_eq!(bench.warm(), warm);
    bench.wait(1);
    assert!(bench.warm().len() == 1 && bench.warm() != warm);
}

#[test]
fn a_warm_node_that_stops_being_ready_is_replaced() {
    let mut bench = stocked(1, 5);
    let warm = bench.warm().remove(0);
    bench.cluster.patch(&warm, &json!({"status": {"phase": "Running", "conditions": []}}));
    bench.settle();
    bench.wait(2);
    assert!(!bench.has(&warm) && bench.warm().len() == 1);
}

#[test]
fn creates_that_no_watch_shows_yet_are_not_repeated() {
    let mut bench = Bench::unsettled(vec![pool("ci", &json!({}), &json!({}))]);
    bench.settle();
    bench.edit_pool(|ci| ci.spec.labels.iter_mut().find(|label| label.name == "small").unwrap().min_ready = 3);
    bench.keeper.catch_up(&bench.cluster);
    for _ in 0..6 {
        let flights = bench.plan();
        bench.land(flights);
        bench.pass(1);
    }
    assert_eq!(bench.warm().len(), 3);
    assert_eq!(only(&names(&bench.plan_afresh()), "Stock"), [""; 0]);
}

/// How many warm nodes are made in two minutes, if each dies as soon as `is_doomed`.
fn churn(bench: &mut Bench, is_doomed: fn(&nodepool::node::Node) -> bool) -> usize {
    let mut made = 0;
    for _ in 0..120 {
        bench.cluster.ids(is_doomed).iter().for_each(|id| bench.cluster.kill(id));
        made += only(&bench.wait(1), "Stock").len();
        assert!(bench.warm().len() <= 3);
    }
    made
}

#[test]
fn a_label_that_cannot_start_backs_off_says_why_and_recovers() {
    let mut bench = stocked(3, 9);
    bench.kubelet = false;
    let made = churn(&mut bench, |node| !node.gated);
    assert!((3..=6).contains(&made), "{made}");
    assert_eq!(bench.status().labels[0].problem, "warm nodes fail: Evicted: out of disk");
    bench.kubelet = true;
    bench.wait(300);
    let label = bench.status().labels.remove(0);
    assert_eq!((label.ready, label.problem.as_str()), (3, ""));
}

#[test]
fn a_label_whose_nodes_die_right_after_starting_backs_off_too() {
    let made = churn(&mut stocked(1, 9), |node| node.ready_at.is_some());
    assert!((3..=6).contains(&made), "{made}");
}

#[test]
fn a_refused_create_is_shown_in_the_status() {
    let mut bench = stocked(0, 9);
    bench.fault = Some(("Stock", refused()));
    set_small(&mut bench, &json!({"minReady": 2}));
    assert_eq!(bench.status().labels[0].problem, "warm nodes fail: denied by another webhook");
}

#[test]
fn vm_labels_wait_for_kubevirt() {
    let mut bench = Bench::unsettled(vec![pool("ci", &json!({}), &json!({"vm": {"minReady": 1}, "k8s": null}))]);
    bench.keeper.index.set_kubevirt(false);
    assert!(bench.status().labels[0].problem.starts_with("KubeVirt is not installed") && bench.warm().is_empty());
    bench.keeper.index.set_kubevirt(true);
    bench.settle();
    assert_eq!(bench.warm().len(), 1);
}
