//! What one label comes to in its pool: its workload, its charge and what it grants.

use serde_json::{Value, json};

use super::Catalog;
use crate::{
    Amounts, Quantity,
    amounts::NODES,
    api::{ClusterLabel, Label, Pool, Resources, VmLabel},
    ask,
    draft::Draft,
    json::{Json, to_text, to_value},
    kinds::{Kind, NodeType, pod, vm},
    names,
    rules::{self, Grants},
};

#[derive(Clone, Debug)]
pub struct Offer {
    pub label: Label,
    /// Nodes with the same fingerprint are interchangeable.
    pub fingerprint: String,
    /// The spec of a pod label.
    pub pod_template: Value,
    /// Example workloads: the pod or the VM, or a cluster's control plane and worker. None for a namespace.
    pub samples: Vec<Value>,
    /// The requests and limits of a namespace label.
    pub envelope: Resources,
    pub grants: Grants,
}

impl Offer {
    pub fn new(pool: &Pool, label: &Label) -> Self {
        let spec = &pool.spec;
        let settings =
            Label { description: String::new(), users: Vec::new(), min_ready: 0, max_ready_age: None, ..label.clone() };
        let fingerprint =
            names::digest(&to_text(&(settings, &spec.defaults, spec.pod_security, pool.provider(), &spec.pool_name)));
        let pod_template = label.pod.as_ref().map(|pod| pod::template::spec(&label.name, pod, spec.pod_security));
        let sample_vm = |vm| render_vm(pool, label, vm, "sample", &Kind::Vm.furniture("sample"));
        let samples = match (&pod_template, &label.vm, &label.cluster) {
            (Some(template), ..) => vec![render_pod(pool, label, template, "sample")],
            (_, Some(vm), _) => vec![sample_vm(vm)],
            (.., Some(cluster)) => vec![sample_vm(&cluster.control_plane), sample_vm(&cluster.worker())],
            _ => Vec::new(),
        };
        Self {
            grants: rules::granted_by(pool, label, &samples),
            envelope: pod::inject::resolve(&Resources::default(), &label.resources, &spec.defaults, true),
            label: label.clone(),
            pod_template: pod_template.unwrap_or_default(),
            fingerprint,
            samples,
        }
    }

    /// Whether it grants more than its image.
    pub fn is_privileged(&self) -> bool {
        self.grants.beyond_images()
    }

    /// What one node is charged; for a cluster, leaving out its workers.
    pub fn base_charge(&self, catalog: &Catalog) -> Result<Amounts, String> {
        let mut charge = match self.label.node_type() {
            NodeType::Namespace => self.envelope.requests.clone(),
            NodeType::Pod | NodeType::IsolatedPod => self.samples.first().map(pod::charge).unwrap_or_default(),
            NodeType::Vm | NodeType::Cluster => self.vm_charge(catalog, 0)?,
        };
        charge.add(&self.label.extra_resources);
        Ok(charge)
    }

    pub fn worker_charge(&self, catalog: &Catalog) -> Result<Amounts, String> {
        self.vm_charge(catalog, 1)
    }

    /// What a new node takes from each limit.
    pub fn charge(&self, catalog: &Catalog) -> Result<Amounts, String> {
        let mut charge = self.base_charge(catalog)?;
        if let Some(cluster) = &self.label.cluster {
            charge.add(&self.worker_charge(catalog)?.times(cluster.workers.count));
        }
        charge.set(NODES, Quantity::whole(1));
        Ok(charge)
    }

    fn vm_charge(&self, catalog: &Catalog, sample: usize) -> Result<Amounts, String> {
        let Some(sample) = self.samples.get(sample) else { return Ok(Amounts::default()) };
        let mut charge = vm::size(&sample["spec"]["template"]["spec"]);
        charge
            .add(&catalog.instancetype_size(sample["metadata"]["namespace"].text(), &sample["spec"]["instancetype"])?);
        Ok(charge)
    }
}

/// A label's pod, whole but for its stamps and gate.
pub fn render_pod(pool: &Pool, label: &Label, template: &Value, name: &str) -> Value {
    let mut draft = Draft::new(ask::bare_of(Kind::Pod, &label.name, pool.namespace(), name));
    pod::inject::label(&mut draft, template, true);
    pod::inject::resources(&mut draft, Some(label), &pool.spec.defaults);
    with_metadata(draft, label)
}

/// One of a label's VMs, whole but for its stamps and gate. `furniture` names its user data and its disks.
pub fn render_vm(pool: &Pool, label: &Label, settings: &VmLabel, name: &str, furniture: &str) -> Value {
    let mut draft = Draft::new(ask::bare_of(Kind::Vm, &label.name, pool.namespace(), name));
    vm::inject::label(&mut draft, settings, furniture, Some(furniture));
    vm::inject::resources(&mut draft, Some(settings), &label.resources, &pool.spec.defaults);
    draft
        .force(&["spec", "template"], &json!({"metadata": {"labels": label.labels, "annotations": label.annotations}}));
    with_metadata(draft, label)
}

fn with_metadata(mut draft: Draft, label: &Label) -> Value {
    draft.force(&["metadata", "labels"], &to_value(&label.labels));
    draft.force(&["metadata", "annotations"], &to_value(&label.annotations));
    draft.finish().0
}

impl ClusterLabel {
    /// The workers' settings, with the control plane's where they name nothing to boot.
    pub fn worker(&self) -> VmLabel {
        let own = &self.workers.vm;
        if !own.image.is_empty() || own.data_source.is_some() || own.template.is_some() {
            return own.clone();
        }
        let mut merged = to_value(&self.control_plane);
        json_patch::merge(&mut merged, &to_value(own));
        serde_json::from_value(merged).unwrap_or_default()
    }

    pub fn max_workers(&self) -> u32 {
        self.workers.max.unwrap_or(self.workers.count.max(10))
    }

    pub fn pod_range(&self) -> &str {
        self.pod_cidr.as_deref().unwrap_or("10.201.0.0/16")
    }

    pub fn service_range(&self) -> &str {
        self.service_cidr.as_deref().unwrap_or("10.202.0.0/16")
    }
}
