//! A watch that outlives broken connections, restarts of the API server and compaction.

use std::time::Duration;

use futures::{Stream, stream};
use http_body_util::BodyExt;
use kube::client::Body;
use nodepool::json::Json;
use serde_json::Value;
use tokio::time::{Instant, sleep_until, timeout};

use super::{Answer, ApiError, Cluster, Url};

/// The server ends each watch after this long, so a longer silence means a dead connection.
const WATCH_SECONDS: u64 = 240;
/// The least time between two attempts to connect.
const PAUSE: Duration = Duration::from_millis(500);
/// How long the server may stay away before the watch gives up.
const PATIENCE: Duration = Duration::from_mins(5);

pub enum Change {
    /// All that there is now; whatever else was known has gone.
    Reset(Vec<Value>),
    Put(Value),
    Gone(Value),
}

struct Watch {
    cluster: Cluster,
    url: Url,
    version: Option<String>,
    body: Option<Body>,
    unread: Vec<u8>,
    next_attempt: Instant,
    failing_since: Option<Instant>,
}

impl Cluster {
    /// What happens to a collection after `version`. With no version it begins with a [`Change::Reset`].
    pub fn watch(&self, url: Url, version: Option<String>) -> impl Stream<Item = Answer<Change>> + Send + use<> {
        let (cluster, next_attempt) = (self.clone(), Instant::now());
        let watch = Watch { cluster, url, version, body: None, unread: Vec::new(), next_attempt, failing_since: None };
        stream::try_unfold(watch, |mut watch| async { Ok(Some((watch.next().await?, watch))) })
    }
}

impl Watch {
    async fn next(&mut self) -> Answer<Change> {
        loop {
            match self.step().await {
                Ok(Some(change)) => return Ok(change),
                Ok(None) => self.failing_since = None,
                Err(error) => {
                    self.body = None;
                    self.next_attempt = Instant::now() + PAUSE;
                    // A server that has just started may refuse callers until it has read its RBAC rules.
                    let passing = error.is_passing() || (error.is_forbidden() && self.failing_since.is_some());
                    if error.code() == Some(410) {
                        self.version = None;
                    } else if !passing || self.failing_since.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
                        return Err(error);
                    }
                }
            }
        }
    }

    async fn step(&mut self) -> Answer<Option<Change>> {
        if let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') {
            let event = serde_json::from_slice(&self.unread[..end]);
            self.unread.drain(..=end);
            return self.read(event.map_err(|error| self.cluster.unreachable(&error))?);
        }
        if let Some(body) = &mut self.body {
            match timeout(Duration::from_secs(WATCH_SECONDS + 15), body.frame()).await {
                Ok(Some(Ok(frame))) => self.unread.extend(frame.data_ref().into_iter().flatten()),
                Ok(Some(Err(error))) => return Err(self.cluster.unreachable(&error)),
                Ok(None) | Err(_) => self.body = None,
            }
            return Ok(None);
        }
        if Instant::now() < self.next_attempt {
            sleep_until(self.next_attempt).await;
        }
        let Some(version) = &self.version else {
            let (objects, version) = self.cluster.list_with_version(&self.url).await?;
            self.version = Some(version);
            return Ok(Some(Change::Reset(objects)));
        };
        let url = self.url.clone().with("watch", true).with("resourceVersion", version);
        let url = url.with("allowWatchBookmarks", true).with("timeoutSeconds", WATCH_SECONDS);
        self.next_attempt = Instant::now() + PAUSE;
        self.unread.clear();
        self.body = Some(self.cluster.stream(&url).await?);
        Ok(None)
    }

    fn read(&mut self, mut event: Value) -> Answer<Option<Change>> {
        let object = event.get_mut("object").map(Value::take).unwrap_or_default();
        if event["type"] == "ERROR" {
            let code = object["code"].as_u64().and_then(|code| code.try_into().ok()).unwrap_or(500);
            return Err(ApiError::Refused { code, message: object["message"].text().to_owned() });
        }
        self.version = object["metadata"]["resourceVersion"].some_text().map(str::to_owned);
        Ok(match event["type"].text() {
            "BOOKMARK" => None,
            "DELETED" => Some(Change::Gone(object)),
            _ => Some(Change::Put(object)),
        })
    }
}
