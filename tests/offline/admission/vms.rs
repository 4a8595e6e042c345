//! Virtual machines, their instances and KubeVirt's pods.

use nodepool::{
    Amounts,
    json::Json,
    keys,
    kinds::{Kind, vm},
    node::Node,
};
use serde_json::{Value, json};

use super::{
    desk::{Desk, KUBEVIRT, cpu, labelled, pod, request},
    pods::with,
};

const DOMAIN: &str = "/spec/template/spec/domain";

pub fn bare(name: &str, label: &str) -> Value {
    labelled(
        json!({"apiVersion": "kubevirt.io/v1", "kind": "VirtualMachine", "metadata": {"name": name}, "spec": vm::bare_spec()}),
        label,
    )
}

/// A user's own VM, which wants to run.
pub fn own(name: &str) -> Value {
    let instance = json!({"domain": {"devices": {}}, "volumes": [{"name": "root", "containerDisk": {"image": "quay.io/disks/own"}}]});
    json!({"apiVersion": "kubevirt.io/v1", "kind": "VirtualMachine", "metadata": {"name": name}, "spec": {"runStrategy": "Always", "template": {"spec": instance}}})
}

pub fn domain(vm: Value, field: &str, value: impl Into<Value>) -> Value {
    with(vm, &format!("{DOMAIN}/{field}"), value)
}

pub fn running(vm: Value) -> Value {
    let mut vm = with(vm, "/status/created", true);
    json_patch::merge(&mut vm, &vm::opening("Always"));
    vm
}

pub fn with_instancetypes(spec: Value) -> Desk {
    let mut desk = Desk::new(spec);
    let size = |name: &str, cpu: u32| {
        ((String::new(), name.to_owned()), Amounts::from_json(&json!({"cpu": cpu, "memory": "1Gi"})))
    };
    desk.index.edit_catalog(|catalog| catalog.instancetypes = Some([size("small", 1), size("large", 8)].into()));
    desk
}

pub fn typed(vm: Value, name: &str) -> Value {
    with(vm, "/spec/instancetype/name", name)
}

pub fn charged(vm: &Value) -> String {
    Node::read(Kind::Vm, vm).charge.to_string()
}

#[test]
fn a_bare_vm_becomes_its_labels_and_waits_halted() {
    let mut desk = Desk::new(json!({"defaults": {"requests": {"cpu": "1500m", "memory": "2Gi"}}}));
    let node = desk.create("bob", bare("n", "guest")).allowed();
    assert_eq!((&node["spec"]["runStrategy"], node.annotation(keys::RUN_STRATEGY)), (&json!("Halted"), Some("Once")));
    assert_eq!(charged(&node), "cpu=2,memory=2Gi,nodes=1");
    let template = &node["spec"]["template"];
    assert_eq!((template.label(keys::NODE), template.label(keys::NODE_LABEL)), (Some("n"), Some("guest")));
    let volumes = json!([
        {"name": "root", "containerDisk": {"image": "quay.io/disks/debian:12"}},
        {"name": "cloudinit", "cloudInitNoCloud": {"secretRef": {"name": "nodepool-vm-n"}}},
    ]);
    assert_eq!(template["spec"]["volumes"], volumes);
}

#[test]
fn a_users_vm_is_gated_in_either_spelling_and_a_halted_one_takes_no_room() {
    let mut desk = Desk::new(json!({"limits": {"nodes": 1}}));
    let old_style = with(with(own("a"), "/spec/runStrategy", Value::Null), "/spec/running", true);
    let stored = desk.create("bob", old_style).allowed();
    assert!(Node::read(Kind::Vm, &stored).gated && stored["spec"]["running"].is_null());
    assert_eq!(stored.annotation(keys::RUN_STRATEGY), Some("Always"));
    assert_eq!(desk.create("bob", pod("shares-the-quota")).broken(), ["quota"]);

    let halted = desk.create("bob", with(own("b"), "/spec/runStrategy", "Halted")).allowed();
    assert!(!Node::read(Kind::Vm, &halted).gated);
    // KubeVirt's own account does this for `virtctl start`.
    let started = desk.update(KUBEVIRT, &halted, with(halted.clone(), "/spec/runStrategy", "Always")).allowed();
    assert!(Node::read(Kind::Vm, &started).gated);
}

