//! Lists and watches, read one object at a time and left undecoded: most of a cluster's are none of our business.

use kube::{
    api::{ListParams, WatchParams},
    core::{ApiResource, Request, Resource},
};
use nodepool::raw::{Json, Object, Splitter};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{
    Api, Error, Result,
    transport::{self, Answer, WATCH_SECONDS},
};

/// For the API server's sake, which builds a page whole.
const PAGE_SIZE: u32 = 200;

/// What tells one object, and one version of it, from another.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Heading {
    pub namespace: String,
    pub name: String,
    resource_version: String,
}

impl Heading {
    /// Reads past the rest of an object, however large or deep, and keeps none of it.
    pub fn of(json: &[u8]) -> Option<Self> {
        #[derive(Deserialize)]
        struct Outline {
            metadata: Heading,
        }
        serde_json::from_slice::<Outline>(json).ok().map(|outline| outline.metadata)
    }
}

/// What has happened to an object.
pub enum Change<'a> {
    Put(&'a [u8]),
    Gone,
}

/// An open watch.
pub struct Watch {
    answer: Answer,
    splitter: Splitter,
}

fn collection(resource: &ApiResource, namespace: &str) -> Request {
    Request::new(Object::url_path(resource, Some(namespace).filter(|it| !it.is_empty())))
}

fn unreadable() -> Error {
    Error::Unknown("a list or a watch cannot be read".into())
}

impl Api {
    /// Shows `each` the JSON of every object of one page. Returns the list without them.
    pub async fn page(
        &self,
        resource: &ApiResource,
        namespace: &str,
        params: &ListParams,
        mut each: impl FnMut(&[u8]),
    ) -> Result<Value> {
        let mut answer = transport::open(&self.0, collection(resource, namespace).list(params)).await?;
        let mut splitter = Splitter::of_list();
        while answer.split(&mut splitter, &mut each).await? {}
        splitter.finish().map_err(|_| unreadable())
    }

    /// As [`Self::page`], for every page. Returns the version of the list.
    pub async fn each(
        &self,
        resource: &ApiResource,
        namespace: &str,
        params: ListParams,
        mut each: impl FnMut(&[u8]),
    ) -> Result<String> {
        let mut params = params.limit(PAGE_SIZE);
        loop {
            let metadata = &self.page(resource, namespace, &params, &mut each).await?["metadata"];
            match metadata["continue"].some_text() {
                Some(token) => params = params.continue_token(token),
                None => return Ok(metadata["resourceVersion"].text().to_owned()),
            }
        }
    }

    /// Begins to watch every namespace from a version.
    pub async fn watch(&self, resource: &ApiResource, version: &str) -> Result<Watch> {
        let request = collection(resource, "").watch(&WatchParams::default().timeout(WATCH_SECONDS), version);
        Ok(Watch { answer: transport::open(&self.0, request).await?, splitter: Splitter::of_watch() })
    }
}

impl Watch {
    /// Shows `each` the changes that come next, and moves `version` past them. False once the server has ended the
    /// watch. Nothing is lost if this is given up while it waits.
    pub async fn read(&mut self, version: &mut String, mut each: impl FnMut(Heading, Change)) -> Result<bool> {
        let mut outcome = Ok(());
        let more = self.answer.split(&mut self.splitter, |json| {
            if outcome.is_ok() {
                outcome = read_event(json, version, &mut each);
            }
        });
        let more = more.await;
        outcome.and(more)
    }
}

fn read_event(json: &[u8], version: &mut String, mut each: impl FnMut(Heading, Change)) -> Result {
    #[derive(Deserialize)]
    struct Event<'a> {
        r#type: &'a str,
        #[serde(borrow)]
        object: &'a RawValue,
    }
    let event: Event = serde_json::from_slice(json).map_err(|_| unreadable())?;
    let object = event.object.get().as_bytes();
    if event.r#type == "ERROR" {
        return Err(transport::failure("a watch", serde_json::from_slice(object).map_err(|_| unreadable())?));
    }
    let heading = Heading::of(object).ok_or_else(unreadable)?;
    version.clone_from(&heading.resource_version);
    match event.r#type {
        "ADDED" | "MODIFIED" => each(heading, Change::Put(object)),
        "DELETED" => each(heading, Change::Gone),
        _ => {}
    }
    Ok(())
}
