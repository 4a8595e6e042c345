//! One seeded history: a storm in which anything may go wrong, then a calm in which all must come right.

use std::{cell::RefCell, collections::HashMap};

use jiff::{SignedDuration, Timestamp};
use nodepool::{
    Span,
    keeper::{Action, Chore, Outcome, PoolStep, Receipt, Step},
    node::{Node, Tenure},
};
use rand::{Rng, SeedableRng, rngs::SmallRng, seq::IndexedRandom};

use super::{
    checks::{Breach, Checked, is_over_but_in_use},
    cluster::{Cluster, WATCHES},
    executor::{Flight, Keeper, Lapse, MOST_ROUNDS},
    people::Job,
    settings::{Settings, Tally, taken},
};

/// Most faults need few steps to do their harm, so only one history in this many is long.
const LONG_EVERY: u64 = 80;
/// The webhook stops planning on a watch that is much later than this.
const LONGEST_LAG: Span = Span(10);

pub struct History {
    pub rng: SmallRng,
    pub is_long: bool,
    pub cluster: Cluster,
    pub keeper: Keeper,
    /// The first, then one for each edit.
    pub settings: Vec<Settings>,
    pub jobs: Vec<Job>,
    /// Whether anything has happened that can rightly take the room of a request that is half served.
    pub room_was_taken: bool,
    /// The sandboxes whose namespace was.
    pub deleted_by_hand: Vec<String>,
    /// The nodes whose provisioning is refused for good.
    pub unprovisionable: Vec<String>,
    flights: Vec<Flight>,
    /// What a paused keeper will send when it wakes.
    held: Vec<Flight>,
    answers: Vec<(Receipt, Outcome)>,
    /// Out of 10, how likely each watch is to deliver when its turn comes.
    eagerness: [u32; WATCHES],
    fault_percent: u32,
    caught_up: Timestamp,
    pub serial: u32,
    /// Kept only when a history is run again to show how it went wrong.
    pub trace: Option<Vec<String>>,
}

/// A cluster whose pools are set up and whose warm nodes are ready.
fn stocked(settings: Settings) -> Cluster {
    thread_local!(static KNOWN: RefCell<HashMap<Settings, Cluster>> = RefCell::default());
    let make = || {
        let mut cluster = Cluster::new(settings.catalog());
        let mut keeper = Keeper::elect(&cluster, "founder", None);
        keeper.settle(&mut cluster, |action| !is_status(action), &|_| None, true);
        cluster.logs = Default::default();
        cluster
    };
    KNOWN.with_borrow_mut(|known| known.entry(settings).or_insert_with(make).clone())
}

/// Statuses decide nothing, so histories do not write them.
fn is_status(action: &Action) -> bool {
    matches!(action, Action::QuotaStatus(..) | Action::Pool(_, PoolStep::Status(_)))
}

impl History {
    pub fn new(seed: u64, lapse: Option<Lapse>) -> Self {
        let mut rng = SmallRng::seed_from_u64(seed);
        let settings = Settings::draw(&mut rng);
        let cluster = if rng.random_ratio(7, 8) { stocked(settings) } else { Cluster::new(settings.catalog()) };
        Self {
            keeper: Keeper::elect(&cluster, "first", lapse),
            caught_up: cluster.now,
            cluster,
            is_long: seed.is_multiple_of(LONG_EVERY),
            settings: vec![settings],
            jobs: Vec::new(),
            room_was_taken: false,
            deleted_by_hand: Vec::new(),
            unprovisionable: Vec::new(),
            flights: Vec::new(),
            held: Vec::new(),
            answers: Vec::new(),
            eagerness: std::array::from_fn(|_| *[2, 6, 10].choose(&mut rng).unwrap()),
            fault_percent: *[10, 30, 50].choose(&mut rng).unwrap(),
            serial: 0,
            trace: None,
            rng,
        }
    }

    pub fn run(&mut self) -> Checked {
        self.storm()?;
        self.calm()
    }

    fn storm(&mut self) -> Checked {
        self.client();
        self.client();
        (0..if self.is_long { 200 } else { 30 }).try_for_each(|_| self.step())
    }

    pub fn note(&mut self, text: impl FnOnce() -> String) {
        if let Some(trace) = &mut self.trace {
            trace.push(format!("{} {}", self.cluster.now.strftime("%T%.1f"), text()));
        }
    }

    fn step(&mut self) -> Checked {
        self.cluster.now += SignedDuration::from_millis(150);
        if self.cluster.now >= LONGEST_LAG.after(self.caught_up) {
            self.keeper.catch_up(&self.cluster);
            self.caught_up = self.cluster.now;
        }
        match self.rng.random_range(0..100) {
            0..28 => {
                for watch in 0..WATCHES {
                    if self.rng.random_ratio(self.eagerness[watch], 10) {
                        self.keeper.watch(&self.cluster, watch, self.rng.random_range(1..8));
                    }
                }
                self.plan();
            }
            28..60 => (0..self.rng.random_range(1..4)).try_for_each(|_| self.fly(self.fault_percent))?,
            60..64 => self.answer(),
            64..74 => self.client(),
            74..82 => drop(self.cluster.catch_up()),
            82..87 => self.replace_keeper(),
            87 => self.flights.append(&mut self.held),
            _ => self.meddle(),
        }
        Ok(())
    }

    fn plan(&mut self) {
        for flight in self.keeper.round(self.cluster.now, |action| !is_status(action)) {
            self.note(|| format!("plans {}", flight.describe()));
            self.flights.push(flight);
        }
    }

