//! CI runners that make their own pods.

use nodepool::{json::Json, keys};
use serde_json::{Value, json};

use crate::harness::{Actor, IMAGE, Lab, eventually, pod_label, unique};
use crate::operating::doctor::{assert_found, findings_of};

fn pod(name: &str) -> Value {
    let container = json!({"name": "main", "image": IMAGE, "command": ["sh", "-c", "echo started; sleep 3600"]});
    let spec = json!({"containers": [container], "terminationGracePeriodSeconds": 1});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
}

fn await_open_gate(user: &Actor, name: &str) {
    eventually("its gate opens", || user.get(format!("pod {name}")).unwrap()["spec"]["schedulingGates"].is_blank());
}

#[track_caller]
fn assert_shut(user: &Actor, pod: &str) {
    user.kubectl(format!("logs {pod} -c main")).fails("cannot get resource \"pods/log\"");
    user.kubectl(format!("exec {pod} -c main -- true")).fails("resource \"pods/exec\"");
}

/// No sidecars, which would only cost time.
#[test]
fn a_user_enters_the_pods_that_they_made_and_no_later_pod_of_those_names() {
    let lab = Lab::shared();
    let pool = lab.pool_beside(&[], json!({"limits": {"nodes": 3}, "labels": [pod_label("small")]}));
    let (alice, bob, admin) = (pool.user("alice"), pool.user("bob"), pool.cluster_admin());
    let mut leased = pod("leased");
    leased["metadata"]["labels"] = json!({"nodepool.dev/label": "small"});
    leased["metadata"]["annotations"] = json!({"nodepool.dev/credentials": "true"});
    for pod in [pod("kept"), pod("plain"), leased] {
        await_open_gate(&alice, alice.create(&pod).json()["metadata"]["name"].text());
    }
    bob.create(&pod("late")).fails("pods \"late\" is forbidden: exceeded quota");
    alice.kubectl("wait --for=condition=Ready --timeout=3m pod/plain pod/leased").ok();
    for name in ["plain", "leased"] {
        alice.kubectl(format!("get pod {name} --subresource=status")).ok();
        if Lab::has_containers() {
            eventually("its log", || alice.kubectl(format!("logs {name}")).outcome().stdout == "started\n");
            assert_eq!(alice.kubectl(format!("exec {name} -- echo in")).ok(), "in");
        } else {
            eventually("the right", || {
                alice.kubectl(format!("auth can-i get pod/{name} --subresource=log")).outcome().succeeded()
            });
        }
        assert_shut(&bob, name);
    }
    assert_eq!(admin.kubectl("get roles -o json").items().len(), 2, "one for the node's account, and one of hers");

    // Orphaned, the node's Role stays, as it does for as long as the garbage collector is behind.
    admin.kubectl("delete pod plain leased --cascade=orphan").ok();
    for name in ["plain", "leased"] {
        // A replica may hear late of room that has just been freed.
        eventually("it is admitted", || {
            let outcome = bob.create(&pod(name)).outcome();
            let is_admitted = outcome.succeeded();
            if !is_admitted {
                outcome.fails("exceeded quota");
            }
            is_admitted
        });
        await_open_gate(&bob, name);
        alice.kubectl(format!("logs {name}")).fails("cannot get resource \"pods/log\"");
        assert_eq!(bob.kubectl(format!("auth can-i get pod/{name} --subresource=log")).ok(), "yes");
    }
    alice.kubectl("get --raw").arg(format!("/api/v1/namespaces/{}/pods/gone/status", pool.namespace)).fails("NotFound");

    pool.edit(&json!({"users": [{"kind": "User", "name": "nobody"}]}));
    eventually("former users have no Role", || {
        admin.kubectl("get roles,rolebindings -l nodepool.dev/pool-role -o json").items().is_empty()
    });
    admin.kubectl("delete pods --all --wait=false").ok();
}

#[test]
fn where_no_limit_applies_a_pod_with_no_chosen_name_passes_no_gate_and_is_its_creators() {
    let lab = Lab::shared();
    let pool = lab.pool(json!({}));
    let (alice, mut unnamed) = (pool.user("alice"), pod(""));
    unnamed["metadata"] = json!({"generateName": "job-"});
    let stored = alice.create(&unnamed).json();
    let name = stored["metadata"]["name"].text();
    assert!(stored["spec"]["schedulingGates"].is_blank() && stored.label(keys::NODE_ID) == Some(name), "{stored}");
    eventually("she may enter it", || alice.may_enter(name));
    assert_shut(&pool.user("bob"), name);

    pool.edit(&json!({"limits": {"nodes": 5}}));
    eventually("a limit brings the gate back", || {
        let gates = alice.kubectl("create --dry-run=server -o jsonpath={.spec.schedulingGates} -f -");
        gates.stdin(unnamed.to_string()).outcome().stdout.contains(keys::GATE)
    });
    alice.kubectl("delete pods --all --wait=false").ok();
}

#[test]
fn a_runner_writes_its_own_secrets_and_config_maps_and_doctor_advises_that() {
    let lab = Lab::shared();
    let account = json!({"kind": "User", "name": unique("runner")});
    let runner = |secrets| json!([{"accounts": [account], "secrets": secrets, "configMaps": ["job-*"]}]);
    let users = json!([account, {"kind": "User", "name": "bob"}]);
    let spec = json!({"users": users, "runners": runner(json!(["job-*", "registry"])), "labels": [pod_label("small")]});
    let pool = lab.pool_beside(&[], spec);
    let (ci, admin) = (lab.user(account["name"].text(), &[]).in_namespace(&pool.namespace), pool.cluster_admin());
    for (kind, create) in [("Secret", "secret generic"), ("ConfigMap", "configmap")] {
        let manifest = |name| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}}).to_string();
        admin.kubectl(format!("create {create} deploy-key")).ok();
        ci.kubectl(format!("create {create} job-1")).ok();
        let raw = |name| format!("--raw /api/v1/namespaces/{}/{}s/{name}", pool.namespace, kind.to_lowercase());
        ci.kubectl(format!("replace {} -f -", raw("job-1"))).stdin(manifest("job-1")).ok();
        ci.kubectl(format!("delete {}", raw("job-1"))).ok();
        ci.kubectl(format!("create {create} other-1")).fails("a runner may write only");
        ci.kubectl(format!("replace {} -f -", raw("deploy-key")))
            .stdin(manifest("deploy-key"))
            .fails("a runner may write only");
        ci.kubectl(format!("delete {}", raw("deploy-key"))).fails("a runner may write only");
        ci.kubectl(format!("get {kind} deploy-key")).fails("cannot get");
    }
    admin.kubectl("create secret generic registry").ok();
    ci.kubectl("get secret registry").ok();
    let metadata = json!({"name": "job-token", "annotations": {"kubernetes.io/service-account.name": "default"}});
    ci.create(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": "kubernetes.io/service-account-token"}))
        .fails("may not make a Secret for a ServiceAccount's token");

    pool.edit(&json!({"runners": runner(json!(["*"]))}));
    ci.kubectl("get secret deploy-key").ok();
    admin.kubectl("create role reader --verb=get --resource=secrets").ok();
    admin.kubectl("create rolebinding reader --role=reader --user=bob").ok();
    let findings = findings_of(&lab.admin(), &format!("--pool {}", pool.name));
    assert_found(&findings, "rbac", "warning", &["give it a pool of its own"]);
    assert_found(&findings, "rbac", "warning", &["spec.runners gives a CI runner its Secrets"]);

    pool.edit(&json!({"runners": null}));
    ci.kubectl("create secret generic job-2").fails("cannot create");
}
