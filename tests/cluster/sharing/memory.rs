//! Nothing that a user writes decides a replica's memory, and no stranger takes a pool's room.

use nodepool::{json::Json, keys};
use serde_json::{Value, json};

use super::replica::Replica;
use crate::harness::{Actor, IMAGE, Lab, eventually, pod_label, unique, wait_for};

/// A pod that no scheduler takes.
fn pod(name: &str) -> Value {
    let spec = json!({"schedulerName": "nobody", "containers": [{"name": "app", "image": IMAGE}]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
}

/// Makes pods with 240 KB of tags each.
fn create_large_pods(actor: &Actor, count: usize, labels: &Value) {
    let tags: Value = (0..24_000).map(|number| (format!("{number:04x}"), "")).collect();
    let mut pod = pod("");
    pod["metadata"] =
        json!({"generateName": "large-", "labels": labels, "annotations": {keys::TAGS: tags.to_string()}});
    actor.kubectl("create --validate=false -f -").stdin(pod.to_string().repeat(count)).ok();
}

/// The review that the API server would send for a pod of this user's. The pool must have room.
fn review(user: &Actor, name: &str) -> Value {
    let pod = user.create(&pod(name)).arg("--dry-run=server").json();
    let groups: Value = serde_json::from_str(pod.annotation(keys::GROUPS).unwrap()).unwrap();
    json!({
        "uid": name, "operation": "CREATE", "resource": {"resource": "pods"}, "name": name,
        "namespace": pod["metadata"]["namespace"], "userInfo": {"username": user.name, "groups": groups}, "object": pod,
    })
}

#[test]
fn large_pods_that_pose_as_a_sandboxs_cost_a_replica_nothing() {
    let (lab, name) = (Lab::shared(), unique("foreign"));
    let _namespace = lab.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
    let admin = lab.admin().in_namespace(&name);
    admin.kubectl("create rolebinding stranger --clusterrole=edit --user=stranger").ok();
    let stranger = lab.user("stranger", &[]).in_namespace(&name);
    eventually("pods can be made", || stranger.create(&pod("p")).arg("--dry-run=server").outcome().succeeded());
    create_large_pods(&stranger, 50, &json!({keys::SANDBOX: "any"}));
    // Their tags would take 130 MiB.
    let peak = Replica::start(&lab).peak();
    assert!(peak < 100, "{peak} MiB");
}

#[test]
fn reviews_that_the_api_server_never_sent_take_no_room() {
    let lab = Lab::shared();
    let pool = lab.pool_beside(&[], json!({"limits": {"nodes": 1}}));
    let (alice, replica) = (pool.user("alice"), Replica::start(&lab));
    let [forged, real] = ["forged", "real"].map(|name| review(&alice, name));
    assert_eq!([replica.validate(&forged), replica.validate(&real)], ["", ""]);
    alice.create(&pod("real")).ok();
    eventually("what exists takes room", || replica.validate(&forged).contains("no room for 1 node: 1 of 1 in use"));
}

#[test]
fn a_broken_watch_goes_on_with_no_new_list() {
    let lab = Lab::shared();
    let pool = lab.pool_beside(&[], json!({"limits": {"nodes": 1}}));
    let (alice, mut replica) = (pool.user("alice"), Replica::start(&lab));
    let mut second = review(&alice, "second");
    second["dryRun"] = true.into();
    replica.cut_connections();
    alice.create(&pod("first")).ok();
    replica.process.await_output("watch failed");
    eventually("it sees the pod", || replica.validate(&second).contains("1 of 1 in use"));
    pool.edit(&json!({"limits": {"nodes": 2}}));
    eventually("it sees the limit", || replica.validate(&second).is_empty());
    // Pods are listed again whenever another test's pool adopts some.
    assert_eq!(replica.process.stderr().matches("listed source=Pools").count(), 1);
}

#[test]
fn a_full_queue_refuses_its_holder_and_nobody_else() {
    let lab = Lab::shared();
    let pool = lab.pool_beside(&[], json!({"limits": {"nodes": 1}, "maxQueued": 2, "labels": [pod_label("small")]}));
    let (alice, bob) = (pool.user("alice"), pool.user("bob"));
    alice.create(&pod("running")).ok();
    eventually("its gate is open", || alice.get("pod running").unwrap().annotation(keys::STARTED).is_some());
    let queued = [(); 2].map(|()| alice.request("small --no-wait"));
    let waits = |id: &String| alice.node(id).is_some_and(|node| node["message"].text().contains("in the queue"));
    eventually("both wait", || queued.iter().all(waits));
    alice.nodepool("request small --no-wait").fails("has 2 waiting in the queue");
    bob.request("small --no-wait");
    alice.nodepool(format!("release {}", queued[0])).ok();
    eventually("there is a place again", || alice.nodepool("request small --no-wait").outcome().succeeded());
}

#[test]
fn large_tags_and_one_group_of_thousands_survive_a_hand_over() {
    let lab = Lab::shared();
    let mut label = pod_label("small");
    (label["minReady"], label["dynamicLabels"]) = (1.into(), json!({"job": "{request.requestor_data[job]}"}));
    let pool = lab.pool_beside(&[], json!({"labels": [label]}));
    let groups: Vec<_> = (0..6000).map(|number| format!("{}-{number:04}", pool.name)).collect();
    let spec =
        json!({"pools": [pool.name], "users": [{"kind": "Group", "name": groups[5999]}], "limits": {"nodes": 1}});
    let _quota = lab.apply(
        &json!({"apiVersion": keys::API_VERSION, "kind": "PoolQuota", "metadata": {"name": pool.name}, "spec": spec}),
    );
    let (alice, bob) = (groups.iter().fold(pool.user("alice"), |user, group| user.in_group(group)), pool.user("bob"));
    let warm = wait_for("a warm node", || bob.nodes().into_iter().find(|node| node["state"] == "ready"));

    let (note, request) = ("n".repeat(7000), "r".repeat(2000));
    let id = alice.request(format!("small --tag job=lint --tag note={note} --request-id {request}"));
    let (node, pod) = (bob.node(&id).unwrap(), bob.get(format!("pod {id}")).unwrap());
    assert_eq!((&node["id"], &node["request"]), (&warm["id"], &json!(request)));
    assert_eq!((&node["tags"], pod.label("job")), (&json!({"job": "lint", "note": note}), Some("lint")));
    assert!(pod.annotation(keys::GROUPS).unwrap().len() <= 8192);
    alice.nodepool("request small --no-queue").fails(&format!("quota {:?} has no room for 1 node", pool.name));

    let guests: Vec<_> = (0..40).map(|number| format!("--for guest-{number}")).collect();
    alice.nodepool(format!("hold {id} --reason debugging {}", guests.join(" "))).ok();
    let may_enter = format!("auth can-i create pods/{id} --subresource=exec -n {}", pool.namespace);
    eventually("the last guest is let in", || lab.user("guest-39", &[]).kubectl(&may_enter).outcome().succeeded());
}

#[test]
fn a_pool_with_large_pods_can_be_deleted() {
    let lab = Lab::shared();
    let pool = lab.pool_beside(&[], json!({}));
    create_large_pods(&pool.user("alice"), 20, &json!({}));
    lab.admin().kubectl(format!("delete pools.nodepool.dev {} --timeout=2m", pool.name)).ok();
    assert_eq!(pool.cluster_admin().kubectl("get pods -o name").ok().lines().count(), 20);
    lab.admin().kubectl(format!("delete namespace {} --wait=false", pool.namespace)).ok();
}
