//! Persistent disks. The stand-in for CDI makes claims and reports on them; no disk is filled or attached.

use base64::{Engine, prelude::BASE64_STANDARD};
use nodepool::json::Json;
use serde_json::json;

use super::{GUEST, await_nothing_left, vm_label};
use crate::harness::{Lab, eventually, wait_for};

#[needs(guests)]
#[test]
fn a_kept_disk_is_waited_for_and_outlives_only_a_vm_that_was_held() {
    let lab = Lab::shared();
    let disks = json!([
        {"name": "results", "image": GUEST, "size": "1Gi", "keep": true},
        {"name": "restored", "snapshot": "last", "keep": true, "storageClass": "local-path", "accessMode": "ReadWriteOnce"},
    ]);
    let labels = [
        vm_label("keeps", json!({"imagePullSecret": "registry", "disks": disks})),
        json!({"name": "no-image", "vm": {"image": "localhost/missing:1", "disks": disks}}),
    ];
    let pool = lab.pool(json!({"launchRetries": 1, "labels": labels}));
    let (alice, admin) = (pool.user("alice"), pool.cluster_admin());
    admin
        .kubectl(
            "create secret docker-registry registry --docker-server localhost --docker-username u --docker-password p",
        )
        .ok();
    let id = alice.request("keeps");
    let login = admin.get(format!("secret nodepool-vm-{id}.results")).unwrap();
    assert_eq!(login["data"]["secretKey"], BASE64_STANDARD.encode("p"));
    alice.nodepool(format!("release {id}")).ok();
    alice.nodepool("request no-image").fails("ErrImagePull");

    admin.kubectl("delete secret registry").ok();
    await_nothing_left(&pool);
    let kept = wait_for("only the held VM's disks are left", || {
        Some(admin.kubectl("get datavolumes -o json").items()).filter(|disks| disks.len() <= 2)
    });
    let names: Vec<_> = kept.iter().map(|disk| disk["metadata"]["name"].text().to_owned()).collect();
    assert_eq!(names, ["restored", "results"].map(|disk| format!("nodepool-vm-{id}.{disk}")));
    assert!(kept.iter().all(|disk| disk["metadata"]["ownerReferences"].is_null()));
    assert_eq!(kept[0]["spec"]["source"]["snapshot"]["namespace"], pool.namespace);
}

#[needs(guests)]
#[test]
fn a_disk_that_cannot_be_made_fails_the_launch_with_its_cause() {
    let lab = Lab::shared();
    let unknown = json!({"image": GUEST, "disks": [{"name": "data", "size": "1Gi", "storageClass": "local-path"}]});
    let forbidden = json!({"dataSource": {"name": "debian", "namespace": "default"}});
    let cases = [
        ("no-mode", json!({"vm": unknown}), "give it an accessMode"),
        (
            "no-import",
            json!({"vm": {"image": GUEST, "disks": [{"name": "data", "size": "1Gi", "image": "typo"}]}}),
            "manifest unknown",
        ),
        ("no-clone", json!({"vm": forbidden}), "insufficient permissions in clone source namespace default"),
        ("members-no-mode", json!({"cluster": {"controlPlane": unknown}}), "control-plane: the disk"),
        ("members-no-clone", json!({"cluster": {"controlPlane": forbidden}}), "control-plane: FailedCreate"),
    ];
    let labels = cases.clone().map(|(name, mut label, _)| {
        label["name"] = name.into();
        label
    });
    let pool = lab.pool(json!({"launchRetries": 1, "labels": labels}));
    let requests =
        cases.map(|(name, _, cause)| (pool.user("alice").nodepool(format!("request {name}")).start(), cause));
    for (request, cause) in requests {
        request.finish().fails(cause);
    }
    await_nothing_left(&pool);
}

#[needs(guests)]
#[test]
fn a_cluster_with_a_long_name_clones_from_its_pools_namespace() {
    let lab = Lab::shared();
    // It gets as far as an instance, which then has no machine to run on.
    let leader = json!({"dataSource": {"name": "kube"}, "nodeSelector": {"lab.test/absent": "true"}});
    let name = "k".repeat(40);
    let pool = lab.pool(json!({"labels": [{"name": name, "cluster": {"controlPlane": leader}}]}));
    let alice = pool.user("alice");
    let id = alice.request(format!("{name} --no-wait"));
    eventually("its control plane waits for a machine", || {
        let status = alice.get(format!("nodesandbox {id}")).unwrap()["status"].take();
        assert_ne!(status["phase"], "Failed", "{status}");
        status["message"].text().contains("control-plane: ErrorUnschedulable")
    });
    alice.nodepool(format!("release {id}")).ok();
    await_nothing_left(&pool);
}
