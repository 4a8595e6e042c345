//! Reads the daily totals that the keeper stores, and sums them up.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, anyhow};
use jiff::{ToSpan, civil::Date};
use nodepool::metering::{Account, DAY_LABEL, Day, KIND, Totals};
use nodepool::raw::{Meta, keys};
use nodepool::values::NODES;
use serde::Serialize;
use serde_json::Value;

use crate::cluster::{Cluster, Url};

const HOUR: f64 = 3600.0;

/// What usage can be summed by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, clap::ValueEnum)]
pub enum Key {
    Tenant,
    User,
    Label,
    Pool,
    Day,
}

impl Key {
    /// Its field in a record.
    pub fn name(self) -> &'static str {
        match self {
            Self::Tenant => "tenant",
            Self::User => "user",
            Self::Label => "label",
            Self::Pool => "pool",
            Self::Day => "day",
        }
    }

    fn of(self, date: Date, account: &Account) -> String {
        match self {
            Self::Tenant => account.tenant.clone(),
            Self::User => account.user.clone(),
            Self::Label => account.label.clone(),
            Self::Pool => account.pool.clone(),
            Self::Day => date.to_string(),
        }
    }
}

/// Totals, by the values of some keys.
pub struct Sums {
    by: Vec<Key>,
    rows: BTreeMap<Vec<String>, Totals>,
    /// Two contexts may name one cluster.
    uids: BTreeSet<String>,
    /// The days that were left out, and why.
    pub problems: Vec<String>,
}

/// What one group has used. Scripts rely on these fields; docs/usage.md lists them.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct UsageRecord {
    #[serde(flatten)]
    pub group: BTreeMap<&'static str, Option<String>>,
    pub node_hours: f64,
    pub resource_hours: BTreeMap<String, f64>,
    pub jobs: u32,
    pub warm_hits: u32,
    pub mean_wait_seconds: Option<f64>,
    pub longest_wait_seconds: Option<f64>,
}

impl Sums {
    pub fn new(by: &[Key]) -> Self {
        Self { by: by.to_vec(), rows: BTreeMap::new(), uids: BTreeSet::new(), problems: Vec::new() }
    }

    /// Adds a cluster's days from `first` to `last`, one at a time, in the pools that are `wanted`.
    pub async fn read(
        &mut self,
        cluster: &Cluster,
        [first, last]: [Date; 2],
        wanted: impl Fn(&str) -> bool,
    ) -> Result<()> {
        let [before, after] = [first.saturating_sub(1.day()), last.saturating_add(1.day())].map(Day::number);
        let url = Url::of(keys::API_VERSION, KIND, None).labelled(format!("{DAY_LABEL}>{before},{DAY_LABEL}<{after}"));
        let each = |json: &[u8]| {
            let object: Value = serde_json::from_slice(json).ok()?;
            match Day::read(&object) {
                _ if !self.uids.insert(object.uid().to_owned()) => {}
                Ok(day) => self.add(&day, &wanted),
                Err(cause) => self.problems.push(format!(
                    "the usage of {} is left out: {cause}; compare `kubectl nodepool version`",
                    object.name()
                )),
            }
            Some(())
        };
        match cluster.each(&url, each).await {
            Err(error) if error.is_not_found() || error.is_forbidden() => Err(anyhow!(error).context(format!(
                "the install at {} keeps no usage that you may read; an admin can upgrade it with `kubectl nodepool install`",
                cluster.server()
            ))),
            answer => Ok(answer.map(drop)?),
        }
    }

    pub fn add(&mut self, day: &Day, wanted: impl Fn(&str) -> bool) {
        for (account, totals) in day.rows.iter().filter(|(account, _)| wanted(&account.pool)) {
            self.rows.entry(self.by.iter().map(|key| key.of(day.date, account)).collect()).or_default().add(totals);
        }
    }

    /// Every resource that was used, but for nodes: CPU and memory first.
    pub fn resources(&self) -> Vec<&str> {
        let names: BTreeSet<_> = self.rows.values().flat_map(|totals| totals.seconds.keys()).collect();
        let others = names.into_iter().map(String::as_str).filter(|name| ![NODES, "cpu", "memory"].contains(name));
        ["cpu", "memory"].into_iter().chain(others).collect()
    }

    /// By day, if that is a key, and then the largest first.
    pub fn records(&self) -> Vec<UsageRecord> {
        let record = |(values, totals): (&Vec<String>, &Totals)| {
            let values = values.iter().map(|value| Some(value.clone()).filter(|value| !value.is_empty()));
            let hours = |resource: &str| rounded(totals.of(resource) / HOUR, 1e6);
            let others = totals.seconds.keys().filter(|resource| *resource != NODES);
            let wait = |seconds: f64| (totals.jobs > 0).then(|| rounded(seconds, 1e3));
            UsageRecord {
                group: self.by.iter().map(|key| key.name()).zip(values).collect(),
                node_hours: hours(NODES),
                resource_hours: others.map(|resource| (resource.clone(), hours(resource))).collect(),
                jobs: totals.jobs,
                warm_hits: totals.warm_hits,
                mean_wait_seconds: wait(totals.wait_seconds / f64::from(totals.jobs)),
                longest_wait_seconds: wait(totals.longest_wait_seconds),
            }
        };
        let mut records: Vec<_> = self.rows.iter().map(record).collect();
        let day = Key::Day.name();
        records.sort_by(|a, b| a.group.get(day).cmp(&b.group.get(day)).then(b.node_hours.total_cmp(&a.node_hours)));
        records
    }
}

fn rounded(number: f64, scale: f64) -> f64 {
    (number * scale).round() / scale
}