#[test]
fn a_queued_vm_cannot_be_started_by_hand() {
    let mut desk = Desk::new(json!({}));
    for vm in [own("a"), bare("b", "guest")] {
        let queued = desk.create("bob", vm).allowed();
        for user in ["bob", KUBEVIRT] {
            assert_eq!(
                desk.update(user, &queued, with(queued.clone(), "/spec/runStrategy", "Always")).broken(),
                ["reserved spec.runStrategy"]
            );
        }
        let nonsense = with(queued.clone(), "/metadata/annotations/nodepool.dev~1run-strategy", "Never");
        assert_eq!(
            desk.update("bob", &queued, nonsense).broken(),
            ["reserved metadata.annotations[nodepool.dev/run-strategy]"]
        );
    }
}

#[test]
fn a_default_limit_never_changes_a_vms_size_or_its_charge() {
    let mut desk = Desk::new(json!({"defaults": {"limits": {"cpu": "4", "memory": "2Gi"}}}));
    let stored = desk.create("bob", domain(domain(own("a"), "cpu/sockets", 2), "memory/guest", "4Gi")).allowed();
    let resources = json!({"requests": {"cpu": "200m", "memory": "4Gi"}, "limits": {"cpu": "4", "memory": "4Gi"}});
    assert_eq!(stored.pointer(DOMAIN).unwrap()["resources"], resources);
    assert_eq!(charged(&stored), "cpu=2,memory=4Gi,nodes=1");
}

