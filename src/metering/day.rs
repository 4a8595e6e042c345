//! One day's totals, as they are stored.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp, civil::Date, tz::Offset};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::raw::{Json, Meta, keys, to_text};
use crate::values::NODES;

/// The kind of the object that holds a day. Its name is the date.
pub const KIND: &str = "UsageDay";
/// Its label with the date as a number, such as 20260131, which a selector can compare.
pub const DAY_LABEL: &str = "nodepool.dev/day";
/// The version of the stored format. Fields may be added without a new one.
pub const FORMAT: u64 = 1;
/// How many days are kept besides today.
pub const KEPT_DAYS: u32 = 90;
/// The most rows of one day.
pub const MAX_ROWS: usize = 1000;
/// The most that they take as JSON.
pub const MAX_BYTES: usize = 256 << 10;
/// Stands for the names that there was no room for.
pub const OTHER: &str = "(other)";

/// What a workload is counted under. A name is empty where there is none.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Account {
    pub pool: String,
    pub tenant: String,
    pub user: String,
    pub label: String,
}

/// What some workloads have used.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Totals {
    /// For each resource, the amount times the seconds for which it was held.
    pub seconds: BTreeMap<String, f64>,
    /// How many workloads were let in.
    pub jobs: u32,
    /// How many of those got a warm node.
    pub warm_hits: u32,
    /// The sum of their waits.
    pub wait_seconds: f64,
    pub longest_wait_seconds: f64,
}

/// An account with its totals.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    #[serde(flatten)]
    pub account: Account,
    #[serde(flatten)]
    pub totals: Totals,
}

/// The totals of one day in UTC.
#[derive(Clone, Debug, PartialEq)]
pub struct Day {
    pub date: Date,
    /// Everything before this moment has been counted, and nothing after it.
    pub through: Timestamp,
    pub rows: BTreeMap<Account, Totals>,
    /// The resource version, once it is stored.
    pub version: Option<String>,
}

/// The day in UTC that a moment is in.
pub fn date_of(moment: Timestamp) -> Date {
    Offset::UTC.to_datetime(moment).date()
}

impl Totals {
    /// Adds `other` to these.
    pub fn add(&mut self, other: &Self) {
        for (resource, seconds) in &other.seconds {
            *self.seconds.entry(resource.clone()).or_default() += seconds;
        }
        self.jobs = self.jobs.saturating_add(other.jobs);
        self.warm_hits = self.warm_hits.saturating_add(other.warm_hits);
        self.wait_seconds += other.wait_seconds;
        self.longest_wait_seconds = self.longest_wait_seconds.max(other.longest_wait_seconds);
    }

    /// The resource-seconds of one resource; zero if it is not named.
    pub fn of(&self, resource: &str) -> f64 {
        self.seconds.get(resource).copied().unwrap_or_default()
    }

    fn round(&mut self) {
        for number in self.seconds.values_mut().chain([&mut self.wait_seconds, &mut self.longest_wait_seconds]) {
            *number = (*number * 1000.0).round() / 1000.0;
        }
    }
}

impl Account {
    /// The account with one name fewer, and how many it has lost then. `None` once it has no name to lose.
    fn coarser(&self) -> Option<(u8, Self)> {
        let mut account = self.clone();
        if account.tenant == account.user {
            account.tenant = OTHER.into();
        }
        let names = [&mut account.user, &mut account.label, &mut account.tenant, &mut account.pool];
        let (lost, name) = (1..).zip(names).find(|(_, name)| **name != OTHER)?;
        *name = OTHER.into();
        Some((lost, account))
    }
}

impl Day {
    /// A day of which nothing has been counted.
    pub fn new(date: Date) -> Self {
        let through = Offset::UTC.to_timestamp(date.into()).unwrap_or_default();
        Self { date, through, rows: BTreeMap::new(), version: None }
    }

    /// The first moment of the next day.
    pub fn end(&self) -> Timestamp {
        Self::new(self.date).through.checked_add(SignedDuration::from_hours(24)).unwrap_or(Timestamp::MAX)
    }

    /// The value of [`DAY_LABEL`] for a date.
    pub fn number(date: Date) -> String {
        date.strftime("%Y%m%d").to_string()
    }

    /// Reads a stored object. The error says why it cannot be read.
    pub fn read(object: &Value) -> Result<Self, String> {
        if object["format"] != FORMAT {
            return Err(format!("it has format {}, and this release knows only {FORMAT}", object["format"]));
        }
        let rows = object["rows"].items().iter().map(|row| Row::deserialize(row).map(|it| (it.account, it.totals)));
        Ok(Self {
            date: object.name().parse().map_err(|_| "its name is not a date")?,
            through: object["through"].text().parse().map_err(|_| "`through` is not a time")?,
            rows: rows.collect::<Result<_, _>>().map_err(|error| format!("a row is malformed: {error}"))?,
            version: object["metadata"]["resourceVersion"].some_text().map(str::to_owned),
        })
    }

    /// The object to store. If the day was read from one, the write succeeds only while that is unchanged.
    pub fn manifest(&self) -> Value {
        let mut metadata = json!({"name": self.date, "labels": {DAY_LABEL: Self::number(self.date)}});
        if let Some(version) = &self.version {
            metadata["resourceVersion"] = version.as_str().into();
        }
        let rows: Vec<_> = self.rows.iter().map(row).collect();
        json!({
            "apiVersion": keys::API_VERSION, "kind": KIND, "metadata": metadata,
            "format": FORMAT, "through": self.through, "rows": rows,
        })
    }

    /// Adds totals. Past its bounds, the smallest rows lose their user, then their label, tenant and pool, and so merge.
    /// The day's sums stay the same.
    pub fn add(&mut self, more: &BTreeMap<Account, Totals>) {
        for (account, totals) in more {
            let sum = self.rows.entry(account.clone()).or_default();
            sum.add(totals);
            sum.round();
        }
        let mut bytes: usize = self.rows.iter().map(size).sum();
        for step in 1..=4 {
            if self.rows.len() <= MAX_ROWS && bytes <= MAX_BYTES {
                return;
            }
            let coarser = self.rows.iter().filter_map(|(account, totals)| {
                let (_, into) = account.coarser().filter(|(lost, _)| *lost == step)?;
                Some((totals.of(NODES), account.clone(), into))
            });
            let mut smallest: Vec<_> = coarser.collect();
            smallest.sort_by(|a, b| a.0.total_cmp(&b.0));
            for (_, account, into) in smallest {
                if self.rows.len() <= MAX_ROWS && bytes <= MAX_BYTES {
                    return;
                }
                let mut sum = Totals::default();
                for part in [&account, &into] {
                    let Some(totals) = self.rows.remove(part) else { continue };
                    bytes -= size((part, &totals));
                    sum.add(&totals);
                }
                sum.round();
                bytes += size((&into, &sum));
                self.rows.insert(into, sum);
            }
        }
    }
}

fn row((account, totals): (&Account, &Totals)) -> Row {
    Row { account: account.clone(), totals: totals.clone() }
}

fn size(entry: (&Account, &Totals)) -> usize {
    to_text(&row(entry)).len() + 1
}
