//! What `doctor` finds by trying, and by looking at a pool's nodes. Each test breaks a pool of its own.

use jiff::Timestamp;
use nodepool::{json::Json, keys};
use serde_json::{Value, json};

use super::{
    doctor::{assert_found, assert_well, findings_of, has, mend},
    policies::grant,
    policy, refuse,
};
use crate::harness::{Actor, IMAGE, Lab, Neighbour, TestPool, eventually, pod_label, unique, wait_for};

const LEVEL: &str = "pod-security.kubernetes.io/enforce";

fn warm_label(count: u32) -> Value {
    json!({"name": "small", "minReady": count, "pod": {"image": IMAGE}})
}

fn await_stock(pool: &TestPool, count: u32) {
    eventually("the stock is ready", || pool.object()["status"]["labels"][0]["ready"] == count);
}

/// What the cluster's administrator is told of this pool.
fn examine(pool: &TestPool) -> Vec<Value> {
    findings_of(&pool.cluster_admin(), &format!("--pool {}", pool.name))
}

/// Admission lets the keeper's account write anything, as it lets anyone while the webhook is off.
fn unchecked(lab: &Lab, pool: &TestPool) -> Actor {
    lab.user("system:serviceaccount:nodepool-system:nodepool-webhook", &[]).in_namespace(&pool.namespace)
}

#[test]
fn a_sound_pool_passes_and_its_user_is_told_what_was_skipped() {
    let lab = Lab::shared();
    let root = json!({"name": "root", "pod": {"image": IMAGE, "privileged": true}});
    let scratch =
        json!({"name": "scratch", "resources": {"requests": {"cpu": "10m", "memory": "16Mi"}}, "namespace": {}});
    let pool = lab.pool(json!({"labels": [warm_label(1), root, scratch]}));
    let alice = pool.user("alice");
    let ids = alice.request("small scratch");
    await_stock(&pool, 1);
    assert_well(&examine(&pool), &["policies", "labels", "clones", "warm", "nodes", "namespaces"]);
    assert!(ids.lines().all(|id| alice.node(id).unwrap()["state"] == "in-use"), "a dry run was not dry");

    let found = findings_of(&alice, &format!("--pool {}", pool.name));
    assert_well(&found, &["labels", "warm"]);
    assert_found(&found, "policies", "skipped", &["impersonate"]);
    assert_found(&found, "nodes", "skipped", &[&pool.name]);
    assert!(found.iter().all(|it| it["status"] != "failed"), "{:#}", json!(found));
    alice.nodepool("doctor --pool nowhere").fails("there is no pool");
}

#[test]
fn churn_shows_in_the_events_of_a_keeper_that_does_not_report_it() {
    let lab = Lab::shared();
    let pool = lab.pool(json!({"labels": [warm_label(1)]}));
    let event = |_| {
        let id = unique("small");
        json!({
            "apiVersion": "v1", "kind": "Event", "metadata": {"name": id}, "source": {"component": "nodepool"},
            "involvedObject": {"apiVersion": "v1", "kind": "Pod", "namespace": pool.namespace, "name": id},
            "reason": "Released", "message": "the warm node was too old, or its label changed",
            "lastTimestamp": format!("{:.0}", Timestamp::now()),
        })
    };
    let events: Vec<_> = (0..8).map(event).collect();
    pool.cluster_admin().create(&json!({"apiVersion": "v1", "kind": "List", "items": events})).ok();
    assert_found(&examine(&pool), "warm", "failed", &["\"small\"", "churn", "ended 8", "minReady"]);
}

#[test]
fn churn_that_another_controller_causes_is_seen_as_it_happens() {
    let lab = Lab::shared();
    let pool = lab.pool(json!({"labels": [warm_label(2)]}));
    await_stock(&pool, 2);
    let janitor = pool.cluster_admin();
    let mut doctor = janitor.nodepool(format!("doctor -o json --pool {}", pool.name)).start();
    eventually("doctor ends", || {
        janitor.kubectl("delete pods -l nodepool.dev/warm --wait=false").outcome();
        doctor.has_ended()
    });
    let found: Value = serde_json::from_str(&doctor.stdout()).unwrap();
    // A keeper that backs off in time leaves too little to see, and says so itself.
    let keeper_tells = || has(&examine(&pool), "pools", "warning", &["\"small\""]);
    assert!(has(found["items"].items(), "warm", "failed", &["deleted unused"]) || keeper_tells(), "{found:#}");
}

