//! Which pools could serve a request, and in what order to try them.

use std::{fmt, sync::Arc};

use anyhow::{Result, bail, ensure};
use futures::future::join_all;
use nodepool::api::{Label, Pool};
use nodepool::provision::ask;
use nodepool::values::names;

use super::{Order, verdict};
use crate::cluster::{Answer, ApiError, Cluster};
use crate::nodes::{Fleet, Handle, Source, concurrently, may_use};

/// A pool that offers every label of a request.
pub struct Candidate {
    pub cluster: Cluster,
    pub pool: Arc<Pool>,
    /// One for each node, in the order asked.
    pub labels: Vec<Label>,
    /// What an earlier request of the same ID left here.
    pub adopted: Vec<Handle>,
    is_spread: bool,
}

impl fmt::Display for Candidate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "pool {:?}", self.pool.name())?;
        self.cluster.context().filter(|_| self.is_spread).map_or(Ok(()), |context| write!(f, " of context {context:?}"))
    }
}

/// The pools to try, best first; never none. `may_exist` if the user gave the request its ID.
pub async fn choose(fleet: &Fleet, order: &Order, may_exist: bool) -> Result<Vec<Candidate>> {
    let offering = fleet.pools().filter_map(|(cluster, pool)| {
        let labels = order.labels.iter().map(|name| pool.label(name).cloned()).collect::<Option<_>>()?;
        Some(Candidate {
            cluster: cluster.clone(),
            pool: pool.clone(),
            labels,
            adopted: Vec::new(),
            is_spread: fleet.is_spread,
        })
    });
    let mut candidates: Vec<_> = offering.collect();
    if candidates.is_empty() {
        bail!(why_none(fleet, &order.labels));
    }
    if candidates.len() > 1 {
        keep_callers_own(&mut candidates).await;
    }
    // A label's problem may have passed, so its pool is tried last rather than never.
    candidates.sort_by_key(|it| (it.problem().is_some(), it.pool.priority()));
    if may_exist {
        adopt(fleet, &mut candidates, order).await?;
    }
    let unready = candidates[0].why_unready();
    candidates.retain(|it| it.pool.is_ready() || !it.adopted.is_empty());
    ensure!(!candidates.is_empty(), unready);
    Ok(candidates)
}

impl Candidate {
    /// What the keeper says against one of the labels.
    pub fn problem(&self) -> Option<&str> {
        let mut asked =
            self.pool.status.labels.iter().filter(|it| self.labels.iter().any(|label| label.name == it.name));
        asked.find(|status| !status.problem.is_empty()).map(|status| status.problem.as_str())
    }

    fn why_unready(&self) -> String {
        match self.pool.ready_condition() {
            _ if self.pool.is_deleting() => format!("{self} is being deleted"),
            Some(condition) => format!("{self} is not ready: {}", condition.message),
            None => format!("{self} is not ready yet; if that lasts, ask an admin to run `kubectl nodepool doctor`"),
        }
    }
}

/// Drops the pools that do not name the caller, if any does. Otherwise other RBAC rules may yet let the caller in.
async fn keep_callers_own(candidates: &mut Vec<Candidate>) {
    let is_own = async |it: &Candidate| {
        it.cluster.whoami().await.is_ok_and(|user| it.labels.iter().all(|label| may_use(user, &it.pool, label)))
    };
    let own = join_all(candidates.iter().map(is_own)).await;
    if own.contains(&true) {
        let mut own = own.into_iter();
        candidates.retain(|_| own.next().unwrap_or_default());
    }
}

/// Looks in every pool, since the ID may have been used for other labels, and puts the one that has it first.
async fn adopt(fleet: &Fleet, candidates: &mut Vec<Candidate>, order: &Order) -> Result<()> {
    let id = &order.ask.request_id;
    let earlier = earlier_nodes(fleet, id).await?;
    let Some(first) = earlier.first().cloned() else { return Ok(()) };
    let is_theirs = |cluster: &Cluster, pool: &Pool| {
        pool.uid() == first.pool().uid() && cluster.context() == first.cluster().context()
    };
    let earlier: Vec<_> = earlier.into_iter().filter(|it| is_theirs(it.cluster(), it.pool())).collect();
    let fits = |handle: &Handle| {
        handle.node.ticket.as_ref().is_some_and(|ticket| {
            ticket.size == order.ask.size && order.labels.get(ticket.index as usize) == handle.node.label.as_ref()
        })
    };
    let at = candidates.iter().position(|it| is_theirs(&it.cluster, &it.pool)).filter(|_| earlier.iter().all(fits));
    let Some(at) = at else {
        bail!(
            "request {id:?} already has other nodes, such as {}; use another --request-id, or release them with \
             `kubectl nodepool release --request-id`",
            first.node.id
        );
    };
    candidates[..=at].rotate_right(1);
    // A request's nodes come from one pool, and those in use are never given up.
    if earlier.iter().any(|handle| verdict::is_served(&handle.node)) {
        candidates.truncate(1);
    }
    candidates[0].adopted = earlier;
    Ok(())
}

async fn earlier_nodes(fleet: &Fleet, request_id: &str) -> Answer<Vec<Handle>> {
    let selector = ask::selector(request_id);
    let list = async |source: Source| {
        let (caller, mut handles) = futures::try_join!(source.cluster.whoami(), source.list(&selector))?;
        handles.retain(|it| !it.node.deleting && it.node.holder() == Some(&caller.username));
        Answer::Ok(handles)
    };
    let sources = fleet.pools().flat_map(|(cluster, pool)| Source::of_labels(cluster, pool));
    let answers = concurrently(sources.map(list)).await;
    let allowed = answers.into_iter().filter(|answer| !answer.as_ref().is_err_and(ApiError::is_forbidden));
    Ok(allowed.collect::<Answer<Vec<_>>>()?.concat())
}

fn why_none(fleet: &Fleet, labels: &[String]) -> String {
    let known = || fleet.pools().flat_map(|(_, pool)| &pool.spec.labels).map(|label| label.name.as_str());
    let Some(unknown) = labels.iter().find(|name| known().all(|known| known != *name)) else {
        return "no one pool offers all of these labels, and a request's nodes come from one pool; request them separately".into();
    };
    if fleet.pools().next().is_none() {
        return "there are no pools yet; an admin can start with `kubectl nodepool init`".into();
    }
    format!(
        "no pool offers the label {unknown:?}; {}",
        names::way_out(unknown, known(), "see `kubectl nodepool labels`")
    )
}
