use std::{collections::HashSet, str::FromStr};

use anyhow::{Result, ensure};
use jiff::{SignedDuration, Timestamp, ToSpan, civil::Date};
use nodepool::metering::{KEPT_DAYS, date_of};
use nodepool::raw::to_value;
use nodepool::values::Span;
use serde_json::json;

use crate::cluster::Flags;
use crate::console;
use crate::nodes::Fleet;
use crate::output::{self, Format, Output, Table, cell};
use crate::usage::{Key, Sums, UsageRecord};

const GIB: f64 = 1024.0 * 1024.0 * 1024.0;

/// Show who used how much: node-hours, resource-hours, jobs, waits and warm hits
#[derive(clap::Args)]
#[command(after_help = "Totals are kept by day in UTC, for 90 days, and are up to half a minute behind.

Examples:
  kubectl nodepool usage
  kubectl nodepool usage --since 30d --by user,label
  kubectl nodepool usage --since 2026-01-01 --until 2026-01-31 -o csv")]
pub struct Args {
    /// The first day: a date, today, yesterday, or the day that it was this long ago
    #[arg(long, value_name = "DAY", default_value = "7d")]
    since: When,
    /// The last day, written like the first
    #[arg(long, value_name = "DAY", default_value = "today")]
    until: When,
    /// What to sum by; may be several
    #[arg(long, value_delimiter = ',', default_value = "tenant")]
    by: Vec<Key>,
    /// Only this pool, which may have been deleted since
    #[arg(long, value_name = "POOL")]
    pool: Option<String>,
    /// csv, json, yaml, jsonpath=TEMPLATE or custom-columns=HEADER:.field,...
    #[arg(short = 'o', long = "output", value_name = "FORM")]
    format: Option<Form>,
    /// Print a table or CSV without its header
    #[arg(long)]
    no_headers: bool,
}

/// A day, as it is typed.
#[derive(Clone, Copy, Debug)]
enum When {
    On(Date),
    Ago(Span),
}

impl FromStr for When {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "today" => Ok(Self::Ago(Span(0))),
            "yesterday" => Ok(Self::Ago(Span::hours(24))),
            _ => (text.parse().map(Self::Ago).ok())
                .or_else(|| Date::strptime("%Y-%m-%d", text).ok().filter(|date| date.year() >= 1970).map(Self::On))
                .ok_or("write a date like 2026-01-31, a duration like 7d or 36h, today or yesterday"),
        }
    }
}

impl When {
    fn date(self, now: Timestamp) -> Date {
        match self {
            Self::On(date) => date,
            Self::Ago(Span(seconds)) => date_of(now - SignedDuration::from_secs(seconds.into())),
        }
    }
}

/// The value of `-o`.
#[derive(Clone, Debug)]
enum Form {
    Csv,
    Other(Format),
}

impl FromStr for Form {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once('=').map_or(text, |(word, _)| word) {
            "csv" => Ok(Self::Csv),
            "wide" | "json" | "yaml" | "jsonpath" | "custom-columns" => text.parse().map(Self::Other),
            _ => Err("use one of csv, json, yaml, jsonpath=, custom-columns=".into()),
        }
    }
}

impl Args {
    pub async fn run(mut self, flags: &Flags) -> Result<()> {
        let mut seen = HashSet::new();
        self.by.retain(|key| seen.insert(*key));
        let fleet = Fleet::open(flags, None).await?;
        let now = fleet.clusters.first().map_or_else(Timestamp::now, |here| here.cluster.now());
        let (first, last) = (self.since.date(now), self.until.date(now));
        ensure!(first <= last, "--since ({first}) is after --until ({last}); give an earlier one");
        let oldest = date_of(now).saturating_sub(i64::from(KEPT_DAYS).days());
        if first < oldest {
            console::warn(format!("usage is kept for {KEPT_DAYS} days, so there is none before {oldest}"));
        }
        let mut sums = Sums::new(&self.by);
        for here in &fleet.clusters {
            let is_in_namespace = |pool: &str| here.pools.iter().any(|it| it.name() == pool);
            let wanted = |pool: &str| {
                self.pool.as_ref().is_none_or(|only| only == pool)
                    && (flags.only_namespace().is_none() || is_in_namespace(pool))
            };
            sums.read(&here.cluster, [first, last], wanted).await?;
        }
        sums.problems.iter().for_each(console::warn);
        let records = sums.records();
        if let Some(pool) = self.pool.as_deref().filter(|_| records.is_empty()) {
            // With no usage either, it is misspelt rather than deleted.
            Fleet::open(flags, Some(pool)).await?;
        }
        match self.format {
            Some(Form::Csv) => console::print(csv(&self.by, &sums, !self.no_headers)?),
            None | Some(Form::Other(Format::Wide)) if records.is_empty() => {
                console::note(format!("No usage found from {first} to {last}."));
                Ok(())
            }
            None | Some(Form::Other(Format::Wide)) => {
                console::note(format!("From {first} to {last}, in UTC:"));
                console::print(table(&self.by, &sums, !self.no_headers))
            }
            Some(Form::Other(format)) => {
                let output = Output { format: Some(format), no_headers: self.no_headers };
                let whole = json!({"since": first, "until": last, "items": records});
                console::print(output.printer(&[], false).render(&records, &whole))
            }
        }
    }
}

