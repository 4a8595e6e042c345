//! What one label comes to in its pool: its workload, its charge and what it grants.

use serde_json::Value;

use super::Catalog;
use crate::api::{Label, NodeType, Pool, Resources};
use crate::kind::{pod, vm};
use crate::policy::rules::{self, Grants};
use crate::policy::schedule::Floor;
use crate::raw::{Meta, to_text};
use crate::values::{Amounts, NODES, Quantity, names};

/// A label, with all that follows from it in its pool.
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
    /// The least that it keeps warm.
    pub floor: Floor,
}

impl Offer {
    /// Works out what `label` comes to in `pool`.
    pub fn new(pool: &Pool, label: &Label) -> Self {
        let spec = &pool.spec;
        let settings = Label {
            description: String::new(),
            users: Vec::new(),
            min_ready: 0,
            max_ready: None,
            schedule: Vec::new(),
            max_ready_age: None,
            ..label.clone()
        };
        let fingerprint =
            names::digest(&to_text(&(settings, &spec.defaults, spec.pod_security, pool.provider(), &spec.pool_name)));
        let pod_template = label.pod.as_ref().map(|pod| pod::template::spec(&label.name, pod, spec.pod_security));
        let samples = label.node_type().kind().behaviour().samples(pool, label);
        Self {
            grants: rules::granted_by(pool, label, &samples),
            envelope: pod::inject::resolve(&Resources::default(), &label.resources, &spec.defaults, true),
            floor: Floor::new(label),
            label: label.clone(),
            pod_template: pod_template.unwrap_or_default(),
            fingerprint,
            samples,
        }
    }

    /// Whether it grants more than Pod Security would.
    pub fn is_privileged(&self) -> bool {
        self.grants.beyond_names()
    }

    /// What one node is charged; for a cluster, leaving out its workers.
    pub fn base_charge(&self, catalog: &Catalog) -> Result<Amounts, String> {
        let mut charge = match self.label.node_type() {
            NodeType::Namespace => self.envelope.requests.clone(),
            NodeType::Pod | NodeType::IsolatedPod => self.samples.first().map(pod::charge).unwrap_or_default(),
            NodeType::Vm | NodeType::Cluster => self.vm_charge(catalog, 0)?,
        };
        charge.add(&self.label.extra_resources);
        if let Some(namespace) = &self.label.namespace {
            charge.add(&namespace.stated_bounds());
        }
        Ok(charge)
    }

    /// What each worker of a cluster is charged.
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
        charge.add(&catalog.instancetype_size(sample.namespace(), &sample["spec"]["instancetype"])?);
        Ok(charge)
    }
}
