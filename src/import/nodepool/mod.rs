//! `nodepool.yaml`, whole or in Software Factory's fragments.

mod driver;
mod label;
mod limits;
mod naming;
mod provider;
mod resources;
mod tenant;
mod vm;
mod warm;

use std::collections::BTreeMap;

use self::{naming::Names, warm::Declared};
use super::{
    Import, Options, Surroundings,
    entry::{Entry, by_name},
    report::{Report, Severity},
};
use crate::raw::Json;
use crate::values::{Span, names::suggestion};

const PARTS: &[&str] = &["labels", "providers", "tenant-resource-limits", "extra-labels"];
const NO_IMAGES: &str = "images are not built here";
const NO_ZOOKEEPER: &str = "pools do not use it; to serve Zuul, give it to `kubectl nodepool zuul`";
const DROPPED: &[(&str, &str)] = &[
    ("webapp", "see `kubectl nodepool list` and the webhook's metrics"),
    ("zookeeper-servers", NO_ZOOKEEPER),
    ("zookeeper-tls", NO_ZOOKEEPER),
    ("zookeeper-timeout", NO_ZOOKEEPER),
    ("diskimages", NO_IMAGES),
    ("elements-dir", NO_IMAGES),
    ("images-dir", NO_IMAGES),
    ("build-log-dir", NO_IMAGES),
    ("build-log-retention", NO_IMAGES),
];

/// What the top level of every file says, for the providers to draw on.
struct Site<'a> {
    options: &'a Options,
    surroundings: &'a dyn Surroundings,
    declared: Declared<'a>,
    /// Software Factory's `extra-labels`, by provider and pool.
    extra_labels: BTreeMap<(&'a str, &'a str), Vec<Entry<'a>>>,
    max_hold: Option<Span>,
    names: Names<'a>,
}

pub fn convert(roots: &[Entry], options: &Options, surroundings: &dyn Surroundings, report: &Report) -> Import {
    let roots: Vec<_> = roots.iter().filter(|root| is_config(root)).collect();
    let all = |key: &str| roots.iter().flat_map(|root| root.list(key)).collect::<Vec<_>>();
    let providers = by_name(all("providers"), "provider", "name");
    let site = Site {
        options,
        surroundings,
        declared: Declared::read(all("labels")),
        extra_labels: extra_labels(all("extra-labels"), &providers),
        max_hold: roots.iter().filter_map(|root| max_hold(&root.get("max-hold-age")?)).next_back(),
        names: Names::assign(&providers),
    };
    for wanted in options.providers.iter().filter(|wanted| providers.iter().all(|(name, _)| name != wanted)) {
        let near = suggestion(wanted, providers.iter().map(|(name, _)| *name));
        report.general(Severity::Mistake, format!("--provider: there is no provider {wanted:?}{near}"));
    }

    let mut import = Import::default();
    for (name, entry) in &providers {
        if options.providers.is_empty() || options.providers.iter().any(|wanted| wanted == name) {
            provider::convert(name, entry, &site, &mut import);
        }
    }
    site.declared.share_out(&mut import.pools.values_mut().flatten().collect::<Vec<_>>());
    let tenants = tenant::convert(all("tenant-resource-limits"), options, import.pools.len(), report);
    import.quotas.extend(tenants);
    import
}

/// Whether this is Nodepool's file at all; if so, reports its top-level keys that go no further.
fn is_config(root: &Entry) -> bool {
    if !root.value.is_object() {
        root.mistake("this is not Nodepool's configuration, which is a map with labels and providers");
        return false;
    }
    if root.get("apiVersion").is_some() {
        root.mistake("this is a Kubernetes object, not Nodepool's configuration; check a Pool with `check --pools`");
        return false;
    }
    let dropped: Vec<_> = DROPPED.iter().map(|(key, _)| *key).collect();
    root.check_keys(&[&["max-hold-age"]], &[PARTS, &dropped].concat());
    for (key, why) in DROPPED {
        root.get(key).inspect(|entry| entry.dropped(why));
    }
    true
}

fn max_hold(entry: &Entry) -> Option<Span> {
    let seconds = entry.count()?;
    if seconds == 0 {
        entry.note("max-hold-age: no hold lasts for ever; the longest is 72h, or spec.lease.maxHold");
    }
    (seconds > 0).then_some(Span(seconds))
}

fn extra_labels<'a>(
    items: Vec<Entry<'a>>,
    providers: &[(&str, Entry)],
) -> BTreeMap<(&'a str, &'a str), Vec<Entry<'a>>> {
    let mut labels = BTreeMap::<_, Vec<_>>::new();
    for item in items {
        let added = item.report.attempt("an item of extra-labels", || {
            item.check_keys(&[&["provider", "pool"]], &["labels", "cloud-images"]);
            let (provider, pool) = (item.require("provider")?.text()?, item.require("pool")?.text()?);
            let Some((_, found)) = providers.iter().find(|(name, _)| *name == provider) else {
                let near = suggestion(provider, providers.iter().map(|(name, _)| *name));
                return item.refuse(format!("none of the files has a provider {provider:?}{near}"));
            };
            let pools = || found.value["pools"].items().iter().map(|pool| pool["name"].text());
            if !pools().any(|name| name == pool) {
                return item.refuse(format!("provider {provider:?} has no pool {pool:?}{}", suggestion(pool, pools())));
            }
            Some(((provider, pool), item.require("labels")?.items()))
        });
        if let Some((place, added)) = added {
            labels.entry(place).or_default().extend(added);
        }
    }
    labels
}
