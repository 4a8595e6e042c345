use nodepool::{json::Json, keys, node::State};
use serde_json::json;

use crate::harness::{Lab, eventually, pod_label};
use crate::pools::{await_reason, await_state, node};

#[needs(containers)]
#[test]
fn the_next_keeper_fences_the_queue_and_serves_it() {
    let lab = Lab::exclusive();
    let pool = lab.pool(json!({"limits": {"nodes": 1}, "labels": [pod_label("small")]}));
    let (alice, system) = (pool.user("alice"), lab.admin().in_namespace("nodepool-system"));
    let running = alice.request("small");
    let waiting = alice.request("small --no-wait");
    await_reason(&pool, &waiting);

    let keeper = || system.get("lease nodepool-keeper").unwrap()["spec"]["holderIdentity"].text().to_owned();
    let old = keeper();
    system.kubectl(format!("delete pod {}", old.split_once('_').unwrap().0)).ok();
    eventually("a new keeper has fenced the gated pod", || {
        let (new, pod) = (keeper(), alice.get(format!("pod {waiting}")).unwrap());
        !new.is_empty() && new != old && pod.annotation(keys::EPOCH).is_some_and(|epoch| epoch.contains(&new))
    });
    assert!(node(&pool, &waiting).unwrap().gated);
    alice.kubectl(format!("delete pod {running} --wait=false")).ok();
    await_state(&pool, &waiting, State::InUse);
    system.kubectl("rollout status deployment/nodepool-webhook").ok();
}
