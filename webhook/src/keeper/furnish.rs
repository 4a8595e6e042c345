//! Makes what belongs to a node, and lets its holder in.

use futures::future::try_join_all;
use nodepool::{
    access::{self, Grant},
    api::Phase,
    keys,
    kinds::{Kind, NodeType},
    node::{Node, Tenure},
};
use serde_json::json;

use super::Hands;
use crate::api::{Path, Result, Tolerate};

impl Hands {
    pub(super) async fn furnish(&self, node: &Node) -> Result<()> {
        let api = self.api();
        // The stamp comes last, so a node that has one has everything but its current binding.
        let first = node.access.is_none();
        match node.kind() {
            Kind::Sandbox if first => self.build_sandbox(node).await?,
            Kind::Sandbox => self.relabel_sandbox(node).await?,
            Kind::Vm => self.furnish_vm(node, first).await?,
            Kind::Pod => {}
        }
        if let Some(account) = access::account(node).filter(|_| first || node.kind() != Kind::Sandbox) {
            api.apply(&account).await?;
        }
        let grants = access::grants(node);
        try_join_all(grants.iter().map(|Grant { role, binding }| async move {
            if first {
                api.apply(role).await?;
            }
            if node.tenure == Tenure::Leased {
                api.apply(binding).await?;
            }
            Result::Ok(())
        }))
        .await?;

        // No version: the kubelet is writing too, and the stamp says for whom it was made.
        let mut stamp = json!({"metadata": {"uid": node.uid, "annotations": {keys::ACCESS: node.wanted_access()}}});
        if first && node.r#type == NodeType::Namespace {
            stamp["status"] = json!({"phase": Phase::Ready});
        }
        api.merge(&Path::node(node), &stamp).await.or_absent().map(drop)
    }
}
