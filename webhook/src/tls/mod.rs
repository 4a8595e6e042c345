//! The serving certificate: our own, shared through a Secret, or a mounted one. Either way its CA is published in the
//! webhook configurations before it takes the place of a certificate that works.

mod identity;
pub mod pki;
mod rotation;
mod trust;

use std::{path::Path, pin::pin, sync::Arc, time::Duration};

use anyhow::Context;
use futures::{StreamExt, stream::select};
pub use identity::Identity;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use nodepool::provision::access;
use nodepool::raw::object;
use nodepool::values::Span;
use rotation::Certificates;
use tracing::{info, warn};
use trust::Trust;

use crate::api::{Api, Error};
use crate::options::Options;

const SECRET: &str = "nodepool-webhook-tls";
/// API servers follow the configurations by a watch, so this is ample for them to load a new bundle.
const LOADING: Span = Span(2);
/// CAs that we do not need stay this many overlaps: the other half of a rollout may be serving under one.
const OVERLAPS_BEFORE_TIDYING: u32 = 10;

/// The ciphers that we serve with.
#[allow(deprecated, reason = "ring has no post-quantum key exchange, but needs no C toolchain beyond cc")]
pub fn crypto() -> rustls::crypto::CryptoProvider {
    use rustls::crypto::ring::{default_provider, kx_group};
    // If it has P-384, rustls insists on it: one more round trip, and over half of our CPU in a burst of connections.
    rustls::crypto::CryptoProvider { kx_groups: vec![kx_group::X25519, kx_group::SECP256R1], ..default_provider() }
}

/// Keeps `identity` valid and trusted, for ever.
pub async fn run(api: Api, options: Options, identity: Arc<Identity>) {
    let secret = api.changes(&object::resource("v1", "Secret"), &options.namespace, SECRET);
    let mut changes = pin!(select(trust::changes(&api), secret));
    // Files and the passing of time give no event.
    let calm = if options.tls_dir.is_some() { Span(2) } else { Span((options.cert_lifetime.0 / 60).clamp(1, 20)) };
    let (mut trust, mut last_error) = (Trust::default(), String::new());
    loop {
        let outcome = match &options.tls_dir {
            Some(folder) => follow_mounted(&api, &identity, folder, &mut trust).await,
            None => keep_own(&api, &identity, &options, &mut trust).await,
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
fn serve_if_due(identity: &Identity, pair: &pki::Pair, published_for: Option<Span>) -> anyhow::Result<bool> {
    let due = identity.problem().is_some() || published_for.is_some_and(|span| span >= LOADING);
    if due {
        identity.load(pair)?;
    }
    Ok(due)
}

async fn keep_own(api: &Api, identity: &Identity, options: &Options, trust: &mut Trust) -> anyhow::Result<bool> {
    // Read before the Secret and written on condition, so that no replica can put an older bundle back.
    trust.read(api).await?;
    let secret = api.find::<Secret>(&options.namespace, SECRET).await?;
    let mut stored = secret.as_ref().map(Certificates::read).unwrap_or_default();
    let names = [vec![format!("nodepool-webhook.{}.svc", options.namespace)], options.tls_names.clone()].concat();
    let published_for = trust.published_for(&stored.bundle);
    if let Some((step, next)) = stored.advance(&names, options.cert_lifetime, published_for, Timestamp::now())? {
        let mut object = next.secret(access::named(SECRET, &options.namespace));
        object.metadata.resource_version = secret.as_ref().and_then(|old| old.metadata.resource_version.clone());
        if secret.is_some() { api.replace(&object).await } else { api.create(&object).await }?;
        info!("certificate: {step}");
        stored = next;
    }
    let published_for = trust.published_for(&stored.bundle);
    let patience = rotation::overlap(options.cert_lifetime).0 * OVERLAPS_BEFORE_TIDYING;
    if published_for.is_some_and(|span| span.0 >= patience) {
        trust.keep_only(api, &stored.bundle).await?;
    } else {
        trust.add(api, &stored.bundle).await?;
    }
    serve_if_due(identity, &stored.serving, published_for)
}

async fn follow_mounted(api: &Api, identity: &Identity, folder: &Path, trust: &mut Trust) -> anyhow::Result<bool> {
    let read = |name| {
        std::fs::read_to_string(folder.join(name)).with_context(|| format!("reading {}", folder.join(name).display()))
    };
    let pair = pki::Pair { certificate: read("tls.crt")?, key: read("tls.key")? };
    identity::usable(&pair)
        .with_context(|| format!("loading the pair in {}; the last good one stays in use", folder.display()))?;
    let Some(ca) = read("ca.crt").ok().filter(|ca| pki::certificates(ca).next().is_some()) else {
        // Then the bundle is someone else's to write.
        return serve_if_due(identity, &pair, Some(LOADING));
    };
    let published = async {
        trust.read(api).await?;
        trust.add(api, &ca).await
    };
    let published = published.await;
    let served = serve_if_due(identity, &pair, trust.published_for(&ca))?;
    published?;
    Ok(served)
}
