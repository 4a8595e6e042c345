//! Every node ends, and nobody stalls the queue.

use nodepool::{json::Json, keys};
use serde_json::{Value, json};

use crate::harness::{Actor, IMAGE, Lab, TestPool, eventually, pod_label, wait_for};

const TEN_YEARS: u32 = 315_360_000;

/// A pod that ignores SIGTERM.
fn stubborn_pod(metadata: &Value, grace: u32) -> Value {
    let container = json!({"name": "main", "image": IMAGE, "command": ["sleep", "3600"]});
    let spec = json!({"containers": [container], "terminationGracePeriodSeconds": grace});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
}

/// With no neighbours, whose sidecars would only add to the time.
fn pool_of(lab: &Lab, nodes: u32) -> TestPool {
    let labels = [pod_label("small"), json!({"name": "scratch", "namespace": {}})];
    lab.pool_beside(&[], json!({"limits": {"nodes": nodes}, "labels": labels}))
}

fn await_state(user: &Actor, id: &str, state: &str) {
    eventually(&format!("{id} is {state}"), || user.node(id).is_some_and(|node| node["state"] == state));
}

fn await_message(user: &Actor, id: &str, words: &str) {
    eventually(words, || user.node(id).is_some_and(|node| node["message"].text().contains(words)));
}

/// A namespace node in which a pod and a ConfigMap have finalizers, and its namespace.
fn pinned_namespace(holder: &Actor, flags: &str) -> (String, String) {
    let id = holder.request(format!("scratch {flags}"));
    let namespace = holder.node(&id).unwrap()["namespace"].text().to_owned();
    let (inside, metadata) =
        (holder.clone().in_namespace(&namespace), json!({"name": "pinned", "finalizers": ["example.com/keep"]}));
    let pod = inside.create(&stubborn_pod(&metadata, TEN_YEARS)).json();
    assert_eq!(pod["spec"]["terminationGracePeriodSeconds"], 60);
    inside.create(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})).ok();
    (id, namespace)
}

/// A leased pod with a finalizer, which asks for a grace period of ten years.
fn pinned_pod(holder: &Actor, ttl: &str) -> &'static str {
    let (labels, annotations) = (json!({keys::LABEL: "small"}), json!({keys::TTL: ttl}));
    let metadata =
        json!({"name": "pinned", "labels": labels, "annotations": annotations, "finalizers": ["example.com/keep"]});
    let pod = holder.create(&stubborn_pod(&metadata, TEN_YEARS)).json();
    assert_eq!(pod["spec"]["terminationGracePeriodSeconds"], 60);
    await_state(holder, "pinned", "in-use");
    "pinned"
}

#[test]
fn release_force_ends_a_pod_whatever_its_grace_period_and_finalizers() {
    let lab = Lab::shared();
    let pool = pool_of(&lab, 1);
    let alice = pool.user("alice");
    let id = pinned_pod(&alice, "1h");
    alice.kubectl(format!("annotate pod {id} {}=now", keys::FORCED)).fails("admins");
    assert_eq!(pool.pool_admin().nodepool(format!("release --force {id}")).ok(), "pinned released");
    assert_eq!(alice.get(format!("pod {id}")), None);
}

#[test]
fn release_force_empties_a_namespace_whatever_its_finalizers() {
    let lab = Lab::shared();
    let pool = pool_of(&lab, 1);
    let (alice, admin) = (pool.user("alice"), pool.pool_admin());
    let (id, namespace) = pinned_namespace(&alice, "");
    let next = pool.user("bob").request("small --no-wait");
    alice.nodepool(format!("release {id}")).ok();
    assert_eq!(admin.nodepool(format!("release --force {id}")).ok(), format!("{id} released"));
    await_state(&admin, &next, "in-use");
    eventually("the namespace goes", || lab.admin().get(format!("namespace {namespace}")).is_none());
}

