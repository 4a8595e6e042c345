//! The order of a pool with `sharing: Fair`. The cases A1 to A8 restate those of Kueue's scheduler.

use nodepool::{ask::Ask, policy::Tenant};
use rand::{Rng, SeedableRng, rngs::SmallRng};
use serde_json::{Value, json};

use super::bench::Bench;
use crate::simulation::load::{Load, Work};

impl Bench {
    /// A fair pool of `cpus`, with a label named after each of `sizes`, and users who are guaranteed some.
    pub fn fair(cpus: u32, sizes: &[&str], guarantees: &[(&str, u32)]) -> Self {
        let label = |size: &&str| json!({"pod": {"image": "shell"}, "resources": {"requests": {"cpu": size}}});
        let labels: Value = sizes.iter().map(|size| (*size, label(size))).collect();
        let mut bench = Self::with_labels(&json!({"sharing": "Fair", "limits": {"cpu": cpus}}), &labels);
        for (user, cpus) in guarantees {
            bench.add_tenant(user, &json!({"guarantee": {"cpu": cpus}}));
        }
        bench
    }

    /// A quota for the one user of its name.
    pub fn add_tenant(&mut self, user: &str, terms: &Value) {
        let mut spec = json!({"users": [{"kind": "User", "name": user}]});
        json_patch::merge(&mut spec, terms);
        self.add_quota(user, &spec);
    }

    /// Sends the request `USER:LABEL` or `USER:LABEL@PRIORITY`, which may end in `#ANYTHING` to tell it from another.
    pub fn send_written(&mut self, written: &str, ask: &Ask) {
        let (user, rest) = written.split('#').next().unwrap().split_once(':').unwrap();
        let (label, priority) = rest.split_once('@').unwrap_or((rest, "0"));
        self.send_as("ci", user, written, &[label], &Ask { priority: priority.parse().unwrap(), ..ask.clone() });
    }

    /// Sends these before the keeper sees any, and returns those that it lets in.
    fn admits<'a>(&mut self, requests: &[&'a str]) -> Vec<&'a str> {
        for request in requests {
            self.send_written(request, &Ask::default());
        }
        self.settle();
        self.running(requests)
    }

    fn running<'a>(&self, requests: &[&'a str]) -> Vec<&'a str> {
        requests.iter().copied().filter(|request| self.states(&[request]) == "in-use").collect()
    }
}

#[test]
fn a1_the_tenant_that_has_borrowed_least_goes_first() {
    let mut bench = Bench::fair(110, &["50", "55", "1", "5"], &[("a", 50), ("b", 50)]);
    assert_eq!(bench.admits(&["a:50", "b:55"]).len(), 2);
    assert_eq!(bench.admits(&["b:1", "a:5"]), ["a:5"]);
}

#[test]
fn a2_between_equals_the_older_goes_first() {
    assert_eq!(Bench::fair(10, &["10"], &[]).admits(&["c:10", "b:10"]), ["c:10"]);
}

#[test]
fn a3_the_order_is_worked_out_again_after_each_admission() {
    assert_eq!(Bench::fair(8, &["4"], &[]).admits(&["a:4#1", "a:4#2", "b:4#1", "b:4#2"]), ["a:4#1", "b:4#1"]);
}

#[test]
fn a4_a_weight_of_zero_goes_last() {
    let mut bench = Bench::fair(8, &["8"], &[]);
    bench.add_tenant("z", &json!({"weight": 0}));
    assert_eq!(bench.admits(&["z:8", "a:8"]), ["a:8"]);
    bench.release("a:8");
    assert_eq!(bench.states(&["z:8"]), "in-use");
}

#[test]
fn a6_the_share_is_taken_before_the_request_is_added() {
    let mut bench = Bench::fair(100, &["10", "50", "75"], &[]);
    bench.admits(&["b:10"]);
    assert_eq!(bench.admits(&["b:50", "c:75"]), ["c:75"]);
}

#[test]
fn a7_priority_counts_only_within_a_tenant() {
    assert_eq!(Bench::fair(10, &["10"], &[]).admits(&["b:10@99", "c:10@101"]), ["b:10@99"]);
    assert_eq!(Bench::fair(10, &["10"], &[]).admits(&["b:10@1", "b:10@2"]), ["b:10@2"]);
}

