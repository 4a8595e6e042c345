//! Sandboxes. Until the gate opens there is no namespace.

pub mod cluster;
pub mod rights;

use k8s_openapi::api::rbac::v1::PolicyRule;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Behaviour, Settings, pod, rule, vm};
use crate::api::{Label, NodeType, Phase, Pool, Resources, SandboxStatus};
#[doc(hidden)]
pub use crate::node::namespace_of;
use crate::node::{Health, Node, Sandbox, Tenure, decoded};
use crate::raw::{Draft, Json, keys};
use crate::values::Amounts;

/// The kind `NodeSandbox`. It has no workload of its own: what runs in its namespace is judged there.
pub struct Sandboxes;

impl Behaviour for Sandboxes {
    fn bare_spec(&self, _: &str) -> Value {
        json!({})
    }

    fn samples(&self, pool: &Pool, label: &Label) -> Vec<Value> {
        let members = label.cluster.iter().flat_map(|cluster| [cluster.control_plane.clone(), cluster.worker()]);
        pod::Pods.samples(pool, label).into_iter().chain(members.map(|it| vm::sample(pool, label, &it))).collect()
    }

    fn fill_in(&self, draft: &mut Draft, settings: &Settings) -> bool {
        let count = settings.label.and_then(|label| label.cluster.as_ref()).map(|cluster| cluster.workers.count);
        draft.fill(&["spec"], &count.map_or(json!({}), |count| json!({"workers": count})));
        *draft.get(&["spec", "workers"]) == json!(count)
    }

    fn size(&self, _: &Value) -> Resources {
        Resources::default()
    }

    fn visit_images(&self, _: &Value, _: &mut dyn FnMut(String, &Value)) {}

    fn gate_field(&self) -> &'static str {
        "status"
    }

    fn close_gate(&self, _: &mut Draft, _: Tenure) {}

    fn is_gate_closed(&self, sandbox: &Value) -> bool {
        sandbox["status"].is_blank()
    }

    fn opens_gate(&self, old: &Value, new: &Value) -> bool {
        old["status"] != new["status"]
    }

    fn opening(&self, node: &Node) -> Value {
        let sandbox = node.sandbox.as_deref();
        let workers = sandbox.map(|sandbox| sandbox.workers_wanted).filter(|_| node.r#type == NodeType::Cluster);
        let (namespace, phase) = (node.work_namespace(), Some(Phase::Building));
        let others = sandbox.iter().flat_map(|sandbox| &sandbox.other_finalizers).map(String::as_str);
        let finalizers: Vec<_> = others.chain([keys::FINALIZER]).collect();
        json!({"metadata": {"finalizers": finalizers}, "status": SandboxStatus { namespace, phase, workers, ..SandboxStatus::default() }})
    }

    fn new_code(&self, _: &Value, _: &Value) -> Option<String> {
        None
    }

    fn read(&self, sandbox: &Value, node: &mut Node) {
        read(sandbox, node);
    }

    fn entry_rules(&self, node: &Node) -> Vec<PolicyRule> {
        let mut rules = vec![
            rule("", &["serviceaccounts/token"], &["create"], &[keys::SANDBOX_ACCOUNT]),
            rule("", &["pods", "events"], &rights::READ, &[]),
            rule(keys::GROUP, &["nodes"], &["enter"], &[]),
        ];
        match node.r#type {
            NodeType::Cluster => rules.extend(vm::entry_rules(&[], &node.kind().dependent_name(&node.id))),
            NodeType::Namespace => rules.extend(rights::of_every_holder()),
            NodeType::IsolatedPod => rules.extend(pod::entry_rules(&[]).into_iter().take(2)),
            NodeType::Pod | NodeType::Vm => {}
        }
        rules
    }
}

/// The sandbox that a namespace was made for.
pub struct Owner<'a> {
    pub namespace: &'a str,
    pub id: &'a str,
    pub uid: &'a str,
}

/// The namespace's name follows from its marks, so marks that were copied to another namespace prove nothing.
pub fn owner_of(namespace: &Value) -> Option<Owner<'_>> {
    let (home, id) = namespace.annotation(keys::OWNER)?.split_once('/')?;
    let uid = namespace.label(keys::SANDBOX)?;
    (namespace["metadata"]["name"] == namespace_of(id, uid)).then_some(Owner { namespace: home, id, uid })
}

/// Completes the record of a sandbox.
pub fn read(sandbox: &Value, node: &mut Node) {
    let status = SandboxStatus::deserialize(&sandbox["status"]).unwrap_or_default();
    node.r#type = match sandbox.annotation(keys::TYPE) {
        Some("pod") => NodeType::IsolatedPod,
        Some("cluster") => NodeType::Cluster,
        _ => NodeType::Namespace,
    };
    node.gated = node.started.is_none();
    node.health = match status.phase {
        Some(Phase::Ready) => Health::Ready,
        Some(Phase::Failed) => Health::Stuck { cause: status.message.clone(), permanent: false },
        Some(Phase::Building) | None => Health::Starting(status.message.clone()),
    };
    node.address = Some(status.address.clone()).filter(|address| !address.is_empty());
    node.host = Some(status.host.clone()).filter(|host| !host.is_empty());

    let workers_wanted = sandbox["spec"]["workers"].as_u64().and_then(|count| u32::try_from(count).ok()).unwrap_or(0);
    let worker_charge: Amounts = decoded(sandbox, keys::WORKER_CHARGE).unwrap_or_default();
    node.charge = worker_charge.times(status.workers.unwrap_or(workers_wanted));
    let finalizers = sandbox["metadata"]["finalizers"].items().iter().map(|name| name.text().to_owned());
    let (ours, other_finalizers): (Vec<_>, _) = finalizers.partition(|name| name == keys::FINALIZER);
    let has_finalizer = !ours.is_empty();
    let forced = sandbox.annotation(keys::FORCED).is_some();
    node.sandbox =
        Some(Box::new(Sandbox { status, workers_wanted, worker_charge, has_finalizer, other_finalizers, forced }));
}