#[test]
fn an_instancetype_is_charged_and_gets_no_resources() {
    let label = json!({"name": "big", "vm": {"image": "disk", "instancetype": {"name": "large"}}});
    let mut desk = with_instancetypes(json!({"defaults": {"limits": {"memory": "2Gi"}}, "labels": [label]}));
    for vm in [typed(own("a"), "large"), labelled(own("b"), "big"), bare("c", "big")] {
        let stored = desk.create("bob", vm).allowed();
        assert_eq!(charged(&stored), "cpu=8,memory=1Gi,nodes=1");
        assert_eq!(stored.pointer(DOMAIN).unwrap().entries().map(|(key, _)| key).collect::<Vec<_>>(), ["devices"]);
    }
    assert!(desk.create("bob", typed(own("d"), "huge")).denied().contains(r#"the instancetype "huge" does not exist"#));
}

#[test]
fn a_queued_vm_that_changes_its_instancetype_is_charged_for_the_new_one() {
    let mut desk = with_instancetypes(json!({}));
    let queued = desk.create("bob", typed(own("a"), "small")).allowed();
    assert_eq!(
        charged(&desk.update("bob", &queued, typed(queued.clone(), "large")).allowed()),
        "cpu=8,memory=1Gi,nodes=1"
    );
    let started = running(queued);
    assert_eq!(
        desk.update("bob", &started, typed(started.clone(), "large")).broken(),
        ["growth spec.instancetype", "growth spec"]
    );
    desk.update(KUBEVIRT, &started, with(started.clone(), "/spec/instancetype/revisionName", "r1")).allowed();
}

#[test]
fn a_running_vm_keeps_the_size_that_it_is_charged() {
    let mut desk = Desk::new(json!({}));
    let vm = running(desk.create("bob", domain(own("a"), "cpu/cores", 4)).allowed());
    let mut resize = |cores: u32| desk.update("bob", &vm, domain(vm.clone(), "cpu/cores", cores)).denied();
    assert!(resize(8).contains("cpu cannot grow from 4 to 8"));
    assert_eq!(
        resize(1),
        "spec: cpu cannot shrink from 4 to 1 while the guest still has it; halt the VM first [growth]"
    );
}

#[test]
fn a_size_that_cannot_be_read_is_denied_and_not_charged_as_nothing() {
    let padded = format!("{}64Gi", "0".repeat(70));
    let vm =
        domain(domain(own("a"), "memory/guest", padded), "resources/requests", json!({"memory": "1Mi", "cpu": "-1"}));
    let broken = Desk::new(json!({})).create("bob", vm).broken();
    assert_eq!(
        broken,
        ["resources.requests.cpu", "memory.guest"].map(|path| format!("vm-size spec.template.spec.domain.{path}"))
    );
}

#[test]
fn host_disks_host_devices_and_hooks_need_a_privileged_label() {
    let label = json!({"name": "metal", "users": [{"kind": "User", "name": "alice"}], "vm": {"image": "disk", "privileged": true}});
    let mut desk = Desk::new(json!({"labels": [label]}));
    let vm = with(own("a"), "/spec/template/spec/volumes/-", json!({"name": "h", "hostDisk": {"path": "/srv/disk"}}));
    let vm = domain(vm, "devices/hostDevices", json!([{"name": "d", "deviceName": "example.com/nic"}]));
    let vm = with(vm, "/spec/template/metadata/annotations/hooks.kubevirt.io~1hookSidecars", "[]");
    let broken = desk.create("alice", vm.clone()).broken();
    assert!(
        broken.len() == 3 && broken.iter().all(|denial| denial.starts_with("vm-privilege spec.template.")),
        "{broken:?}"
    );

    let stored = desk.create("alice", super::desk::controlled(labelled(vm, "metal"))).allowed();
    let moved = with(stored.clone(), "/spec/template/spec/volumes/1/hostDisk/path", "/etc/shadow");
    desk.update("alice", &stored, moved.clone()).allowed();
    assert_eq!(desk.update("bob", &stored, moved).broken(), ["takeover spec.template"]);
}

#[test]
fn a_vm_may_not_use_another_nodes_keys_or_a_disk_from_elsewhere() {
    let mut desk = Desk::new(json!({"allowedImages": ["quay.io/disks"]}));
    let seed = json!({"name": "s", "cloudInitNoCloud": {"secretRef": {"name": "nodepool-vm-theirs"}}});
    let source = json!({"http": {"url": "https://example.com/disk", "secretExtraHeaders": ["nodepool-vm-theirs"]}});
    let vm = with(
        with(own("a"), "/spec/template/spec/volumes/-", seed),
        "/spec/dataVolumeTemplates",
        json!([{"spec": {"source": source}}]),
    );
    let expected = [
        "allowed-images spec.dataVolumeTemplates[0].spec.source.http.url",
        "foreign-furniture spec.dataVolumeTemplates[0].spec.source.http.secretExtraHeaders[0]",
        "foreign-furniture spec.template.spec.volumes[1].cloudInitNoCloud.secretRef.name",
    ];
    assert_eq!(desk.create("bob", labelled(vm, "guest")).broken(), expected);
}

#[test]
fn only_kubevirt_makes_an_instance_and_only_for_a_vm() {
    let mut desk = Desk::new(json!({}));
    let alone = json!({"apiVersion": "kubevirt.io/v1", "kind": "VirtualMachineInstance", "metadata": {"name": "a"}});
    let owned =
        with(alone.clone(), "/metadata/ownerReferences", json!([{"kind": "VirtualMachine", "controller": true}]));
    desk.create(KUBEVIRT, owned.clone()).allowed();
    for (user, instance) in [("bob", owned), (KUBEVIRT, alone)] {
        assert!(desk.create(user, instance).denied().contains("must come from an admitted VirtualMachine"));
    }
}

#[test]
fn launchers_pass_and_are_not_charged_even_in_a_migration_but_a_look_alike_is() {
    let mut desk = Desk::new(json!({"limits": {"cpu": "2"}}));
    let vm = running(desk.create("bob", bare("n", "guest")).allowed());
    desk.store(&vm);
    let launcher = |name| with(cpu(pod(name), "2"), "/metadata/labels", json!({"kubevirt.io": "virt-launcher"}));
    for name in ["source", "target"] {
        let pod = with(with(launcher(name), "/spec/hostPID", true), "/metadata/labels/nodepool.dev~1node", "n");
        assert_eq!(desk.create(KUBEVIRT, pod.clone()).allowed(), pod);
        desk.store(&pod);
    }
    assert!(desk.create("bob", launcher("forged")).denied().contains("no room for 2 cpu: 1 of 2 in use"));
    assert!(!vm::is_helper_pod(&desk.create("bob", cpu(launcher("forged"), "1")).allowed()));
    // A shell in the launcher would be outside the guest.
    assert_eq!(
        desk.admit(with(request("bob", "CONNECT", &pod("source")), "/subResource", "exec")).broken(),
        ["holder"]
    );
}

#[test]
#[ignore = "needs ../shared/data"]
fn shared_data_has_a_vm_with_every_field_that_loses_none() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../shared/data/kubevirt/all-fields.VirtualMachine.json");
    let text = std::fs::read(path).unwrap();
    let whole: Value = serde_json::from_slice(&text).unwrap();
    let desk = Desk::new(json!({"defaults": {"limits": {"cpu": "4", "memory": "2Gi"}}}));
    let untyped = with(whole.clone(), "/spec/instancetype", Value::Null);
    for vm in [whole.clone(), labelled(whole, "guest"), labelled(untyped, "guest")] {
        let vm = with(with(vm, "/metadata/namespace", "ci"), "/kind", "VirtualMachine");
        let mutated = desk.mutate(&request("bob", "CREATE", &vm)).allowed();
        let back = json_patch::diff(&mutated, &vm);
        let lost = back.iter().filter(|operation| !matches!(operation, json_patch::PatchOperation::Remove(_)));
        let mut lost: Vec<_> = lost.map(|operation| operation.path().to_string()).collect();
        lost.sort();
        assert_eq!(lost, ["/spec/runStrategy", "/spec/running"], "only the gate may change a field");
    }
}
