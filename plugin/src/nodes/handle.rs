//! One node, and the few things that can be done to its object.

use std::{collections::BTreeMap, pin::pin, time::Duration};

use anyhow::{Context, Result, bail};
use futures::{Stream, TryStreamExt};
use nodepool::api::{Kind, Label, Pool};
use nodepool::kind::{pod::fate, vm};
use nodepool::node::{Node, State, Tenure};
use nodepool::raw::keys;
use nodepool::values::Amounts;
use serde_json::{Value, json};

use super::{Source, cache};
use crate::cluster::{Answer, Cluster, Update, Url};
use crate::console::Progress;
use crate::exit::{Exit, TIMED_OUT};

/// The keeper makes a Role or an account in milliseconds; this leaves time for a new keeper to be elected.
const ACCESS_PATIENCE: Duration = Duration::from_mins(1);

/// A node as it was last read, and the way back to it.
#[derive(Clone)]
pub struct Handle {
    pub source: Source,
    pub node: Node,
    pub object: Value,
}

impl Handle {
    pub fn cluster(&self) -> &Cluster {
        &self.source.cluster
    }

    pub fn pool(&self) -> &Pool {
        &self.source.pool
    }

    pub fn label(&self) -> Option<&Label> {
        self.pool().label(self.node.label.as_deref()?)
    }

    pub fn url(&self) -> Url {
        self.source.url().join(&self.node.id)
    }

    /// The pod of a pod node, which for one with a namespace of its own is not the node's object.
    pub fn pod_url(&self) -> Url {
        Url::core("Pod", &self.node.work_namespace()).join(&self.node.id)
    }

    pub async fn is_callers(&self) -> Answer<bool> {
        Ok(self.node.holder() == Some(&self.cluster().whoami().await?.username))
    }

    /// Whether it is a workload of its own. KubeVirt's pods are counted with their VM.
    pub fn is_workload(&self) -> bool {
        self.node.kind() != Kind::Pod || !vm::is_helper_pod(&self.object)
    }

    /// Whether it takes room or waits for some.
    pub fn wants_room(&self) -> bool {
        self.is_workload() && (self.node.is_charged() || self.node.state() == State::Queued)
    }

    /// Whether lists show it unasked. A controller may keep any number of pods that have finished.
    pub fn is_listed(&self) -> bool {
        self.node.replaced_by.is_none() && (self.node.tenure != Tenure::Plain || self.wants_room())
    }

    /// Just enough to be counted: without its object, tags, heartbeat and guests, or a charge that it does not take yet.
    pub fn into_outline(self) -> Self {
        let Self { source, mut node, .. } = self;
        (node.tags, node.heartbeat, node.hold) = (BTreeMap::new(), None, node.hold.take().map(|_| Box::default()));
        if node.gated {
            node.charge = Amounts::default();
        }
        Self { source, node, object: Value::Null }
    }

    /// Whether it has all of these tags, and is of this request if one is named.
    pub fn has(&self, tags: &[(String, String)], request_id: Option<&str>) -> bool {
        tags.iter().all(|(key, value)| self.node.tags.get(key) == Some(value))
            && request_id.is_none_or(|id| self.node.ticket.as_ref().is_some_and(|ticket| ticket.id == id))
    }

    /// A merge patch, for this very object and not a later one of its name.
    pub async fn patch(&mut self, mut patch: Value) -> Answer<()> {
        patch["metadata"]["uid"] = self.node.uid.clone().into();
        *self = self.source.handle(self.cluster().merge(&self.url(), &patch).await?);
        Ok(())
    }

    /// A null value removes its annotation.
    pub async fn annotate(&mut self, annotations: Value) -> Answer<()> {
        self.patch(json!({"metadata": {"annotations": annotations}})).await
    }

    pub async fn release(&self) -> Answer<()> {
        self.release_within(self.node.has_long_grace.then_some(nodepool::node::MAX_GRACE.0)).await
    }

    /// Releases it only if it is still at this version. Returns whether it was.
    pub async fn release_if_unchanged(&self) -> Answer<bool> {
        let conditions = json!({"uid": self.node.uid, "resourceVersion": self.node.version});
        let is_released = !self.node.has_long_grace && self.cluster().delete_if(&self.url(), conditions, None).await?;
        if is_released {
            cache::forget(&self.node.id);
        }
        Ok(is_released)
    }

