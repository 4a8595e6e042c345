//! The objects of one kind in one pool's namespace.

use std::sync::Arc;

use nodepool::api::{Kind, Pool};
use nodepool::node::Node;
use serde_json::Value;

use super::Handle;
use crate::cluster::{Answer, Cluster, Url};

/// A collection in which nodes are listed, watched and created.
#[derive(Clone)]
pub struct Source {
    pub cluster: Cluster,
    pub pool: Arc<Pool>,
    pub kind: Kind,
}

impl Source {
    /// One for each kind that the pool's labels make.
    pub fn of_labels(cluster: &Cluster, pool: &Arc<Pool>) -> Vec<Self> {
        let offered = |kind| pool.spec.labels.iter().any(|label| label.node_type().kind() == kind);
        // Any pool may hold pods, whatever its labels.
        Self::of_every_kind(cluster, pool).into_iter().filter(|it| it.kind == Kind::Pod || offered(it.kind)).collect()
    }

    /// Also for nodes whose label has since been taken out of the pool.
    pub fn of_every_kind(cluster: &Cluster, pool: &Arc<Pool>) -> Vec<Self> {
        Kind::ALL.map(|kind| Self { cluster: cluster.clone(), pool: pool.clone(), kind }).into()
    }

    pub fn url(&self) -> Url {
        Url::of(self.kind.api_version(), self.kind.name(), Some(self.pool.namespace()))
    }

    pub fn handle(&self, object: Value) -> Handle {
        Handle { node: Node::read(self.kind, &object), source: self.clone(), object }
    }

    /// Those that match a label selector.
    pub async fn list(&self, selector: &str) -> Answer<Vec<Handle>> {
        let objects = self.cluster.list_if_served(&self.url().labelled(selector)).await?;
        Ok(objects.into_iter().map(|object| self.handle(object)).collect())
    }
}
