//! Seeded histories of three tenants in a fair pool, one of which floods it at the top priority.
//!
//! First jobs come and go. Then no job ends, and each victim is sent again at once. The checks count for themselves, and
//! a [`Lapse`] takes one rule from the keeper to show that they notice.

use std::{cmp::Reverse, sync::Arc};

use jiff::Timestamp;
use nodepool::{
    Quantity, Span,
    api::Sharing,
    keeper::{Action, Ledger, Step, Why},
    kinds::Kind,
    node::Node,
    snapshot::Snapshot,
};
use rand::{Rng, SeedableRng, rngs::SmallRng};
use serde_json::json;

use super::{
    executor::{Flight, MOST_ROUNDS},
    load::{Load, Work, job_of},
};
use crate::keeper::bench::Bench;

const HISTORIES: u64 = 30;
const TENANTS: [&str; 3] = ["flood", "a", "b"];
const TICK: Span = Span(10);
/// In ticks.
const LONGEST_JOB: u32 = 3;
/// A tenant's own jobs end, each other tenant has one more turn, and then room is drained for it.
const PATIENCE: Span = Span(TICK.0 * LONGEST_JOB * 6);
const MIN_RUNTIME: Span = Span(20);

/// A rule that the keeper is made to miss, by changing what it sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Lapse {
    Guarantees,
    PriorityWithinATenant,
    /// It forgets each admission.
    Turns,
    /// It does not see a request that does not fit.
    NoOvertaking,
    /// Whoever waits seems to be owed the whole pool, and the others nothing.
    OnlyGuaranteesReclaim,
    MinRuntime,
}

