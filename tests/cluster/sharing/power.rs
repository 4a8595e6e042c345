//! Nobody borrows another's power.

use nodepool::keys;
use serde_json::{Value, json};

use crate::harness::{Lab, eventually, pod_label};
use crate::policy::proxy::Proxy;

fn annotation(key: &str, value: impl Into<Value>) -> Value {
    json!({"metadata": {"annotations": {key: value.into()}}})
}

#[test]
fn a_node_gets_no_finalizer_or_guest_that_would_outlast_it() {
    let lab = Lab::shared();
    let pool = lab.pool(json!({"labels": [pod_label("small")]}));
    let (alice, pods) = (pool.user("alice"), format!("/api/v1/namespaces/{}/pods", pool.namespace));
    let api = Proxy::of(&alice);
    let metadata = json!({"name": "n", "labels": {keys::LABEL: "small"}, "finalizers": ["orphan"]});
    api.post(&format!("{pods}?dryRun=All"), &json!({"metadata": metadata, "spec": {"containers": [{"name": "main"}]}}))
        .fails("the finalizer \"orphan\" is reserved on a node");

    let id = alice.request("small");
    alice
        .nodepool(format!("hold {id} --reason flaky --for system:serviceaccount:ci:My_Runner"))
        .fails("\"My_Runner\" cannot name a ServiceAccount");
    let hold = json!({"reason": "flaky", "for": [{"kind": "User", "name": "bob\u{7f}"}]});
    api.patch(&format!("{pods}/{id}"), &annotation(keys::HOLD, hold.to_string())).fails("has a control character");
}

/// A copy of the shipped entry for updates, for one pool alone and with nothing behind it, refuses all that it is sent.
#[test]
fn a_short_heartbeat_needs_no_webhook_and_is_the_holders_alone() {
    let lab = Lab::shared();
    let pool = lab.pool(json!({"labels": [pod_label("small"), {"name": "scratch", "namespace": {}}]}));
    let (alice, bob) = (pool.user("alice"), pool.user("bob"));
    let nodes = [format!("pod/{}", alice.request("small")), format!("nodesandbox/{}", alice.request("scratch"))];
    let shipped = lab.admin().get("validatingwebhookconfiguration nodepool").unwrap();
    let mut entries = shipped["webhooks"].as_array().unwrap().iter();
    let mut entry = entries.find(|it| it["name"] == "updates.nodepool.dev").unwrap().clone();
    entry["namespaceSelector"] = json!({"matchLabels": {keys::POOL: pool.name}});
    entry["clientConfig"] = json!({"service": {"namespace": pool.namespace, "name": "nothing"}});
    let _unreachable = lab.apply(&json!({
        "apiVersion": shipped["apiVersion"], "kind": shipped["kind"], "metadata": {"name": pool.name}, "webhooks": [entry],
    }));

    let (down, beat) = ("failed calling webhook", keys::HEARTBEAT);
    for node in nodes {
        let annotate = |what: String| alice.kubectl(format!("annotate --overwrite {node} {what}"));
        eventually("admission is unreachable", || {
            !annotate(format!("--dry-run=server {}=1h", keys::TTL)).outcome().succeeded()
        });
        for value in ["1".to_owned(), "x".repeat(128)] {
            annotate(format!("{beat}={value}")).ok();
        }
        annotate(format!("{beat}={}", "x".repeat(129))).fails(down);
        annotate(format!("{beat}=2 {}=1h", keys::TTL)).fails(down);
        bob.kubectl(format!("annotate --overwrite {node} {beat}=2")).fails("is held by");
        annotate(format!("{beat}-")).ok();
    }
}
