//! Two replicas see the same workloads. Either may write, and a write may land late, twice or never.

use std::collections::BTreeMap;

use jiff::civil::Date;
use nodepool::metering::{Day, Totals, date_of};
use rand::{Rng, SeedableRng, rngs::StdRng};
use serde_json::Value;

use super::{Replica, asked, at, let_in, sum};

/// It spans midnight.
const SECONDS: i64 = 900;

/// The API server's objects.
#[derive(Default)]
struct Stored {
    days: BTreeMap<Date, Value>,
    writes: u32,
}

impl Stored {
    fn plan(&self, replica: &Replica, second: i64) -> Vec<Day> {
        let write = |date| {
            let mut day = self.days.get(&date).map_or(Day::new(date), |object| Day::read(object).unwrap());
            let added = replica.meter.history().add_to(&mut day, replica.index.snapshot(), at(second));
            (!added.is_empty()).then_some(day)
        };
        [0, SECONDS].map(at).map(date_of).into_iter().filter_map(write).collect()
    }

    fn land(&mut self, day: &Day) {
        let version = self.days.get(&day.date).and_then(|object| object["metadata"]["resourceVersion"].as_str());
        if version == day.version.as_deref() {
            self.writes += 1;
            self.days.insert(day.date, Day { version: Some(self.writes.to_string()), ..day.clone() }.manifest());
        }
    }

    fn totals(&self) -> Totals {
        let days: Vec<_> = self.days.values().map(|object| Day::read(object).unwrap()).collect();
        sum(days.iter().flat_map(|day| &day.rows))
    }
}

/// When each of 60 workloads is let in, and when it goes.
fn workloads(dice: &mut StdRng) -> Vec<(i64, i64)> {
    let one = |_| {
        let start = dice.random_range(0..SECONDS - 200);
        (start, start + dice.random_range(1..150))
    };
    (0..60).map(one).collect()
}

fn show(replica: &mut Replica, workloads: &[(i64, i64)], second: i64, is_list: bool) {
    for (number, &(start, end)) in workloads.iter().enumerate() {
        let name = format!("node-{number}");
        if second == start || (is_list && (start..end).contains(&second)) {
            replica.see(second, &let_in(&asked(&name, ["ann", "bob"][number % 2], start), start));
        } else if second == end {
            replica.lose(second, &name);
        }
    }
}

fn node_seconds(workloads: &[(i64, i64)], within: impl Fn(i64) -> bool) -> f64 {
    workloads.iter().flat_map(|(start, end)| *start..*end).filter(|second| within(*second)).map(|_| 1.0).sum()
}

#[test]
fn whoever_writes_and_however_late_each_second_and_each_job_counts_once() {
    for seed in 0..40 {
        let mut dice = StdRng::seed_from_u64(seed);
        let (workloads, mut replicas) = (workloads(&mut dice), [Replica::new(), Replica::new()]);
        let (mut stored, mut sent) = (Stored::default(), Vec::new());
        for second in 0..SECONDS {
            for replica in &mut replicas {
                show(replica, &workloads, second, false);
            }
            if dice.random_ratio(1, 10) {
                sent.extend(stored.plan(&replicas[dice.random_range(0..2)], second - dice.random_range(0..15)));
            }
            if !sent.is_empty() && dice.random_ratio(1, 4) {
                stored.land(&sent[sent.len() - 1 - dice.random_range(0..sent.len().min(4))]);
            }
        }
        assert!(stored.writes > 10, "seed {seed}");
        for day in stored.plan(&replicas[0], SECONDS).iter().chain(&sent) {
            stored.land(day);
        }
        let totals = stored.totals();
        assert_eq!((totals.of("nodes"), totals.jobs), (node_seconds(&workloads, |_| true), 60), "seed {seed}");
        assert!(stored.plan(&replicas[1], SECONDS + 60).is_empty(), "a write with no node held, with seed {seed}");
    }
}

#[test]
fn a_keeper_that_starts_afresh_lacks_only_what_ended_since_the_last_write() {
    for seed in 0..40 {
        let mut dice = StdRng::seed_from_u64(seed);
        let (workloads, crash) = (workloads(&mut dice), dice.random_range(100..600));
        let (mut stored, mut replica) = (Stored::default(), Replica::new());
        for second in 0..SECONDS {
            if second == crash {
                replica = Replica::new();
            }
            show(&mut replica, &workloads, second, second == crash);
            if second % 20 == 0 {
                for day in stored.plan(&replica, second - 10) {
                    stored.land(&day);
                }
            }
        }
        let lost = node_seconds(&workloads, |_| true) - stored.totals().of("nodes");
        let ended: Vec<_> = workloads.iter().copied().filter(|(_, end)| *end <= crash).collect();
        assert!((0.0..=node_seconds(&ended, |second| second >= crash - 30)).contains(&lost), "seed {seed}: {lost}");
    }
}
