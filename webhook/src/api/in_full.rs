//! Reads again what the index has abridged, for the few actions that copy it.

use std::sync::Arc;

use kube::api::ListParams;
use nodepool::api::Kind;
use nodepool::keeper::{Action, Step};
use nodepool::node::Node;
use nodepool::raw;
use nodepool::state::Entry;
use tokio::sync::Semaphore;

use super::{Api, Error, Result};

/// These objects may be as large as any.
static READS: Semaphore = Semaphore::const_new(2);

impl Api {
    /// The action, with the whole of each node whose tags, groups, guests or finalizers it passes on.
    pub async fn in_full(&self, action: &Action) -> Result<Action> {
        let mut action = action.clone();
        let entry = match &mut action {
            Action::Chore(entry, _) | Action::Write(_, Step::Claim(entry)) => entry,
            Action::Write(entry, Step::Open) if entry.node.kind() != Kind::Pod => entry,
            _ => return Ok(action),
        };
        if entry.abridged {
            *entry = Arc::new(Entry { node: self.whole(&entry.node).await?, abridged: false, ..Entry::clone(entry) });
        }
        Ok(action)
    }

    /// It keeps the version that was planned on, so that a write conflicts if the object has changed since.
    async fn whole(&self, node: &Node) -> Result<Node> {
        let (kind, mut found, _turn) = (node.kind(), None, READS.acquire().await);
        let params = ListParams::default().fields(&format!("metadata.name={}", node.id));
        let read = |json: &[u8]| found = raw::stored(json).map(|object| Node::read(kind, &object));
        let (resource, unread) = (kind.resource(), |cause| Error::NotYet(format!("reading {}: {cause}", node.id)));
        self.page(&resource, &node.namespace, &params, read).await.map_err(|error| unread(error.to_string()))?;
        let whole = found.filter(|whole| whole.uid == node.uid).ok_or_else(|| unread("it has gone".into()))?;
        Ok(Node { version: node.version.clone(), ..whole })
    }
}
