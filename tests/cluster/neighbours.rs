//! The stand-ins for other add-ons do what the other tests rely on. One that did nothing would fail none of those.

use nodepool::json::Json;
use serde_json::{Value, json};

use crate::harness::{Autoscaler, IMAGE, Lab, Neighbour, wait_for};

fn own_pod(name: &str, metadata: &Value, security: &Value) -> Value {
    let container = json!({"name": "app", "image": IMAGE, "securityContext": security});
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": [container]}});
    pod["metadata"]["name"] = name.into();
    pod
}

fn names(items: &Value) -> Vec<&str> {
    items.items().iter().map(|item| item["name"].text()).collect()
}

#[test]
fn every_neighbour_leaves_its_mark_on_a_users_own_pod() {
    let lab = Lab::shared();
    let pool = lab.pool_beside(Neighbour::CROWD, json!({}));
    let alice = pool.user("alice");
    let metadata = json!({"labels": {"azure.workload.identity/use": "true"}});
    let spec = alice.create(&own_pod("own", &metadata, &json!({}))).json()["spec"].take();
    assert_eq!(names(&spec["containers"]), ["linkerd-proxy", "istio-proxy", "app"]);
    assert_eq!(names(&spec["initContainers"]), ["linkerd-network-validator", "istio-validation"]);
    assert!(names(&spec["schedulingGates"]).contains(&"multiarch.openshift.io/scheduling-gate"), "{spec}");
    let app = &spec["containers"][2];
    assert!(names(&app["env"]).contains(&"AZURE_CLIENT_ID"), "{app}");
    assert_eq!(app["resources"]["requests"]["ephemeral-storage"], "1Mi");

    let marks = ["k8s.v1.cni.cncf.io/network-status", "vpc.amazonaws.com/pod-eni"];
    wait_for("the pod runs, and the controllers have written to it", || {
        let is_marked = |pod: &Value| marks.iter().all(|mark| pod.annotation(mark).is_some());
        alice.get("pod own").filter(|pod| pod["status"]["phase"] == "Running" && is_marked(pod))
    });
    assert_eq!(pool.shrink(Autoscaler::ClusterAutoscaler), [""; 0], "no controller would make it again");
    assert_eq!(pool.shrink(Autoscaler::Karpenter), ["own"]);
}

#[test]
fn openshift_picks_the_user_and_refuses_a_fixed_one_and_a_stalled_gate_opens_when_told() {
    let lab = Lab::shared();
    let pool = lab.pool_beside(&[Neighbour::OpenShift, Neighbour::StalledMultiarch], json!({}));
    let alice = pool.user("alice");
    let fixed = own_pod("fixed", &json!({}), &json!({"runAsUser": 65532}));
    alice.create(&fixed).fails("runAsUser: Invalid value: 65532: must be in the ranges");
    let by_admin = lab.admin_by_binding().in_namespace(&pool.namespace).create(&fixed).arg("--dry-run=server").json();
    assert_eq!(by_admin.annotation("openshift.io/scc"), Some("anyuid"));

    let pod = alice.create(&own_pod("own", &json!({}), &json!({}))).json();
    let security = &pod["spec"]["containers"][0]["securityContext"];
    assert_eq!((&security["runAsUser"], &security["allowPrivilegeEscalation"]), (&json!(1_000_660_000), &json!(false)));
    pool.resume_multiarch();
    wait_for("the pod runs", || alice.get("pod own").filter(|pod| pod["status"]["phase"] == "Running"));
    lab.eks_node_manager().in_namespace(&pool.namespace).kubectl("delete pod own --wait=false").ok();
}

#[test]
fn a_limit_ranges_default_request_does_not_become_a_nodes_limit() {
    let lab = Lab::shared();
    let label = json!({"name": "small", "resources": {"requests": {"cpu": "10m"}}, "pod": {"image": IMAGE}});
    let pool = lab.pool_beside(&[Neighbour::Budget], json!({"labels": [label]}));
    let alice = pool.user("alice");
    let pod = alice.get(format!("pod {}", alice.request("small"))).unwrap();
    assert_eq!(
        pod["spec"]["containers"][0]["resources"],
        json!({"requests": {"cpu": "10m", "ephemeral-storage": "1Mi"}, "limits": {"cpu": "10m"}})
    );
}
