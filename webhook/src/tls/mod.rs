//! The serving certificate: our own, shared through a Secret, or a mounted one. Either way its CA is kept in the
//! webhook configurations.

mod identity;
pub mod pki;
mod rotation;

use std::{path::Path as FilePath, pin::pin, sync::Arc, time::Duration};

use anyhow::Context;
use base64::{Engine, prelude::BASE64_STANDARD};
use futures::{StreamExt, stream::select};
pub use identity::Identity;
use jiff::Timestamp;
use nodepool::json::Json;
use rotation::Stock;
use serde_json::{Value, json};
use tracing::{info, warn};

use crate::{
    Replica,
    api::{self, Error, Path, Tolerate},
};

const SECRET: &str = "nodepool-webhook-tls";
const CONFIGURATION: &str = "nodepool";
const REGISTRATION: &str = "admissionregistration.k8s.io/v1";
const KINDS: [&str; 2] = ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"];

pub async fn run(replica: Arc<Replica>) {
    let options = &replica.options;
    let [mutating, validating] = KINDS.map(|kind| replica.api.changes(REGISTRATION, kind, "", CONFIGURATION));
    let mut changes =
        pin!(select(select(mutating, validating), replica.api.changes("v1", "Secret", &options.namespace, SECRET)));
    // Files and the passing of time give no event.
    let calm = Duration::from_secs(if options.tls_dir.is_some() {
        2
    } else {
        u64::from(options.cert_lifetime.0 / 60).clamp(1, 20)
    });
    let mut last_error = String::new();
    loop {
        let error =
            reconcile(&replica).await.err().filter(|error| !matches!(error.downcast_ref(), Some(Error::Conflict(_))));
        let error = error.map(|error| format!("{error:#}")).unwrap_or_default();
        if !error.is_empty() && error != last_error {
            warn!("keeping the certificate: {error}");
        }
        let pause = if error.is_empty() { calm } else { Duration::from_secs(1) };
        last_error = error;
        let _ = tokio::time::timeout(pause, changes.next()).await;
    }
}

async fn reconcile(replica: &Replica) -> anyhow::Result<()> {
    let (api, options) = (&replica.api, &replica.options);
    if let Some(folder) = &options.tls_dir {
        let ca = load_mounted(&replica.identity, folder)?;
        replica.identity.set_trusted();
        for configuration in configurations(replica).await? {
            // Added to what is there, never instead of it: cert-manager's injector may be writing the bundle too.
            let with_ca = |old: &str| {
                if old.contains(ca.trim()) { old.to_owned() } else { pki::bundle(&ca, old, Timestamp::now()) }
            };
            publish(replica, &configuration, with_ca).await?;
        }
        return Ok(());
    }

    // Read before the Secret and written on condition, so that no replica can put an older bundle back.
    let configurations = configurations(replica).await?;
    let secret = api.get(&Path::core("Secret", &options.namespace, SECRET)).await.or_absent()?;
    let mut stock = secret.as_ref().map(Stock::read).unwrap_or_default();
    let published = configurations
        .iter()
        .flat_map(|configuration| configuration["webhooks"].items())
        .all(|webhook| bundle_of(webhook) == stock.bundle);
    let names: Vec<_> = std::iter::once(format!("nodepool-webhook.{}.svc", options.namespace))
        .chain(options.tls_names.clone())
        .collect();
    if let Some((step, next)) = stock.advance(&names, options.cert_lifetime, published, Timestamp::now())? {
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
    for configuration in &configurations {
        publish(replica, configuration, |_| stock.bundle.clone()).await?;
    }
    replica.identity.load(&stock.serving)?;
    replica.identity.set_trusted();
    Ok(())
}

/// Returns the CA that came with the pair, if any did.
fn load_mounted(identity: &Identity, folder: &FilePath) -> anyhow::Result<String> {
    let read = |name| {
        std::fs::read_to_string(folder.join(name)).with_context(|| format!("reading {}", folder.join(name).display()))
    };
    let pair = pki::Pair { certificate: read("tls.crt")?, key: read("tls.key")? };
    identity
        .load(&pair)
        .with_context(|| format!("loading the pair in {}; the last good one stays in use", folder.display()))?;
    Ok(read("ca.crt").unwrap_or_default())
}

async fn configurations(replica: &Replica) -> api::Result<Vec<Value>> {
    let mut found = Vec::new();
    for kind in KINDS {
        found.extend(replica.api.get(&Path::all(REGISTRATION, kind, "").join(CONFIGURATION)).await.or_absent()?);
    }
    Ok(found)
}

fn bundle_of(webhook: &Value) -> String {
    let bytes = BASE64_STANDARD.decode(webhook["clientConfig"]["caBundle"].text()).unwrap_or_default();
    String::from_utf8_lossy(&bytes).into_owned()
}

async fn publish(replica: &Replica, configuration: &Value, wanted: impl Fn(&str) -> String) -> api::Result<()> {
    let changed = configuration["webhooks"].items().iter().filter_map(|webhook| {
        let (old, name) = (bundle_of(webhook), &webhook["name"]);
        let new = wanted(&old);
        (new != old).then(|| json!({"name": name, "clientConfig": {"caBundle": BASE64_STANDARD.encode(new)}}))
    });
    let changed: Vec<_> = changed.collect();
    if !changed.is_empty() {
        let patch =
            json!({"metadata": {"resourceVersion": configuration["metadata"]["resourceVersion"]}, "webhooks": changed});
        replica.api.merge_lists(&Path::of(configuration), &patch).await?;
    }
    Ok(())
}
