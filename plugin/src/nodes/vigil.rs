//! Keeps an eye on a node that is in use, so as to say what became of it, even once its object has gone.

use std::{pin::pin, sync::Arc, time::Duration};

use futures::StreamExt;
use nodepool::api::{NodeType, Pool};
use nodepool::kind::pod::fate;
use nodepool::node::Health;
use nodepool::raw::{Json, Meta, keys};
use nodepool::values::Span;
use serde_json::Value;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use super::Handle;
use crate::cluster::{Update, Url};
use crate::exit::{CutOff, KILLED, NODE_LOST};

/// Most commands end sooner, and need no watch. It begins at the version that they saw, so it misses nothing.
const DELAY: Duration = Duration::from_secs(1);
/// How long a look at the node may take. Without an answer, nothing is known to have happened to it.
const LOOK: Duration = Duration::from_secs(5);
/// How long the watch gets to show the last of an object that has gone.
const LAST_WORD: Duration = Duration::from_secs(2);

/// A node as the watch last showed it.
#[derive(Clone)]
struct Sighting {
    handle: Handle,
    is_gone: bool,
}

/// A watch on one node, until the last clone is dropped.
#[derive(Clone)]
pub struct Vigil {
    seen: watch::Receiver<Sighting>,
    _task: Arc<AbortOnDropHandle<()>>,
}

impl Vigil {
    pub fn over(handle: &Handle) -> Self {
        let (sender, seen) = watch::channel(Sighting { handle: handle.clone(), is_gone: false });
        Self { seen, _task: Arc::new(AbortOnDropHandle::new(tokio::spawn(follow(handle.clone(), sender)))) }
    }

    pub fn last_seen(&self) -> Handle {
        self.seen.borrow().handle.clone()
    }

    /// Returns when the node has changed or gone, if it ever does.
    pub async fn changed(&mut self) {
        if self.seen.changed().await.is_err() {
            std::future::pending::<()>().await;
        }
    }

    /// Whether the watch shows the node dead, or on its way out.
    pub fn looks_lost(&self) -> bool {
        self.is_released() || self.seen.borrow().handle.node.failure_message().is_some()
    }

    /// Whether the watch shows the node gone, or on its way out.
    pub fn is_released(&self) -> bool {
        let Sighting { handle, is_gone } = &*self.seen.borrow();
        *is_gone || handle.node.deleting
    }

    /// Fails with the cause if the node is known to have died, or to have been taken away.
    pub async fn ensure_alive(&self) -> Result<(), CutOff> {
        let Ok(Some(sighting)) = timeout(LOOK, self.look()).await else { return Ok(()) };
        let Sighting { handle, is_gone } = &sighting;
        let pod = timeout(LOOK, pod_of(handle)).await.ok().flatten().unwrap_or_default();
        let id = &handle.node.id;
        let cause = match (fate::disruption(&pod), handle.node.failure_message()) {
            (Some(disruption), _) => disruption,
            _ if *is_gone || handle.node.deleting => why_released(handle).await,
            _ if fate::ran_out_of_memory(&pod) => return Err(CutOff { code: KILLED, message: handle.out_of_memory() }),
            (None, Some(failure)) => match event(handle, "Evicted").await {
                // A kubelet may report a pod that it has evicted as having succeeded, and say why only in an Event.
                Some(cause) => format!("was evicted ({})", cause.trim()),
                None => format!("died: {failure}"),
            },
            (None, None) => return Ok(()),
        };
        Err(CutOff { code: NODE_LOST, message: format!("{id} {cause}") })
    }

    /// For a node that does not answer. Fails if the API server does, and says that the node is not ready.
    pub async fn ensure_ready(&self) -> Result<(), CutOff> {
        match timeout(LOOK, self.look()).await {
            Ok(Some(Sighting { handle: Handle { node, .. }, .. })) if node.health != Health::Ready => {
                let host = node.host.map(|host| format!(" {host}")).unwrap_or_default();
                let message =
                    format!("{} does not answer and is no longer ready; its machine{host} seems dead", node.id);
                Err(CutOff { code: NODE_LOST, message })
            }
            _ => Ok(()),
        }
    }

