use nodepool::node::State;
use serde_json::json;

use super::{await_gone, await_state, events, node, plain_pod};
use crate::harness::{Lab, TestPool, eventually, pod_label};

/// Ends a running pod without deleting it, as its deadline or an eviction would.
pub fn kill(pool: &TestPool, id: &str) {
    let (subresource, patch) = if Lab::has_containers() {
        ("", json!({"spec": {"activeDeadlineSeconds": 1}}))
    } else {
        ("--subresource=status", json!({"status": {"phase": "Failed", "reason": "DeadlineExceeded"}}))
    };
    pool.cluster_admin().kubectl(format!("patch pod {id} {subresource} -p")).arg(patch.to_string()).ok();
}

#[test]
fn a_lease_ends_its_node_with_its_grant_and_spares_a_users_own_pod() {
    let lab = Lab::shared();
    let pool = lab.pool(json!({"lease": {"default": "2s"}, "labels": [pod_label("small")]}));
    let alice = pool.user("alice");
    alice.create(&plain_pod("own")).ok();
    await_state(&pool, "own", State::InUse);
    let id = alice.request("small --no-wait");
    await_gone(&pool, &id);
    eventually("an event", || events(&alice, &id).contains("Released: its lease ended"));
    eventually("its name is open to her no more", || !alice.may_enter(&id));
    assert!(alice.may_enter("own"));
    assert_eq!(node(&pool, "own").unwrap().state(), State::InUse);
}

#[test]
fn the_ordinary_course_costs_no_role_event_or_heartbeat_of_a_nodes_own() {
    let lab = Lab::shared();
    let pool = lab.pool_beside(&[], json!({"labels": [pod_label("small")]}));
    let (alice, admin) = (pool.user("alice"), pool.cluster_admin());
    // The first to be ready tells that the label works.
    let [first, second] = [(); 2].map(|()| alice.request("small"));
    eventually("an event", || events(&alice, &first).contains("Ready: "));
    let ours = admin.kubectl("get events --field-selector source=nodepool -o json").items();
    assert_eq!((ours.len(), admin.kubectl("get roles -o json").items().len()), (1, 1), "{ours:?}");
    assert!(alice.may_enter(&first) && alice.may_enter(&second) && !pool.user("bob").may_enter(&second));
    assert_eq!(node(&pool, &second).unwrap().heartbeat, None);
}

#[test]
fn a_dead_node_shows_why_frees_its_room_and_is_reaped() {
    let lab = Lab::shared();
    let pool = lab.pool(json!({"limits": {"nodes": 1}, "labels": [pod_label("small")]}));
    let alice = pool.user("alice");
    let id = alice.request("small");
    kill(&pool, &id);
    eventually("its story", || ["Admitted: ", "Ready: ", "Failed: "].iter().all(|it| events(&alice, &id).contains(it)));
    assert_eq!(alice.node(&id).unwrap()["state"], "failed");
    alice.request("small");
    let dead = node(&pool, &id).unwrap();
    assert!(dead.failure.is_some() && !dead.is_charged(), "{dead:?}");

    pool.edit(&json!({"lease": {"keepFailed": "1s"}}));
    await_gone(&pool, &id);
}
