//! Our VMs against KubeVirt's real schema, which the lab finds beside the checkout.

use std::fs;

use nodepool::{
    api::Label,
    kinds::{
        sandbox::cluster::{CONTROL_PLANE, Recipe},
        vm::cloud_init::Keys,
    },
    node::Node,
};
use serde_json::{Value, json};

use super::{GUEST, vm_label};
use crate::harness::Lab;

fn every_kind_of_label() -> Vec<Value> {
    let disks = json!([
        {"name": "blank", "size": "1Gi", "bus": "scsi"},
        {"name": "classy", "size": "1Gi", "storageClass": "fast", "accessMode": "ReadWriteOnce"},
        {"name": "tools", "image": "example.com/tools:1", "bus": "sata", "bootOrder": 2},
        {"name": "copy", "image": "example.com/data:1", "size": "2Gi"},
        {"name": "restored", "snapshot": "images/last-week"},
        {"name": "shared", "volume": "cache", "bus": "usb"},
        {"name": "kept", "size": "1Gi", "keep": true},
    ]);
    let placed = json!({
        "cpu": 2, "memory": "3Gi", "disks": disks, "imagePullPolicy": "Always", "imagePullSecret": "registry",
        "nodeSelector": {"zone": "a"}, "tolerations": [{"key": "vms", "operator": "Exists"}], "priorityClassName": "low",
        "affinity": {"podAntiAffinity": {}}, "preference": {"name": "debian"},
    });
    let template = json!({"running": true, "template": {"spec": {
        "domain": {"devices": {"disks": [{"name": "os", "disk": {}}]}, "resources": {"requests": {"memory": "1Gi"}}},
        "volumes": [{"name": "os", "dataVolume": {"name": "os"}}],
    }}, "dataVolumeTemplates": [{"metadata": {"name": "os"}, "spec": {"source": {"blank": {}}, "storage": {}}}]});
    vec![
        vm_label("plain", json!({})),
        vm_label("placed", placed),
        vm_label("typed", json!({"instancetype": {"name": "u1.small", "kind": "VirtualMachineClusterInstancetype"}})),
        json!({"name": "cloned", "vm": {"dataSource": {"name": "debian", "namespace": "images", "size": "9Gi", "storageClass": "fast"}}}),
        json!({"name": "whole", "vm": {"template": template}}),
    ]
}

/// The API server would silently drop an unknown field that the webhook adds, so each VM is sent again, finished, to a
/// namespace with no pool.
fn assert_strictly_valid(lab: &Lab, mut vm: Value) {
    vm["metadata"]["namespace"] = "default".into();
    let stored = lab.admin().create(&vm).arg("--dry-run=server").arg("--validate=strict").json();
    assert_eq!(stored["spec"]["template"]["spec"]["volumes"], vm["spec"]["template"]["spec"]["volumes"]);
}

#[needs(guests, kubevirt_schemas)]
#[test]
fn every_vm_that_we_generate_passes_the_schema_strictly() {
    let lab = Lab::shared();
    let labels = every_kind_of_label();
    let spec = json!({"defaults": {"limits": {"cpu": 4, "memory": "4Gi"}}, "labels": labels});
    let pool =
        json!({"apiVersion": nodepool::keys::API_VERSION, "kind": "Pool", "metadata": {"name": "vms"}, "spec": spec});
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, pool.to_string()).unwrap();
    for label in labels {
        let check = lab.admin().nodepool(format!("check -o json --label {} --pools", label["name"]));
        assert_strictly_valid(&lab, check.arg(file.path()).json());
    }

    let label: Label =
        serde_json::from_value(json!({"name": "k8s", "cluster": {"controlPlane": {"image": GUEST}}})).unwrap();
    let recipe = Recipe { label, keys: Keys::default(), ..Recipe::default() };
    let node = Node { id: "k8s-1".into(), uid: "1234".into(), ..Node::default() };
    for member in [CONTROL_PLANE, "worker-1"] {
        let [_, vm] = recipe.member(&node, member, "token");
        assert_strictly_valid(&lab, vm);
    }
}
