//! Taking a guarantee back. The cases P1 to P14 restate those of Kueue's preemption tests.

use nodepool::{Span, api::Reclaim, ask::Ask, keys};
use serde_json::json;

use super::bench::{Bench, names, only, refused};

const THREE_EACH: [(&str, u32); 3] = [("a", 3), ("b", 3), ("c", 3)];

fn preemptible() -> Ask {
    Ask { preemptible: true, ..Ask::default() }
}

/// A pool that reclaims on the default terms, where `running`, the newest first, have run for long enough.
fn busy(cpus: u32, guarantees: &[(&str, u32)], running: &[&str], asked: &str) -> Bench {
    let sizes: Vec<_> = running.iter().chain([&asked]).map(|it| it.split([':', '@', '#']).nth(1).unwrap()).collect();
    let mut bench = Bench::fair(cpus, &sizes, guarantees);
    bench.edit_pool(|pool| pool.spec.reclaim = Some(Reclaim::default()));
    for request in running.iter().rev() {
        bench.send_written(request, &preemptible());
        bench.settle();
        assert_eq!(bench.states(&[request]), "in-use");
    }
    bench.pass(300);
    bench.send_written(asked, &preemptible());
    bench.settle();
    bench
}

/// What is ended for `asked`, which starts if anything is.
fn victims(cpus: u32, guarantees: &[(&str, u32)], running: &str, asked: &str) -> String {
    let running: Vec<_> = running.split(' ').collect();
    let mut bench = busy(cpus, guarantees, &running, asked);
    for _ in 0..4 {
        bench.wait(120);
    }
    let gone: Vec<_> = running.into_iter().filter(|request| bench.states(&[request]) == "gone").collect();
    assert_eq!(bench.states(&[asked]), if gone.is_empty() { "queued" } else { "in-use" });
    gone.join(" ")
}

#[test]
fn p1_to_p12_end_what_the_rules_say() {
    let (a, b) = ("a:1#1 a:1#2 a:1#3", "b:1#1 b:1#2 b:1#3");
    for (case, running, asked, ended) in [
        ("P1", format!("{a} {b} b:1#4 b:1#5 c:1"), "c:1#new", "b:1#1"),
        ("P2", "a:3 a:1 b:2 b:3".into(), "c:3", "a:3"),
        ("P4", "b:9".into(), "a:2", "b:9"),
        ("P5", format!("{a} {b} c:1#1 c:1#2 c:1#3"), "c:1#new", ""),
        ("P6", format!("{a} {b} b:1#4 b:1#5"), "a:2", ""),
        ("P7", "a:2 b:7".into(), "a:5", ""),
        ("P9", "b:3#1 b:3#2 c:3".into(), "a:4", ""),
        ("P10", "a:3.5 b:2.5 c:2.5".into(), "b:2", ""),
        ("P11", format!("{a} {b} b:1#4 b:1#5 c:1"), "a:1#new", ""),
        ("P12", "b:2 b:2.5 c:2 c:2.5".into(), "a:3.5", ""),
    ] {
        assert_eq!(victims(9, &THREE_EACH, &running, asked), ended, "{case}");
    }
}

#[test]
fn p13_the_lowest_priority_goes_before_the_newest() {
    assert_eq!(victims(12, &[("a", 6), ("b", 6)], "b:6@1 b:3 a:3", "a:3#new"), "b:3");
}

#[test]
fn p14_a_borrower_ends_nobody() {
    assert_eq!(victims(300, &[("a", 150), ("b", 150)], "a:250 c:50", "a:50"), "");
}

/// `b` has all three CPUs, and `a` is owed one.
fn owed() -> Bench {
    busy(3, &[("a", 1)], &["b:1#new", "b:1#mid", "b:1#old"], "a:1")
}

fn noticed(bench: &Bench) -> Vec<String> {
    bench.cluster.ids(|node| node.reclaimed.is_some())
}

#[test]
fn the_claimant_waits_and_is_marked_before_the_victim_gets_its_notice_and_then_its_end() {
    let mut bench = owed();
    assert_eq!(only(&bench.wait(119), "Notice"), [""; 0]);
    bench.pass(1);
    let mark = bench.plan_afresh();
    assert_eq!(names(&mark).iter().filter(|name| !name.starts_with('S')).collect::<Vec<_>>(), ["Wait a:1-0"]);
    bench.land(mark);
    assert_eq!(bench.reason("a:1-0"), "pool \"ci\" has no room for 1 cpu (limit 3), and is reclaiming some");
    assert_eq!(only(&bench.settle(), "Notice"), ["Notice b:1#new-0"]);
    let notice = bench.node("b:1#new-0").reclaimed.clone().unwrap();
    assert_eq!((notice.at, notice.tenant.as_str()), (Span(30).after(bench.cluster.now), "a"));
    bench.replace_keeper();
    assert_eq!(only(&bench.wait(29), "Reclaimed"), [""; 0]);
    assert_eq!(only(&bench.wait(1), "Reclaimed"), ["Reclaimed b:1#new-0"]);
    assert_eq!(bench.states(&["a:1", "b:1#mid", "b:1#old"]), "in-use, in-use, in-use");
}

