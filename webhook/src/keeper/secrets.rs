//! Follows the versions of a warm node's Secrets. Only their metadata is read.

use futures::future::try_join_all;
use nodepool::keeper::secrets_of;
use nodepool::node::{Node, SECRETS_CHANGED};
use nodepool::raw::{keys, to_text};
use nodepool::values::names;
use serde_json::{Value, json};

use super::Executor;
use crate::api::{Result, Tolerate};

impl Executor {
    /// What [`keys::SECRETS`] would say now. `None`, with no call, for a node that has no Secrets.
    pub(super) async fn secret_versions(&self, node: &Node) -> Result<Option<String>> {
        let names = secrets_of(&self.catalog, node);
        let versions = names.iter().map(|name| async move {
            let found = self.api.core("Secret", &node.namespace, name).metadata().await.or_absent()?;
            Result::Ok(found.map(|secret| ["uid", "resourceVersion"].map(|field| secret["metadata"][field].clone())))
        });
        let versions = try_join_all(versions).await?;
        Ok((!names.is_empty()).then(|| names::digest(&to_text(&versions))))
    }

    /// Whether the node may have an old value.
    pub(super) async fn has_old_secrets(&self, node: &Node) -> Result<bool> {
        Ok(self.secret_versions(node).await?.is_some_and(|now| Some(&now) != node.secret_versions.as_ref()))
    }

    /// Marks an idle warm node whose Secrets have changed.
    pub(super) async fn check_secrets(&self, node: &Node) -> Result {
        if self.has_old_secrets(node).await? {
            self.api.node(node).merge(&outdating(node)).await.or_absent().or_present()?;
        }
        Ok(())
    }
}

/// The patch that has a warm node replaced, if it is still at its version.
pub fn outdating(node: &Node) -> Value {
    let annotations = json!({keys::SECRETS: SECRETS_CHANGED});
    json!({"metadata": {"uid": node.uid, "resourceVersion": node.version, "annotations": annotations}})
}
