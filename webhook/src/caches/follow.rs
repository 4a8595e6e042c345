//! Follows one source: lists it, and then watches it. A watch that breaks goes on from where it was. Only a version
//! that the server does not have, or a caller's wish, brings another list.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use kube::api::ListParams;
use nodepool::raw::{self, Json};
use tokio::time::{sleep, timeout};
use tracing::{debug, warn};

use super::{Caches, Feed, STALE, source::Key};
use crate::api::{Api, Change, Error, Heading, Result};

/// How often to look whether KubeVirt has been installed.
const ABSENT_RETRY: Duration = Duration::from_secs(5);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// A server accepts a watch before it finds that it cannot serve it. One that has lasted this long is working.
const PROOF: Duration = Duration::from_secs(1);

struct Follower<'a> {
    api: &'a Api,
    caches: &'a Caches,
    feed: &'a Feed,
}

/// Runs for ever.
pub async fn run(api: &Api, caches: &Caches, feed: &Feed) {
    let (follower, mut wanted) = (Follower { api, caches, feed }, feed.wanted.subscribe());
    let (mut version, mut pause) = (String::new(), Duration::ZERO);
    loop {
        let (number, began) = (*wanted.borrow_and_update(), Instant::now());
        let outcome = if version.is_empty() || number > *feed.listed.borrow() {
            version.clear();
            follower.list(number).await.map(|listed| version = listed)
        } else {
            tokio::select! {
                outcome = follower.watch(&mut version) => outcome,
                _ = wanted.changed() => Ok(()),
            }
        };
        pause = match outcome {
            Ok(()) => continue,
            Err(Error::NotFound(_)) if feed.source.is_optional() => {
                caches.finish_list(feed, number, &HashSet::new(), |_| true, false);
                version.clear();
                ABSENT_RETRY
            }
            Err(error) => {
                warn!(source = ?feed.source, "watch failed: {error}");
                if matches!(error, Error::Refused(status) if status.code == 410) {
                    version.clear();
                }
                feed.broken_since.write().get_or_insert_with(Instant::now);
                if began.elapsed() > STALE { FIRST_PAUSE } else { (pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE) }
            }
        };
        let _ = timeout(pause, wanted.changed()).await;
    }
}

impl Follower<'_> {
    /// Returns the version to watch from.
    async fn list(&self, number: u64) -> Result<String> {
        let (catalog, mut listed) = (self.caches.snapshot().catalog, HashSet::new());
        let each = |json: &[u8]| listed.extend(Heading::of(json).and_then(|it| self.take(it, &Change::Put(json))));
        let version = self.api.each(&self.feed.source.resource(), "", ListParams::default(), each).await?;
        debug!(source = ?self.feed.source, kept = listed.len(), "listed");
        self.caches.finish_list(self.feed, number, &listed, |namespace| catalog.pool_in(namespace).is_some(), true);
        Ok(version)
    }

    /// Watches until the server ends it. It clears a `version` that there is no going on from.
    async fn watch(&self, version: &mut String) -> Result {
        let (source, is_broken) = (self.feed.source, self.feed.broken_since.read().is_some());
        if is_broken && self.is_ahead_of_server(version).await? {
            version.clear();
            return Ok(());
        }
        let (began, mut watch) = (Instant::now(), self.api.watch(&source.resource(), version).await?);
        let events = async {
            while watch.read(version, |heading, change| drop(self.take(heading, &change))).await? {}
            Result::Ok(())
        };
        let proof = async {
            sleep(PROOF).await;
            *self.feed.broken_since.write() = None;
            std::future::pending::<()>().await;
        };
        tokio::select! { outcome = events => outcome?, () = proof => {} }
        if began.elapsed() < PROOF { Err(Error::Unknown("the server ended it at once".into())) } else { Ok(()) }
    }

    /// After etcd is restored from a backup, a watch from our version would be accepted and show nothing.
    async fn is_ahead_of_server(&self, version: &str) -> Result<bool> {
        let list = self.api.page(&self.feed.source.resource(), "", &ListParams::default().limit(1), |_| {}).await?;
        let [ours, theirs] = [version, list["metadata"]["resourceVersion"].text()].map(|it| it.parse::<u128>().ok());
        Ok(ours.zip(theirs).is_none_or(|(ours, theirs)| ours > theirs))
    }

    /// Brings the index up to date with one object. Returns its key, if the index is to keep it.
    fn take(&self, Heading { namespace, name, .. }: Heading, change: &Change) -> Option<Key> {
        let (source, key, mut kept) = (self.feed.source, (namespace, name), true);
        if !source.matters_in(&self.caches.index.read(), &key.0) {
            return None;
        }
        let Change::Put(json) = change else {
            self.caches.edit(|index| source.remove(index, &key));
            return None;
        };
        if let Some(object) = raw::stored(json) {
            self.caches.edit(|index| {
                kept = source.apply(index, &object);
                kept
            });
        } else {
            warn!(?source, namespace = key.0, name = key.1, "cannot be read");
        }
        kept.then_some(key)
    }
}
