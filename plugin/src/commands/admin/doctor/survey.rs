//! Each pool's nodes and their history, read once for all the checks.

use std::sync::Arc;

use anyhow::Result;
use futures::future::try_join_all;
use nodepool::api::Pool;
use nodepool::raw::{Json, keys};

use super::{
    history::History,
    report::{CheckReport, Finding, is_forbidden, some_of},
};
use crate::cluster::{Answer, Cluster, Url};
use crate::nodes::{ClusterPools, Handle, LEASED, Source, concurrently};

/// A churning pool has tens of thousands of Events, and these are enough to show it.
const MAX_EVENTS: u32 = 5000;

/// The pools that the keeper has seen, but for those that are being deleted.
pub struct Survey(pub Vec<Surveyed>);

/// One pool.
pub struct Surveyed {
    pub cluster: Cluster,
    pub pool: Arc<Pool>,
    /// Those on their way out come last.
    nodes: Answer<Vec<Handle>>,
    history: Answer<History>,
}

impl Survey {
    pub async fn take(here: &ClusterPools) -> Self {
        let pools = here.pools.iter().filter(|pool| pool.ready_condition().is_some() && !pool.is_deleting());
        Self(concurrently(pools.map(|pool| Surveyed::read(&here.cluster, pool))).await)
    }

    /// Checks each pool, as far as the caller may. `well` is what to say if nothing is found.
    pub async fn each(&self, well: &str, look: impl AsyncFn(&Surveyed, &mut CheckReport) -> Result<()>) -> CheckReport {
        let looks = self.0.iter().map(async |it| {
            let mut report = CheckReport::default();
            let outcome = look(it, &mut report).await;
            (it.pool.name(), report, outcome)
        });
        let (mut all, mut closed) = (CheckReport::default(), Vec::new());
        for (pool, mut report, outcome) in concurrently(looks).await {
            match outcome {
                Err(error) if is_forbidden(&error) => closed.push(pool),
                Err(error) => report.stumble(&error.context(format!("in pool {pool:?}"))),
                Ok(()) => {}
            }
            all.0.extend(report.0.into_iter().map(|finding| Finding { pool: Some(pool.to_owned()), ..finding }));
        }
        if closed.len() < self.0.len() || closed.is_empty() {
            all = all.or_ok(well);
        }
        if !closed.is_empty() {
            all.skip(format!("you may not check all of this in pool {}", some_of(&closed)));
        }
        all
    }
}

impl Surveyed {
    async fn read(cluster: &Cluster, pool: &Arc<Pool>) -> Self {
        let sources = Source::of_every_kind(cluster, pool);
        let events =
            Url::core("Event", pool.namespace()).with("fieldSelector", "source=nodepool").with("limit", MAX_EVENTS);
        let (nodes, events) =
            tokio::join!(try_join_all(sources.iter().map(|source| source.list(LEASED))), cluster.get(&events));
        let mut nodes = nodes.map(|lists| lists.into_iter().flatten().collect::<Vec<_>>());
        if let Ok(nodes) = &mut nodes {
            nodes.sort_by_key(|it| it.node.deleting);
        }
        Self {
            cluster: cluster.clone(),
            pool: Arc::clone(pool),
            nodes,
            history: events.map(|list| History::of(list["items"].items())),
        }
    }

    /// Whatever is marked as leased or warm.
    pub fn all(&self) -> Answer<&[Handle]> {
        self.nodes.as_deref().map_err(Clone::clone)
    }

    /// Those of them that are not on their way out.
    pub fn marked(&self) -> Answer<&[Handle]> {
        self.all().map(|all| &all[..all.partition_point(|it| !it.node.deleting)])
    }

    /// Whether the keeper takes this node for the pool's.
    pub fn owns(&self, handle: &Handle) -> bool {
        handle.node.pool_uid.as_deref() == Some(self.pool.uid())
    }

    /// The pool's own leased and warm nodes.
    pub fn nodes(&self) -> Answer<impl Iterator<Item = &Handle> + Clone> {
        Ok(self.marked()?.iter().filter(|handle| self.owns(handle)))
    }

    pub fn history(&self) -> Answer<&History> {
        self.history.as_ref().map_err(Clone::clone)
    }
}

/// The command that changes a pool.
pub fn edit_command(pool: &Pool) -> String {
    format!("kubectl edit pools.{} {}", keys::GROUP, pool.name())
}

/// The advice for a label that has met an obstacle.
pub fn mend_label(pool: &Pool) -> String {
    format!("remove that cause, or change the label with `{}`", edit_command(pool))
}