    /// Moves any one action on. A write that times out may have landed, may land later, or may be lost.
    fn fly(&mut self, fault_percent: u32) -> Checked {
        if self.flights.is_empty() {
            return Ok(());
        }
        let mut flight = self.flights.swap_remove(self.rng.random_range(0..self.flights.len()));
        let fault = self.rng.random_ratio(fault_percent, 100).then(|| self.rng.random_range(0..4));
        let timeout = Outcome::Unknown("timed out".into());
        let outcome = match fault {
            None => self.land(&mut flight)?,
            Some(0) => Some(Outcome::Refused("too many requests".into())),
            Some(1) => self.land(&mut flight).map(|_| Some(timeout))?,
            Some(_) => Some(timeout),
        };
        self.note(|| format!("  {} (fault {fault:?}): {outcome:?}", flight.describe()));
        let Some(outcome) = outcome else {
            self.flights.push(flight);
            return Ok(());
        };
        self.answers.extend(flight.receipt.take().map(|receipt| (receipt, outcome)));
        if fault == Some(2) {
            if self.rng.random() { &mut self.flights } else { &mut self.held }.push(flight);
        }
        if self.rng.random_ratio(4, 5) {
            self.answer();
        }
        Ok(())
    }

    fn land(&mut self, flight: &mut Flight) -> Result<Option<Outcome>, Breach> {
        if matches!(&flight.action, Action::Chore(it, Chore::Furnish) if self.unprovisionable.contains(&it.node.id)) {
            return Ok(Some(Outcome::Refused("the binding is invalid".into())));
        }
        let Action::Write(entry, step) = flight.action.clone() else { return Ok(flight.advance(&mut self.cluster)) };
        let before = self.cluster.objects.get(&entry.node.id).map(|object| object.node.clone());
        let outcome = flight.advance(&mut self.cluster);
        if let Some(before) = before.filter(|_| outcome == Some(Outcome::Done)) {
            self.check_write(&before, &step, flight.edits_seen)?;
            // A late write does most harm just after another has taken its room.
            if matches!(step, Step::Open | Step::Claim(_)) && self.rng.random() {
                self.flights.append(&mut self.held);
            }
        }
        Ok(outcome)
    }

    fn answer(&mut self) {
        for (receipt, outcome) in self.answers.drain(..) {
            self.keeper.answer(&receipt, outcome, self.cluster.now);
        }
    }

    /// The keeper crashes, with only some of its writes sent, or is paused with all of them still to send.
    fn replace_keeper(&mut self) {
        let paused = self.rng.random();
        self.note(|| format!("new keeper; the old one is paused: {paused}"));
        self.flights.iter_mut().for_each(|flight| flight.receipt = None);
        self.answers.clear();
        if paused {
            self.held.append(&mut self.flights);
        }
        self.flights.retain(|_| self.rng.random());
        self.serial += 1;
        self.keeper.hand_over(&self.cluster, &format!("term-{}", self.serial));
    }

    /// Runs without faults until nothing moves.
    pub fn settle(&mut self) -> Checked {
        for _ in 0..MOST_ROUNDS {
            self.answer();
            self.cluster.catch_up();
            self.keeper.catch_up(&self.cluster);
            self.plan();
            if self.flights.is_empty() {
                return Ok(());
            }
            while !self.flights.is_empty() {
                self.fly(0)?;
            }
        }
        Err(Breach::Restless)
    }

    fn wait(&mut self, span: Span) -> Checked {
        self.cluster.now = span.after(self.cluster.now);
        self.settle()
    }

    /// Waits, and then for as long as a node whose time is over may take to end.
    fn outwait(&mut self, span: Span) -> Checked {
        self.wait(span)?;
        let over = self.cluster.ids(is_over_but_in_use(self.cluster.now));
        if !over.is_empty() {
            self.wait(Span(90))?;
        }
        let is_in_use =
            |id: &String| self.cluster.objects.get(id).is_some_and(|it| taken(&it.node) != Tally::default());
        over.into_iter().find(is_in_use).map_or(Ok(()), |id| Err(Breach::Immortal(id)))
    }

    fn calm(&mut self) -> Checked {
        self.note(|| "calm".into());
        self.send(5);
        if !self.held.is_empty() {
            self.settle()?;
            self.flights.append(&mut self.held);
        }
        self.settle()?;
        self.try_to_jump_the_queue()?;
        // Past every back-off and the time that a request may stay incomplete or half served, twice.
        [80, 80].into_iter().try_for_each(|seconds| self.outwait(Span(seconds)))?;
        self.check_requests()?;

        // In a long history nobody releases anything: leases end, and those who waited get their turn.
        if self.is_long {
            self.outwait(Span::hours(6))?;
            self.check_nothing_starves()?;
        }
        let is_given_up =
            |node: &Node| node.tenure == Tenure::Plain || (node.tenure == Tenure::Leased && !self.is_long);
        self.cluster.ids(is_given_up).iter().for_each(|id| self.cluster.delete(id));
        for _ in 0..=2 * self.jobs.len() {
            self.outwait(Span::hours(6))?;
            if self.cluster.nodes().all(|node| node.tenure == Tenure::Warm || node.is_emptied()) {
                break;
            }
            self.check_nothing_starves()?;
        }
        if !self.cluster.pinned.is_empty() {
            self.cluster.unpin();
            self.wait(Span(10))?;
        }
        self.check_nothing_is_left()
    }
}