#[test]
fn a_label_whose_nodes_fail_or_wait_for_a_machine_is_named_until_one_starts() {
    let lab = Lab::shared();
    let broken = |image| json!({"name": "broken", "pod": {"image": image}});
    let homeless = json!({"name": "homeless", "pod": {"image": IMAGE, "nodeSelector": {"example.com/none": "true"}}});
    let pool =
        lab.pool(json!({"launchTimeout": "3s", "launchRetries": 1, "labels": [broken("example.invalid/none:1")]}));
    let alice = pool.user("alice");
    alice.nodepool("request broken").fails("failed");
    eventually("doctor knows", || {
        has(&examine(&pool), "labels", "warning", &["\"broken\"", "last launch", "--launch"])
    });

    pool.edit(&json!({"launchTimeout": "50s", "labels": [broken(IMAGE), homeless]}));
    alice.request("homeless --no-wait");
    alice.request("broken");
    let found = wait_for("doctor knows", || {
        Some(examine(&pool)).filter(|found| has(found, "labels", "warning", &["\"homeless\"", "Unschedulable"]))
    });
    assert!(!found.iter().any(|it| it["label"] == "broken"), "{:#}", json!(found));
}

// Before 1.32 an expression can afford more authorizer checks.
#[needs(kubernetes_1_32)]
#[test]
fn a_policy_that_errors_for_a_controller_is_found_by_trying() {
    let lab = Lab::shared();
    let pool = lab.pool(json!({"labels": [pod_label("small")]}));
    pool.user("alice").request("small");
    let network = lab.user(&format!("system:serviceaccount:{}:multus", unique("network")), &[]);
    let _granted = grant(&lab, &network, "update", "pods/status");
    // Three checks in one expression, as the ownership policy of 0.1.0 made for such an account.
    let costly = "['administer', 'patch', 'update'].exists(verb, \
                  authorizer.group('').resource('pods').subresource('status').check(verb).allowed())";
    let rule =
        json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods/status"], "operations": ["UPDATE"]});
    let only = format!("request.userInfo.username == '{}' && request.namespace == '{}'", network.name, pool.namespace);
    let spec = json!({
        "matchConstraints": {"resourceRules": [rule]},
        "matchConditions": [{"name": "only", "expression": only}],
        "validations": [{"expression": costly}],
    });
    let _policy = policy(&lab, &unique("nodepool-costly"), &spec);
    let words = [network.name.as_str(), "update pods/status", "cost limit exceeded", "kubectl nodepool install"];
    eventually("doctor finds it", || has(&examine(&pool), "policies", "failed", &words));
}

#[test]
fn a_privileged_label_is_tried_as_one_of_its_users() {
    let lab = Lab::shared();
    let root = json!({"name": "root", "pod": {"image": IMAGE, "privileged": true}});
    let pool = lab.pool_beside(&[Neighbour::OpenShift], json!({"labels": [root]}));
    assert_found(&examine(&pool), "labels", "failed", &["\"root\"", "privileged", &format!("group {}", pool.name)]);
}

#[test]
fn restored_nodes_and_missing_roles_are_found_and_their_mends_work() {
    let lab = Lab::shared();
    let pool = lab.pool(json!({"labels": [warm_label(1)]}));
    let (alice, admin) = (pool.user("alice"), pool.cluster_admin());
    let ids = alice.request("small --count 3");
    let [restored, no_role, no_binding] = ids.lines().collect::<Vec<_>>()[..] else { panic!("{ids}") };
    // The keeper mends a holder's Roles by itself, but not those of nodes that have guests.
    for id in [no_role, no_binding] {
        alice.nodepool(format!("hold {id} --reason look --for {}", pool.user("bob").name)).ok();
    }
    await_stock(&pool, 1);
    let warm = admin.kubectl("get pods -l nodepool.dev/warm -o jsonpath={.items[0].metadata.name}").ok();
    unchecked(&lab, &pool)
        .kubectl(format!("annotate pods {restored} {warm} --overwrite {}=of-an-old-pool", keys::POOL_UID))
        .ok();
    admin.kubectl(format!("delete role/nodepool-pod-{no_role} rolebinding/nodepool-pod-{no_binding}")).ok();

    let found = examine(&pool);
    mend(&admin, &found, "nodes", &["restore", "for ever", restored, &warm]);
    mend(&admin, &found, "nodes", &["RoleBinding is missing", no_role, no_binding, "nodepool.dev/access-"]);
    for id in [no_role, no_binding] {
        eventually("the guest may enter again", || pool.user("bob").may_enter(id));
    }
    assert_well(&examine(&pool), &["nodes"]);
}