#[test]
#[ignore = "waits out the 90 s that a node may take to end"]
fn nodes_end_by_themselves_and_what_cannot_go_is_shown_and_not_counted() {
    let lab = Lab::shared();
    let pool = pool_of(&lab, 2);
    let (alice, bob) = (pool.user("alice"), pool.user("bob"));
    let (sandbox, namespace) = pinned_namespace(&alice, "--ttl 15s");
    let metadata = json!({"name": "balancer", "finalizers": ["service.kubernetes.io/load-balancer-cleanup"]});
    let service =
        json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"ports": [{"port": 80}]}});
    alice.clone().in_namespace(&namespace).create(&service).ok();
    let pod = pinned_pod(&alice, "5s");
    await_message(&bob, pod, "it has the finalizer example.com/keep");

    bob.request("small --count 2 --timeout 150s");
    eventually("the pod goes", || alice.get(format!("pod {pod}")).is_none());
    await_message(&bob, &sandbox, "load-balancer-cleanup");
    await_message(&bob, &sandbox, "it counts against no limit");
    let report = lab.admin().nodepool(format!("doctor --pool {}", pool.name)).outcome().stdout;
    assert!(
        report.contains(&format!("the node {sandbox} of pool {:?} is stuck: the namespace", pool.name)),
        "{report}"
    );

    let unpin =
        format!(r#"-n {namespace} patch service balancer --type=merge -p '{{"metadata":{{"finalizers":null}}}}'"#);
    lab.admin().kubectl(unpin).ok();
    eventually("the sandbox goes", || bob.node(&sandbox).is_none());
}

#[test]
fn a_request_that_waits_for_a_pod_with_no_lease_holds_up_nobody() {
    let lab = Lab::shared();
    let pool = pool_of(&lab, 2);
    let (alice, bob) = (pool.user("alice"), pool.user("bob"));
    alice.create(&stubborn_pod(&json!({"name": "forever"}), 1)).ok();
    let whole = alice.request("small --count 2 --no-wait");
    let told = wait_for("it is told why", || {
        whole.lines().find_map(|id| alice.node(id)?["message"].some_text().map(str::to_owned))
    });
    assert!(told.ends_with("waits for workloads with no end: forever"), "{told}");
    bob.request("small --no-queue");
}

#[test]
fn a_warm_node_is_not_handed_over_once_its_secret_has_changed() {
    let lab = Lab::shared();
    let pool = lab.pool_beside(&[], json!({}));
    let admin = pool.cluster_admin();
    let store = |value: &str| {
        let entries = json!({".dockerconfigjson": json!({"auths": {}, "value": value}).to_string()});
        let (metadata, sort) = (json!({"name": "login"}), "kubernetes.io/dockerconfigjson");
        let secret =
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": sort, "stringData": entries});
        admin.apply(&secret).json()["data"].take()
    };
    store("old");
    let variable =
        json!({"name": "LOGIN", "valueFrom": {"secretKeyRef": {"name": "login", "key": ".dockerconfigjson"}}});
    pool.edit(&json!({"labels": [
        {"name": "reads", "minReady": 1, "pod": {"image": IMAGE, "env": [variable]}},
        {"name": "copies", "minReady": 1, "namespace": {"imagePullSecrets": [{"name": "login"}]}},
    ]}));
    let alice = pool.user("alice");
    let await_warm = |label: &str| {
        let is_warm = |node: &Value| node["label"] == label && node["state"] == "ready";
        wait_for("a warm node", || alice.nodes().into_iter().find(is_warm))["id"].text().to_owned()
    };
    let old = ["reads", "copies"].map(await_warm);

    let new = store("new");
    let served = ["reads", "copies"].map(|label| alice.request(label));
    assert!(served.iter().all(|id| !old.contains(id)), "{served:?} were warm before the change");
    let namespace = alice.node(&served[1]).unwrap()["namespace"].text().to_owned();
    assert_eq!(alice.get(format!("-n {namespace} secret login")).unwrap()["data"], new);
    let fresh = await_warm("reads");
    assert_eq!(alice.request("reads"), fresh, "one that started since is handed over");
}

mod guests {
    use serde_json::json;

    use crate::harness::{Lab, eventually};

    #[needs(guests)]
    #[test]
    #[ignore = "boots a guest; run by `make test-guests`"]
    fn release_force_ends_a_vm_whatever_its_finalizers() {
        let lab = Lab::shared();
        let label = json!({"name": "guest", "vm": {"image": "localhost/guest:lab"}});
        let pool = lab.pool_beside(&[], json!({"labels": [label]}));
        let (alice, admin) = (pool.user("alice"), pool.pool_admin());
        let id = alice.request("guest");
        let pin = json!([{"op": "add", "path": "/metadata/finalizers/-", "value": "example.com/keep"}]);
        alice.kubectl(format!("patch virtualmachine {id} --type=json -p")).arg(pin.to_string()).ok();
        assert_eq!(admin.nodepool(format!("release --force {id}")).ok(), format!("{id} released"));
        assert_eq!(admin.kubectl("get pods -o name").ok(), "");
        eventually("the VM goes", || alice.get(format!("virtualmachine {id}")).is_none());
    }
}
