//! Watches that keep the [`Index`] up to date, and know when they have not.

mod source;

use std::{
    collections::HashSet,
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{StreamExt, future::join_all};
use kube::{
    api::ListParams,
    runtime::watcher::{Config, Event},
};
use nodepool::api::Kind;
use nodepool::policy::Catalog;
use nodepool::raw::{Json, keys};
use nodepool::state::{Index, Snapshot};
use parking_lot::RwLock;
use source::{Key, Source, key};
use tokio::sync::{Notify, watch};
use tracing::{info, warn};

use crate::api::{Api, Error, Result, Tolerate};

/// A replica whose watch has been broken for this long stops being ready.
const STALE: Duration = Duration::from_secs(15);
/// How often to look whether KubeVirt has been installed.
const ABSENT_RETRY: Duration = Duration::from_secs(5);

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
        }
    }

    /// What is known now.
    pub fn snapshot(&self) -> Snapshot {
        self.index.read().snapshot().clone()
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
        join_all(self.feeds.iter().map(Feed::relist)).await;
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
        if edit(&mut index) {
            self.changed.notify_one();
        }
        if !index.snapshot().unlisted.is_empty() {
            self.new_pools.notify_one();
        }
    }
}

impl Feed {
    async fn relist(&self) {
        self.wanted.send_modify(|number| *number += 1);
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
    let is_workload = |feed: &Feed| matches!(feed.source, Source::Workloads(_));
    let configured = || join_all(feeds.iter().filter(|feed| !is_workload(feed)).map(|feed| feed.reach(1)));
    let following = feeds.iter().map(|feed| async {
        if is_workload(feed) {
            configured().await;
        }
        follow(&api, &caches, feed).await;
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

async fn follow(api: &Api, caches: &Caches, feed: &Feed) {
    let mut wanted = feed.wanted.subscribe();
    let mut pause = Duration::ZERO;
    loop {
        let number = *wanted.borrow_and_update();
        let began = Instant::now();
        pause = match watch_once(api, caches, feed, number, &mut wanted).await {
            Ok(()) => continue,
            Err(Error::NotFound(_)) if feed.source.is_optional() => {
                caches.finish_list(feed, number, &HashSet::new(), |_| true, false);
                ABSENT_RETRY
            }
            Err(error) => {
                warn!(source = ?feed.source, "watch failed: {error}");
                feed.broken_since.write().get_or_insert_with(Instant::now);
                let first = Duration::from_millis(100);
                if began.elapsed() > STALE { first } else { (pause * 2).clamp(first, Duration::from_secs(2)) }
            }
        };
        let _ = tokio::time::timeout(pause, wanted.changed()).await;
    }
}

/// Lists and then watches, until it fails or another list is wanted.
async fn watch_once(api: &Api, caches: &Caches, feed: &Feed, number: u64, wanted: &mut watch::Receiver<u64>) -> Result {
    let (source, catalog) = (feed.source, caches.snapshot().catalog);
    let config = if source == Source::Namespaces { Config::default().labels(keys::POOL) } else { Config::default() };
    let mut events = pin!(api.watch(&source.resource(), "", config));
    let mut listing = Some(HashSet::new());
    loop {
        let event = tokio::select! {
            event = events.next() => event,
            _ = wanted.changed(), if listing.is_none() => None,
        };
        match event.transpose()? {
            None => return Ok(()),
            Some(Event::Init) => listing = Some(HashSet::new()),
            Some(Event::InitApply(object) | Event::Apply(object)) => caches.edit(|index| {
                let kept = source.apply(index, &object.value);
                if let Some(listed) = listing.as_mut().filter(|_| kept) {
                    listed.insert(key(&object.value));
                }
                kept
            }),
            Some(Event::Delete(object)) => caches.edit(|index| source.remove(index, &object.value)),
            Some(Event::InitDone) => {
                let covered = |namespace: &str| catalog.pool_in(namespace).is_some();
                caches.finish_list(feed, number, &listing.take().unwrap_or_default(), covered, true);
            }
        }
    }
}

/// The watch passed over a namespace's workloads until it had a pool. Most new pools have none, and need no new list.
async fn list_new_pools(api: &Api, caches: &Caches) {
    loop {
        caches.new_pools.notified().await;
        for feed in &caches.feeds {
            let Source::Workloads(kind) = feed.source else { continue };
            feed.reach(1).await;
            for (_, namespace) in caches.snapshot().unlisted.iter().filter(|(of, _)| *of == kind) {
                let any = api.workloads(kind, namespace, ListParams::default().limit(1)).await.or_absent();
                if !any.is_ok_and(|list| list.is_none_or(|list| list["items"].is_blank())) {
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
