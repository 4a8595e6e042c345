//! Writes the daily totals, and a log line for each workload that ends. [`nodepool::metering`] says what they hold.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp, ToSpan, civil::Date};
use kube::api::ListParams;
use nodepool::metering::{DAY_LABEL, Day, Ended, History, KEPT_DAYS, KIND, date_of};
use nodepool::raw::{keys, object, to_text};
use nodepool::state::Snapshot;
use tokio::time::sleep;
use tracing::{info, warn};

use crate::api::{Api, Heading, Result, Tolerate};
use crate::election::Term;
use crate::replica::Replica;

const WRITE_EVERY: Duration = Duration::from_secs(20);
/// The totals stay this far behind the clock, so that the watches have shown whatever began in the time that they cover.
const SETTLE: SignedDuration = SignedDuration::from_secs(10);
/// A new keeper makes up for an outage of up to this long, for the workloads that still run.
const LOOK_BACK: SignedDuration = SignedDuration::from_hours(24);
const LOG_EVERY: Duration = Duration::from_millis(250);

/// Runs for ever.
pub async fn run(replica: &Replica, term: &Term) {
    tokio::join!(keep_totals(replica), log_endings(replica, term));
}

async fn log_endings(replica: &Replica, term: &Term) {
    while term.is_current() {
        for ended in replica.caches.take_ended(term.vacant_since) {
            log(&ended);
        }
        sleep(LOG_EVERY).await;
    }
}

fn log(ended: &Ended) {
    let rounded = |seconds: f64| (seconds * 1000.0).round() / 1000.0;
    info!(
        pool = ended.account.pool,
        namespace = ended.namespace,
        node = ended.id,
        uid = ended.uid,
        holder = ended.account.user,
        tenant = ended.account.tenant,
        label = ended.account.label,
        tags = to_text(&ended.tags),
        warm = ended.was_warm,
        wait_seconds = rounded(ended.wait_seconds),
        duration_seconds = rounded(ended.duration_seconds),
        outcome = <&str>::from(ended.outcome),
        "Ended"
    );
}

async fn keep_totals(replica: &Replica) {
    let (mut done, mut swept) = (Timestamp::now() - LOOK_BACK, None);
    loop {
        let until = Timestamp::now() - SETTLE;
        // What a broken watch has missed would be left out for good.
        if replica.caches.age().is_zero() {
            let (snapshot, history) = replica.caches.metered();
            if let Err(error) = catch_up(replica, &snapshot, &history, &mut done, until).await {
                warn!("writing the usage of {}: {error}", date_of(done));
            }
        }
        let today = date_of(until);
        if swept != Some(today) {
            match sweep(&replica.api, today).await {
                Ok(()) => swept = Some(today),
                Err(error) => warn!("deleting old usage: {error}"),
            }
        }
        sleep(WRITE_EVERY).await;
    }
}

/// Moves `done` on to `until`, day by day. It only spares calls: what is added follows from the stored day alone.
async fn catch_up(
    replica: &Replica,
    snapshot: &Snapshot,
    history: &History,
    done: &mut Timestamp,
    until: Timestamp,
) -> Result {
    while *done < until {
        let day = Day::new(date_of(*done));
        let end = day.end().min(until);
        if !history.between(snapshot, *done, end).is_empty() {
            let stored =
                replica.api.object(keys::API_VERSION, KIND, "", &day.date.to_string()).get().await.or_absent()?;
            match stored.as_ref().map_or(Ok(day), Day::read) {
                Ok(day) => write(replica, snapshot, history, day, end).await?,
                Err(cause) => warn!("the {KIND} {} is left as it is: {cause}", date_of(*done)),
            }
        }
        *done = end;
    }
    Ok(())
}

async fn write(replica: &Replica, snapshot: &Snapshot, history: &History, mut day: Day, until: Timestamp) -> Result {
    let added = history.add_to(&mut day, snapshot, until);
    if !added.is_empty() {
        let (api, object) = (&replica.api, day.manifest());
        if day.version.is_some() { api.replace(&object).await } else { api.create(&object).await }?;
        replica.metrics.count_usage(&snapshot.catalog, &added);
    }
    Ok(())
}

async fn sweep(api: &Api, today: Date) -> Result {
    let oldest = Day::number(today.saturating_sub(i64::from(KEPT_DAYS).days()));
    let (params, mut names) = (ListParams::default().labels(&format!("{DAY_LABEL}<{oldest}")), Vec::new());
    let each = |json: &[u8]| names.extend(Heading::of(json).map(|heading| heading.name));
    api.each(&object::resource(keys::API_VERSION, KIND), "", params, each).await?;
    for name in names {
        api.object(keys::API_VERSION, KIND, "", &name).delete().await?;
    }
    Ok(())
}
