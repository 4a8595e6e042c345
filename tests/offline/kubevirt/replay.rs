//! What KubeVirt 1.9.0 and CDI 1.66.0 wrote beside nodepool 0.1.0. No handler or guest ran: a script played the handler.
//!
//! In `reviews.jsonl`, each object is a JSON Patch on the last object of its resource. `states.jsonl` has what health
//! is read from, of a VM in each kind of trouble.

use std::collections::HashMap;

use nodepool::{
    Amounts,
    api::Pool,
    json::Json,
    keys,
    kinds::{Kind, vm},
    node::{Health, Node},
};
use serde_json::{Value, json};

use crate::admission::{desk::Desk, pods::with};

fn lines(text: &str) -> impl Iterator<Item = Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap())
}

fn requests() -> Vec<Value> {
    let mut last = HashMap::new();
    let expand = |mut request: Value| {
        let object = last.entry(request["resource"].to_string() + eviction(&request)).or_insert_with(|| json!({}));
        for field in ["oldObject", "object"] {
            if let Ok(patch) = serde_json::from_value::<json_patch::Patch>(request[field].take()) {
                json_patch::patch(object, &patch).unwrap();
                request[field] = object.clone();
            }
        }
        with(request, "/uid", "review")
    };
    // The pool was not recorded, so its label's fingerprint becomes that of the one here.
    let fingerprint = desk().index.catalog().pool("vms").unwrap().offer("vm").unwrap().fingerprint.clone();
    lines(&include_str!("recorded/reviews.jsonl").replace("f3265784cfeef708", &fingerprint)).map(expand).collect()
}

fn eviction(request: &Value) -> &str {
    if request["subResource"] == "eviction" { "eviction" } else { "" }
}

fn recorded(name: &str) -> Value {
    requests().into_iter().find(|request| request["from"] == name).unwrap()
}

/// The pools and the cluster that the recordings were made in.
fn desk() -> Desk {
    let mut desk = Desk::new(json!({}));
    let label = json!({"name": "vm", "vm": {"image": "localhost/ubuntu:24.04", "cpu": 2, "memory": "2Gi"}});
    for name in ["vms", "own"] {
        let metadata = json!({"name": name, "uid": "6f9101c9-dcba-4ffe-96a7-aeeb53e6ac13"});
        let spec = json!({"labels": [label], "admins": [{"kind": "Group", "name": "system:masters"}]});
        let pool = json!({"apiVersion": keys::API_VERSION, "kind": "Pool", "metadata": metadata, "spec": spec});
        desk.index.edit_catalog(|catalog| catalog.put_pool(Pool::parse(&pool).unwrap()));
    }
    let cluster = json!({"metadata": {"name": "k8s-2lb6q5ln", "namespace": "vms", "uid": "e6938d14-3c4b"}});
    desk.index.apply(Kind::Sandbox, &cluster, desk.now);
    desk
}

#[test]
fn every_recorded_review_is_admitted() {
    let (mut desk, requests) = (desk(), requests());
    assert_eq!(requests.len(), 57);
    let mut denied = Vec::new();
    for request in requests {
        let what = ["from", "operation", "name"].map(|field| request[field].text().to_owned());
        // What was recorded at validation must pass it as it is.
        let answer = if what[0] == "vm/life" { desk.validate(&request) } else { desk.admit(request.clone()) };
        denied.extend(answer.verdict.denials.iter().map(|denial| format!("{what:?}: {denial}")));
        let kind = Kind::ALL.into_iter().find(|kind| answer.object["kind"] == kind.name());
        if let Some(kind) = kind.filter(|_| what[0] == "vm/life") {
            desk.index.apply(kind, &answer.object, desk.now);
        }
    }
    assert_eq!(denied, [""; 0]);
}

#[test]
fn a_second_call_after_kubevirts_mutator_changes_nothing() {
    let request = recorded("vm/create-3-after-kubevirt");
    assert_eq!(desk().mutate(&request).allowed(), request["object"]);
}

#[test]
fn launchers_and_importers_are_not_charged() {
    let mut desk = desk();
    for name in ["vm/launcher-create", "cluster-member/launcher-create", "kept-disk/importer-create"] {
        assert!(vm::is_helper_pod(&desk.admit(recorded(name)).allowed()), "{name}");
    }
}

#[test]
fn a_clone_is_a_new_vm_with_its_own_name() {
    let clone = desk().admit(recorded("virtctl/clone-create")).allowed();
    assert_eq!((clone.annotation(keys::STARTED), clone.label(keys::NODE_ID)), (None, Some("copy")));
    assert_eq!(
        Node::read(Kind::Vm, &clone).charge,
        Amounts::from_json(&json!({"cpu": 1, "memory": "1Gi", "nodes": 1}))
    );
}

fn state(name: &str) -> Value {
    lines(include_str!("recorded/states.jsonl")).find(|vm| vm["state"] == name).unwrap()
}

/// What the keeper makes of a VM, and the cause that it gives.
fn judged(vm: &Value) -> (&'static str, String) {
    match Node::read(Kind::Vm, vm).health {
        Health::Ready => ("ready", String::new()),
        Health::Starting(cause) => ("waits", cause),
        Health::Troubled { cause, .. } => ("fails if it lasts", cause),
        Health::Stuck { cause, .. } | Health::Finished(cause) => ("fails", cause),
    }
}

#[test]
fn every_recorded_state_gives_its_cause() {
    let expected = [
        ("claim-not-yet-there", "waits", "nodepool-vm-keep-zrmnrwj2.results does not exist"),
        ("clone-not-authorised", "fails if it lasts", "vms:default has insufficient permissions in clone source"),
        ("datasource-not-found", "fails if it lasts", r#"datasources.cdi.kubevirt.io "ubuntu" not found"#),
        ("evicted", "fails", "the guest stopped"),
        ("expand-refused", "fails if it lasts", "when trying to update expanded VirtualMachine"),
        ("image-pull", "fails", r#"ErrImagePull: failed to pull image "quay.io/containerdisks/ubuntu:24.04""#),
        ("instance-refused", "fails if it lasts", "Failure while starting VMI: admission webhook"),
        ("launcher-refused", "fails if it lasts", "no PriorityClass with name missing was found"),
        ("migrating", "ready", ""),
        ("provisioning", "waits", "waiting for its disks"),
        ("unschedulable", "waits", "0/1 nodes are available"),
        ("ready", "ready", ""),
    ];
    assert_eq!(expected.len(), include_str!("recorded/states.jsonl").lines().count());
    for (name, outcome, words) in expected {
        let (got, cause) = judged(&state(name));
        assert!(got == outcome && cause.contains(words), "{name}: {got}: {cause}");
    }
}

#[test]
fn a_busy_registry_gets_a_while_and_a_missing_claim_of_the_admins_does_not() {
    let busy = with(state("image-pull"), "/status/conditions/1/message", "pull QPS exceeded");
    assert_eq!(judged(&busy), ("fails if it lasts", "ErrImagePull: pull QPS exceeded".into()));
    let message = "PVC vms/cache does not exist, waiting for it to appear";
    assert_eq!(judged(&with(state("claim-not-yet-there"), "/status/conditions/3/message", message)).0, "fails");
}
