//! Chooses the keeper with a Lease, by compare-and-swap. Time is measured on this replica's own clock alone.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::core::ApiResource;
use nodepool::provision::access;
use parking_lot::Mutex;
use tokio::time::{sleep, timeout, timeout_at};
use tracing::{info, warn};

use crate::api::{Error, Result};
use crate::replica::Replica;

const NAME: &str = "nodepool-keeper";
/// Others take the Lease once it has not changed for this long.
const LEASE: Duration = Duration::from_secs(15);
/// The keeper stops this long after it last began a renewal that succeeded: well before anyone else may start.
const TERM: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(2);

/// One replica's unbroken time as the keeper.
#[derive(Clone)]
pub struct Term {
    pub epoch: String,
    /// When the keeper before was last heard of.
    pub vacant_since: Timestamp,
    ends: Arc<Mutex<Instant>>,
}

impl Term {
    /// Whether nobody else can be the keeper yet.
    pub fn is_current(&self) -> bool {
        Instant::now() < *self.ends.lock()
    }
}

/// Campaigns, and runs `keep` when elected, until the replica leaves.
pub async fn run(replica: &Replica, keep: impl AsyncFn(&Term)) {
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "nodepool-webhook".into());
    let identity = format!("{host}_{:08x}", rand::random::<u32>());
    while let Some((mut lease, won, vacant_since)) =
        replica.leaving.run_until_cancelled(campaign(replica, &identity)).await
    {
        let transitions = spec(&mut lease).lease_transitions.unwrap_or(0);
        let term =
            Term { epoch: format!("{transitions}-{identity}"), vacant_since, ends: Mutex::new(won + TERM).into() };
        info!(epoch = term.epoch, "elected keeper");
        replica.metrics.keeper.set(1);
        tokio::select! {
            () = keep(&term) => {}
            () = renew(replica, &term, &mut lease) => {}
            () = replica.leaving.cancelled() => {}
        }
        replica.metrics.keeper.set(0);
        info!("no longer the keeper");
        // Writes that are still on their way are fenced by the next keeper, so it need not wait for them.
        let _ = timeout(RENEW_EVERY, release(replica, &identity)).await;
    }
}

fn spec(lease: &mut Lease) -> &mut LeaseSpec {
    lease.spec.get_or_insert_default()
}

/// Returns the Lease, when the write that won it began, and when it had last changed before.
async fn campaign(replica: &Replica, identity: &str) -> (Lease, Instant, Timestamp) {
    let mut changes =
        Box::pin(replica.api.changes(&ApiResource::erase::<Lease>(&()), &replica.options.namespace, NAME));
    let mut last_change = (None, Instant::now());
    loop {
        match try_to_take(replica, identity, &mut last_change).await {
            Ok(Some((lease, won))) => return (lease, won, Timestamp::now() - last_change.1.elapsed()),
            Ok(None) | Err(Error::Conflict(_)) => {}
            Err(error) => warn!("reading the Lease: {error}"),
        }
        let _ = timeout(Duration::from_secs(1), changes.next()).await;
    }
}

async fn try_to_take(
    replica: &Replica,
    identity: &str,
    last_change: &mut (Option<String>, Instant),
) -> Result<Option<(Lease, Instant)>> {
    let found = replica.api.find::<Lease>(&replica.options.namespace, NAME).await?;
    let mut lease =
        found.clone().unwrap_or(Lease { metadata: access::named(NAME, &replica.options.namespace), spec: None });
    // A Lease that someone deleted may still have a keeper, which is waited out like any other.
    let vanished = found.is_none() && last_change.0.is_some();
    if !vanished && lease.metadata.resource_version != last_change.0 {
        *last_change = (lease.metadata.resource_version.clone(), Instant::now());
    }
    let old = lease.spec.take().unwrap_or_default();
    let holder = old.holder_identity.unwrap_or_default();
    let free = (holder.is_empty() && !vanished) || holder == identity || last_change.1.elapsed() > LEASE;
    if !free || replica.caches.problem().is_some() {
        return Ok(None);
    }
    lease.spec = Some(LeaseSpec {
        holder_identity: Some(identity.into()),
        lease_duration_seconds: LEASE.as_secs().try_into().ok(),
        lease_transitions: Some(old.lease_transitions.unwrap_or(0).saturating_add(1)),
        acquire_time: Some(MicroTime(Timestamp::now())),
        renew_time: Some(MicroTime(Timestamp::now())),
        ..LeaseSpec::default()
    });
    let began = Instant::now();
    let lease = if found.is_some() { replica.api.replace(&lease).await? } else { replica.api.create(&lease).await? };
    Ok(Some((lease, began)))
}

/// Returns when the term is over.
async fn renew(replica: &Replica, term: &Term, lease: &mut Lease) {
    loop {
        sleep(RENEW_EVERY).await;
        let (began, ends) = (Instant::now(), *term.ends.lock());
        spec(lease).renew_time = Some(MicroTime(Timestamp::now()));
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
    while let Ok(Some(mut lease)) = replica.api.find(&replica.options.namespace, NAME).await {
        let holder = spec(&mut lease).holder_identity.replace(String::new());
        if holder.as_deref() != Some(identity) || !matches!(replica.api.replace(&lease).await, Err(Error::Conflict(_)))
        {
            return;
        }
    }
}
