//! Runs the real `plan`, `Ledger`, `Index` and patches against a model cluster, through seeded histories of late
//! watches, failed and timed-out writes, crashed and paused keepers, refused provisioning, edited limits, and careless
//! and selfish clients.
//!
//! `NODEPOOL_SEEDS=FROM..TO` runs other histories than the first 2,000.

mod checks;
pub mod cluster;
pub mod executor;
pub mod grants;
mod history;
pub mod load;
mod people;
mod selfish;
pub mod settings;
mod tenants;

use std::ops::Range;

use checks::Breach;
use executor::Lapse;
use history::History;

const HISTORIES: u64 = 2000;

fn seeds(usual: u64) -> Range<u64> {
    let Ok(range) = std::env::var("NODEPOOL_SEEDS") else { return 0..usual };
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
            scope.spawn(move || seeds(HISTORIES).skip(first).step_by(threads).for_each(check));
        }
    });
}

#[test]
#[ignore = "for comparing two commits: a change that is to alter no decision must leave the digest as it is"]
fn print_a_digest_of_every_step() {
    let digest = seeds(HISTORIES).fold(String::new(), |digest, seed| {
        let mut history = History::new(seed, None);
        history.trace = Some(vec![digest]);
        assert!(history.run().is_ok(), "history {seed}");
        let objects = history.cluster.objects.values().map(|object| object.value.to_string());
        nodepool::names::digest(&history.trace.unwrap().into_iter().chain(objects).collect::<String>())
    });
    println!("digest of the histories {:?}: {digest}", seeds(HISTORIES));
}

#[track_caller]
fn assert_gives_out_too_much(lapse: Lapse) {
    let is_harm = |breach: &_| matches!(breach, Breach::OverLimit(..) | Breach::TwoHolders(_) | Breach::ServedTwice(_));
    let harm = |seed| Some((seed, History::new(seed, Some(lapse)).run().err().filter(is_harm)?));
    let (seed, breach) = (0..5 * HISTORIES).find_map(harm).expect("a history that shows the harm");
    println!("{lapse:?}, history {seed}: {breach}");
}

#[test]
fn without_preconditions_a_late_write_gives_out_too_much() {
    assert_gives_out_too_much(Lapse::NoPreconditions);
}

#[test]
fn without_the_fence_an_old_keeper_gives_out_too_much() {
    assert_gives_out_too_much(Lapse::NoFence);
}

#[test]
fn without_the_ledger_a_late_watch_gives_out_too_much() {
    assert_gives_out_too_much(Lapse::NoLedger);
}
