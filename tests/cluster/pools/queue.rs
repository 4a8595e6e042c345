use nodepool::{keys, node::State};
use serde_json::json;

use super::{await_reason, await_state, await_status, events, node};
use crate::harness::{Lab, eventually, pod_label, unique};

#[test]
fn the_queue_is_served_by_priority_then_age_and_the_status_follows() {
    let lab = Lab::shared();
    let defaults = json!({"requests": {"cpu": "10m"}});
    let pool = lab.pool(json!({"limits": {"nodes": 1}, "defaults": defaults, "labels": [pod_label("small")]}));
    let alice = pool.user("alice");
    let mut running = alice.request("small");
    let [older, newer, urgent] =
        [0, 0, 5].map(|priority| alice.request(format!("small --no-wait --priority {priority}")));
    let status = await_status(&pool, "three wait", |status| status.queued == Some(3));
    // Two sidecars are charged too, and the LimitRange's default for all three containers.
    let used = "cpu=12m,ephemeral-storage=3Mi,memory=2Mi,nodes=1";
    assert_eq!((status.used.to_string(), status.nodes), (used.into(), Some(1)));

    for next in [urgent, older, newer] {
        assert!(node(&pool, &next).unwrap().gated);
        alice.kubectl(format!("delete pod {running} --wait=false")).ok();
        running = await_state(&pool, &next, State::InUse).id;
    }
    eventually("events", || ["Queued: ", "Admitted: "].iter().all(|step| events(&alice, &running).contains(step)));
    alice.kubectl(format!("delete pod {running} --wait=false")).ok();
    await_status(&pool, "nothing is in use", |status| status.used.is_empty() && status.queued == Some(0));
}

#[test]
fn a_quota_per_user_spans_pools_and_holds_up_nobody_else() {
    let lab = Lab::shared();
    let [first, second] = ["one", "two"].map(|label| lab.pool(json!({"labels": [pod_label(label)]})));
    let name = unique("quota");
    let quota = |limit: u32| {
        let spec = json!({"pools": [first.name, second.name], "perUser": true, "limits": {"nodes": limit}});
        json!({"apiVersion": keys::API_VERSION, "kind": "PoolQuota", "metadata": {"name": name}, "spec": spec})
    };
    let _quota = lab.apply(&quota(1));
    let counts = |nodes: u32| lab.admin().get(format!("poolquota {name}")).unwrap()["status"]["nodes"] == nodes;
    eventually("the keeper knows the quota", || counts(0));
    let (alice, bob) = (first.user("alice").in_group(&second.name), second.user("bob"));

    alice.request("one");
    let waiting = alice.request(format!("two --pool {} --no-wait", second.name));
    let reason = await_reason(&second, &waiting);
    assert_eq!(reason, format!("quota {name:?} of {:?} has no room for 1 node (limit 1)", alice.name));
    bob.request("two");
    eventually("the quota's status", || counts(2));

    lab.admin().apply(&quota(2)).ok();
    await_state(&second, &waiting, State::InUse);
}
