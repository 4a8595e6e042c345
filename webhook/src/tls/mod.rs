//! The serving certificate: our own, shared through a Secret, or a mounted one. Either way its CA is published in the
//! webhook configurations before it takes the place of a certificate that works.

mod identity;
pub mod pki;
mod rotation;
mod trust;

use std::{path::Path as FilePath, pin::pin, sync::Arc, time::Duration};

use anyhow::Context;
use futures::{StreamExt, stream::select};
pub use identity::Identity;
use jiff::Timestamp;
use nodepool::Span;
use rotation::Stock;
use tracing::{info, warn};
use trust::Trust;

use crate::{
    Replica,
    api::{Error, Path, Tolerate},
};

const SECRET: &str = "nodepool-webhook-tls";
/// API servers follow the configurations by a watch, so this is ample for them to load a new bundle.
const LOADING: Span = Span(2);
/// CAs that we do not need stay this many overlaps: the other half of a rollout may be serving under one.
const OVERLAPS_BEFORE_TIDYING: u32 = 10;

pub async fn run(replica: Arc<Replica>) {
    let options = &replica.options;
    let secret = replica.api.changes("v1", "Secret", &options.namespace, SECRET);
    let mut changes = pin!(select(trust::changes(&replica.api), secret));
    // Files and the passing of time give no event.
    let calm = if options.tls_dir.is_some() { Span(2) } else { Span((options.cert_lifetime.0 / 60).clamp(1, 20)) };
    let (mut trust, mut last_error) = (Trust::default(), String::new());
    loop {
        let outcome = match &options.tls_dir {
            Some(folder) => follow_mounted(&replica, folder, &mut trust).await,
            None => keep_own(&replica, &mut trust).await,
        };
        let pause = if matches!(outcome, Ok(true)) { calm } else { Span(1) };
        let error = outcome.err().filter(|error| !matches!(error.downcast_ref(), Some(Error::Conflict(_))));
        let error = error.map(|error| format!("{error:#}")).unwrap_or_default();
        if !error.is_empty() && error != last_error {
            warn!("keeping the certificate: {error}");
        }
        last_error = error;
        let _ = tokio::time::timeout(Duration::from(pause), changes.next()).await;
    }
}

/// Serves `pair`, unless that would put what may not be trusted yet in the place of what works. Returns whether it does.
fn offer(identity: &Identity, pair: &pki::Pair, published_for: Option<Span>) -> anyhow::Result<bool> {
    let due = identity.problem().is_some() || published_for.is_some_and(|span| span >= LOADING);
    if due {
        identity.load(pair)?;
    }
    Ok(due)
}

async fn keep_own(replica: &Replica, trust: &mut Trust) -> anyhow::Result<bool> {
    let (api, options) = (&replica.api, &replica.options);
    // Read before the Secret and written on condition, so that no replica can put an older bundle back.
    trust.read(api).await?;
    let secret = api.get(&Path::core("Secret", &options.namespace, SECRET)).await.or_absent()?;
    let mut stock = secret.as_ref().map(Stock::read).unwrap_or_default();
    let names: Vec<_> = std::iter::once(format!("nodepool-webhook.{}.svc", options.namespace))
        .chain(options.tls_names.clone())
        .collect();
    let published_for = trust.published_for(&stock.bundle);
    if let Some((step, next)) = stock.advance(&names, options.cert_lifetime, published_for, Timestamp::now())? {
        let mut object = next.secret(&options.namespace, SECRET);
        match &secret {
            Some(old) => {
                object["metadata"]["resourceVersion"] = old["metadata"]["resourceVersion"].clone();
                api.replace(&object).await?
            }
            None => api.create(&object).await?,
        };
        info!("certificate: {step}");
        stock = next;
    }
    let published_for = trust.published_for(&stock.bundle);
    let patience = rotation::overlap(options.cert_lifetime).0 * OVERLAPS_BEFORE_TIDYING;
    if published_for.is_some_and(|span| span.0 >= patience) {
        trust.keep_only(api, &stock.bundle).await?;
    } else {
        trust.add(api, &stock.bundle).await?;
    }
    offer(&replica.identity, &stock.serving, published_for)
}

async fn follow_mounted(replica: &Replica, folder: &FilePath, trust: &mut Trust) -> anyhow::Result<bool> {
    let read = |name| {
        std::fs::read_to_string(folder.join(name)).with_context(|| format!("reading {}", folder.join(name).display()))
    };
    let pair = pki::Pair { certificate: read("tls.crt")?, key: read("tls.key")? };
    identity::usable(&pair)
        .with_context(|| format!("loading the pair in {}; the last good one stays in use", folder.display()))?;
    let Some(ca) = read("ca.crt").ok().filter(|ca| pki::certificates(ca).next().is_some()) else {
        // Then the bundle is someone else's to write.
        return offer(&replica.identity, &pair, Some(LOADING));
    };
    let published = async {
        trust.read(&replica.api).await?;
        trust.add(&replica.api, &ca).await
    };
    let published = published.await;
    let served = offer(&replica.identity, &pair, trust.published_for(&ca))?;
    published?;
    Ok(served)
}
