//! Sandboxes. Until the gate opens there is no namespace.

pub mod cluster;
pub mod furniture;

use serde::Deserialize;
use serde_json::Value;

use super::NodeType;
use crate::{
    Amounts,
    api::{Phase, SandboxStatus},
    json::Json,
    keys,
    node::{Health, Node, Sandbox, decoded},
};

/// The sandbox's own namespace. The UID makes it unique for ever and impossible to aim at another namespace. It never
/// ends in a dash and a number, so Zuul Nodepool's leak sweep does not take it for its own.
pub fn namespace_of(id: &str, uid: &str) -> String {
    format!("{id}-ns{}", uid.chars().take(8).collect::<String>())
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
