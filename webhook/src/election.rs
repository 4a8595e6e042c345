//! Chooses the keeper with a Lease, by compare-and-swap. Time is measured on this replica's own clock alone.

use std::{
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::StreamExt;
use jiff::Timestamp;
use nodepool::json::Json;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout, timeout_at};
use tracing::{info, warn};

use crate::{
    Replica,
    api::{Error, Path, Result, Tolerate},
    keeper,
};

const API_VERSION: &str = "coordination.k8s.io/v1";
const NAME: &str = "nodepool-keeper";
/// Others take the Lease once it has not changed for this long.
const LEASE: Duration = Duration::from_secs(15);
/// The keeper stops this long after it last began a renewal that succeeded: well before anyone else may start.
const TERM: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(2);

/// One replica's unbroken time as the keeper.
pub struct Term {
    pub epoch: String,
    ends: Mutex<Instant>,
}

impl Term {
    pub fn is_current(&self) -> bool {
        Instant::now() < *self.ends.lock()
    }
}

/// Campaigns, and keeps when elected, until the replica leaves.
pub async fn run(replica: &Arc<Replica>) {
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "nodepool-webhook".into());
    let identity = format!("{host}_{:08x}", rand::random::<u32>());
    while let Some((mut lease, won)) = replica.leaving.run_until_cancelled(campaign(replica, &identity)).await {
        let term =
            Term { epoch: format!("{}-{identity}", lease["spec"]["leaseTransitions"]), ends: Mutex::new(won + TERM) };
        info!(epoch = term.epoch, "elected keeper");
        replica.metrics.keeper.set(1);
        tokio::select! {
            () = keeper::run(replica, &term) => {}
            () = renew(replica, &term, &mut lease) => {}
            () = replica.leaving.cancelled() => {}
        }
        replica.metrics.keeper.set(0);
        info!("no longer the keeper");
        // Writes that are still on their way are fenced by the next keeper, so it need not wait for them.
        let _ = timeout(RENEW_EVERY, release(replica, &identity)).await;
    }
}

fn path(replica: &Replica) -> Path {
    Path::all(API_VERSION, "Lease", &replica.options.namespace).join(NAME)
}

/// Returns the Lease, and when the write that won it began.
async fn campaign(replica: &Replica, identity: &str) -> (Value, Instant) {
    let mut changes = pin!(replica.api.changes(API_VERSION, "Lease", &replica.options.namespace, NAME));
    let mut last_change = (Value::Null, Instant::now());
    loop {
        match try_to_take(replica, identity, &mut last_change).await {
            Ok(Some(won)) => return won,
            Ok(None) | Err(Error::Conflict(_)) => {}
            Err(error) => warn!("reading the Lease: {error}"),
        }
        let _ = timeout(Duration::from_secs(1), changes.next()).await;
    }
}

async fn try_to_take(
    replica: &Replica,
    identity: &str,
    last_change: &mut (Value, Instant),
) -> Result<Option<(Value, Instant)>> {
    let found = replica.api.get(&path(replica)).await.or_absent()?;
    let metadata = json!({"name": NAME, "namespace": replica.options.namespace});
    let mut lease =
        found.clone().unwrap_or_else(|| json!({"apiVersion": API_VERSION, "kind": "Lease", "metadata": metadata}));
    // A Lease that someone deleted may still have a keeper, which is waited out like any other.
    let vanished = found.is_none() && !last_change.0.is_null();
    if !vanished && lease["metadata"]["resourceVersion"] != last_change.0 {
        *last_change = (lease["metadata"]["resourceVersion"].clone(), Instant::now());
    }
    let holder = lease["spec"]["holderIdentity"].text();
    let free = (holder.is_empty() && !vanished) || holder == identity || last_change.1.elapsed() > LEASE;
    if !free || replica.caches.problem().is_some() {
        return Ok(None);
    }
    let transitions = lease["spec"]["leaseTransitions"].as_i64().unwrap_or(0) + 1;
    lease["spec"] = json!({
        "holderIdentity": identity,
        "leaseDurationSeconds": LEASE.as_secs(),
        "leaseTransitions": transitions,
        "acquireTime": micro_time(),
        "renewTime": micro_time(),
    });
    let began = Instant::now();
    let lease = if found.is_some() { replica.api.replace(&lease).await? } else { replica.api.create(&lease).await? };
    Ok(Some((lease, began)))
}

/// Returns when the term is over.
async fn renew(replica: &Replica, term: &Term, lease: &mut Value) {
    loop {
        sleep(RENEW_EVERY).await;
        let (began, ends) = (Instant::now(), *term.ends.lock());
        lease["spec"]["renewTime"] = micro_time();
        match timeout_at(ends.into(), replica.api.replace(lease)).await {
            // A term that has lapsed, even for a moment, stays over: only a new one lists afresh and fences.
            _ if !term.is_current() => return,
            Ok(Ok(renewed)) => (*lease, *term.ends.lock()) = (renewed, began + TERM),
            Ok(Err(Error::Conflict(_) | Error::NotFound(_))) | Err(_) => return,
            Ok(Err(error)) => warn!("renewing the Lease: {error}"),
        }
    }
}

async fn release(replica: &Replica, identity: &str) {
    // A renewal that was cut short may land between the read and the write.
    while let Ok(mut lease) = replica.api.get(&path(replica)).await {
        if lease["spec"]["holderIdentity"] != identity {
            return;
        }
        lease["spec"]["holderIdentity"] = "".into();
        if !matches!(replica.api.replace(&lease).await, Err(Error::Conflict(_))) {
            return;
        }
    }
}

fn micro_time() -> Value {
    format!("{:.6}", Timestamp::now()).into()
}
