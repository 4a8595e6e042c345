//! `doctor --launch`.

use nodepool::json::Json;
use serde_json::{Value, json};

use super::doctor::{assert_found, assert_well, findings_of};
use crate::harness::{IMAGE, Lab, TestPool, eventually, pod_label};

/// Each launch's label, status and last stage.
fn launches(findings: &[Value]) -> Vec<[&str; 3]> {
    let launches = findings.iter().filter(|it| it["check"] == "launch");
    launches.map(|it| ["label", "status", "reached"].map(|field| it[field].text())).collect()
}

/// The pool's pods, sandboxes and sandboxes' namespaces.
fn leftovers(pool: &TestPool) -> String {
    let admin = pool.cluster_admin();
    let sandboxes = format!("get namespaces -o name -l nodepool.dev/pool={},nodepool.dev/sandbox", pool.name);
    admin.kubectl("get pods,nodesandboxes -o name").ok() + &admin.kubectl(sandboxes).ok()
}

#[needs(containers)]
#[test]
fn each_label_is_launched_as_far_as_it_goes_and_nothing_is_left() {
    let lab = Lab::shared();
    let envelope = json!({"requests": {"cpu": "100m", "memory": "64Mi"}});
    let no_shell =
        json!({"image": IMAGE, "command": ["/bin/sleep", "600"], "env": [{"name": "PATH", "value": "/nowhere"}]});
    let labels = json!([
        pod_label("small"),
        {"name": "scratch", "resources": envelope, "namespace": {}},
        {"name": "misspelt", "pod": {"image": "localhost/Not Valid"}},
        {"name": "shut", "pod": no_shell},
        {"name": "huge", "resources": {"requests": {"cpu": "2"}}, "pod": {"image": IMAGE}},
        {"name": "theirs", "users": [{"kind": "Group", "name": "others"}], "pod": {"image": IMAGE}},
    ]);
    let pool = lab.pool(json!({"limits": {"nodes": 1, "cpu": "1"}, "defaults": {"requests": {"cpu": "10m"}}, "launchRetries": 1, "labels": labels}));
    let found = findings_of(&pool.user("alice"), &format!("--launch --pool {}", pool.name));
    let expected = [
        ["small", "ok", "released"],
        ["scratch", "ok", "released"],
        ["misspelt", "failed", "requested"],
        ["shut", "failed", "ready"],
        ["huge", "warning", "nothing"],
        ["theirs", "skipped", "nothing"],
    ];
    assert_eq!(launches(&found), expected, "{:#}", json!(found));
    assert_found(&found, "launch", "failed", &["did not become ready", "InvalidImageName"]);
    assert_eq!(leftovers(&pool), "");
}

#[needs(guests)]
#[test]
fn a_vm_and_a_cluster_are_launched_and_the_policies_tried_on_the_vm() {
    let lab = Lab::shared();
    let guest = |cpu, memory| json!({"image": "localhost/guest:lab", "cpu": cpu, "memory": memory});
    let cluster = json!({"controlPlane": guest(2, "2Gi"), "podCidr": "10.32.0.0/16", "serviceCidr": "10.33.0.0/16"});
    let pool = lab
        .pool(json!({"labels": [{"name": "machine", "vm": guest(1, "512Mi")}, {"name": "kube", "cluster": cluster}]}));
    let doctor = pool.cluster_admin().nodepool(format!("doctor -o json --launch --pool {}", pool.name));
    let outcome = doctor.within(std::time::Duration::from_mins(10)).outcome();
    let report: Value = serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("{outcome:?}"));
    let found = report["items"].items();
    assert_eq!(launches(found), [["machine", "ok", "released"], ["kube", "ok", "released"]], "{report:#}");
    let tried: Vec<_> = found.iter().filter(|it| it["status"] != "skipped").cloned().collect();
    assert_well(&tried, &["policies"]);
    assert_eq!(pool.cluster_admin().kubectl("get virtualmachines,nodesandboxes -o name").ok(), "");
}

#[test]
fn an_interrupted_launch_withdraws_its_node_and_starts_no_other() {
    let lab = Lab::shared();
    let homeless = json!({"name": "homeless", "pod": {"image": IMAGE, "nodeSelector": {"example.com/none": "true"}}});
    let pool = lab.pool(json!({"labels": [homeless, pod_label("small")]}));
    let alice = pool.user("alice");
    alice.nodepool(format!("doctor --launch --pool {} --label smal", pool.name)).fails("did you mean \"small\"");
    let doctor = alice.nodepool(format!("doctor -o json --launch --pool {}", pool.name)).start();
    eventually("its node is there", || !leftovers(&pool).is_empty());
    doctor.signal("INT");
    let outcome = doctor.finish().fails("interrupted");
    assert_eq!(outcome.code, Some(130));
    let report: Value = serde_json::from_str(&outcome.stdout).unwrap();
    assert_eq!(launches(report["items"].items()), [["homeless", "skipped", "nothing"]]);
    // An unplaced pod goes as soon as it is deleted, and long before its heartbeat lapses.
    assert_eq!(leftovers(&pool), "");
}
