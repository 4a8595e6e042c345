//! Watches that keep the [`Index`] up to date, and know when they have not.

mod follow;
mod source;

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use futures::future::join_all;
use jiff::Timestamp;
use kube::api::ListParams;
use nodepool::api::Kind;
use nodepool::metering::{Ended, History, Meter};
use nodepool::policy::{Catalog, Policy};
use nodepool::raw::Json;
use nodepool::state::{Index, Snapshot};
use parking_lot::{Mutex, RwLock};
use source::{Key, Source};
use tokio::sync::{Notify, watch};
use tracing::info;

use crate::api::{Api, Heading, Tolerate};

/// A replica whose watch has been broken for this long stops being ready.
const STALE: Duration = Duration::from_secs(15);
/// The most workloads of a newly governed namespace that are looked for among those that the watch has shown.
const FEW: u32 = 50;

/// One watch. Its lists are numbered, so that whoever asks for one can wait for one that began afterwards.
struct Feed {
    source: Source,
    wanted: watch::Sender<u64>,
    listed: watch::Sender<u64>,
    broken_since: RwLock<Option<Instant>>,
}

/// The index, and the state of the watches that feed it.
pub struct Caches {
    pub index: RwLock<Index>,
    /// Wakes the keeper.
    pub changed: Notify,
    new_pools: Notify,
    feeds: Vec<Feed>,
    /// It changes only while the index is locked for writing.
    meter: Mutex<Meter>,
}

impl Caches {
    /// Caches that have listed nothing yet.
    pub fn new(catalog: Catalog) -> Self {
        let feed = |source| Feed {
            source,
            wanted: watch::Sender::new(1),
            listed: watch::Sender::new(0),
            broken_since: RwLock::new(None),
        };
        Self {
            index: RwLock::new(Index::new(catalog)),
            changed: Notify::new(),
            new_pools: Notify::new(),
            feeds: source::all().map(feed).collect(),
            meter: Mutex::default(),
        }
    }

    /// What is known now.
    pub fn snapshot(&self) -> Snapshot {
        self.index.read().snapshot().clone()
    }

    /// What is known now, with what had ended by then.
    pub fn metered(&self) -> (Snapshot, History) {
        let index = self.index.read();
        (index.snapshot().clone(), self.meter.lock().history())
    }

    /// The workloads that have ended since the last call, but not before `since`.
    pub fn take_ended(&self, since: Timestamp) -> Vec<Ended> {
        self.meter.lock().take_ended(since)
    }

    /// How long the worst watch has been broken.
    pub fn age(&self) -> Duration {
        let broken = self.feeds.iter().filter_map(|feed| *feed.broken_since.read());
        broken.min().map_or(Duration::ZERO, |since| since.elapsed())
    }

    /// Why the caches cannot be trusted, if they cannot.
    pub fn problem(&self) -> Option<&'static str> {
        if self.feeds.iter().any(|feed| *feed.listed.borrow() == 0) {
            return Some("the caches are still being filled");
        }
        (self.age() > STALE).then_some("the caches are stale: the API server cannot be watched")
    }

    /// Returns once everything has been listed anew.
    pub async fn refresh(&self) {
        for rank in self.feeds.iter().map(|feed| feed.source.rank()).collect::<BTreeSet<_>>() {
            join_all(self.feeds.iter().filter(|feed| feed.source.rank() == rank).map(Feed::relist)).await;
        }
    }

    /// A list says nothing of what has gone, so whatever it did not show is dropped.
    fn finish_list(
        &self,
        feed: &Feed,
        number: u64,
        listed: &HashSet<Key>,
        covered: impl Fn(&str) -> bool,
        served: bool,
    ) {
        self.edit(|index| {
            feed.source.retain(index, |namespace, name| listed.contains(&(namespace.to_owned(), name.to_owned())));
            if let Source::Workloads(kind) = feed.source {
                index.mark_listed(kind, covered);
                if kind == Kind::Vm && index.snapshot().has_kubevirt != served {
                    info!(installed = served, "KubeVirt");
                    index.set_kubevirt(served);
                }
            }
            true
        });
        *feed.broken_since.write() = None;
        feed.listed.send_replace(number);
    }

    fn edit(&self, edit: impl FnOnce(&mut Index) -> bool) {
        let mut index = self.index.write();
        let selectors = Arc::clone(index.catalog().selectors());
        if edit(&mut index) {
            self.changed.notify_one();
        }
        for change in index.take_changes() {
            self.meter.lock().note(index.catalog(), &change, Timestamp::now());
        }
        // No namespace's labels are kept, so it takes a list to see what other selectors match.
        if !Arc::ptr_eq(&selectors, index.catalog().selectors()) {
            self.feeds.iter().filter(|feed| feed.source == Source::Namespaces).for_each(Feed::ask_for_list);
        }
        if !index.snapshot().unlisted.is_empty() {
            self.new_pools.notify_one();
        }
    }
}

