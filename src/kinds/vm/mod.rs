//! KubeVirt virtual machines: what a label makes of one, its gate, its health and its size.

pub mod cloud_init;
pub mod disks;
mod gate;
mod health;
pub mod inject;
pub mod service;
pub mod template;

pub use gate::{is_at_rest, is_halted, opening, opening_of, strategy};
use serde_json::{Value, json};

use super::NodeType;
use crate::{Amounts, Quantity, json::Json, keys, node::Node};

pub fn bare_spec() -> Value {
    json!({"runStrategy": "Halted", "template": {"spec": {"domain": {"devices": {}}}}})
}

/// Whether a pod is one of KubeVirt's or CDI's, whose VM is charged instead. Admission leaves those without the pool's
/// label and puts it on every other pod, so a user cannot pass for one.
pub fn is_helper_pod(pod: &Value) -> bool {
    let theirs = pod.label("kubevirt.io").is_some() || pod.label("app") == Some("containerized-data-importer");
    theirs && pod.label(keys::POOL).is_none()
}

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
