//! What KubeVirt's controllers do to a stored VM: expand it, write a pool's template over it, and start it on request.

use nodepool::{
    json::Json,
    keys,
    kinds::{Kind, vm},
    node::Node,
};
use serde_json::{Value, json};

use crate::admission::{
    desk::{Desk, KUBEVIRT, controlled},
    pods::with,
    vms::{bare, charged, domain, own, running, typed, with_instancetypes},
};

fn expanded(vm: &Value, sockets: u32) -> Value {
    domain(domain(with(vm.clone(), "/spec/instancetype", Value::Null), "cpu/sockets", sockets), "memory/guest", "1Gi")
}

fn read(vm: &Value) -> Node {
    Node::read(Kind::Vm, vm)
}

#[test]
fn an_expanded_instancetype_is_charged_once() {
    let vm = json!({"image": "disk", "instancetype": {"name": "large"}});
    let mut desk = with_instancetypes(json!({"labels": [{"name": "big", "extraResources": {"seats": 1}, "vm": vm}]}));
    let queued = desk.create("bob", bare("n", "big")).allowed();
    let started = running(queued.clone());
    for old in [&queued, &started] {
        assert_eq!(charged(&desk.update(KUBEVIRT, old, expanded(old, 8)).allowed()), charged(old));
        assert!(desk.update("bob", old, expanded(old, 8)).broken().contains(&"growth spec.instancetype".into()));
    }
    assert_eq!(desk.update(KUBEVIRT, &started, expanded(&started, 9)).broken(), ["growth spec"]);
}

/// As a VirtualMachinePool's controller sends it: the template's labels, annotations and spec, and none of the old.
fn overwritten(old: &Value, template: &Value) -> Value {
    let vm = with(old.clone(), "/metadata/labels", json!({"kubevirt.io/vm-pool-revision-name": "2"}));
    with(with(vm, "/metadata/annotations", Value::Null), "/spec", template["spec"].clone())
}

#[test]
fn a_pools_template_edit_keeps_the_stamps_the_defaults_and_the_gate() {
    let mut desk = Desk::new(json!({"defaults": {"requests": {"memory": "2Gi"}}}));
    let queued = desk.create(KUBEVIRT, controlled(own("a"))).allowed();
    let template = with(own("a"), "/spec/template/spec/volumes/0/containerDisk/image", "quay.io/disks/next");
    for old in [queued.clone(), running(queued)] {
        let new = desk.update(KUBEVIRT, &old, overwritten(&old, &template)).allowed();
        assert_eq!(new["spec"]["template"]["spec"]["volumes"], template["spec"]["template"]["spec"]["volumes"]);
        assert_eq!((read(&new).gated, charged(&new)), (read(&old).gated, "cpu=1,memory=2Gi,nodes=1".into()));
        assert_eq!((new.label(keys::POOL), new["spec"]["template"].label(keys::POOL_NAME)), (Some("ci"), Some("ci")));

        let volume = json!({"name": "host", "hostDisk": {"path": "/srv/disk"}});
        let privileged = overwritten(&old, &with(template.clone(), "/spec/template/spec/volumes/-", volume));
        assert!(desk.update(KUBEVIRT, &old, privileged).denied().contains("host disks are for privileged VMs"));
    }
}

#[test]
fn a_pools_resize_halts_the_guest_first_and_then_waits_at_the_gate() {
    let mut desk = with_instancetypes(json!({}));
    let mut vm = running(desk.create(KUBEVIRT, controlled(typed(own("a"), "small"))).allowed());
    let template = typed(own("a"), "large");
    // The controller sends it again for as long as the guest is shutting down.
    for _ in 0..2 {
        vm = desk.update(KUBEVIRT, &vm, overwritten(&vm, &template)).allowed();
        assert_eq!((vm::is_halted(&vm), charged(&vm)), (true, "cpu=1,memory=1Gi,nodes=1".into()));
    }
    let vm = with(vm, "/status/created", false);
    let resized = desk.update(KUBEVIRT, &vm, overwritten(&vm, &template)).allowed();
    assert_eq!((read(&resized).gated, charged(&resized)), (true, "cpu=8,memory=1Gi,nodes=1".into()));
}

fn stopped(vm: &Value, since: &str, requests: &[&str]) -> Value {
    let requests: Vec<_> = requests.iter().map(|action| json!({"action": action})).collect();
    let ready = json!({"type": "Ready", "status": "False", "lastTransitionTime": since});
    let status = json!({"printableStatus": "Stopped", "conditions": [ready], "stateChangeRequests": requests});
    with(vm.clone(), "/status", status)
}

#[test]
fn a_stopped_manual_vm_is_free_and_each_start_waits_for_the_keeper() {
    let mut desk = Desk::new(json!({"limits": {"nodes": 0}}));
    let owner = json!([{"kind": "VirtualMachine", "controller": true}]);
    let instance = json!({"apiVersion": "kubevirt.io/v1", "kind": "VirtualMachineInstance", "metadata": {"name": "a", "ownerReferences": owner}});
    let mut vm = desk.create("bob", with(own("a"), "/spec/runStrategy", "Manual")).allowed();
    for since in ["2026-01-01T00:00:00Z", "2026-01-02T00:00:00Z"] {
        let idle = read(&stopped(&vm, since, &[]));
        assert!(!idle.is_charged() && !idle.gated);

        vm = stopped(&vm, since, &["Start"]);
        assert!(read(&vm).gated);
        desk.store(&vm);
        assert!(desk.create(KUBEVIRT, instance.clone()).denied().contains("the VM is queued"));
        let forged = with(vm.clone(), "/metadata/annotations/nodepool.dev~1opened-after", since);
        assert!(desk.update("bob", &vm, forged).denied().contains("is reserved for nodepool"));

        let opening = vm::opening_of(&read(&vm));
        json_patch::merge(&mut vm, &opening);
        assert!(read(&vm).is_charged() && vm["spec"]["runStrategy"] == "Manual");
        desk.store(&vm);
        desk.create(KUBEVIRT, instance.clone()).allowed();
    }
}

#[test]
fn a_stopped_manual_vm_that_is_told_to_run_goes_to_the_gate() {
    let mut desk = Desk::new(json!({}));
    let vm = stopped(&desk.create("bob", with(own("a"), "/spec/runStrategy", "Manual")).allowed(), "then", &[]);
    let always = |vm: &Value| with(vm.clone(), "/spec/runStrategy", "Always");
    assert!(read(&desk.update("bob", &vm, always(&vm)).allowed()).gated);

    let up = with(vm, "/status", json!({"created": true, "printableStatus": "Running"}));
    assert!(read(&up).is_charged() && read(&desk.update("bob", &up, always(&up)).allowed()).is_charged());
    assert!(!read(&with(up, "/status/printableStatus", "Stopped")).is_charged(), "its guest powered off");
}
