//! Takes a sandbox's namespace down.
//!
//! A terminating namespace loses its RoleBindings, and can be given no new one. So the keeper's own has our finalizer
//! for as long as anything is left there that it may have to remove by force.

use futures::future::try_join_all;
use kube::api::ListParams;
use nodepool::api::{Kind, NodeType};
use nodepool::node::{MAX_GRACE, Node};
use nodepool::provision::access;
use nodepool::raw::{Json, Meta, keys};
use serde_json::{Value, json};
use tracing::info;

use super::cluster;
use crate::api::{Api, Result, Tolerate};
use crate::keeper::{
    Executor,
    executor::set_finalizer,
    leftovers::{self, Leftover, PODS, Sort},
};

/// What the holder of a namespace node can create, besides pods, and RoleBindings, which may have no finalizer.
const OF_HOLDERS: [Sort; 17] = [
    ("v1", "Service"),
    ("v1", "ConfigMap"),
    ("v1", "Secret"),
    ("v1", "PersistentVolumeClaim"),
    ("v1", "ServiceAccount"),
    ("apps/v1", "Deployment"),
    ("apps/v1", "ReplicaSet"),
    ("apps/v1", "StatefulSet"),
    ("batch/v1", "Job"),
    ("batch/v1", "CronJob"),
    ("v1", "Event"),
    ("autoscaling/v2", "HorizontalPodAutoscaler"),
    ("policy/v1", "PodDisruptionBudget"),
    ("coordination.k8s.io/v1", "Lease"),
    ("rbac.authorization.k8s.io/v1", "Role"),
    ("networking.k8s.io/v1", "Ingress"),
    ("networking.k8s.io/v1", "NetworkPolicy"),
];

/// Takes the next step, and removes the sandbox's finalizer once its namespace has gone.
pub async fn dismantle(api: &Api, node: &Node) -> Result {
    let Some(namespace) = own_namespace(api, node).await? else {
        let Some(sandbox) = api.node(node).find(&node.uid).await? else { return Ok(()) };
        return set_finalizer(api, &sandbox, false).await;
    };
    if !namespace.is_deleting() {
        if node.r#type == NodeType::Cluster && !cluster::dismiss_workers(api, node).await {
            return Ok(());
        }
        close(api, node, &namespace).await?;
    }
    let Some(binding) = pinned_binding(api, namespace.name()).await? else { return Ok(()) };
    let pods = pods(api, node).await?;
    if pods.is_empty() && with_finalizers(api, node).await?.is_empty() {
        return set_finalizer(api, &binding, false).await;
    }
    // The namespace controller would get to them only after some seconds. A cluster's are KubeVirt's to end.
    let grace = node.ending.as_ref().is_some_and(|ending| ending.is_urgent).then_some(1);
    for pod in pods.iter().filter(|pod| pod.metadata.deletion_timestamp.is_none() && node.r#type != NodeType::Cluster) {
        pod.delete(api, grace.or(pod.has_long_grace.then_some(MAX_GRACE.0))).await?;
    }
    Ok(())
}

/// Removes by force what holds the namespace up. Returns whether no pod is left, and none can be made.
pub async fn empty(api: &Api, node: &Node) -> Result<bool> {
    let Some(namespace) = own_namespace(api, node).await? else { return Ok(true) };
    if !namespace.is_deleting() {
        close(api, node, &namespace).await?;
    }
    leftovers::remove(api, pods(api, node).await?).await?;
    if pinned_binding(api, namespace.name()).await?.is_some() {
        // The namespace's own status says what remains, and none of it runs.
        let _ = leftovers::remove(api, with_finalizers(api, node).await.unwrap_or_default()).await;
    }
    Ok(pods(api, node).await?.is_empty())
}

/// Deletes a namespace that is provably a sandbox's, once that sandbox is provably gone.
pub async fn sweep(executor: &Executor, name: &str) -> Result {
    let api = &executor.api;
    let Some(namespace) = api.core("Namespace", "", name).get().await.or_absent()? else { return Ok(()) };
    let Some(owner) = nodepool::kind::sandbox::owner_of(&namespace) else { return Ok(()) };
    if api.object(keys::API_VERSION, Kind::Sandbox.name(), owner.namespace, owner.id).find(owner.uid).await?.is_some() {
        return Ok(());
    }
    if let Some(binding) = pinned_binding(api, name).await? {
        set_finalizer(api, &binding, false).await?;
    }
    if !namespace.is_deleting() {
        api.at(&namespace).delete_if(Some(namespace.uid()), None).await?;
        info!(namespace = name, "swept: its sandbox is gone");
        executor.replica.metrics.leaks_swept.inc();
    }
    Ok(())
}

async fn own_namespace(api: &Api, node: &Node) -> Result<Option<Value>> {
    let found = api.core("Namespace", "", &node.work_namespace()).get().await.or_absent()?;
    Ok(found.filter(|namespace| namespace.label(keys::SANDBOX) == Some(&node.uid)))
}

/// Deletes the namespace. Its holder can then add nothing to what it has to wait for.
async fn close(api: &Api, node: &Node, namespace: &Value) -> Result {
    // Neither is worth keeping the namespace for.
    if let Ok(binding) = api.at(&access::KEEPER.binding(namespace.name(), &[])).get().await {
        let _ = set_finalizer(api, &binding, true).await;
    }
    if node.r#type == NodeType::Namespace {
        for grant in access::grants(node).iter().filter(|grant| grant.binding.namespace() == namespace.name()) {
            let _ = api.at(&grant.binding).merge(&json!({"subjects": null})).await;
        }
    }
    api.at(namespace).delete_if(Some(namespace.uid()), None).await.or_absent().map(drop)
}

/// The keeper's binding, while it has our finalizer.
async fn pinned_binding(api: &Api, namespace: &str) -> Result<Option<Value>> {
    let found = api.at(&access::KEEPER.binding(namespace, &[])).get().await.or_absent()?;
    Ok(found.filter(|binding| binding["metadata"]["finalizers"].items().iter().any(|name| name == keys::FINALIZER)))
}

async fn pods(api: &Api, node: &Node) -> Result<Vec<Leftover>> {
    leftovers::find(api, PODS, &node.work_namespace(), ListParams::default()).await
}

async fn with_finalizers(api: &Api, node: &Node) -> Result<Vec<Leftover>> {
    let sorts = match node.r#type {
        NodeType::Namespace => OF_HOLDERS.to_vec(),
        NodeType::Cluster => vec![(Kind::Vm.api_version(), Kind::Vm.name())],
        NodeType::IsolatedPod | NodeType::Pod | NodeType::Vm => Vec::new(),
    };
    let namespace = node.work_namespace();
    let lists = sorts.into_iter().map(|sort| leftovers::find(api, sort, &namespace, ListParams::default()));
    Ok(try_join_all(lists).await?.into_iter().flatten().collect())
}
