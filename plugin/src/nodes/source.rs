//! The objects of one kind in one pool's namespace.

use std::sync::Arc;

use nodepool::api::{Kind, Pool};
use nodepool::node::Node;
use nodepool::raw;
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
        Ok(self.cluster.persist(|| self.gather(selector, Some)).await?.0)
    }

    /// What `keep` makes of each that matches, and the version to watch from, unless the cluster lacks the kind.
    pub async fn gather<T>(
        &self,
        selector: &str,
        keep: impl Fn(Handle) -> Option<T>,
    ) -> Answer<(Vec<T>, Option<String>)> {
        let mut kept = Vec::new();
        let read = |json: &[u8]| raw::stored(json).map(|object| kept.extend(keep(self.handle(object))));
        match self.cluster.each(&self.url().labelled(selector), read).await {
            Err(error) if error.is_not_found() => Ok((Vec::new(), None)),
            version => Ok((kept, Some(version?))),
        }
    }
}
