//! A watch that outlives broken connections, restarts of the API server and compaction.
//!
//! `kube`'s `watcher` always begins with a list, which would cost every request a round trip, and holds on to one
//! client, whose credentials may expire.

use std::{io, time::Duration};

use futures::{
    Stream, StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use http_body_util::BodyExt;
use kube::core::WatchEvent;
use nodepool::raw::Json;
use serde_json::Value;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::{
    codec::{FramedRead, LinesCodec, LinesCodecError},
    io::StreamReader,
};

use super::{Answer, ApiError, Cluster, Url};

/// The server ends each watch after this long, so a longer silence means a dead connection.
const WATCH_SECONDS: u64 = 20;
/// The least time between two attempts to connect.
const PAUSE: Duration = Duration::from_millis(500);
/// The least time that the server may stay away before the watch gives up.
const PATIENCE: Duration = Duration::from_mins(5);

/// What a watch learns of its collection.
pub enum Update {
    /// All that there is now; whatever else was known has gone.
    Reset(Vec<Value>),
    Put(Value),
    Gone(Value),
}

struct Watch {
    cluster: Cluster,
    url: Url,
    version: Option<String>,
    lines: Option<BoxStream<'static, Result<String, LinesCodecError>>>,
    next_attempt: Instant,
    failing_since: Option<Instant>,
}

impl Cluster {
    /// What happens to a collection after `version`. With no version it begins with an [`Update::Reset`].
    pub fn watch(&self, url: Url, version: Option<String>) -> impl Stream<Item = Answer<Update>> + Send + use<> {
        let (cluster, next_attempt) = (self.clone(), Instant::now());
        let watch = Watch { cluster, url, version, lines: None, next_attempt, failing_since: None };
        stream::try_unfold(watch, |mut watch| async { Ok(Some((watch.next().await?, watch))) })
    }
}

impl Watch {
    async fn next(&mut self) -> Answer<Update> {
        loop {
            match self.step().await {
                Ok(Some(change)) => return Ok(change),
                Ok(None) => self.failing_since = None,
                Err(error) => {
                    self.lines = None;
                    self.next_attempt = Instant::now() + PAUSE;
                    let passing = self.cluster.may_pass(&error);
                    let patience = PATIENCE.max(self.cluster.flags().patience(true).into());
                    if error.code() == Some(410) {
                        self.version = None;
                    } else if !passing || self.failing_since.get_or_insert_with(Instant::now).elapsed() > patience {
                        return Err(error);
                    }
                }
            }
        }
    }

    async fn step(&mut self) -> Answer<Option<Update>> {
        if let Some(lines) = &mut self.lines {
            if let Ok(Some(line)) = timeout(Duration::from_secs(WATCH_SECONDS + 5), lines.next()).await {
                return self.read(&line.map_err(|error| self.cluster.unreachable(&error))?);
            }
            self.lines = None;
            return Ok(None);
        }
        if Instant::now() < self.next_attempt {
            sleep_until(self.next_attempt).await;
        }
        let Some(version) = &self.version else {
            let (objects, version) = self.cluster.list_with_version(&self.url).await?;
            self.version = Some(version);
            return Ok(Some(Update::Reset(objects)));
        };
        let url = self.url.clone().with("watch", true).with("resourceVersion", version);
        let url = url.with("allowWatchBookmarks", true).with("timeoutSeconds", WATCH_SECONDS);
        self.next_attempt = Instant::now() + PAUSE;
        let body = self.cluster.stream(&url).await?.into_data_stream().map_err(io::Error::other);
        self.lines = Some(FramedRead::new(StreamReader::new(body), LinesCodec::new()).boxed());
        Ok(None)
    }

    fn read(&mut self, line: &str) -> Answer<Option<Update>> {
        let version = |object: &Value| object["metadata"]["resourceVersion"].some_text().map(str::to_owned);
        let change;
        (self.version, change) = match serde_json::from_str(line).map_err(|error| self.cluster.unreachable(&error))? {
            WatchEvent::Added(object) | WatchEvent::Modified(object) => (version(&object), Some(Update::Put(object))),
            WatchEvent::Deleted(object) => (version(&object), Some(Update::Gone(object))),
            WatchEvent::Bookmark(bookmark) => (Some(bookmark.metadata.resource_version), None),
            WatchEvent::Error(status) => return Err(ApiError::Refused(status)),
        };
        Ok(change)
    }
}
