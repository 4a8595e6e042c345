use nodepool::json::Json;
use serde_json::{Value, json};

use crate::harness::{Actor, Lab, eventually, pod_label, unique};

/// The findings, whatever the exit code: other tests' pools may be broken on purpose.
fn findings(actor: &Actor) -> Vec<Value> {
    let outcome = actor.nodepool("doctor -o json").outcome();
    let report: Value = serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("{outcome:?}"));
    report["items"].items().to_vec()
}

#[track_caller]
fn assert_found(findings: &[Value], check: &str, status: &str, words: &[&str]) {
    let says =
        |it: &Value| words.iter().all(|word| format!("{} {}", it["message"].text(), it["mend"].text()).contains(word));
    let found = findings.iter().any(|it| it["check"] == check && it["status"] == status && says(it));
    assert!(found, "no {status} {check} with {words:?} in {:#}", json!(findings));
}

#[test]
fn doctor_names_broken_pools_and_risky_rights_with_their_mends() {
    let lab = Lab::shared();
    let admin = lab.admin();
    let (taken, stray) = (unique("taken"), unique("stray"));
    let namespace = |metadata| lab.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
    let _namespaces =
        [json!({"name": taken}), json!({"name": stray, "labels": {"nodepool.dev/pool": "gone"}})].map(namespace);
    let blocked = lab.unready_pool(&taken, json!({}));
    let pool = lab.pool(json!({"labels": [pod_label("small")]}));
    pool.cluster_admin().kubectl("create rolebinding editors --clusterrole=edit --group=editors").ok();
    eventually("the keeper has given up on the namespace", || blocked.object()["status"]["conditions"].is_array());

    let found = findings(&admin);
    for check in ["install", "version", "certificates", "keeper"] {
        assert!(found.iter().any(|it| it["check"] == check && it["status"] != "failed"), "{check}: {found:?}");
    }
    assert_found(&found, "pools", "failed", &[&taken, "nodepool.dev/adopt=true"]);
    assert_found(&found, "pools", "failed", &[&stray, "denies every pod", "kubectl label namespace"]);
    assert_found(&found, "rbac", "warning", &[&pool.name, "group editors", "Secrets", "logs", "spec.admins"]);
    let own_users = format!("group {} ", pool.name);
    assert!(!found.iter().any(|it| it["message"].text().contains(&own_users)), "{found:?}");

    let found = findings(&pool.user("alice"));
    assert_found(&found, "keeper", "skipped", &["cluster admin"]);
    assert_found(&found, "pools", "failed", &[&taken]);
}

#[test]
fn any_user_can_read_the_installs_version() {
    let lab = Lab::shared();
    let outcome = lab.user("nobody", &[]).nodepool("version").outcome();
    assert_eq!(outcome.stderr, "");
    assert_eq!(outcome.ok(), format!("Client: {0}\nServer: {0}", env!("CARGO_PKG_VERSION")));
}
