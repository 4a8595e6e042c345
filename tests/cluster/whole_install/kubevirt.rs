use nodepool::json::Json;
use serde_json::json;

use crate::guests::vm_label;
use crate::harness::{Lab, eventually, pod_label};

#[test]
fn without_kubevirt_a_vm_label_says_so_and_installing_it_needs_no_restart() {
    let lab = Lab::exclusive();
    let admin = lab.admin();
    let replicas = || admin.kubectl("get pods -n nodepool-system -o jsonpath={..containerID}").ok();
    let serve = |served: bool| {
        let patch = json!([{"op": "replace", "path": "/spec/versions/0/served", "value": served}]).to_string();
        admin.kubectl("patch crd virtualmachines.kubevirt.io --type=json -p").arg(patch).ok();
    };
    let before = replicas();
    if Lab::has_guests() {
        serve(false);
    }
    let checked = std::panic::catch_unwind(|| {
        let pool = lab.pool(json!({"labels": [vm_label("box", json!({})), pod_label("small")]}));
        eventually("the pool says why", || {
            pool.object()["status"]["labels"][0]["problem"].text().contains("KubeVirt is not installed")
        });
        pool.user("alice").nodepool("request box").fails("KubeVirt is not installed");
        pool.user("alice").request("small");
        pool
    });
    if Lab::has_guests() {
        serve(true);
    }
    let pool = checked.unwrap();
    if Lab::has_guests() {
        eventually("the label works", || pool.object()["status"]["labels"].is_blank());
        let id = pool.user("alice").request("box --no-wait");
        eventually("its gate opens", || pool.user("alice").node(&id).is_some_and(|node| node["state"] != "queued"));
        assert_eq!(replicas(), before);
    }
}
