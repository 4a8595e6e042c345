//! A pod, which needs nothing made for it.

use async_trait::async_trait;
use kube::api::Patch;
use nodepool::kind::pod;
use nodepool::node::Node;
use nodepool::values::names;
use serde_json::Value;

use super::{Executor, Provision};
use crate::api::{Api, Error, Result, Tolerate};

const MOUNTS_CHECKED: usize = 32;

pub(super) struct Pods;

#[async_trait]
impl Provision for Pods {
    /// It merges lists by key, so that others' gates stay.
    fn patch<'a>(&self, changes: &'a Value) -> Patch<&'a Value> {
        Patch::Strategic(changes)
    }

    async fn before_opening(&self, _: &Executor, _: &Node) -> Result {
        Ok(())
    }

    async fn build(&self, _: &Executor, _: &Node, _: &mut Value) -> Result {
        Ok(())
    }

    async fn hand_over(&self, _: &Executor, _: &Node) -> Result {
        Ok(())
    }

    async fn before_ready(&self, _: &Executor, _: &Node, _: &mut Value) -> Result {
        Ok(())
    }

    async fn tend(&self, _: &Executor, _: &Node) -> Result {
        Ok(())
    }

    async fn dismantle(&self, _: &Executor, _: &Node) -> Result {
        Ok(())
    }

    /// Its own object is a pod.
    async fn empty(&self, _: &Executor, _: &Node) -> Result<bool> {
        Ok(false)
    }

    fn last_opening(&self, node: &Node) -> Option<Value> {
        node.gated.then(pod::opening)
    }
}

/// Fails if a Secret or a ConfigMap that the node's pod mounts is missing.
pub async fn check_mounts(api: &Api, node: &Node) -> Result {
    let namespace = node.work_namespace();
    let pod = api.core("Pod", &namespace, &node.id).get().await.or_absent()?.unwrap_or_default();
    // A volume's source is not validated as a name, and must not become another path.
    let wanted = pod::mounted_objects(&pod).filter(|(_, name)| name.split('.').all(names::is_dns_label));
    for (kind, name) in wanted.take(MOUNTS_CHECKED).collect::<Vec<_>>() {
        if api.core(kind, &namespace, name).get().await.or_absent()?.is_none() {
            return Err(Error::Hopeless(format!(
                "a volume needs the {kind} {name:?}, which is not in the namespace {namespace}; create it"
            )));
        }
    }
    Ok(())
}
