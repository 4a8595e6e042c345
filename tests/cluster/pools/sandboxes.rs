use nodepool::{
    json::Json,
    keys,
    kinds::sandbox::furniture::NAME as ENVELOPE,
    node::{Node, State},
};
use serde_json::{Value, json};

use super::{await_gone, await_state, await_status, node, plain_pod};
use crate::harness::{Actor, IMAGE, Lab, TestPool, eventually, unique, wait_for};

pub fn scratch_pool(lab: &Lab, namespace: &Value) -> TestPool {
    let resources = json!({"requests": {"cpu": "200m", "memory": "128Mi"}});
    let isolated = json!({"name": "isolated", "pod": {"image": IMAGE, "ownNamespace": true}});
    lab.pool(json!({"labels": [{"name": "scratch", "resources": resources, "namespace": namespace}, isolated]}))
}

/// A new sandbox, and its holder working inside it.
pub fn enter(pool: &TestPool, label: &str) -> (Node, Actor) {
    let sandbox = node(pool, &pool.user("alice").request(label)).unwrap();
    let holder = pool.user("alice").in_namespace(&sandbox.work_namespace());
    (sandbox, holder)
}

fn await_no_namespace(lab: &Lab, sandbox: &Node) {
    eventually("the namespace is gone", || {
        lab.admin().get(format!("namespace {}", sandbox.work_namespace())).is_none()
    });
}

fn with_cpu(name: &str, cpu: &str) -> Value {
    let mut pod = plain_pod(name);
    pod["spec"]["containers"][0]["resources"] = json!({"requests": {"cpu": cpu}});
    pod
}

#[test]
fn a_namespace_is_usable_at_once_within_its_envelope_and_charged_once() {
    let lab = Lab::shared();
    let pool = scratch_pool(&lab, &json!({}));
    let (sandbox, alice) = enter(&pool, "scratch");
    let pod = alice.create(&with_cpu("first", "150m")).json();
    assert!(pod["spec"]["schedulingGates"].is_null(), "it is not gated again");
    alice.create(&with_cpu("second", "150m")).fails("exceeded quota");
    alice.kubectl("create configmap settings").ok();
    alice.kubectl(format!("create deployment web --image={IMAGE} --replicas=0")).ok();

    let admin = lab.admin().in_namespace(&sandbox.work_namespace());
    let furniture = format!("quota/{ENVELOPE} limitrange/{ENVELOPE} netpol/{ENVELOPE} sa/{}", keys::SANDBOX_ACCOUNT);
    let furniture = admin.kubectl(format!("get {furniture} -o json")).items();
    assert_eq!(furniture[0]["spec"]["hard"]["requests.cpu"], "200m");
    assert_eq!(furniture[2]["spec"]["policyTypes"], json!(["Ingress"]));

    // Once the status shows a later node, it would show the pod too.
    pool.user("bob").request("scratch");
    await_status(&pool, "two envelopes and no more", |status| {
        status.used.to_string() == "cpu=400m,memory=256Mi,nodes=2"
    });
    pool.user("bob").in_namespace(&sandbox.work_namespace()).kubectl("get pods").fails("forbidden");

    pool.user("alice").kubectl(format!("delete nodesandbox {}", sandbox.id)).ok();
    assert!(lab.admin().get(format!("namespace {}", sandbox.work_namespace())).is_none());
}

#[test]
fn the_holder_cannot_loosen_a_namespace() {
    let lab = Lab::shared();
    let pool = scratch_pool(&lab, &json!({}));
    let (sandbox, alice) = enter(&pool, "scratch");
    for kind in ["resourcequota", "limitrange"] {
        alice.kubectl(format!("delete {kind} {ENVELOPE}")).fails("cannot delete");
    }
    alice.kubectl(format!("delete networkpolicy {ENVELOPE}")).fails("are reserved for what belongs to a node");
    let open = json!({"podSelector": {}, "ingress": [{}]});
    let open = json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "open"}, "spec": open});
    alice.create(&open).fails("could let other nodes in");
    alice.kubectl(format!("label namespace {} {}-", sandbox.work_namespace(), keys::POOL)).fails("forbidden");
    alice.kubectl("create rolebinding more --clusterrole=admin --user=anyone").fails("not currently held");
    let mut privileged = plain_pod("root");
    privileged["spec"]["containers"][0]["securityContext"] = json!({"privileged": true});
    alice.create(&privileged).fails("securityContext.privileged");
    let patch = json!({"metadata": {"annotations": {keys::EXTRA_CHARGE: "{}"}}}).to_string();
    pool.user("alice")
        .kubectl(format!("patch nodesandbox {} --type=merge -p", sandbox.id))
        .arg(patch)
        .fails("reserved");
}