    /// A kubelet keeps to the grace period of the first delete, so a shorter one must be given here.
    pub async fn release_within(&self, grace: Option<u32>) -> Answer<()> {
        self.cluster().delete_within(&self.url(), Some(&self.node.uid), grace).await?;
        cache::forget(&self.node.id);
        Ok(())
    }

    /// This node and the others of its request.
    pub async fn with_siblings(self) -> Answer<Vec<Self>> {
        let Some(ticket) = self.node.ticket.as_ref().filter(|ticket| ticket.size > 1) else { return Ok(vec![self]) };
        let mut all = Vec::new();
        for source in Source::of_labels(self.cluster(), &self.source.pool) {
            all.extend(source.list(&format!("{}={}", keys::REQUEST, ticket.key)).await?);
        }
        all.retain(|it| it.node.holder() == self.node.holder() && !it.node.deleting && it.node.replaced_by.is_none());
        all.sort_by_key(|it| it.node.index());
        Ok(all)
    }

    /// Fails, with the way out, unless there is something to enter.
    pub fn ensure_started(&self) -> Result<()> {
        let id = &self.node.id;
        match self.node.state() {
            State::Queued => bail!("{id} is still queued; see why with `kubectl nodepool describe {id}`"),
            State::Ready => bail!("{id} is a warm node, and nobody's yet; get one with `kubectl nodepool request`"),
            State::Deleting => bail!("{id} has been released; get another with `kubectl nodepool request`"),
            State::Building | State::InUse | State::Hold | State::Completed | State::Failed => Ok(()),
        }
    }

    /// What happens to the node's object from this version on.
    pub fn changes(&self) -> impl Stream<Item = Answer<Update>> + Send + use<> {
        let url = self.source.url().with("fieldSelector", format!("metadata.name={}", self.node.id));
        self.cluster().watch(url, Some(self.node.version.clone()))
    }

    /// Its Events, in no order.
    pub async fn events(&self) -> Answer<Vec<Value>> {
        let about = format!("involvedObject.uid={}", self.node.uid);
        self.cluster().list(&Url::core("Event", &self.node.namespace).with("fieldSelector", about)).await
    }

    /// What to say when the kernel has killed one of its processes for want of memory.
    pub fn out_of_memory(&self) -> String {
        let limit = fate::memory_limit(&self.object).or_else(|| self.node.charge.get("memory").copied());
        let cause = limit.map_or("its machine has no more".into(), |limit| format!("its limit is {limit}"));
        format!(
            "{} ran out of memory (OOMKilled): {cause}; ask for more with --memory, or use a larger label",
            self.node.id
        )
    }

    /// Watches until `missing`, which says what is still awaited, has nothing to say. False if the node went first.
    pub async fn watch_while(&mut self, missing: impl Fn(&Node) -> Result<Option<String>>) -> Result<bool> {
        let mut changes = pin!(self.changes());
        let mut progress = Progress::default();
        while let Some(awaited) = missing(&self.node)? {
            match &self.node.waiting {
                _ if awaited.is_empty() => {}
                Some(_) => progress.log(&awaited),
                None => progress.show(&awaited),
            }
            let object = match changes.try_next().await? {
                Some(Update::Put(object)) => Some(object),
                Some(Update::Reset(objects)) => objects.into_iter().next(),
                Some(Update::Gone(_)) | None => None,
            };
            match object.map(|object| self.source.handle(object)).filter(|now| now.node.uid == self.node.uid) {
                Some(now) => *self = now,
                None => return Ok(false),
            }
        }
        Ok(true)
    }

    /// Waits until the keeper has given out the access that the node's annotations ask for.
    pub async fn await_access(&mut self) -> Result<()> {
        let id = self.node.id.clone();
        let granted = self.watch_while(|node| Ok((!node.is_provisioned()).then(|| "waiting for access".into())));
        let late =
            format!("the keeper has not given out access to {id}; ask an admin to run `kubectl nodepool doctor`");
        let present =
            tokio::time::timeout(ACCESS_PATIENCE, granted).await.map_err(|_| Exit::new(TIMED_OUT, late))??;
        present.then_some(()).with_context(|| format!("{id} was released meanwhile"))
    }
}
