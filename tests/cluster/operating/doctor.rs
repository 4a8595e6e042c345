use nodepool::json::Json;
use serde_json::{Value, json};

use crate::harness::{Actor, Lab, eventually, pod_label, unique};

/// The findings, whatever the exit code: other tests' pools may be broken on purpose.
pub fn findings_of(actor: &Actor, arguments: &str) -> Vec<Value> {
    let outcome = actor.nodepool(format!("doctor -o json {arguments}")).outcome();
    let report: Value = serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("{outcome:?}"));
    let findings = report["items"].items().to_vec();
    assert_eq!(outcome.succeeded(), findings.iter().all(|it| it["status"] != "failed"), "{outcome:?}");
    findings
}

fn find<'a>(findings: &'a [Value], check: &str, status: &str, words: &[&str]) -> Option<&'a Value> {
    let says =
        |it: &Value| words.iter().all(|word| format!("{} {}", it["message"].text(), it["mend"].text()).contains(word));
    findings.iter().find(|it| it["check"] == check && it["status"] == status && says(it))
}

pub fn has(findings: &[Value], check: &str, status: &str, words: &[&str]) -> bool {
    find(findings, check, status, words).is_some()
}

#[track_caller]
pub fn assert_found(findings: &[Value], check: &str, status: &str, words: &[&str]) {
    assert!(has(findings, check, status, words), "no {status} {check} with {words:?} in {:#}", json!(findings));
}

/// Each of these checks was made, and found nothing.
#[track_caller]
pub fn assert_well(findings: &[Value], checks: &[&str]) {
    for check in checks {
        let found: Vec<_> = findings.iter().filter(|it| it["check"] == *check).collect();
        assert!(!found.is_empty() && found.iter().all(|it| it["status"] == "ok"), "{check}: {:#}", json!(found));
    }
}

/// Runs the kubectl command that a failed finding gives as its mend.
#[track_caller]
pub fn mend(actor: &Actor, findings: &[Value], check: &str, words: &[&str]) {
    assert_found(findings, check, "failed", words);
    let text = find(findings, check, "failed", words).unwrap()["mend"].text();
    actor.kubectl(text.split('`').find_map(|part| part.strip_prefix("kubectl ")).unwrap()).ok();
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

    let found = findings_of(&admin, "");
    for check in ["install", "version", "certificates", "keeper"] {
        assert!(found.iter().any(|it| it["check"] == check && it["status"] != "failed"), "{check}: {found:?}");
    }
    assert_found(&found, "pools", "failed", &[&taken, "nodepool.dev/adopt=true"]);
    assert_found(&found, "pools", "failed", &[&stray, "denies every pod", "kubectl label namespace"]);
    assert_found(&found, "rbac", "warning", &[&pool.name, "group editors", "Secrets", "logs", "spec.admins"]);
    let own_users = format!("group {} ", pool.name);
    assert!(!found.iter().any(|it| it["message"].text().contains(&own_users)), "{found:?}");

    let found = findings_of(&pool.user("alice"), "");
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
