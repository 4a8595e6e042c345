use nodepool::ask::Ask;
use serde_json::{Value, json};

use super::bench::Bench;
use crate::simulation::settings::pool;

fn two_pools(quota: &Value) -> Bench {
    let spec = json!({"limits": {"nodes": 3}});
    let mut bench = Bench::unsettled(["ci", "gpu"].map(|name| pool(name, &spec, &json!({}))).into());
    bench.add_quota("q", quota);
    bench.settle();
    bench
}

/// Sends requests of one node, each as pool, user and name, and gives their states.
fn serve(bench: &mut Bench, requests: &[[&str; 3]]) -> String {
    for [pool, user, request] in requests {
        bench.send_as(pool, user, request, &["small"], &Ask::default());
    }
    bench.settle();
    bench.states(&requests.iter().map(|request| request[2]).collect::<Vec<_>>())
}

#[test]
fn a_quota_counts_across_pools() {
    let mut bench = two_pools(&json!({"limits": {"nodes": 2}}));
    let states = serve(&mut bench, &[["ci", "ann", "a"], ["gpu", "bob", "b"], ["gpu", "cy", "c"]]);
    assert_eq!(states, "in-use, in-use, queued");
    assert_eq!(bench.reason("c-0"), "quota \"q\" has no room for 1 node (limit 2)");
}

#[test]
fn a_quota_covers_only_its_pools_and_users() {
    let team = json!([{"kind": "Group", "name": "team"}]);
    let mut bench = two_pools(&json!({"pools": ["ci"], "users": team, "limits": {"nodes": 1}}));
    let requests = [["ci", "ann", "a"], ["ci", "bob", "b"], ["gpu", "bob", "c"], ["ci", "cy", "d"]];
    assert_eq!(serve(&mut bench, &requests), "in-use, queued, in-use, in-use");
}

#[test]
fn a_user_at_their_own_limit_holds_up_nobody_else() {
    let mut bench = two_pools(&json!({"perUser": true, "limits": {"nodes": 1}}));
    let states = serve(&mut bench, &[["ci", "ann", "a"], ["gpu", "ann", "b"], ["gpu", "bob", "c"]]);
    assert_eq!(states, "in-use, queued, in-use");
    assert_eq!(bench.reason("b-0"), "quota \"q\" of \"ann\" has no room for 1 node (limit 1)");
    bench.wait(1);
    assert_eq!(bench.cluster.catalog.quotas["q"].status.nodes, Some(2), "the status sums over users");
}

#[test]
fn a_warm_node_is_handed_over_only_within_the_holders_quota() {
    let mut bench = Bench::with_labels(&json!({}), &json!({"small": {"minReady": 2}}));
    bench.add_quota("q", &json!({"perUser": true, "limits": {"nodes": 1}}));
    let warm = bench.warm();
    let states = serve(&mut bench, &[["ci", "ann", "a"], ["ci", "ann", "b"], ["ci", "bob", "c"]]);
    assert_eq!(states, "in-use, queued, in-use");
    let mut holders: Vec<_> = warm.iter().map(|id| bench.node(id).holder()).collect();
    holders.sort_unstable();
    assert_eq!(holders, [Some("ann"), Some("bob")]);
}

#[test]
fn no_pool_stocks_up_in_room_that_another_pools_request_will_need() {
    let ci = pool("ci", &json!({"limits": {"nodes": 1}}), &json!({}));
    let mut bench = Bench::unsettled(vec![ci, pool("gpu", &json!({}), &json!({"small": {"minReady": 1}}))]);
    bench.add_quota("q", &json!({"limits": {"nodes": 2}}));
    bench.settle();
    assert_eq!(serve(&mut bench, &[["ci", "ann", "a"], ["ci", "ann", "b"]]), "in-use, queued");
    assert_eq!(bench.warm(), [""; 0]);
}