#[test]
fn a8_idle_room_is_lent_up_to_the_tenants_cap() {
    for (user, admitted) in [("a", 10), ("b", 21)] {
        let mut bench = Bench::fair(21, &["1"], &[("b", 12)]);
        bench.add_tenant("a", &json!({"guarantee": {"cpu": 9}, "limits": {"cpu": 10}}));
        let requests: Vec<_> = (0..25).map(|nth| format!("{user}:1#{nth}")).collect();
        assert_eq!(bench.admits(&requests.iter().map(String::as_str).collect::<Vec<_>>()).len(), admitted);
    }
}

#[test]
fn a_request_within_its_guarantee_passes_older_borrowers_and_holds_its_line() {
    let mut bench = Bench::fair(4, &["1", "2"], &[("a", 2)]);
    bench.admits(&["b:1#1", "b:1#2", "b:2"]);
    assert_eq!(bench.admits(&["c:1", "a:2"]), [""; 0]);
    bench.release("b:1#1");
    assert_eq!(bench.states(&["c:1", "a:2"]), "queued, queued");
    bench.release("b:1#2");
    assert_eq!(bench.states(&["c:1", "a:2"]), "queued, in-use");
}

#[test]
fn borrowed_room_is_divided_by_weight() {
    let mut bench = Bench::fair(8, &["1"], &[]);
    bench.add_tenant("b", &json!({"weight": 3}));
    let requests: Vec<_> =
        ["a", "b"].iter().flat_map(|user| (0..8).map(move |nth| format!("{user}:1#{nth}"))).collect();
    let admitted = bench.admits(&requests.iter().map(String::as_str).collect::<Vec<_>>());
    assert_eq!(admitted.iter().filter(|request| request.starts_with('b')).count(), 6, "{admitted:?}");
}

#[test]
fn tenants_take_turns_in_a_pool_of_one_and_are_told_their_real_places() {
    let mut bench = Bench::fair(1, &["1"], &[]);
    let requests = ["a:1#1", "a:1#2", "a:1#3", "b:1#1", "b:1#2"];
    bench.admits(&requests);
    let place = |request: &str| bench.node(&format!("{request}-0")).waiting.as_ref().unwrap().place;
    assert_eq!(["b:1#1", "a:1#2", "b:1#2", "a:1#3"].map(place), [1, 2, 3, 4]);
    for next in ["a:1#1", "b:1#1", "a:1#2", "b:1#2", "a:1#3"] {
        assert_eq!(bench.running(&requests), [next]);
        bench.pass(1);
        bench.release(next);
    }
}

#[test]
fn one_that_a_cap_holds_delays_nobody_else_and_costs_its_team_nothing() {
    let mut bench = Bench::fair(3, &["1"], &[]);
    bench.add_quota("team", &json!({"users": [{"kind": "Group", "name": "team"}]}));
    bench.add_quota("cap", &json!({"perUser": true, "users": [{"kind": "User", "name": "a"}], "limits": {"cpu": 1}}));
    let admitted = bench.admits(&["a:1#1", "a:1#2", "a:1#3", "b:1", "cy:1#1", "cy:1#2"]);
    assert_eq!(admitted, ["a:1#1", "b:1", "cy:1#1"]);
}

#[test]
fn a_high_priority_in_a_fair_pool_passes_no_other_pool_under_a_quota() {
    let pool = |name, sharing| crate::simulation::settings::pool(name, &json!({"sharing": sharing}), &json!({}));
    let mut bench = Bench::unsettled(vec![pool("ci", "Fair"), pool("other", "Priority")]);
    bench.add_quota("all", &json!({"limits": {"nodes": 1}}));
    bench.settle();
    bench.send_as("other", "b", "older", &["small"], &Ask::default());
    assert_eq!(bench.admits(&["a:small@100"]), [""; 0]);
    assert_eq!(bench.states(&["older"]), "in-use");
}

