//! KubeVirt virtual machines: what a label makes of one, its gate, its health and its size.

pub mod cloud_init;
pub mod disks;
mod gate;
mod health;
pub mod inject;
pub mod service;
pub mod template;

pub use gate::{is_at_rest, is_halted, opening, opening_of, strategy};
use k8s_openapi::api::rbac::v1::PolicyRule;
use serde_json::{Value, json};

use super::{Behaviour, Settings, rule, with_metadata};
use crate::api::{Kind, Label, NodeType, Pool, Resources, VmLabel};
use crate::node::{Node, Tenure};
use crate::raw::{Draft, Json, keys};
use crate::values::{Amounts, Quantity};

/// The annotation that makes KubeVirt run a program of the VM's author beside the guest.
pub(crate) const HOOKS: &str = "hooks.kubevirt.io/hookSidecars";
const CONSOLE: [&str; 4] = [
    "virtualmachines/portforward",
    "virtualmachineinstances/portforward",
    "virtualmachineinstances/console",
    "virtualmachineinstances/vnc",
];
/// These keep the instance. A stop or a restart would end the node.
const REBOOT: [&str; 2] = ["virtualmachineinstances/reset", "virtualmachineinstances/softreboot"];

/// The kind `VirtualMachine`.
pub struct Vms;

impl Behaviour for Vms {
    fn bare_spec(&self, _: &str) -> Value {
        bare_spec()
    }

    fn samples(&self, pool: &Pool, label: &Label) -> Vec<Value> {
        label.vm.iter().map(|vm| sample(pool, label, vm)).collect()
    }

    fn fill_in(&self, draft: &mut Draft, settings: &Settings) -> bool {
        let diskless = draft.get(&template::INSTANCE)["volumes"].is_blank();
        let bare = (settings.claims_bare && diskless) || inject::is_bare(draft.value());
        let vm = settings.label.and_then(|label| label.vm.as_ref());
        if let Some(vm) = vm {
            // The keeper makes keys and disks for leased nodes only.
            let (name, leased) = (draft.get(&["metadata", "name"]).text(), settings.tenure != Tenure::Plain);
            let stem = if leased { Kind::Vm.dependent_name(name) } else { name.to_owned() };
            inject::label(draft, vm, &stem, (leased && diskless).then_some(&stem));
        }
        let none = Resources::default();
        inject::resources(draft, vm, settings.label.map_or(&none, |label| &label.resources), settings.defaults);
        bare
    }

    fn size(&self, vm: &Value) -> Resources {
        let instance = &vm["spec"]["template"]["spec"];
        Resources { requests: size(instance), limits: Amounts::from_json(&instance["domain"]["resources"]["limits"]) }
    }

    fn visit_images(&self, vm: &Value, visit: &mut dyn FnMut(String, &Value)) {
        let instance = &vm["spec"]["template"]["spec"];
        for (index, volume) in instance["volumes"].items().iter().enumerate() {
            visit(
                format!("spec.template.spec.volumes[{index}].containerDisk.image"),
                &volume["containerDisk"]["image"],
            );
        }
        let kernel = &instance["domain"]["firmware"]["kernelBoot"]["container"]["image"];
        visit("spec.template.spec.domain.firmware.kernelBoot.container.image".into(), kernel);
        for (index, volume) in vm["spec"]["dataVolumeTemplates"].items().iter().enumerate() {
            for (source, origin) in volume["spec"]["source"].entries() {
                visit(format!("spec.dataVolumeTemplates[{index}].spec.source.{source}.url"), &origin["url"]);
            }
        }
    }

    fn gate_field(&self) -> &'static str {
        "spec.runStrategy"
    }

    fn close_gate(&self, draft: &mut Draft, tenure: Tenure) {
        inject::gate(draft, tenure != Tenure::Plain);
    }

    fn is_gate_closed(&self, vm: &Value) -> bool {
        is_at_rest(vm)
    }

    fn opens_gate(&self, old: &Value, new: &Value) -> bool {
        // A queued VM keeps its place only while it is halted.
        let unqueued = new.annotation(keys::RUN_STRATEGY).is_some() && is_halted(old) && !is_halted(new);
        unqueued || (is_at_rest(old) && !is_at_rest(new))
    }

    fn opening(&self, node: &Node) -> Value {
        opening_of(node)
    }

    fn new_code(&self, old: &Value, new: &Value) -> Option<String> {
        if old["spec"]["dataVolumeTemplates"] != new["spec"]["dataVolumeTemplates"] {
            return Some("spec.dataVolumeTemplates".into());
        }
        let [old, new] = [old, new].map(|vm| &vm["spec"]["template"]);
        (old["spec"] != new["spec"] || old.annotation(HOOKS) != new.annotation(HOOKS)).then(|| "spec.template".into())
    }

    fn read(&self, vm: &Value, node: &mut Node) {
        read(vm, node);
    }

    fn entry_rules(&self, node: &Node) -> Vec<PolicyRule> {
        entry_rules(&[&node.id], &Kind::Vm.dependent_name(&node.id)).into()
    }
}

