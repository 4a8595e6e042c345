use nodepool::{json::Json, keys, kinds::sandbox::furniture::POD_SECURITY_LABEL};
use serde_json::json;

use super::{await_reason, await_status, node, nodes, plain_pod};
use crate::harness::{IMAGE, Lab, eventually, pod_label, unique};

#[test]
fn a_namespace_is_adopted_only_when_offered_and_is_given_back_as_it_was() {
    let lab = Lab::shared();
    let (admin, name) = (lab.admin(), unique("adopted"));
    let metadata = json!({"name": name, "labels": {POD_SECURITY_LABEL: "baseline"}});
    let _namespace = lab.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
    let namespace = || admin.get(format!("namespace {name}")).unwrap();
    let labels = json!([{"name": "root", "pod": {"image": IMAGE, "privileged": true}}]);
    let pool = lab.unready_pool(&name, json!({"labels": labels}));
    let alice = pool.user("alice");

    let refusal = await_status(&pool, "a refusal", |status| !status.conditions.is_empty()).conditions.remove(0);
    assert_eq!((refusal.status.as_str(), refusal.reason.as_str()), ("False", "NamespaceUnavailable"));
    assert!(refusal.message.contains(&format!("kubectl label namespace {name} {}=true", keys::ADOPT)), "{refusal:?}");
    assert_eq!((namespace().label(keys::POOL), namespace().label(POD_SECURITY_LABEL)), (None, Some("baseline")));
    alice.kubectl("get pods").fails("forbidden");

    admin.kubectl(format!("label namespace {name} {}=true", keys::ADOPT)).ok();
    pool.await_ready();
    assert_eq!(namespace().label(POD_SECURITY_LABEL), Some("privileged"));
    alice.request("root");

    admin.kubectl(format!("delete pools.nodepool.dev {name}")).ok();
    let returned = namespace();
    assert_eq!((returned.label(keys::POOL), returned.label(POD_SECURITY_LABEL)), (None, Some("baseline")));
    assert!(returned["metadata"]["deletionTimestamp"].is_null() && nodes(&pool).is_empty());
    alice.kubectl("get pods").fails("forbidden");
}

#[test]
fn deleting_a_pool_ends_its_nodes_and_lets_users_own_pods_run() {
    let lab = Lab::shared();
    let labels = json!([pod_label("small"), {"name": "scratch", "namespace": {}}]);
    let pool = lab.pool(json!({"limits": {"nodes": 2}, "whenFull": "Queue", "labels": labels}));
    let (admin, alice) = (lab.admin(), pool.user("alice"));
    let ids = alice.request("small scratch");
    let sandbox = node(&pool, ids.lines().last().unwrap()).unwrap().work_namespace();
    alice.request("small --no-wait");
    alice.create(&plain_pod("own")).ok();
    assert!(await_reason(&pool, "own").contains("no room for 1 node"));

    admin.kubectl(format!("delete pools.nodepool.dev {}", pool.name)).ok();
    let left: Vec<_> = nodes(&pool).into_iter().map(|node| (node.id, node.gated)).collect();
    assert_eq!(left, [("own".to_owned(), false)]);
    assert!(admin.get(format!("namespace {sandbox}")).is_none());
    admin.kubectl(format!("delete namespace {} --wait=false", pool.namespace)).ok();
}

#[test]
fn a_pool_makes_its_namespace_again_and_takes_it_along_in_the_end() {
    let lab = Lab::shared();
    let pool = lab.pool(json!({"labels": [pod_label("small")]}));
    let (admin, namespace) = (lab.admin(), format!("namespace {}", pool.namespace));
    let uid = || admin.get(&namespace).map(|namespace| namespace["metadata"]["uid"].clone());
    let first = uid();
    admin.kubectl(format!("delete {namespace} --wait=false")).ok();
    eventually("a new namespace", || uid().is_some_and(|uid| Some(uid) != first));
    eventually("its users are bound", || pool.user("alice").kubectl("get pods").outcome().succeeded());
    pool.await_ready();
    pool.user("alice").request("small");

    admin.kubectl(format!("delete pools.nodepool.dev {}", pool.name)).ok();
    assert!(admin.get(&namespace).is_none_or(|namespace| !namespace["metadata"]["deletionTimestamp"].is_null()));
}
