//! Who sent a pod, and what they sent, is known whatever happened to it on the way.

use lab_needs::needs;
use nodepool::{json::Json, keys};
use serde_json::{Value, json};

use super::{main_container, privileged_label};
use crate::harness::{IMAGE, Lab, Neighbour, eventually, pod_label};

fn own_pod(metadata: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": [{"name": "app", "image": IMAGE}]}})
}

#[needs(neighbours)]
#[test]
fn a_webhook_that_selects_on_the_labels_metadata_sees_it() {
    let lab = Lab::shared();
    let mut label = pod_label("azure");
    label["labels"] = json!({"azure.workload.identity/use": "true"});
    label["annotations"] = json!({"sidecar.istio.io/inject": "false"});
    let pool = lab.pool_beside(&[Neighbour::Istio], json!({"labels": [label]}));
    let alice = pool.user("alice");
    let pod = alice.get(format!("pod {}", alice.request("azure --no-wait"))).unwrap();
    assert_eq!(pod["spec"]["containers"].items().len(), 1, "{pod}");
    assert!(main_container(&pod)["env"].items().iter().any(|it| it["name"] == "AZURE_CLIENT_ID"), "{pod}");
}

#[needs(neighbours)]
#[test]
fn the_label_goes_to_the_users_own_container_and_not_to_a_sidecar() {
    let lab = Lab::shared();
    let pool = lab.pool_beside(&[Neighbour::Istio, Neighbour::Linkerd], json!({"labels": [privileged_label("dind")]}));
    let sent = own_pod(&json!({"name": "own", "labels": {keys::LABEL: "dind"}}));
    let pod = pool.user("alice").create(&sent).arg("--dry-run=server").json();
    let privileged = pod["spec"]["containers"].items().iter().filter(|it| it["securityContext"]["privileged"] == true);
    assert_eq!(privileged.map(|it| it["name"].text()).collect::<Vec<_>>(), ["app"]);
}

#[needs(neighbours)]
#[test]
fn on_openshift_a_privileged_label_fails_until_what_it_asks_for_is_granted() {
    let lab = Lab::shared();
    let pool = lab.pool_beside(&[Neighbour::OpenShift], json!({"labels": [privileged_label("dind")]}));
    let alice = pool.user("alice");
    alice.nodepool("request dind").fails("was not made privileged").fails("add-scc-to-user privileged -z default");

    let account = format!("--serviceaccount={}:default", pool.namespace);
    pool.cluster_admin()
        .kubectl(format!("create rolebinding scc --clusterrole=system:openshift:scc:privileged {account}"))
        .ok();
    let mut label = privileged_label("dind");
    label["annotations"] = json!({"openshift.io/required-scc": "privileged"});
    pool.edit(&json!({"labels": [label]}));
    let pod = alice.get(format!("pod {}", alice.request("dind"))).unwrap();
    assert_eq!(main_container(&pod)["securityContext"]["privileged"], true);
}

#[needs(neighbours)]
#[test]
fn an_admin_by_binding_sees_and_gets_every_label() {
    let lab = Lab::shared();
    let narrow = |mut label: Value| {
        label["users"] = json!([{"kind": "User", "name": "someone-else"}]);
        label
    };
    let labels = [privileged_label("dind"), json!({"name": "scratch", "namespace": {}})].map(narrow);
    let pool = lab.pool_beside(&[], json!({"labels": labels}));
    let owner = lab.admin_by_binding();
    assert_eq!(owner.nodepool(format!("labels --pool {} -o json", pool.name)).items().len(), 2);
    assert_eq!(owner.request(format!("dind scratch --pool {}", pool.name)).lines().count(), 2);
    pool.user("alice").nodepool("request dind").fails("may not use the privileged label");
}

#[test]
fn a_holder_with_a_sessions_name_is_warned() {
    let lab = Lab::shared();
    let pool = lab.pool_beside(&[], json!({"labels": [pod_label("small")]}));
    let session = lab.user("arn:aws:sts::111122223333:assumed-role/ci/botocore-session-1798230000", &[&pool.name]);
    let outcome = session.nodepool("request small --no-wait").outcome();
    assert!(outcome.succeeded() && outcome.stderr.contains("AWS_ROLE_SESSION_NAME"), "{outcome:?}");
}

#[needs(kubernetes_1_31)]
#[test]
fn a_node_can_be_copied_for_debugging_and_restored_from_a_backup() {
    let lab = Lab::shared();
    let pool = lab.pool_beside(&[], json!({"labels": [pod_label("small")]}));
    let alice = pool.user("alice");
    let id = alice.request("small --ttl 1h");
    alice.kubectl(format!("debug {id} --copy-to=copy --keep-annotations --image={IMAGE} --attach=false")).ok();
    let copy = alice.get("pod copy").unwrap();
    assert_eq!((copy.label(keys::LEASED), copy.annotation(keys::ACCESS)), (None, None));

    // As Velero prepares a pod.
    let mut backup = alice.get(format!("pod {id}")).unwrap();
    let reset = json!({"metadata": {"uid": null, "resourceVersion": null}, "spec": {"nodeName": null}, "status": null});
    json_patch::merge(&mut backup, &reset);
    alice.nodepool(format!("release {id} --wait")).ok();
    alice.create(&backup).ok();
    eventually("the restored node has a lease that ends", || {
        alice.node(&id).is_some_and(|node| node["state"] == "in-use" && node["expires"].is_string())
    });
}

#[needs(kubernetes_1_34)]
#[test]
fn devices_cannot_be_claimed_past_a_limit() {
    let lab = Lab::shared();
    let pool = lab.pool_beside(&[], json!({"limits": {"nvidia.com/gpu": 0}}));
    let mut pod = own_pod(&json!({"name": "trainer"}));
    pod["spec"]["resourceClaims"] = json!([{"name": "gpus", "resourceClaimTemplateName": "eight"}]);
    pool.user("alice").create(&pod).fails("nvidia.com/gpu is limited here");
}
