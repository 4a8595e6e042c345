//! A large installation. `cargo test --release --test offline keeper::scale -- --nocapture` shows what a plan costs.

use std::time::Instant;

use nodepool::{Span, ask::Ask, keeper, node::Node};
use serde_json::json;

use super::bench::Bench;
use crate::simulation::settings::pool;

const POOLS: u32 = 100;
const USERS: u32 = 200;

/// Full pools with ten waiting for each hundred that run, under a quota per user and one for all.
fn installation(running: u32) -> Bench {
    let unused = json!({"big": null, "scratch": null, "isolated": null, "vm": null, "k8s": null});
    let spec = json!({"limits": {"nodes": running / POOLS}});
    let mut bench = Bench::unsettled((0..POOLS).map(|number| pool(&format!("p{number}"), &spec, &unused)).collect());
    bench.add_quota("each", &json!({"perUser": true, "limits": {"nodes": 1000}}));
    bench.add_quota("all", &json!({"limits": {"cpu": 1_000_000}}));
    bench.send_as("p0", "ann", "sample", &["small"], &Ask::default());
    let gated = bench.node("sample-0").clone();
    bench.settle();
    let open = bench.node("sample-0").clone();
    bench.release("sample");
    for number in 0..running + running / 10 {
        let (id, namespace) = (format!("n{number}"), format!("p{}", number % POOLS));
        let sample = if number < running { &open } else { &gated }.clone();
        let mut node = Node { uid: id.clone(), pool_uid: Some(format!("{namespace}-uid")), id, namespace, ..sample };
        node.ticket.as_mut().unwrap().key.clone_from(&node.id);
        node.user.as_mut().unwrap().username = format!("user{}", number / 7 % USERS);
        node.access = node.access.is_some().then(|| node.wanted_access());
        bench.keeper.index.put(node, None, bench.cluster.now);
    }
    bench
}

#[test]
fn ten_thousand_nodes_with_a_thousand_waiting_need_one_write_for_each_who_waits() {
    for running in [1000, 10_000] {
        let mut bench = installation(running);
        let writes = bench.plan().into_iter().filter(|flight| matches!(flight.action, keeper::Action::Write(..)));
        let (waits, others): (Vec<_>, Vec<_>) = writes.partition(|flight| flight.describe().starts_with("Wait"));
        assert_eq!((waits.len(), others.len()), (running as usize / 10, 0));

        for flight in waits {
            let keeper::Action::Write(entry, keeper::Step::Wait(waiting)) = flight.action else { unreachable!() };
            let node = Node { waiting: waiting.map(Box::new), version: "next".into(), ..entry.node.clone() };
            bench.keeper.index.put(node, None, bench.cluster.now);
            bench.keeper.answer(&flight.receipt.unwrap(), keeper::Outcome::Done, bench.cluster.now);
        }
        bench.cluster.now = Span(60).after(bench.cluster.now);
        let timed = |_| {
            let start = Instant::now();
            assert!(!bench.plan().iter().any(|flight| matches!(flight.action, keeper::Action::Write(..))));
            start.elapsed()
        };
        println!("{running} nodes: {:?} a plan", (0..5).map(timed).min().unwrap());
    }
}
