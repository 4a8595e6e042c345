//! KubeVirt's own accounts, each with its real rights, at work on the VMs of a pool.

use nodepool::{json::Json, keys};
use serde_json::json;

use super::{own_vm, vm_label};
use crate::harness::{Actor, Lab, TestPool, eventually, pod_label, wait_for};

fn account(lab: &Lab, pool: &TestPool, part: &str) -> Actor {
    lab.user(&format!("system:serviceaccount:kubevirt:kubevirt-{part}"), &[]).in_namespace(&pool.namespace)
}

#[needs(guests)]
#[test]
fn the_handler_may_update_a_nodes_instance_though_it_may_not_patch_it() {
    let lab = Lab::shared();
    let pool = lab.pool(json!({"labels": [vm_label("box", json!({"nodeSelector": {"lab.test/absent": "true"}}))]}));
    let (alice, handler) = (pool.user("alice"), account(&lab, &pool, "handler"));
    let id = alice.request("box --no-wait");
    let vm = wait_for("it waits for a machine", || {
        alice.get(format!("virtualmachine {id}")).filter(|vm| vm["status"]["printableStatus"] == "ErrorUnschedulable")
    });
    assert!(vm["spec"]["template"]["spec"]["domain"]["firmware"]["uuid"].is_string(), "KubeVirt's mutator has run");

    let mut instance = pool.cluster_admin().get(format!("virtualmachineinstance {id}")).unwrap();
    instance["metadata"]["annotations"]["kubevirt.io/seen"] = "true".into();
    let path = format!("/apis/kubevirt.io/v1/namespaces/{}/virtualmachineinstances/{id}", pool.namespace);
    let updated = handler.kubectl(format!("replace --raw {path} -f -")).stdin(instance.to_string()).json();
    assert_eq!(updated.annotation("kubevirt.io/seen"), Some("true"));
    assert_eq!(handler.kubectl("auth can-i patch virtualmachineinstances").outcome().stdout.trim(), "no");
    assert_eq!(alice.node(&id).unwrap()["state"], "building", "an autoscaler may yet bring a machine");
}

#[needs(guests)]
#[test]
fn a_manual_vm_takes_room_only_from_each_start_to_its_stop() {
    let lab = Lab::shared();
    let pool = lab.pool(json!({"limits": {"nodes": 1}, "labels": [pod_label("small")]}));
    let (alice, api) = (pool.user("alice"), account(&lab, &pool, "apiserver"));
    let mut vm = own_vm("mine", "localhost/missing:1");
    vm["spec"]["runStrategy"] = "Manual".into();
    alice.create(&vm).ok();
    let mine = || alice.get("virtualmachine mine").unwrap();
    // What virt-api writes for `virtctl`. Its own account may not read the status, which kubectl does first.
    let virtctl = |action: &str| {
        let patch = json!({"status": {"stateChangeRequests": [{"action": action}]}}).to_string();
        let controller = account(&lab, &pool, "controller");
        controller.kubectl("patch virtualmachine mine --subresource=status --type=merge -p").arg(patch).ok();
    };
    for _ in 0..2 {
        let pod = alice.request("small");
        virtctl("Start");
        eventually("it is queued, and its instance refused", || {
            let vm = mine();
            vm.annotation(keys::WAITING).is_some() && vm["status"].to_string().contains("the VM is queued")
        });
        alice.nodepool(format!("release {pod}")).ok();
        eventually("it has an instance", || mine()["status"]["created"] == true);
        alice.nodepool("request small --no-queue").fails("no room");
        virtctl("Stop");
    }
    // `virtctl start` on a halted VM is an edit by virt-api, which is gated like anyone's.
    eventually("it has stopped", || mine()["status"]["created"].is_null());
    let started =
        api.kubectl(r#"patch virtualmachine mine -o json --type=merge -p '{"spec": {"runStrategy": "Always"}}'"#);
    assert_eq!(started.json().annotation(keys::RUN_STRATEGY), Some("Always"));
    alice.kubectl("delete virtualmachine mine").ok();
}