#[test]
fn of_several_quotas_one_with_terms_is_the_tenant_and_then_the_first() {
    let mut bench = Bench::fair(9, &["1"], &[]);
    bench.admits(&["ann:1"]);
    let mut tenant_after = |quota: &str, terms: Value| {
        let mut spec = json!({"users": [{"kind": "Group", "name": "team"}]});
        json_patch::merge(&mut spec, &terms);
        bench.add_quota(quota, &spec);
        let catalog = &bench.cluster.catalog;
        Tenant::of(catalog, &catalog.pool("ci").unwrap().pool, bench.node("ann:1-0")).name().to_owned()
    };
    assert_eq!(tenant_after("all", json!({"users": null})), "ann");
    assert_eq!(tenant_after("each", json!({"perUser": true})), "ann");
    assert_eq!(tenant_after("elsewhere", json!({"pools": ["other"], "weight": 2})), "ann");
    assert_eq!(tenant_after("m", json!({})), "m");
    assert_eq!(tenant_after("k", json!({})), "k");
    assert_eq!(tenant_after("x", json!({"guarantee": {"cpu": 1}})), "x");
}

#[test]
fn a_delegates_request_is_under_its_tenants_cap_and_guarantee_warm_or_cold() {
    let spec = json!({"sharing": "Fair", "limits": {"cpu": 2}});
    let mut bench = Bench::with_labels(&spec, &json!({"small": {"minReady": 1}}));
    bench.add_tenant("a", &json!({"guarantee": {"cpu": 1}, "limits": {"cpu": 1}}));
    let for_a = Ask { tenant: Some("a".into()), preemptible: true, ..Ask::default() };
    let warm = bench.warm().remove(0);
    bench.send_written("runner:small#own", &Ask::default());
    bench.send_written("runner:small#1", &for_a);
    bench.send_written("runner:small#2", &for_a);
    bench.settle();
    let served = bench.node(&warm);
    assert_eq!((served.ticket.as_ref().unwrap().id.as_str(), served.tenant()), ("runner:small#1", Some("a")));
    assert!(served.preemptible && served.asked_at.is_some());
    assert_eq!(bench.reason("runner:small#2-0"), "quota \"a\" has no room for 1 cpu (limit 1)");
    assert_eq!(bench.states(&["runner:small#own"]), "in-use");
}

#[test]
fn nodes_that_name_different_tenants_are_not_one_request() {
    let mut bench = Bench::fair(9, &["1"], &[]);
    bench.add_tenant("capped", &json!({"limits": {"cpu": 0}}));
    for (index, tenant) in [(0, "free"), (1, "capped")] {
        let ask = Ask { request_id: "r".into(), index, size: 2, tenant: Some(tenant.into()), ..Ask::default() };
        bench.cluster.ask("ci", "1", "runner", tenant, &ask);
    }
    bench.settle();
    assert_eq!(bench.states(&["r"]), "queued queued");
}

/// The median wait of three tenants who each send a job every two minutes, after a fourth has sent 400.
fn median_wait_beside_a_flood(sharing: &str) -> u32 {
    let mut rng = SmallRng::seed_from_u64(1);
    let mut seconds = || 24 * rng.random_range(1..20);
    let mut load = Load::new(Bench::new(&json!({"sharing": sharing, "limits": {"nodes": 20}})));
    for _ in 0..400 {
        load.send(Work { priority: 100, ..Work::of("flood", seconds()) });
    }
    let is_other = |work: &Work| work.user != "flood";
    for step in 0.. {
        if step < 150 && step % 4 == 3 {
            load.send(Work::of(["a", "b", "c"][step / 4 % 3], seconds()));
        } else if step >= 150 && !load.waiting().any(|job| is_other(&job.work)) {
            break;
        }
        load.run_for(10);
    }
    let mut waits: Vec<_> = load.jobs.iter().filter(|job| is_other(&job.work)).map(|job| job.wait().unwrap()).collect();
    waits.sort_unstable();
    waits[waits.len() / 2]
}

#[test]
fn a_flood_costs_the_others_under_a_hundredth_of_the_wait_that_priority_gives() {
    let [fair, by_priority] = ["Fair", "Priority"].map(median_wait_beside_a_flood);
    println!("the others' median wait: {fair} s with Fair, {by_priority} s with Priority");
    assert!(fair * 100 < by_priority, "{fair} s and {by_priority} s");
}
