//! What must hold of the model cluster: after every write of a keeper's, and once things are calm.

use std::collections::BTreeMap;

use jiff::Timestamp;
use nodepool::{
    Span,
    api::Phase,
    keeper::{Step, Why},
    node::{FailureKind, Node, State, Tenure},
};

use super::{
    history::History,
    settings::{self, LIMITS, Tally, broken, sum, taken},
};

#[derive(Debug, thiserror::Error)]
pub enum Breach {
    #[error("{0} went over the limit on {1}")]
    OverLimit(String, &'static str),
    #[error("{0} was given to a second holder")]
    TwoHolders(String),
    #[error("the place of {0} in its request is served twice")]
    ServedTwice(String),
    #[error("{0} was ended or failed without cause")]
    Wronged(String),
    #[error("{0} is half served")]
    HalfServed(String),
    #[error("{0} fits, and nobody is ahead of it, yet it waits")]
    Starved(String),
    #[error("{0} was passed by a place that was sent again")]
    Passed(String),
    #[error("{0} is still in use, 90 s after its end")]
    Immortal(String),
    #[error("{0} is left over")]
    LeftOver(String),
    #[error("the keeper never comes to rest")]
    Restless,
}

pub type Checked = Result<(), Breach>;

fn require(holds: bool, breach: impl FnOnce() -> Breach) -> Checked {
    if holds { Ok(()) } else { Err(breach()) }
}

fn place(node: &Node) -> Option<(&str, u32)> {
    node.ticket.as_ref().map(|ticket| (ticket.id.as_str(), ticket.index))
}

fn is_live(node: &Node) -> bool {
    !node.deleting && node.failure.is_none()
}

/// Whether a node takes room though it is deleted or past its time. No lease or hold here is longer than five hours.
pub fn is_over_but_in_use(now: Timestamp) -> impl Fn(&Node) -> bool {
    move |node| {
        let is_late = node.tenure == Tenure::Leased && node.started.is_some_and(|at| now >= Span::hours(6).after(at));
        node.tenure != Tenure::Plain && (node.deleting || is_late) && taken(node) != Tally::default()
    }
}

impl History {
    /// Only a keeper's writes open gates or change holders, so this covers every step that could break a promise.
    pub fn check_write(&mut self, before: &Node, step: &Step, edits_seen: usize) -> Checked {
        let id = || before.id.clone();
        require(self.is_just(before, step), || Breach::Wronged(id()))?;
        if matches!(step, Step::Fail(_) | Step::Delete(Why::Reclaimed)) {
            self.jobs.iter_mut().filter(|job| job.owns(before)).for_each(|job| job.is_over = true);
        }
        let Some(after) = self.cluster.objects.get(&before.id).map(|object| &object.node) else { return Ok(()) };
        let same = before.holder() == after.holder() && place(before) == place(after);
        require(same || before.tenure == Tenure::Warm, || Breach::TwoHolders(id()))?;

        let (old, new) = (taken(before), taken(after));
        if old == new {
            return Ok(());
        }
        // A keeper can obey only the limits that it has seen; any of those since may have been in force.
        let limits = &self.settings[edits_seen..];
        let used = sum(self.cluster.nodes().map(taken));
        for (limit, name) in LIMITS.into_iter().enumerate().filter(|(limit, _)| new[*limit] > old[*limit]) {
            let within = limits.iter().any(|settings| used[limit] <= settings.limits()[limit]);
            require(within, || Breach::OverLimit(id(), name))?;
        }
        let servers = self.cluster.nodes().filter(|node| !node.gated && is_live(node) && place(node) == place(after));
        require(place(after).is_none() || servers.count() <= 1, || Breach::ServedTwice(id()))
    }

    fn is_just(&self, node: &Node, step: &Step) -> bool {
        let job = self.jobs.iter().find(|job| job.owns(node));
        match step {
            Step::Delete(_) | Step::Fail(_) if node.tenure == Tenure::Plain => false,
            Step::Delete(Why::WarmGivesWay | Why::WarmSurplus | Why::WarmOutdated | Why::WarmFailed(_)) => {
                node.tenure == Tenure::Warm
            }
            Step::Delete(Why::Reclaimed) => {
                let had_notice = node.reclaimed.as_ref().is_some_and(|notice| self.cluster.now >= notice.at);
                had_notice && node.hold.is_none() && job.is_some_and(|job| job.ask.preemptible)
            }
            Step::Delete(Why::Served | Why::Incomplete) => node.gated,
            Step::Fail(failure) if failure.kind == FailureKind::NoRoom => job.is_some_and(|job| {
                let cpu = job.labels.iter().map(|label| settings::cpu_of(label)).sum();
                let whole = settings::tally(job.pool, Some(job.user), job.ask.size, cpu);
                let never_fits = !broken(Tally::default(), whole, self.settings[0].limits()).is_empty();
                self.room_was_taken || never_fits || job.ask.no_queue
            }),
            Step::Report(status) if status.phase == Some(Phase::Failed) => self.deleted_by_hand.contains(&node.id),
            _ => true,
        }
    }