impl Feed {
    fn ask_for_list(&self) {
        self.wanted.send_modify(|number| *number += 1);
    }

    async fn relist(&self) {
        self.ask_for_list();
        let wanted = *self.wanted.borrow();
        self.reach(wanted).await;
    }

    async fn reach(&self, number: u64) {
        let _ = self.listed.subscribe().wait_for(|listed| *listed >= number).await;
    }
}

/// Keeps the caches up to date, for ever.
pub async fn run(api: Api, caches: Arc<Caches>) {
    let feeds = &caches.feeds;
    let following = feeds.iter().map(|feed| async {
        let earlier = feeds.iter().filter(|other| other.source.rank() < feed.source.rank());
        join_all(earlier.map(|other| other.reach(1))).await;
        follow::run(&api, &caches, feed).await;
    });
    tokio::join!(join_all(following), list_new_pools(&api, &caches), follow_version(&api, &caches));
}

/// The API server's version cannot be watched, and changes when the cluster is upgraded.
async fn follow_version(api: &Api, caches: &Caches) {
    loop {
        let answer = api.version().await;
        if let Ok(version) = &answer {
            caches.index.write().edit_catalog(|catalog| catalog.set_version(version));
        }
        tokio::time::sleep(Duration::from_secs(if answer.is_ok() { 300 } else { 1 })).await;
    }
}

/// The watches passed over a namespace until it had a pool. Most had no workloads by then, and need no new list of them.
async fn list_new_pools(api: &Api, caches: &Caches) {
    let mut known = Arc::<Catalog>::default();
    loop {
        caches.new_pools.notified().await;
        let Snapshot { catalog, unlisted, has_kubevirt, .. } = caches.snapshot();
        let is_new = |it: &Policy| known.pool_in(it.pool.namespace()).is_none_or(|old| old.pool.uid() != it.pool.uid());
        let has_joined = |(_, namespace): &(Kind, String)| catalog.is_joined(namespace) && !known.is_joined(namespace);
        if catalog.pools().any(is_new) || (has_kubevirt && unlisted.iter().any(has_joined)) {
            let feeds = caches.feeds.iter().filter(|feed| feed.source == Source::Instancetypes { namespaced: true });
            join_all(feeds.map(Feed::relist)).await;
        }
        known = catalog;
        for feed in &caches.feeds {
            let Source::Workloads(kind) = feed.source else { continue };
            feed.reach(1).await;
            let is_still_unlisted = |it: &&(Kind, String)| caches.index.read().snapshot().unlisted.contains(it);
            for (_, namespace) in unlisted.iter().filter(|(of, _)| *of == kind).filter(is_still_unlisted) {
                if !has_watched_all(api, caches, kind, namespace).await {
                    feed.relist().await;
                    break;
                }
                caches.edit(|index| {
                    index.mark_listed(kind, |listed| listed == namespace);
                    true
                });
            }
        }
    }
}

/// Whether the index has each of a namespace's workloads, or gets it in a moment. Only the watch may put them there,
/// since it could still show an older version than a list did.
async fn has_watched_all(api: &Api, caches: &Caches, kind: Kind, namespace: &str) -> bool {
    let mut names = Vec::new();
    let note = |json: &[u8]| names.push(Heading::of(json).unwrap_or_default().name);
    let page = api.page(&kind.resource(), namespace, &ListParams::default().limit(FEW), note).await.or_absent();
    if !page.is_ok_and(|list| list.is_none_or(|list| list["metadata"]["continue"].is_blank())) {
        return false;
    }
    for millis in [5, 20, 75, 0] {
        names.retain(|name| caches.index.read().snapshot().entry(kind, namespace, name).is_none());
        if names.is_empty() {
            return true;
        }
        tokio::time::sleep(Duration::from_millis(millis)).await;
    }
    false
}