#[test]
fn nothing_is_ended_unless_the_pool_reclaims_and_the_node_is_preemptible_and_old_enough() {
    let mut off = owed();
    off.edit_pool(|pool| pool.spec.reclaim = None);
    let mut firm = owed();
    for id in ["b:1#new-0", "b:1#mid-0", "b:1#old-0"] {
        firm.cluster.annotate(id, keys::PREEMPTIBLE, json!(null));
    }
    let mut young = owed();
    young.edit_pool(|pool| pool.spec.reclaim.as_mut().unwrap().min_runtime = Some(Span::hours(1)));
    for bench in [&mut off, &mut firm, &mut young] {
        bench.wait(600);
        assert_eq!(noticed(bench), [""; 0]);
        assert_eq!(bench.reason("a:1-0"), "pool \"ci\" has no room for 1 cpu (limit 3)");
    }
    young.wait(3000);
    assert_eq!(noticed(&young).len(), 1);
}

#[test]
fn a_notice_is_taken_back_when_the_node_is_held_or_the_room_is_not_needed() {
    let mut bench = owed();
    bench.wait(120);
    bench.cluster.annotate("b:1#new-0", keys::HOLD, r#"{"reason": "debugging"}"#);
    bench.wait(30);
    assert_eq!((noticed(&bench), bench.states(&["b:1#new"])), (vec!["b:1#mid-0".into()], "hold".into()));
    bench.pass(30);
    bench.release("a:1");
    assert_eq!((noticed(&bench), bench.states(&["b:1#mid"])), (vec![], "in-use".into()));

    let mut bench = owed();
    bench.wait(120);
    bench.release("b:1#old");
    assert_eq!((noticed(&bench), bench.states(&["a:1", "b:1#new"])), (vec![], "in-use, in-use".into()));
}

#[test]
fn a_victim_that_is_slow_to_go_costs_no_second_one() {
    let mut bench = owed();
    bench.cluster.pinned.insert("b:1#new-0".into());
    for seconds in [120, 30, 20, 30, 30] {
        bench.wait(seconds);
        assert_eq!(noticed(&bench), ["b:1#new-0"]);
    }
    bench.wait(10);
    assert_eq!(bench.states(&["a:1", "b:1#mid"]), "in-use, in-use");
}

#[test]
fn freed_room_is_the_claimants_alone_in_every_resource() {
    let mut bench = busy(4, &[], &["b:2#new", "b:2#old"], "a:4");
    bench.edit_pool(|pool| pool.spec.limits.set("nodes", nodepool::Quantity::whole(2)));
    bench.add_tenant("a", &json!({"guarantee": {"cpu": 4, "nodes": 1}}));
    bench.edit_pool(|pool| pool.spec.labels[0].resources.requests.set("cpu", nodepool::Quantity::ZERO));
    bench.cluster.pinned.insert("b:2#old-0".into());
    bench.wait(120);
    bench.wait(30);
    for late in ["c:2#1", "c:2#2"] {
        bench.send_written(late, &preemptible());
    }
    bench.wait(20);
    assert_eq!(bench.states(&["b:2#new", "b:2#old", "c:2#1"]), "gone, deleting, queued");
    bench.wait(70);
    assert_eq!(bench.states(&["a:4", "c:2#1", "c:2#2"]), "in-use, in-use, queued");
}

#[test]
fn a_request_is_ended_whole_or_not_at_all() {
    for is_held in [false, true] {
        let mut bench = busy(3, &[("a", 1)], &[], "a:1");
        bench.release("a:1");
        bench.send_as("ci", "b", "three", &["1"; 3], &preemptible());
        bench.wait(1);
        if is_held {
            bench.cluster.annotate("three-2", keys::HOLD, r#"{"reason": "debugging"}"#);
        }
        bench.send_written("a:1#again", &Ask::default());
        bench.wait(300);
        bench.fault = Some(("Reclaimed three-1", refused()));
        bench.cluster.pinned.insert("three-0".into());
        bench.wait(30);
        bench.fault = None;
        bench.wait(1);
        let after = if is_held { "in-use in-use hold, queued" } else { "deleting, in-use" };
        assert_eq!(bench.states(&["three", "a:1#again"]), after);
    }
}

#[test]
fn warm_nodes_go_before_any_victim() {
    let spec = json!({"sharing": "Fair", "limits": {"cpu": 4}, "reclaim": {"after": "0", "minRuntime": "0"}});
    let mut bench = Bench::with_labels(&spec, &json!({"scratch": {"minReady": 1}}));
    bench.add_tenant("a", &json!({"guarantee": {"cpu": 2}}));
    for request in ["b:small#old", "b:small#mid", "b:small#new", "a:big"] {
        bench.send_written(request, &preemptible());
        bench.settle();
    }
    bench.wait(30);
    assert_eq!(bench.states(&["a:big", "b:small#new", "b:small#mid"]), "in-use, gone, in-use");
    assert_eq!(bench.warm(), [""; 0]);
}