    /// Every request is whole, and either served or waiting for a reason.
    pub fn check_requests(&self) -> Checked {
        for job in self.jobs.iter().filter(|job| !job.is_hampered) {
            let nodes: Vec<_> = self.cluster.nodes().filter(|node| job.owns(node) && is_live(node)).collect();
            // A hand-over that lands after its request was released has no heartbeat to follow, and ends with its lease.
            let is_late = |node: &Node| job.is_released && node.asked_at.is_some() && node.heartbeat.is_none();
            if let Some(left) = nodes.iter().find(|node| job.ask.heartbeat.is_some() && !is_late(node)) {
                return Err(Breach::LeftOver(left.id.clone()));
            }
            let whole = job.is_over || nodes.len() == job.labels.len();
            let together = nodes.iter().all(|node| node.state() == State::InUse) || nodes.iter().all(|node| node.gated);
            require(whole && together, || Breach::HalfServed(job.ask.request_id.clone()))?;
        }
        self.check_nothing_starves()
    }

    pub fn check_nothing_starves(&self) -> Checked {
        let settings = self.settings.last().unwrap();
        // A launch that is refused takes up the cap until it times out.
        let is_launching =
            |node: &Node| node.namespace == "a" && !node.gated && is_live(node) && node.ready_at.is_none();
        if settings.launch_cap
            && self.cluster.nodes().any(|it| is_launching(it) && self.unprovisionable.contains(&it.id))
        {
            return Ok(());
        }
        let limits = settings.limits();
        let mut waiting: BTreeMap<&str, Vec<&Node>> = BTreeMap::new();
        for node in self.cluster.nodes().filter(|node| node.tenure != Tenure::Warm && is_live(node)) {
            if settings::wanted(node) != Tally::default() {
                let request = place(node).filter(|_| node.gated).map_or(node.id.as_str(), |(request, _)| request);
                waiting.entry(request).or_default().push(node);
            }
        }
        // A warm node is in nobody's way, unless a waiting request is to have it.
        let is_wanted = |warm: &Node| {
            waiting.values().flatten().any(|node| (&node.namespace, &node.label) == (&warm.namespace, &warm.label))
        };
        let used = sum(self.cluster.nodes().filter(|node| node.tenure != Tenure::Warm || is_wanted(node)).map(taken));
        let demand = |nodes: &[&Node]| sum(nodes.iter().map(|node| settings::wanted(node)));
        // Nobody need wait behind a request that lacks room for as long as pods with no lease run.
        let is_stalled = |nodes: &[&Node]| {
            let is_endless = |pod: &&Node| {
                let is_old = pod.started.is_some_and(|at| self.cluster.now >= Span::hours(4).after(at));
                pod.tenure == Tenure::Plain && (is_old || nodes.iter().any(|node| pod.created <= node.created))
            };
            !broken(sum(self.cluster.nodes().filter(is_endless).map(taken)), demand(nodes), limits).is_empty()
        };
        let lines = waiting.values().filter(|nodes| !is_stalled(nodes));
        let contended: Vec<_> = lines.flat_map(|nodes| broken(used, demand(nodes), limits)).collect();
        for (request, nodes) in &waiting {
            let has_cause = !broken(used, demand(nodes), limits).is_empty()
                || contended.iter().any(|limit| demand(nodes)[*limit] > 0);
            require(has_cause, || Breach::Starved((*request).into()))?;
        }
        Ok(())
    }

    /// Nothing but the pools' namespaces and a full warm stock.
    pub fn check_nothing_is_left(&self) -> Checked {
        let (cluster, settings) = (&self.cluster, self.settings.last().unwrap());
        let used = sum(cluster.nodes().map(taken));
        for node in cluster.nodes() {
            let has_no_room = node.gated && !broken(used, settings::wanted(node), settings.limits()).is_empty();
            let is_stock = node.tenure == Tenure::Warm && (node.state() == State::Ready || has_no_room);
            require(is_stock, || Breach::LeftOver(node.id.clone()))?;
        }
        for (name, namespace) in &cluster.namespaces {
            let owned = namespace.sandbox.as_ref().is_none_or(|uid| cluster.nodes().any(|node| node.uid == *uid));
            require(owned, || Breach::LeftOver(name.clone()))?;
        }
        for (pool, label, target) in settings.stock() {
            let stock = cluster.nodes().filter(|node| node.namespace == pool).count();
            let has_room = broken(used, settings::tally(pool, None, 1, 1), settings.limits()).is_empty();
            require(stock <= target as usize, || Breach::LeftOver(format!("a warm {label}")))?;
            require(stock == target as usize || !has_room, || Breach::Starved(format!("a warm {label}")))?;
        }
        Ok(())
    }
}