#[test]
fn an_isolated_pod_can_be_entered_but_not_joined_and_its_loss_fails_the_node() {
    let lab = Lab::shared();
    let pool = scratch_pool(&lab, &json!({}));
    let (sandbox, alice) = enter(&pool, "isolated");
    if Lab::has_containers() {
        assert_eq!(alice.kubectl(format!("exec {} -- echo in", sandbox.id)).ok(), "in");
    }
    alice.create(&plain_pod("another")).fails("cannot create");
    assert!(sandbox.address.is_some() && sandbox.host.is_some(), "{sandbox:?}");
    await_status(&pool, "one node", |status| status.nodes == Some(1));

    lab.admin().kubectl(format!("delete pod {} -n {} --wait=false", sandbox.id, sandbox.work_namespace())).ok();
    assert_eq!(await_state(&pool, &sandbox.id, State::Failed).failure_message(), Some("its pod was deleted"));
}

#[test]
fn pull_secrets_are_copied_in_and_a_missing_one_is_named() {
    let lab = Lab::shared();
    let pool = scratch_pool(&lab, &json!({"imagePullSecrets": [{"name": "registry"}]}));
    pool.user("alice").nodepool("request scratch").fails("there is no pull secret \"registry\"");

    let credentials = "--docker-server=registry.invalid --docker-username=ci --docker-password=made-up";
    let original =
        pool.cluster_admin().kubectl(format!("create secret docker-registry registry {credentials} -o json")).json();
    let (_, alice) = enter(&pool, "scratch");
    assert_eq!(alice.get("secret registry").unwrap()["data"], original["data"]);
    assert_eq!(alice.create(&plain_pod("app")).json()["spec"]["imagePullSecrets"], json!([{"name": "registry"}]));
}

#[test]
fn nothing_leaks_when_a_finalizer_or_a_namespace_is_removed_by_hand_and_look_alikes_stay() {
    let lab = Lab::shared();
    let pool = scratch_pool(&lab, &json!({}));
    let admin = pool.cluster_admin();
    let ((stripped, _), (homeless, _)) = (enter(&pool, "scratch"), enter(&pool, "scratch"));
    let zuuls = json!({
        keys::NODE_ID: "0000000042", keys::NODE_LABEL: "scratch", keys::POOL_NAME: pool.name, keys::PROVIDER_NAME: pool.name,
    });
    let original = admin.get(format!("namespace {}", stripped.work_namespace())).unwrap()["metadata"].take();
    let look_alikes = [
        json!({"name": format!("{}-0000000042", pool.name), "labels": zuuls}),
        json!({"name": unique("restored"), "labels": original["labels"], "annotations": original["annotations"]}),
    ];
    let _applied = look_alikes
        .each_ref()
        .map(|metadata| lab.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})));

    let strip = json!({"metadata": {"finalizers": null}}).to_string();
    admin.kubectl(format!("patch nodesandbox {} --type=merge -p", stripped.id)).arg(strip).ok();
    admin.kubectl(format!("delete nodesandbox {}", stripped.id)).ok();
    admin.kubectl(format!("delete namespace {} --wait=false", homeless.work_namespace())).ok();

    let failed = await_state(&pool, &homeless.id, State::Failed);
    assert_eq!(failed.failure_message().unwrap(), format!("its namespace {} was deleted", homeless.work_namespace()));
    pool.edit(&json!({"lease": {"keepFailed": "1s"}}));
    await_gone(&pool, &homeless.id);
    await_no_namespace(&lab, &stripped);
    await_no_namespace(&lab, &homeless);
    for look_alike in look_alikes {
        let namespace = admin.get(format!("namespace {}", look_alike["name"].text())).unwrap();
        assert_eq!(namespace["status"]["phase"], "Active");
    }
}

#[test]
fn a_stuck_namespace_is_shown_with_its_cause_and_blocks_nothing_else() {
    let lab = Lab::shared();
    let pool = scratch_pool(&lab, &json!({}));
    let (sandbox, alice) = enter(&pool, "scratch");
    let metadata = json!({"name": "stubborn", "finalizers": ["example.com/never"]});
    alice.create(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})).ok();
    pool.user("alice").kubectl(format!("delete nodesandbox {} --wait=false", sandbox.id)).ok();

    let shown =
        || Some(node(&pool, &sandbox.id)?.sandbox?.status.message).filter(|text| text.contains("example.com/never"));
    let message = wait_for("the cause", shown);
    assert!(
        message.starts_with(&format!("the namespace {} is still terminating", sandbox.work_namespace())),
        "{message}"
    );
    pool.user("bob").request("scratch");

    let unstick = json!({"metadata": {"finalizers": null}}).to_string();
    lab.admin()
        .kubectl(format!("patch configmap stubborn -n {} --type=merge -p", sandbox.work_namespace()))
        .arg(unstick)
        .ok();
    await_gone(&pool, &sandbox.id);
}
