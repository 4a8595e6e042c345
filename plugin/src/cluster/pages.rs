//! Lists, which are read in pages.

use nodepool::raw::Json;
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
        let first = url.clone().with("limit", PAGE_SIZE);
        let (mut objects, mut page) = (Vec::new(), self.get(&first).await?);
        loop {
            if let Some(Value::Array(items)) = page.get_mut("items") {
                objects.append(items);
            }
            match page["metadata"]["continue"].some_text() {
                Some(token) => page = self.get(&first.clone().with("continue", token)).await?,
                None => return Ok((objects, page["metadata"]["resourceVersion"].text().to_owned())),
            }
        }
    }
}