    /// The node now, or the last of it. `None` if the API server does not say.
    async fn look(&self) -> Option<Sighting> {
        let known = self.last_seen();
        let is_gone = match known.cluster().get_once(&known.url()).await {
            Ok(object) if object.uid() == known.node.uid => {
                return Some(Sighting { handle: known.source.handle(object), is_gone: false });
            }
            Ok(_) => true,
            // A pool that is being deleted unbinds its users first.
            Err(error) if error.is_forbidden() => self.seen.borrow().is_gone || is_pool_going(&known).await,
            Err(error) => error.is_not_found(),
        };
        is_gone.then_some(())?;
        let _ = timeout(LAST_WORD, self.seen.clone().wait_for(|it| it.is_gone || it.handle.node.deleting)).await;
        Some(Sighting { handle: self.last_seen(), is_gone })
    }
}

async fn follow(handle: Handle, sender: watch::Sender<Sighting>) {
    sleep(DELAY).await;
    let mut changes = pin!(handle.changes());
    while let Some(Ok(change)) = changes.next().await {
        let (object, is_gone) = match change {
            Update::Put(object) => (Some(object), false),
            Update::Reset(objects) => (objects.into_iter().next(), false),
            Update::Gone(object) => (Some(object), true),
        };
        let Some(object) = object.filter(|object| object.uid() == handle.node.uid) else {
            return sender.send_modify(|it| it.is_gone = true);
        };
        sender.send_replace(Sighting { handle: handle.source.handle(object), is_gone });
    }
}

async fn pod_of(handle: &Handle) -> Option<Value> {
    match handle.node.r#type {
        NodeType::Pod => Some(handle.object.clone()),
        NodeType::IsolatedPod => handle.cluster().get(&handle.pod_url()).await.ok(),
        NodeType::Namespace | NodeType::Vm | NodeType::Cluster => None,
    }
}

/// The message of the node's Event with this reason.
async fn event(handle: &Handle, reason: &str) -> Option<String> {
    let events = timeout(LOOK, handle.events()).await.ok()?.ok()?;
    events.iter().find(|event| event["reason"] == reason).map(|event| event["message"].text().to_owned())
}

async fn is_pool_going(handle: &Handle) -> bool {
    let url = Url::of(keys::API_VERSION, "Pool", None).join(handle.pool().name());
    let is_going = |pool: Pool| pool.is_deleting() || pool.uid() != handle.pool().uid();
    handle.cluster().get_if_any(&url).await.is_ok_and(|pool| pool.is_none_or(|it| Pool::read(&it).is_ok_and(is_going)))
}

/// A deletion does not say whose it was, so this asks whether the keeper had a cause.
async fn why_released(handle: &Handle) -> String {
    let (node, now) = (&handle.node, handle.cluster().now());
    if node.expires(&handle.pool().spec.lease).is_some_and(|end| Span(3).after(now) >= end) {
        let way_out = if node.hold.is_some() { "hold ended" } else { "lease ended; ask for a longer one with --ttl" };
        return format!("was released, since its {way_out}");
    }
    if let Some(notice) = node.reclaimed_by(Span(3).after(now)) {
        let tenant = &notice.tenant;
        return format!("was reclaimed, since it was preemptible and the tenant {tenant:?} needed its guarantee back");
    }
    let asking = async {
        if is_pool_going(handle).await {
            return Some("its pool is being deleted".to_owned());
        }
        event(handle, "Released").await
    };
    match timeout(LOOK, asking).await {
        Ok(Some(cause)) => format!("was released, since {cause}"),
        _ => {
            "was released while it was in use: by its holder, or by an admin with `release --force` or a delete".into()
        }
    }
}