#[test]
fn a_pod_security_label_that_stays_reset_is_found() {
    let lab = Lab::shared();
    let pool = lab.pool(json!({"labels": [{"name": "root", "pod": {"image": IMAGE, "privileged": true}}]}));
    // As with GitOps that wins every round, the keeper's repair does not last.
    let repair =
        format!("object.metadata.name == '{}' && object.metadata.labels['{LEVEL}'] == 'privileged'", pool.namespace);
    let rule = refuse(&lab, "", &["namespaces"], &repair);
    let admin = pool.cluster_admin();
    let touch = format!("annotate namespace {} --dry-run=server example.com/trial=1", pool.namespace);
    eventually("the rule is in force", || !admin.kubectl(&touch).outcome().succeeded());
    admin.kubectl(format!("label namespace {} --overwrite {LEVEL}=baseline", pool.namespace)).ok();
    let found = examine(&pool);
    assert_found(&found, "namespaces", "failed", &["reset to baseline", "\"root\""]);

    drop(rule);
    let repair = format!("label namespace {} --overwrite --dry-run=server {LEVEL}=privileged", pool.namespace);
    eventually("the rule is gone", || admin.kubectl(&repair).outcome().succeeded());
    mend(&admin, &found, "namespaces", &["reset"]);
    assert_well(&examine(&pool), &["namespaces"]);
}

#[test]
fn a_resource_quota_that_warm_pods_fill_is_found() {
    let lab = Lab::shared();
    let pool = lab.pool(json!({"labels": [warm_label(2)]}));
    await_stock(&pool, 2);
    pool.set_resource_quota(&json!({"pods": "2"}));
    assert_found(&examine(&pool), "namespaces", "warning", &["ResourceQuota", "pods: 2 of 2", "minReady"]);
}

/// Serves DataSources, as CDI would, in a lab that has none. It stays, since other tests may come to rely on it.
fn serve_data_sources(admin: &Actor) {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let spec = json!({
        "group": "cdi.kubevirt.io", "scope": "Namespaced", "names": {"kind": "DataSource", "plural": "datasources"},
        "versions": [{"name": "v1beta1", "served": true, "storage": true, "schema": schema}],
    });
    let (name, version) = ("datasources.cdi.kubevirt.io", "apiextensions.k8s.io/v1");
    if admin.get(format!("crd {name}")).is_none() {
        admin.create(&json!({"apiVersion": version, "kind": "CustomResourceDefinition", "metadata": {"name": name}, "spec": spec})).ok();
    }
    admin.kubectl(format!("wait crd/{name} --for=condition=Established")).ok();
}

#[test]
fn a_clone_that_cdi_would_refuse_is_found_with_who_needs_the_right() {
    let lab = Lab::shared();
    let images = unique("images");
    let admin = lab.admin().in_namespace(&images);
    serve_data_sources(&admin);
    let _namespace = lab.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": images}}));
    let spec = json!({"source": {"pvc": {"namespace": images, "name": "golden"}}});
    let source = json!({"apiVersion": "cdi.kubevirt.io/v1beta1", "kind": "DataSource", "metadata": {"name": "debian"}, "spec": spec});
    admin.create(&source).ok();
    let from = |name| json!({"dataSource": {"namespace": images, "name": name}});
    let disk = json!({"name": "data", "size": "1Gi", "snapshot": format!("{images}/monday"), "keep": true});
    let labels = json!([
        {"name": "cloned", "vm": from("debian")},
        {"name": "kept", "vm": {"image": "localhost/guest:lab", "disks": [disk]}},
        {"name": "nested", "cluster": {"controlPlane": {"cpu": 2, "memory": "2Gi", "dataSource": from("debian")["dataSource"]}}},
        {"name": "lost", "vm": from("none")},
    ]);
    let pool = lab.pool(json!({"labels": labels}));
    let found = examine(&pool);
    assert_found(&found, "clones", "failed", &["\"cloned\"", &format!("{}/default", pool.namespace), "golden"]);
    assert_found(&found, "clones", "failed", &["\"kept\"", "nodepool-system/nodepool-webhook", "monday"]);
    assert_found(&found, "clones", "failed", &["\"nested\"", "--group=system:serviceaccounts"]);
    assert_found(&found, "clones", "failed", &["\"lost\"", "there is no DataSource"]);

    let rule = json!({"apiGroups": ["cdi.kubevirt.io"], "resources": ["datavolumes/source"], "verbs": ["create"]});
    admin.create(&json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": "clone"}, "rules": [rule]})).ok();
    admin.kubectl(format!("create rolebinding clone --role=clone --serviceaccount={}:default", pool.namespace)).ok();
    let refused = || examine(&pool).into_iter().filter(|it| it["check"] == "clones").map(|it| it["label"].clone());
    eventually("only that label is mended", || refused().eq(["kept", "nested", "lost"]));
}
