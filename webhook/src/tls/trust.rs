//! The CA bundles of our webhook configurations: what API servers trust, and since when.

use std::time::Instant;

use base64::{Engine, prelude::BASE64_STANDARD};
use futures::{Stream, stream::select};
use jiff::Timestamp;
use kube::api::Patch;
use nodepool::raw::{Json, object};
use nodepool::values::Span;
use serde_json::{Value, json};

use super::pki;
use crate::api::{Api, Result, Tolerate};

const NAME: &str = "nodepool";
const API_VERSION: &str = "admissionregistration.k8s.io/v1";
const KINDS: [&str; 2] = ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"];

/// Ticks whenever a configuration may have changed.
pub fn changes(api: &Api) -> impl Stream<Item = ()> + use<> {
    let [mutating, validating] = KINDS.map(|kind| api.changes(&object::resource(API_VERSION, kind), "", NAME));
    select(mutating, validating)
}

/// The configurations as they were last read.
#[derive(Default)]
pub struct Trust {
    configurations: Vec<Value>,
    /// Every webhook's bundle, and when this replica first saw them as they are.
    seen: Option<(Vec<String>, Instant)>,
}

impl Trust {
    /// Reads them again.
    pub async fn read(&mut self, api: &Api) -> Result {
        let mut found = Vec::new();
        for kind in KINDS {
            found.extend(api.object(API_VERSION, kind, "", NAME).get().await.or_absent()?);
        }
        let bundles: Vec<_> = found.iter().flat_map(|it| it["webhooks"].items()).map(bundle_of).collect();
        if self.seen.as_ref().is_none_or(|(seen, _)| *seen != bundles) {
            self.seen = Some((bundles, Instant::now()));
        }
        self.configurations = found;
        Ok(())
    }

    /// How long the bundles have stood still, if each has all of `needed`.
    pub fn published_for(&self, needed: &str) -> Option<Span> {
        let (bundles, since) = self.seen.as_ref()?;
        let seconds = u32::try_from(since.elapsed().as_secs()).unwrap_or(u32::MAX);
        bundles.iter().all(|bundle| pki::has_all(bundle, needed)).then_some(Span(seconds))
    }

    /// Publishes `needed` beside what is there, so that replicas that need different CAs do not undo each other's writes.
    pub async fn add(&self, api: &Api, needed: &str) -> Result {
        self.write(api, |old| (!pki::has_all(old, needed)).then(|| pki::bundle(needed, old, Timestamp::now()))).await
    }

    /// Drops every CA but those of `needed`.
    pub async fn keep_only(&self, api: &Api, needed: &str) -> Result {
        self.write(api, |old| (!pki::has_all(needed, old)).then(|| needed.to_owned())).await
    }

    async fn write(&self, api: &Api, change: impl Fn(&str) -> Option<String>) -> Result {
        for configuration in &self.configurations {
            let changed = configuration["webhooks"].items().iter().filter_map(|webhook| {
                let bundle = BASE64_STANDARD.encode(change(&bundle_of(webhook))?);
                Some(json!({"name": webhook["name"], "clientConfig": {"caBundle": bundle}}))
            });
            let changed: Vec<_> = changed.collect();
            if !changed.is_empty() {
                let version = &configuration["metadata"]["resourceVersion"];
                let patch = json!({"metadata": {"resourceVersion": version}, "webhooks": changed});
                api.at(configuration).patch(Patch::Strategic(&patch)).await?;
            }
        }
        Ok(())
    }
}

fn bundle_of(webhook: &Value) -> String {
    let bytes = BASE64_STANDARD.decode(webhook["clientConfig"]["caBundle"].text()).unwrap_or_default();
    String::from_utf8_lossy(&bytes).into_owned()
}