/// The rights to enter the VMs of these names, or all, with the Secret and the Service that are named `dependent`.
pub(super) fn entry_rules(names: &[&str], dependent: &str) -> [PolicyRule; 5] {
    [
        rule("subresources.kubevirt.io", &CONSOLE, &["get"], names),
        rule("subresources.kubevirt.io", &REBOOT, &["update"], names),
        rule("kubevirt.io", &["virtualmachines", "virtualmachineinstances"], &["get"], names),
        rule("", &["secrets"], &["get"], &[dependent]),
        rule("", &["services"], &["get"], &[&service::name(dependent)]),
    ]
}

/// One of a label's VMs, whole but for its stamps and gate. `dependent` names its user data and its disks.
pub fn render(pool: &Pool, label: &Label, settings: &VmLabel, name: &str, dependent: &str) -> Value {
    let mut draft = Draft::new(Kind::Vm.bare(&label.name, pool.namespace(), name));
    inject::label(&mut draft, settings, dependent, Some(dependent));
    inject::resources(&mut draft, Some(settings), &label.resources, &pool.spec.defaults);
    draft.force(&["spec", "template", "metadata"], &json!({"labels": label.labels, "annotations": label.annotations}));
    with_metadata(draft, label)
}

pub(super) fn sample(pool: &Pool, label: &Label, settings: &VmLabel) -> Value {
    render(pool, label, settings, "sample", &Kind::Vm.dependent_name("sample"))
}

/// A halted VM with no disk and no size.
pub fn bare_spec() -> Value {
    json!({"runStrategy": "Halted", "template": {"spec": {"domain": {"devices": {}}}}})
}

/// Whether a pod is one of KubeVirt's or CDI's, whose VM is charged instead. Admission leaves those without the pool's
/// label and puts it on every other pod, so a user cannot pass for one.
pub fn is_helper_pod(pod: &Value) -> bool {
    let theirs = pod.label("kubevirt.io").is_some() || pod.label("app") == Some("containerized-data-importer");
    theirs && pod.label(keys::POOL).is_none()
}

/// Completes the record of a VM.
pub fn read(vm: &Value, node: &mut Node) {
    node.r#type = NodeType::Vm;
    gate::read(vm, node);
    node.charge = size(&vm["spec"]["template"]["spec"]);
    if vm["spec"]["instancetype"].is_null() && !node.charge.contains_key("cpu") {
        node.charge.set("cpu", Quantity::whole(1));
    }
    node.host = vm.annotation(keys::HOST).map(str::to_owned);
    node.address = vm.annotation(keys::ADDRESS).map(str::to_owned);
    node.health = health::of(vm, node);
}

/// What a VM of this instancetype is charged.
pub fn instancetype_size(instancetype: &Value) -> Amounts {
    let spec = &instancetype["spec"];
    size(&json!({"domain": {
        "cpu": {"cores": spec["cpu"]["guest"]},
        "memory": {"guest": spec["memory"]["guest"]},
        "devices": {"gpus": spec["gpus"], "hostDevices": spec["hostDevices"]},
    }}))
}

/// What the guest gets, by KubeVirt's own order of precedence, or what is requested for it if that is more.
pub fn size(instance: &Value) -> Amounts {
    let domain = &instance["domain"];
    let requests = Amounts::from_json(&domain["resources"]["requests"]);
    let limits = Amounts::from_json(&domain["resources"]["limits"]);
    let factors = ["sockets", "cores", "threads"].map(|factor| domain["cpu"][factor].as_i64().filter(|n| *n > 0));
    let topology = factors.into_iter().flatten().reduce(i64::saturating_mul);
    let cpus = topology.or(limits.get("cpu").or(requests.get("cpu")).map(|cpu| cpu.ceil()));
    let memory = [
        &domain["memory"]["guest"],
        &domain["resources"]["requests"]["memory"],
        &domain["resources"]["limits"]["memory"],
        &domain["memory"]["hugepages"]["pageSize"],
    ]
    .into_iter()
    .find_map(|amount| Quantity::from_json(amount).ok());

    let mut size: Amounts = [("cpu", cpus.map(Quantity::whole)), ("memory", memory)]
        .into_iter()
        .filter_map(|(resource, amount)| Some((resource, amount?)))
        .collect();
    for device in domain["devices"]["gpus"].items().iter().chain(domain["devices"]["hostDevices"].items()) {
        if let Some(resource) = device["deviceName"].some_text() {
            size.set(resource, size.of(resource) + Quantity::whole(1));
        }
    }
    size.raise_to(&requests.or(&limits));
    size
}