#[derive(Debug, thiserror::Error)]
enum Breach {
    #[error("{0} borrowed, while {1} waited within its guarantee")]
    BorrowerFirst(&'static str, &'static str),
    #[error("{0} has got nothing for too long")]
    Starved(&'static str),
    #[error("{0} was reclaimed without cause")]
    Wronged(String),
    #[error("reclaim never comes to rest")]
    Loop,
    #[error("{0} waits within its guarantee, though borrowers could be ended")]
    Unpaid(&'static str),
}

struct History {
    rng: SmallRng,
    load: Load,
    lapse: Option<Lapse>,
    limit: u32,
    guarantees: [u32; 3],
    /// When each tenant was last let in, or last had nothing waiting.
    content: [Timestamp; 3],
    /// The jobs that were reclaimed, and have yet to be sent again.
    victims: Vec<usize>,
}

impl History {
    fn new(seed: u64, lapse: Option<Lapse>) -> Self {
        let mut rng = SmallRng::seed_from_u64(seed);
        let limit = [1, 3, 4, 6][rng.random_range(0..4)];
        let guarantees = [(); 3].map(|()| rng.random_range(0..=limit / 3));
        let unused = json!({"big": null, "scratch": null, "isolated": null, "vm": null, "k8s": null});
        let reclaim = json!({"after": "10s", "minRuntime": MIN_RUNTIME, "notice": "10s"});
        let spec = json!({"sharing": "Fair", "limits": {"cpu": limit}, "reclaim": reclaim});
        let mut bench = Bench::with_labels(&spec, &unused);
        for (tenant, cpu) in TENANTS.into_iter().zip(guarantees) {
            bench.add_tenant(tenant, &json!({"guarantee": {"cpu": cpu}, "weight": rng.random_range(1..4)}));
        }
        let content = [bench.cluster.now; 3];
        Self { rng, load: Load::new(bench), lapse, limit, guarantees, content, victims: Vec::new() }
    }

    fn run(mut self) -> Result<(), Breach> {
        for _ in 0..45 {
            self.send(None);
            self.tick()?;
            self.check_nothing_starves()?;
        }
        self.load.bench.cluster.ids(|_| true).iter().for_each(|id| self.load.bench.cluster.delete(id));
        let now = self.load.bench.cluster.now;
        self.load.jobs.iter_mut().for_each(|job| (job.started, job.is_over) = (Some(now), true));
        self.victims.clear();
        let mut last_victim = 0;
        for tick in 0..45 {
            if tick < 8 {
                self.send(Some(Span::hours(1)));
            }
            self.tick()?;
            for victim in std::mem::take(&mut self.victims) {
                self.load.send(self.load.jobs[victim].work);
                last_victim = tick;
            }
        }
        if last_victim > 35 {
            return Err(Breach::Loop);
        }
        self.owed(self.used(), &[]).map_or(Ok(()), |tenant| Err(Breach::Unpaid(TENANTS[tenant])))
    }

    /// The flood always has twelve waiting. No job is larger than what the others' guarantees leave.
    fn send(&mut self, endless: Option<Span>) {
        for (tenant, user) in TENANTS.into_iter().enumerate() {
            let waiting = self.load.waiting().filter(|job| job.work.user == user).count();
            let count = if tenant == 0 {
                12_usize.saturating_sub(waiting)
            } else {
                usize::from(waiting < 2 && self.rng.random())
            };
            let largest = (self.limit + self.guarantees[tenant] - self.guarantees.iter().sum::<u32>()).clamp(1, 4);
            for _ in 0..count {
                self.load.send(Work {
                    user,
                    nodes: if tenant == 0 { 1 } else { self.rng.random_range(1..=largest) },
                    priority: if tenant == 0 { 100 } else { self.rng.random_range(0..2) },
                    preemptible: endless.is_some() || self.rng.random(),
                    lasts: endless.unwrap_or(Span(TICK.0 * self.rng.random_range(1..=LONGEST_JOB))),
                });
            }
        }
    }

    fn tick(&mut self) -> Result<(), Breach> {
        self.load.bench.pass(TICK.0);
        if self.lapse == Some(Lapse::Turns) {
            self.load.bench.keeper.ledger = Ledger::new("forgetful", &Snapshot::default(), self.load.bench.cluster.now);
        }
        for _ in 0..MOST_ROUNDS {
            self.load.catch_up();
            self.mislead();
            let flights = self.load.plan();
            if flights.is_empty() {
                return Ok(());
            }
            self.check(&flights)?;
            self.load.bench.land(flights);
        }
        Err(Breach::Loop)
    }

    fn tenant(node: &Node) -> usize {
        TENANTS.iter().position(|tenant| node.holder() == Some(tenant)).unwrap()
    }

    fn used(&self) -> [u32; 3] {
        let mut used = [0; 3];
        self.load.bench.cluster.nodes().filter(|node| !node.gated).for_each(|node| used[Self::tenant(node)] += 1);
        used
    }

    /// Each tenant's next request, leaving out those in `opened`.
    fn heads(&self, opened: &[usize]) -> [Option<&Work>; 3] {
        let gated = || self.load.bench.cluster.nodes().filter(|node| node.gated).filter_map(job_of);
        TENANTS.map(|user| {
            let theirs = gated().filter(|job| self.load.jobs[*job].work.user == user && !opened.contains(job));
            let first = theirs.min_by_key(|job| (Reverse(self.load.jobs[*job].work.priority), *job))?;
            Some(&self.load.jobs[first].work)
        })
    }

    /// A tenant whose next request is within its guarantee.
    fn owed(&self, used: [u32; 3], opened: &[usize]) -> Option<usize> {
        let heads = self.heads(opened);
        (0..3).find(|tenant| heads[*tenant].is_some_and(|work| used[*tenant] + work.nodes <= self.guarantees[*tenant]))
    }

    fn check(&mut self, flights: &[Flight]) -> Result<(), Breach> {
        let (now, mut used, mut opened) = (self.load.bench.cluster.now, self.used(), Vec::new());
        for flight in flights {
            let Action::Write(entry, step) = &flight.action else { continue };
            let (node, tenant, job) = (&entry.node, Self::tenant(&entry.node), job_of(&entry.node).unwrap());
            let nodes = self.load.jobs[job].work.nodes;
            match step {
                Step::Open if !opened.contains(&job) => {
                    opened.push(job);
                    let owed = self.owed(used, &opened).filter(|other| *other != tenant);
                    used[tenant] += nodes;
                    if let Some(other) = owed.filter(|_| used[tenant] > self.guarantees[tenant]) {
                        return Err(Breach::BorrowerFirst(TENANTS[tenant], TENANTS[other]));
                    }
                    self.content[tenant] = now;
                }
                Step::Delete(Why::Reclaimed) if !self.victims.contains(&job) => {
                    let chosen = node.reclaimed.as_ref().map(|notice| notice.at - jiff::SignedDuration::from_secs(10));
                    let is_old = chosen.is_some_and(|chosen| chosen >= MIN_RUNTIME.after(node.started.unwrap()));
                    let is_borrowed = used[tenant] > self.guarantees[tenant];
                    let is_just = node.preemptible && is_old && is_borrowed;
                    if !is_just && self.lapse != Some(Lapse::OnlyGuaranteesReclaim) {
                        return Err(Breach::Wronged(node.id.clone()));
                    }
                    self.victims.push(job);
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn check_nothing_starves(&mut self) -> Result<(), Breach> {
        let now = self.load.bench.cluster.now;
        for (tenant, waits) in self.heads(&[]).map(|head| head.is_some()).into_iter().enumerate() {
            let has_no_room = self.limit + self.guarantees[tenant] == self.guarantees.iter().sum::<u32>();
            if !waits || has_no_room {
                self.content[tenant] = now;
            } else if now > PATIENCE.after(self.content[tenant]) {
                return Err(Breach::Starved(TENANTS[tenant]));
            }
        }
        Ok(())
    }

    fn mislead(&mut self) {
        let Some(lapse) = self.lapse else { return };
        let (limit, free) = (self.limit, self.limit - self.used().iter().sum::<u32>());
        let used = self.used();
        let poorest = (0..3).filter(|tenant| self.heads(&[])[*tenant].is_some()).min_by_key(|tenant| used[*tenant]);
        let Bench { cluster, keeper, .. } = &mut self.load.bench;
        keeper.catch_up(cluster);
        let mut pool = cluster.catalog.pool("ci").unwrap().pool.clone();
        let mut quotas = cluster.catalog.quotas.clone();
        let mut guarantee = |owed: Option<usize>| {
            for (name, quota) in &mut quotas {
                let cpu = if owed.is_some_and(|tenant| TENANTS[tenant] == name) { limit } else { 0 };
                Arc::make_mut(quota).spec.guarantee.set("cpu", Quantity::whole(cpu.into()));
            }
        };
        match lapse {
            Lapse::Guarantees => guarantee(None),
            Lapse::OnlyGuaranteesReclaim => guarantee(poorest),
            Lapse::PriorityWithinATenant => pool.spec.sharing = Sharing::Priority,
            Lapse::MinRuntime => pool.spec.reclaim.as_mut().unwrap().min_runtime = Some(Span(0)),
            Lapse::Turns => {}
            Lapse::NoOvertaking => {
                for node in cluster.nodes().filter(|node| node.gated) {
                    if node.ticket.as_ref().unwrap().size > free {
                        keeper.index.remove(Kind::Pod, "ci", &node.id);
                    } else {
                        keeper.index.put(node.clone(), None, cluster.now);
                    }
                }
            }
        }
        keeper.index.edit_catalog(|catalog| {
            catalog.put_pool(pool);
            catalog.quotas = quotas;
        });
    }
}

#[test]
fn guarantees_go_first_nothing_starves_and_reclaim_never_loops() {
    for seed in super::seeds(HISTORIES) {
        History::new(seed, None).run().unwrap_or_else(|breach| panic!("history {seed}: {breach}"));
    }
}

/// The search starts at a history that is known to show the harm, to spare time.
#[track_caller]
fn assert_does_harm(lapse: Lapse, first: u64, is_harm: fn(&Breach) -> bool) {
    let harm = |seed| Some((seed, History::new(seed, Some(lapse)).run().err().filter(is_harm)?));
    let (seed, breach) = (first..first + 100).find_map(harm).expect("a history that shows the harm");
    println!("{lapse:?}, history {seed}: {breach}");
}

#[test]
fn each_rule_that_is_taken_out_breaks_a_promise() {
    assert_does_harm(Lapse::Guarantees, 1, |it| matches!(it, Breach::BorrowerFirst(..)));
    assert_does_harm(Lapse::PriorityWithinATenant, 0, |it| matches!(it, Breach::Starved(_)));
    assert_does_harm(Lapse::Turns, 0, |it| matches!(it, Breach::Starved(_)));
    assert_does_harm(Lapse::NoOvertaking, 29, |it| matches!(it, Breach::Starved(_)));
    assert_does_harm(Lapse::OnlyGuaranteesReclaim, 24, |it| matches!(it, Breach::Loop));
    assert_does_harm(Lapse::MinRuntime, 11, |it| matches!(it, Breach::Wronged(_)));
}
