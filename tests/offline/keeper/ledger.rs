use nodepool::{ask::Ask, keeper::Outcome, kinds::Kind};
use serde_json::json;

use super::bench::{Bench, names, only, refused};
use crate::simulation::{
    executor::{Keeper, Lapse},
    settings::pool,
};

fn timeout() -> Outcome {
    Outcome::Unknown("timed out".into())
}

#[test]
fn an_idle_keeper_writes_nothing() {
    let mut bench = Bench::with_labels(&json!({"limits": {"nodes": 4}}), &json!({"small": {"minReady": 1}}));
    bench.add_quota("q", &json!({"perUser": true, "limits": {"nodes": 2}}));
    bench.cluster.submit("ci", "bob", "own");
    bench.request("running", &["big", "scratch"]);
    bench.request("waiting", &["big"]);
    bench.wait(5);
    assert_eq!((0..60).flat_map(|_| bench.wait(9)).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn an_opened_gate_counts_before_the_watch_shows_it() {
    let mut bench = Bench::with_nodes(1);
    bench.send("a", &["small"]);
    bench.send("b", &["small"]);
    let first = bench.plan_afresh();
    assert_eq!(only(&names(&first), "Open"), ["Open a-0"]);
    bench.land(first);
    assert_eq!(only(&names(&bench.plan()), "Open"), [""; 0]);
}

#[test]
fn a_write_that_timed_out_is_fenced_so_that_it_cannot_land_later() {
    let mut bench = Bench::with_nodes(1);
    bench.send("a", &["small"]);
    let mut late = bench.plan_afresh().remove(0);
    bench.keeper.answer(late.receipt.as_ref().unwrap(), timeout(), bench.cluster.now);
    assert_eq!(only(&bench.settle(), "Fence"), ["Fence a-0"]);
    assert_eq!(late.complete(&mut bench.cluster), Outcome::Conflict);
}

#[test]
fn a_write_that_always_times_out_backs_off() {
    let mut bench = Bench::with_nodes(1);
    bench.fault = Some(("Open", timeout()));
    bench.send("a", &["small"]);
    let tries: usize = (0..30).map(|_| only(&bench.wait(1), "Open").len()).sum();
    assert!((5..10).contains(&tries), "{tries}");
}

#[test]
fn a_write_that_changed_nothing_does_not_wedge_its_node() {
    let mut bench = Bench::with_nodes(1);
    bench.fault = Some(("Open", Outcome::Done));
    bench.request("a", &["small"]);
    bench.fault = None;
    bench.wait(10);
    assert_eq!(bench.states(&["a"]), "in-use");
}

#[test]
fn a_chore_that_met_a_conflict_is_repeated_as_soon_as_the_change_shows() {
    let mut bench = Bench::with_nodes(1);
    (bench.fault, bench.kubelet) = (Some(("Furnish", Outcome::Conflict)), false);
    bench.request("a", &["small"]);
    (bench.fault, bench.kubelet) = (None, true);
    bench.settle();
    assert_eq!(bench.states(&["a"]), "in-use");
}

#[test]
fn a_new_keeper_fences_every_gated_and_warm_node_before_it_opens_any() {
    let mut bench = Bench::with_labels(&json!({}), &json!({"small": {"minReady": 1}}));
    bench.request("running", &["big"]);
    bench.send("a", &["big"]);
    bench.replace_keeper();
    bench.send("b", &["big"]);
    let first = names(&bench.plan_afresh());
    assert_eq!(only(&first, "Fence"), ["Fence a-0".into(), format!("Fence {}", bench.warm()[0])]);
    assert_eq!(only(&first, "Open"), [""; 0]);
}

#[test]
fn a_node_that_cannot_be_fenced_counts_as_open_and_stops_others_only_for_a_while() {
    let mut bench = Bench::with_nodes(2);
    bench.send("locked", &["small"]);
    bench.replace_keeper();
    bench.fault = Some(("Fence locked", refused()));
    bench.send("a", &["small"]);
    bench.request("b", &["small"]);
    assert_eq!(bench.states(&["a", "b"]), "queued, queued");
    (0..30).for_each(|_| drop(bench.wait(1)));
    assert_eq!(bench.states(&["a", "b"]), "in-use, queued");
}

#[test]
fn no_gate_opens_until_a_new_pools_workloads_are_listed() {
    let mut bench = Bench::with_nodes(1);
    bench.cluster.edit_catalog(|catalog| catalog.put_pool(pool("new", &json!({}), &json!({}))));
    bench.request("a", &["small"]);
    assert_eq!(bench.states(&["a"]), "queued");
    for kind in Kind::ALL {
        bench.keeper.index.mark_listed(kind, |_| true);
    }
    bench.settle();
    assert_eq!(bench.states(&["a"]), "in-use");
}

/// Who holds the one warm node, after a paused keeper sends a claim for `ann` that was overtaken by one for `bob`.
fn holder_after_a_stale_claim(lapse: Option<Lapse>) -> String {
    let mut bench = Bench::with_labels(&json!({}), &json!({"small": {"minReady": 1}}));
    let warm = bench.warm().remove(0);
    bench.keeper = Keeper::elect(&bench.cluster, "paused", lapse);
    bench.settle();
    bench.send("anns", &["small"]);
    let mut claim = bench.plan_afresh().into_iter().find(|flight| flight.describe().starts_with("Claim")).unwrap();
    bench.replace_keeper();
    bench.cluster.delete("anns-0");
    bench.send_as("ci", "bob", "bobs", &["small"], &Ask::default());
    bench.settle();
    claim.complete(&mut bench.cluster);
    bench.node(&warm).holder().unwrap().into()
}

#[test]
fn only_its_precondition_keeps_a_stale_claim_from_giving_a_node_a_second_holder() {
    assert_eq!(holder_after_a_stale_claim(None), "bob");
    assert_eq!(holder_after_a_stale_claim(Some(Lapse::NoPreconditions)), "ann");
}

/// The states of two requests under a limit of one, when the first's gate opens late, after an urgent one has arrived.
fn states_after_a_late_write(lapse: Option<Lapse>) -> String {
    let mut bench = Bench::with_nodes(1);
    bench.keeper = Keeper::elect(&bench.cluster, "second", lapse);
    bench.settle();
    bench.send("first", &["small"]);
    let mut late = bench.plan_afresh().remove(0);
    bench.keeper.answer(late.receipt.as_ref().unwrap(), timeout(), bench.cluster.now);
    bench.send_as("ci", "bob", "urgent", &["small"], &Ask { priority: 9, ..Ask::default() });
    let next = bench.plan_afresh();
    late.complete(&mut bench.cluster);
    bench.land(next);
    bench.settle();
    bench.states(&["first", "urgent"])
}

#[test]
fn taking_a_timeout_for_a_refusal_would_break_a_limit() {
    assert_eq!(states_after_a_late_write(None), "in-use, queued");
    assert_eq!(states_after_a_late_write(Some(Lapse::TrustsTimeouts)), "in-use, in-use");
}
