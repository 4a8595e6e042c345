//! Runs the real `plan`, `Ledger`, `Index` and patches against a model cluster, through seeded histories of late
//! watches, failed and timed-out writes, crashed and paused keepers, edited limits and careless clients.
//!
//! `NODEPOOL_SEEDS=FROM..TO` runs other histories than the first 10,000.

mod checks;
pub mod cluster;
pub mod executor;
mod history;
pub mod settings;

use std::ops::Range;

use checks::Breach;
use executor::Lapse;
use history::History;

const HISTORIES: u64 = 10_000;

fn seeds() -> Range<u64> {
    let Ok(range) = std::env::var("NODEPOOL_SEEDS") else { return 0..HISTORIES };
    let (from, to) = range.split_once("..").expect("NODEPOOL_SEEDS is FROM..TO");
    from.parse().unwrap()..to.parse().unwrap()
}

fn check(seed: u64) {
    if let Err(breach) = History::new(seed, None).run() {
        let mut again = History::new(seed, None);
        again.trace = Some(vec![format!("{:?}", again.settings[0])]);
        assert!(again.run().is_err(), "history {seed} cannot be repeated: {breach}");
        panic!("{}\nhistory {seed}: {breach}", again.trace.unwrap().join("\n"));
    }
}

#[test]
fn every_promise_holds_in_every_history() {
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        for first in 0..threads {
            scope.spawn(move || seeds().skip(first).step_by(threads).for_each(check));
        }
    });
}

#[track_caller]
fn assert_caught(lapse: Lapse, expected: fn(&Breach) -> bool) {
    let caught =
        (0..HISTORIES).any(|seed| History::new(seed, Some(lapse)).run().is_err_and(|breach| expected(&breach)));
    assert!(caught, "no history shows the harm of {lapse:?}");
}

fn is_over_limit(breach: &Breach) -> bool {
    matches!(breach, Breach::OverLimit(..))
}

#[test]
fn without_preconditions_a_node_gets_two_holders() {
    assert_caught(Lapse::NoPreconditions, |breach| matches!(breach, Breach::TwoHolders(_)));
}

#[test]
fn without_the_fence_an_old_keeper_breaks_a_limit() {
    assert_caught(Lapse::NoFence, is_over_limit);
}

#[test]
fn without_the_ledger_a_late_watch_breaks_a_limit() {
    assert_caught(Lapse::NoLedger, is_over_limit);
}

#[test]
fn taking_a_timeout_for_a_refusal_breaks_a_limit() {
    assert_caught(Lapse::TrustsTimeouts, is_over_limit);
}

#[test]
fn without_a_fresh_list_a_new_keeper_breaks_a_limit() {
    assert_caught(Lapse::NoFreshList, is_over_limit);
}