fn hours_of(record: &UsageRecord, resource: &str) -> f64 {
    record.resource_hours.get(resource).copied().unwrap_or_default()
}

fn is_bytes(resource: &str) -> bool {
    resource == "memory" || resource.ends_with("storage") || resource.starts_with("hugepages-")
}

/// For people: bytes are in GiB, and each row has a bar for its node-hours.
pub fn table(by: &[Key], sums: &Sums, with_header: bool) -> String {
    let (records, resources) = (sums.records(), sums.resources());
    let most = records.iter().map(|record| record.node_hours).fold(f64::MIN_POSITIVE, f64::max);
    let heading = |resource: &&str| format!("{resource}-{}hours", if is_bytes(resource) { "GiB-" } else { "" });
    let header = (by.iter().map(|key| key.name().to_owned()).chain(["node-hours".into()]))
        .chain(resources.iter().map(heading))
        .chain(["jobs", "warm hits", "mean wait", "longest wait"].map(String::from))
        .map(|name| cell(&name.to_uppercase().into()));
    let row = |record: &UsageRecord| {
        let scaled = |resource: &&str| hours_of(record, resource) / if is_bytes(resource) { GIB } else { 1.0 };
        let hours = std::iter::once(record.node_hours).chain(resources.iter().map(scaled));
        (by.iter().map(|key| cell(&to_value(&record.group[key.name()]))))
            .chain(hours.map(|hours| format!("{hours:.2}")))
            .chain([record.jobs, record.warm_hits].map(|count| count.to_string()))
            .chain([record.mean_wait_seconds, record.longest_wait_seconds].map(wait))
            .chain([output::bar(record.node_hours / most, ' ')])
            .collect()
    };
    let rows: Vec<Vec<_>> = with_header.then(|| header.collect()).into_iter().chain(records.iter().map(row)).collect();
    Table::default().render(&rows)
}

fn wait(seconds: Option<f64>) -> String {
    match seconds {
        None => "<none>".into(),
        Some(seconds @ ..60.0) => format!("{seconds:.1}s"),
        Some(seconds) => Span(format!("{seconds:.0}").parse().unwrap_or(u32::MAX)).to_string(),
    }
}

/// The fields of the JSON records, with a column for each resource.
pub fn csv(by: &[Key], sums: &Sums, with_header: bool) -> Result<Vec<u8>> {
    let (mut writer, resources) = (csv::Writer::from_writer(Vec::new()), sums.resources());
    if with_header {
        let header = (by.iter().map(|key| key.name().to_owned()).chain(["nodeHours".into()]))
            .chain(resources.iter().map(|resource| format!("resourceHours.{}", console::printable(resource))))
            .chain(["jobs", "warmHits", "meanWaitSeconds", "longestWaitSeconds"].map(String::from));
        writer.write_record(header)?;
    }
    for record in sums.records() {
        let hours = std::iter::once(record.node_hours).chain(resources.iter().map(|it| hours_of(&record, it)));
        let counts = [record.jobs, record.warm_hits].map(f64::from);
        let numbers = hours.chain(counts).map(Some).chain([record.mean_wait_seconds, record.longest_wait_seconds]);
        let names = by.iter().map(|key| as_text(record.group[key.name()].as_deref().unwrap_or_default()));
        writer.write_record(names.chain(numbers.map(|number| number.map(|it| it.to_string()).unwrap_or_default())))?;
    }
    Ok(writer.into_inner()?)
}

/// A spreadsheet runs a cell that begins like a formula, even in quotes. Some split cells at `;` too.
fn as_text(name: &str) -> String {
    let name = console::printable(name).replace(['\n', '\t'], " ");
    let is_formula = |part: &str| part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']);
    let parts = name.split(';').map(|part| if is_formula(part) { format!("'{part}") } else { part.to_owned() });
    parts.collect::<Vec<_>>().join(";")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_is_a_date_or_a_time_ago() {
        let now = "2026-03-02T05:00:00Z".parse().unwrap();
        let date = |text: &str| text.parse::<When>().map(|when| when.date(now).to_string()).ok();
        let days = ["today", "4h", "6h", "yesterday", "7d", "2026-01-31"].map(|text| date(text).unwrap());
        assert_eq!(days, ["2026-03-02", "2026-03-02", "2026-03-01", "2026-03-01", "2026-02-23", "2026-01-31"]);
        for text in ["", "7", "-1d", "2026-02-30", "-0001-01-01", "last week"] {
            assert_eq!(date(text), None, "{text}");
        }
    }
}
