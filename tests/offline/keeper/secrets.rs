//! Which Secrets a warm node depends on, and what becomes of one whose Secret has changed.

use nodepool::{
    keeper::secrets_of,
    keys,
    kinds::Kind,
    node::{Node, SECRETS_CHANGED},
};
use serde_json::{Value, json};

use super::bench::{Bench, names, only};

fn of_warm(kind: Kind, spec: &Value) -> Vec<String> {
    let metadata = json!({"name": "warm", "labels": {keys::LEASED: "true", keys::WARM: "true"}});
    Node::read(kind, &json!({"metadata": metadata, "spec": spec})).secrets
}

fn with_copy() -> (Bench, String) {
    let label = json!({"minReady": 1, "namespace": {"imagePullSecrets": [{"name": "registry"}]}});
    let bench = Bench::with_labels(&json!({}), &json!({"scratch": label, "small": {"minReady": 1}}));
    let id = bench.warm().into_iter().find(|id| id.starts_with("scratch")).unwrap();
    (bench, id)
}

#[test]
fn a_pods_variables_and_volumes_count_but_not_its_pull_secrets() {
    let variable = json!({"name": "A", "valueFrom": {"secretKeyRef": {"name": "a", "key": "k"}}});
    let spec = json!({
        "containers": [{"env": [variable, {"name": "secretName", "value": "no"}]}],
        "initContainers": [{"envFrom": [{"secretRef": {"name": "b"}}, {"configMapRef": {"name": "no"}}]}],
        "imagePullSecrets": [{"name": "no"}],
        "volumes": [
            {"secret": {"secretName": "c", "optional": true}},
            {"projected": {"sources": [{"secret": {"name": "d"}}]}},
            {"csi": {"nodePublishSecretRef": {"name": "e"}}},
            {"secret": {"secretName": "../no"}},
        ],
    });
    assert_eq!(of_warm(Kind::Pod, &spec), ["a", "b", "c", "d", "e"]);
}

#[test]
fn a_vms_user_data_counts_unless_the_keeper_made_it() {
    let volumes = json!([
        {"cloudInitNoCloud": {"secretRef": {"name": Kind::Vm.dependent_name("warm")}}},
        {"cloudInitConfigDrive": {"secretRef": {"name": "a"}, "networkDataSecretRef": {"name": "b"}}},
    ]);
    let credentials = json!([{"sshPublicKey": {"source": {"secret": {"secretName": "c"}}}}]);
    let spec = json!({"template": {"spec": {"volumes": volumes, "accessCredentials": credentials}}});
    assert_eq!(of_warm(Kind::Vm, &spec), ["a", "b", "c"]);
}

#[test]
fn only_idle_nodes_that_have_secrets_are_looked_at_once_a_minute() {
    let (mut bench, id) = with_copy();
    assert_eq!(secrets_of(&bench.cluster.catalog, bench.node(&id)), ["registry"]);
    assert_eq!(only(&bench.wait(59), "CheckSecrets"), [""; 0]);
    assert_eq!(only(&bench.wait(1), "CheckSecrets"), [format!("CheckSecrets {id}")]);
}

#[test]
fn a_node_that_is_found_outdated_at_its_hand_over_is_replaced_and_the_request_served() {
    let (mut bench, id) = with_copy();
    bench.send("job", &["scratch"]);
    let claiming = bench.plan_afresh();
    assert_eq!(only(&names(&claiming), "Claim"), [format!("Claim {id}")]);
    bench.cluster.annotate(&id, keys::SECRETS, SECRETS_CHANGED);
    bench.land(claiming);
    assert_eq!(only(&bench.settle(), "WarmOutdated"), [format!("WarmOutdated {id}")]);
    assert_eq!((bench.states(&["job-0"]), bench.warm().len()), ("in-use".into(), 2));
    assert!(bench.status().labels.iter().all(|label| label.problem.is_empty()));
}
