//! Jobs that come, run for a time and release their nodes, on a keeper with prompt watches and no faults.

use std::collections::HashMap;

use jiff::Timestamp;
use nodepool::{
    Span,
    ask::Ask,
    keeper::{Action, PoolStep, Step},
    node::{Node, State, Tenure},
};

use super::executor::{Flight, MOST_ROUNDS};
use crate::keeper::bench::Bench;

/// The clock stops at least this often, for what the keeper does by time alone.
const LONGEST_STEP: Span = Span(60);

/// What a user asks for.
#[derive(Clone, Copy, Debug)]
pub struct Work {
    pub user: &'static str,
    /// How many nodes of the label `small`.
    pub nodes: u32,
    pub priority: i32,
    pub preemptible: bool,
    pub lasts: Span,
}

#[derive(Clone, Debug)]
pub struct Job {
    pub work: Work,
    pub sent: Timestamp,
    /// When all of its nodes could be entered.
    pub started: Option<Timestamp>,
    /// It has finished, or has lost its nodes.
    pub is_over: bool,
}

pub struct Load {
    pub bench: Bench,
    /// The request ID of each is its index.
    pub jobs: Vec<Job>,
    /// How long a pod takes to become ready.
    pub launch: Span,
    /// The time that warm nodes have existed, summed.
    pub idle_seconds: u32,
}

impl Work {
    pub fn of(user: &'static str, seconds: u32) -> Self {
        Self { user, nodes: 1, priority: 0, preemptible: false, lasts: Span(seconds) }
    }
}

impl Job {
    /// In seconds.
    pub fn wait(&self) -> Option<u32> {
        Some(Span::between(self.sent, self.started?).0)
    }

    fn end(&self) -> Option<Timestamp> {
        Some(self.work.lasts.after(self.started.filter(|_| !self.is_over)?))
    }
}

/// The index of the job that a node is for.
pub fn job_of(node: &Node) -> Option<usize> {
    node.ticket.as_ref()?.id.parse().ok()
}

/// Statuses decide nothing, and nor do places in the queue. A claimant's mark does.
fn decides(action: &Action) -> bool {
    match action {
        Action::QuotaStatus(..) | Action::Pool(_, PoolStep::Status(_)) => false,
        Action::Write(entry, Step::Wait(Some(new))) => {
            new.reclaiming != entry.node.waiting.as_ref().and_then(|old| old.reclaiming)
        }
        _ => true,
    }
}

impl Load {
    pub fn new(bench: Bench) -> Self {
        Self { bench, jobs: Vec::new(), launch: Span(0), idle_seconds: 0 }
    }

    pub fn send(&mut self, work: Work) {
        let (number, Work { user, nodes, priority, preemptible, .. }) = (self.jobs.len(), work);
        for index in 0..nodes {
            let ask =
                Ask { request_id: number.to_string(), index, size: nodes, priority, preemptible, ..Ask::default() };
            self.bench.cluster.ask("ci", "small", user, &format!("job{number}-{index}"), &ask);
        }
        self.jobs.push(Job { work, sent: self.bench.cluster.now, started: None, is_over: false });
    }

    pub fn waiting(&self) -> impl Iterator<Item = &Job> {
        self.jobs.iter().filter(|job| job.started.is_none())
    }

    /// Lets time pass, and stops the clock whenever a job ends or a pod becomes ready.
    pub fn run_for(&mut self, seconds: u32) {
        let end = Span(seconds).after(self.bench.cluster.now);
        while self.bench.cluster.now < end {
            self.settle();
            let cluster = &mut self.bench.cluster;
            let starting = cluster.nodes().filter(|node| node.ready_at.is_none());
            let events = starting.filter_map(|node| Some(self.launch.after(node.started?)));
            let events = events.chain(self.jobs.iter().filter_map(Job::end)).filter(|time| *time > cluster.now);
            let next = events.fold(end.min(LONGEST_STEP.after(cluster.now)), Timestamp::min);
            let warm = cluster.nodes().filter(|node| node.tenure == Tenure::Warm).count();
            self.idle_seconds += u32::try_from(warm).unwrap() * Span::between(cluster.now, next).0;
            cluster.now = next;
        }
    }

    fn settle(&mut self) {
        for _ in 0..MOST_ROUNDS {
            let flights = self.plan();
            if flights.is_empty() {
                return;
            }
            self.bench.land(flights);
        }
        panic!("the keeper never comes to rest");
    }

    /// Lets the clients and the kubelet do what is due, and begins the keeper's next actions.
    pub fn plan(&mut self) -> Vec<Flight> {
        self.catch_up();
        self.bench.keeper.catch_up(&self.bench.cluster);
        self.bench.keeper.round(self.bench.cluster.now, decides)
    }

    pub fn catch_up(&mut self) {
        let (cluster, mut usable) = (&mut self.bench.cluster, HashMap::new());
        let now = cluster.now;
        for job in cluster.nodes().filter(|node| node.state() == State::InUse).filter_map(job_of) {
            *usable.entry(job).or_insert(0) += 1;
        }
        for (number, job) in self.jobs.iter_mut().enumerate().filter(|(_, job)| !job.is_over) {
            let is_whole = usable.get(&number) == Some(&job.work.nodes);
            job.started = job.started.or(is_whole.then_some(now));
            if job.end().is_some_and(|end| now >= end || !is_whole) {
                job.is_over = true;
                cluster.ids(|node| job_of(node) == Some(number)).iter().for_each(|id| cluster.delete(id));
            }
        }
        // A warm node that changes hands goes on starting.
        let began = |node: &Node| if node.asked_at.is_some() { Some(node.created) } else { node.started };
        let is_up = |node: &Node| node.ready_at.is_none() && began(node).is_some_and(|at| now >= self.launch.after(at));
        for id in cluster.ids(|node| node.deleting || is_up(node)) {
            cluster.kubelet(&id);
        }
    }
}
