//! Lists, which are read in pages, and each page one object at a time.

use futures::TryStreamExt;
use http::Request;
use http_body_util::BodyExt;
use nodepool::raw::{Json, Splitter};
use serde_json::Value;

use super::{Answer, Cluster, Url};

const PAGE_SIZE: u32 = 500;

impl Cluster {
    /// As [`Self::list`], but a kind that the cluster does not serve, such as a VM without KubeVirt, has no objects.
    pub async fn list_if_served(&self, url: &Url) -> Answer<Vec<Value>> {
        self.list(url).await.or_else(|error| if error.is_not_found() { Ok(Vec::new()) } else { Err(error) })
    }

    /// Every object of a collection, read in pages.
    pub async fn list(&self, url: &Url) -> Answer<Vec<Value>> {
        Ok(self.list_with_version(url).await?.0)
    }

    pub(super) async fn list_with_version(&self, url: &Url) -> Answer<(Vec<Value>, String)> {
        let list = || async {
            let mut objects = Vec::new();
            let version = self.each(url, |json| serde_json::from_slice(json).map(|it| objects.push(it)).ok()).await?;
            Ok((objects, version))
        };
        self.persist(list).await
    }

    /// Shows `read` the JSON of every object, and returns the list's version. `read` gives `None` for bad JSON.
    pub async fn each(&self, url: &Url, mut read: impl FnMut(&[u8]) -> Option<()>) -> Answer<String> {
        let not_json = || self.unreachable(&std::io::Error::other("the answer is not JSON"));
        let first = url.clone().with("limit", PAGE_SIZE);
        let mut page = first.clone();
        loop {
            let mut body = self.send(Request::get(page.to_string()), Vec::new()).await?.into_body().into_data_stream();
            let (mut splitter, mut is_json) = (Splitter::of_list(), true);
            while let Some(bytes) = self.in_time(body.try_next()).await? {
                splitter.feed(&bytes, |json| is_json &= read(json).is_some()).map_err(|_| not_json())?;
            }
            let list = splitter.finish().ok().filter(|_| is_json).ok_or_else(not_json)?;
            match list["metadata"]["continue"].some_text() {
                Some(token) => page = first.clone().with("continue", token),
                None => return Ok(list["metadata"]["resourceVersion"].text().to_owned()),
            }
        }
    }
}
