//! A large installation. `cargo test --release --test offline keeper::scale -- --nocapture` shows what a plan costs.

use std::time::{Duration, Instant};

use nodepool::{Span, ask::Ask, keeper, node::Node};
use serde_json::json;

use super::bench::Bench;
use crate::simulation::settings::pool;

const USERS: u32 = 200;
const TENANTS: u32 = 100;

/// Full pools with ten waiting for each hundred that run, under a quota per user, one for all and one for each tenant.
fn installation(running: u32, pools: u32, sharing: &str) -> Bench {
    let unused = json!({"big": null, "scratch": null, "isolated": null, "vm": null, "k8s": null});
    let spec = json!({"limits": {"nodes": running / pools, "cpu": running}, "sharing": sharing});
    let mut bench = Bench::unsettled((0..pools).map(|number| pool(&format!("p{number}"), &spec, &unused)).collect());
    bench.add_quota("each", &json!({"perUser": true, "limits": {"nodes": 1000}}));
    bench.add_quota("all", &json!({"limits": {"cpu": 1_000_000}}));
    for tenant in 0..TENANTS {
        let users = [tenant, tenant + TENANTS].map(|user| json!({"kind": "User", "name": format!("user{user}")}));
        let guarantee = json!({"nodes": running / pools / TENANTS, "cpu": running / TENANTS});
        bench.add_quota(&format!("team{tenant}"), &json!({"users": users, "guarantee": guarantee}));
    }
    bench.send_as("p0", "ann", "sample", &["small"], &Ask::default());
    let gated = bench.node("sample-0").clone();
    bench.settle();
    let open = bench.node("sample-0").clone();
    bench.release("sample");
    for number in 0..running + running / 10 {
        let (id, namespace) = (format!("n{number}"), format!("p{}", number % pools));
        let sample = if number < running { &open } else { &gated }.clone();
        let mut node = Node { uid: id.clone(), pool_uid: Some(format!("{namespace}-uid")), id, namespace, ..sample };
        node.ticket.as_mut().unwrap().key.clone_from(&node.id);
        node.user.as_mut().unwrap().username = format!("user{}", number / 7 % USERS);
        node.access = node.access.is_some().then(|| node.wanted_access());
        bench.keeper.index.put(node, None, bench.cluster.now);
    }
    bench
}

/// Checks the first plan's writes, and returns what a later plan takes.
fn time_a_plan(running: u32, pools: u32, sharing: &str) -> Duration {
    let mut bench = installation(running, pools, sharing);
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
    (0..if cfg!(debug_assertions) { 2 } else { 30 }).map(timed).min().unwrap()
}

#[test]
fn ten_thousand_nodes_with_a_thousand_waiting_need_one_write_for_each_who_waits() {
    for (running, pools) in [(1000, 10), (10_000, 10), (10_000, 1)] {
        let [by_priority, fair] = ["Priority", "Fair"].map(|sharing| time_a_plan(running, pools, sharing));
        let ratio = fair.div_duration_f64(by_priority);
        println!("{running} nodes in {pools} pools: {by_priority:.1?} a plan, and {fair:.1?} if fair ({ratio:.2})");
    }
}
