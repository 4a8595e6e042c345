//! Builds a sandbox's namespace.

mod cluster;
mod inside;
mod teardown;

use async_trait::async_trait;
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Secret;
use kube::api::Patch;
use nodepool::api::{Label, NodeType, Phase, Subject};
use nodepool::kind::pod;
use nodepool::node::Node;
use nodepool::provision::{access, sandbox as contents};
use nodepool::raw::{Json, Meta, keys, to_value};
use serde_json::{Value, json};
pub use teardown::sweep;

use super::{Executor, Provision};
use crate::api::{Api, Error, Result, Tolerate};
use crate::keeper::executor::once_bound;

pub(super) struct Sandboxes;

#[async_trait]
impl Provision for Sandboxes {
    fn patch<'a>(&self, changes: &'a Value) -> Patch<&'a Value> {
        Patch::Merge(changes)
    }

    async fn before_opening(&self, _: &Executor, _: &Node) -> Result {
        Ok(())
    }

    async fn build(&self, executor: &Executor, node: &Node, stamp: &mut Value) -> Result {
        let (api, catalog, name) = (&executor.api, &executor.catalog, node.work_namespace());
        let (policy, offer) = executor.offer(node)?;
        let pool = &policy.pool;
        if !contents::still_fits(catalog, offer, node) {
            return Err(Error::Hopeless("its label grew after it was admitted; request it again".into()));
        }
        let namespace = contents::namespace(catalog, pool, &offer.label, node);
        if api.create(&namespace).await.or_present()?.is_none() {
            let found = api.at(&namespace).get().await?;
            if found.label(keys::SANDBOX) != Some(&node.uid) || found.is_deleting() {
                return Err(Error::Hopeless(format!("its namespace {name} was deleted, or is someone else's")));
            }
        }
        api.apply(&access::KEEPER.binding(&name, &[Subject::user(&catalog.accounts.keeper)])).await?;

        let mut objects =
            vec![contents::default_account(offer), contents::network_policy(node.r#type, &catalog.accounts.home)];
        objects.extend((!pool.spec.admins.is_empty()).then(|| access::ADMINS.binding(&name, &pool.spec.admins)));
        let ranges: Vec<_> =
            executor.replica.options.keeper_ranges.iter().map(|range| range.trunc().to_string()).collect();
        if node.r#type == NodeType::Cluster && !ranges.is_empty() {
            objects.push(contents::host_keeper_policy(&ranges));
        }
        for secret in contents::pull_secrets(offer) {
            objects.push(to_value(&copy_pull_secret(api, &secret, &node.namespace, &name).await?));
        }
        apply_in(api, &name, objects).await?;
        match node.r#type {
            NodeType::IsolatedPod => create_member(api, &contents::member_pod(catalog, pool, offer, node)).await?,
            NodeType::Cluster => cluster::found(executor, node).await?,
            NodeType::Namespace => {
                check_rules(api, &offer.label, node).await?;
                stamp["status"] = json!({"phase": Phase::Ready});
            }
            NodeType::Pod | NodeType::Vm => {}
        }
        // After the pod, so that the LimitRange's defaults do not make it larger than it was charged.
        let applied = apply_in(api, &name, contents::envelope(pool, offer)).await?;
        let fresh = applied.iter().find(|it| it["kind"] == "ResourceQuota" && it["status"]["used"].is_null());
        if let Some(quota) = fresh.filter(|_| node.r#type == NodeType::Namespace) {
            // The API server refuses every pod until a quota has a status, and its controller may be slow.
            let hard = &quota["spec"]["hard"];
            let used: Value = hard.entries().map(|(resource, _)| (resource, "0")).collect();
            api.at(quota).merge_status(json!({"hard": hard, "used": used})).await?;
        }
        Ok(())
    }

    /// A warm sandbox's dynamic labels were made for nobody, and autoscalers could evict its pod.
    async fn hand_over(&self, executor: &Executor, node: &Node) -> Result {
        let Ok((_, offer)) = executor.offer(node) else { return Ok(()) };
        let (name, mut patch) = (node.work_namespace(), executor.relabelling(node).unwrap_or_default());
        if !patch.is_null() {
            executor.api.core("Namespace", "", &name).merge(&patch).await?;
        }
        if node.r#type == NodeType::IsolatedPod {
            patch["metadata"]["annotations"] = pod::autoscaler_annotations(&offer.label, node.tenure);
            executor.api.core("Pod", &name, &node.id).merge(&patch).await.or_absent()?;
        }
        Ok(())
    }

    async fn before_ready(&self, _: &Executor, _: &Node, _: &mut Value) -> Result {
        Ok(())
    }

    async fn tend(&self, executor: &Executor, node: &Node) -> Result {
        cluster::tend(executor, node).await
    }

    async fn dismantle(&self, executor: &Executor, node: &Node) -> Result {
        teardown::dismantle(&executor.api, node).await
    }

    async fn empty(&self, executor: &Executor, node: &Node) -> Result<bool> {
        teardown::empty(&executor.api, node).await
    }

    /// Nothing but a pool can run one.
    fn last_opening(&self, _: &Node) -> Option<Value> {
        None
    }
}

/// The keeper can give only what it has. Without this, a label that asks for more would fail only at its timeout.
async fn check_rules(api: &Api, label: &Label, node: &Node) -> Result {
    let has_rules = label.namespace.as_ref().is_some_and(|namespace| !namespace.rules.is_empty());
    let Some(inside) = access::grants_under(Some(label), node).pop().filter(|_| has_rules) else { return Ok(()) };
    match once_bound(|| api.dry_run(&inside.role)).await.or_present() {
        Err(Error::Refused(status)) if status.code == 403 => Err(Error::Hopeless(format!(
            "the keeper may not grant its label's rules; `kubectl nodepool doctor` tells an admin what to do: {}",
            status.message
        ))),
        other => other.map(drop),
    }
}

async fn copy_pull_secret(api: &Api, name: &str, from: &str, to: &str) -> Result<Secret> {
    let found = api.find::<Secret>(from, name).await?;
    let found = found.filter(|it| it.type_.as_ref().is_some_and(|sort| sort.starts_with("kubernetes.io/docker")));
    let missing = || Error::Hopeless(format!("there is no pull secret {name:?} in the namespace {from}; create it"));
    Ok(Secret { metadata: access::named(name, to), immutable: None, ..found.ok_or_else(missing)? })
}

async fn apply_in(api: &Api, namespace: &str, mut objects: Vec<Value>) -> Result<Vec<Value>> {
    for object in &mut objects {
        object["metadata"]["namespace"] = namespace.into();
    }
    try_join_all(objects.iter().map(|object| once_bound(|| api.apply(object)))).await
}

/// Creates a pod, a VM or its user data, unless an earlier try did.
async fn create_member(api: &Api, object: &Value) -> Result {
    match api.create(object).await.or_present() {
        Ok(_) => Ok(()),
        Err(_) if api.at(object).get().await.is_ok() => Ok(()),
        Err(Error::Refused(status)) if matches!(status.code, 400 | 422) => Err(Error::Hopeless(status.message)),
        Err(Error::NotFound(message)) => Err(Error::Hopeless(message)),
        Err(error) => Err(error),
    }
}
