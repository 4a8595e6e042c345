//! What is left of a deleted node, and removing it without waiting for machines or finalizers.

use kube::api::ListParams;
use nodepool::api::Kind;
use nodepool::node::{MAX_GRACE, Node, Stuck, may_remove_finalizer};
use nodepool::raw::{keys, object, to_text};
use serde::Deserialize;
use serde_json::json;
use tracing::warn;

use super::{Executor, kinds};
use crate::api::{Api, Remote, Result, Tolerate};

/// How many objects of one kind are dealt with at a time. Users decide how many there are.
const BATCH: usize = 500;
/// An object has more finalizers that must stay only if a user has made them up.
const MOST_KEPT: usize = 4;

/// An API version and a kind.
pub type Sort = (&'static str, &'static str);

/// Pods.
pub const PODS: Sort = ("v1", "Pod");

/// An object that has not gone: a pod, or anything else with a finalizer that may be removed.
pub struct Leftover {
    sort: Sort,
    namespace: String,
    pub metadata: Metadata,
    pub has_long_grace: bool,
    has_removable_finalizer: bool,
}

/// As much of an object's metadata as is needed.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    name: String,
    pub uid: String,
    resource_version: String,
    pub deletion_timestamp: Option<String>,
    /// Those that stay.
    finalizers: Vec<String>,
}

/// Some of the leftovers among the objects that `params` select.
pub async fn find(api: &Api, sort: Sort, namespace: &str, params: ListParams) -> Result<Vec<Leftover>> {
    #[derive(Deserialize)]
    struct Outline {
        metadata: Metadata,
        #[serde(default)]
        spec: Spec,
    }
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Spec {
        termination_grace_period_seconds: i64,
    }
    let mut found = Vec::new();
    let note = |json: &[u8]| {
        let Ok(Outline { mut metadata, spec }) = serde_json::from_slice(json) else { return };
        let all = std::mem::take(&mut metadata.finalizers);
        let kept = all.iter().filter(|name| !may_remove_finalizer(sort.1, name));
        metadata.finalizers = kept.take(MOST_KEPT).cloned().collect();
        let has_removable_finalizer = metadata.finalizers.len() < all.len();
        if (has_removable_finalizer || sort == PODS) && found.len() < BATCH {
            let has_long_grace = spec.termination_grace_period_seconds > MAX_GRACE.0.into();
            found.push(Leftover {
                sort,
                namespace: namespace.to_owned(),
                metadata,
                has_long_grace,
                has_removable_finalizer,
            });
        }
    };
    api.each(&object::resource(sort.0, sort.1), namespace, params, note).await.or_absent()?;
    Ok(found)
}

/// The node's own object, if it is a leftover.
pub async fn own(api: &Api, node: &Node) -> Result<Vec<Leftover>> {
    let (kind, by_name) = (node.kind(), ListParams::default().fields(&format!("metadata.name={}", node.id)));
    let mut found = find(api, (kind.api_version(), kind.name()), &node.namespace, by_name).await?;
    found.retain(|it| it.metadata.uid == node.uid);
    Ok(found)
}

/// Takes the finalizers off, and deletes pods with no grace period. One that is refused does not spare the others.
pub async fn remove(api: &Api, leftovers: Vec<Leftover>) -> Result {
    let mut outcome = Ok(());
    for leftover in leftovers {
        let Metadata { name, resource_version, finalizers, .. } = &leftover.metadata;
        warn!(kind = leftover.sort.1, namespace = leftover.namespace, name, "removing by force: its node is overdue");
        if leftover.has_removable_finalizer {
            // A list that keeps some must be the current one.
            let mut patch = json!({"metadata": {"uid": leftover.metadata.uid, "finalizers": finalizers}});
            if !finalizers.is_empty() {
                patch["metadata"]["resourceVersion"] = resource_version.as_str().into();
            }
            outcome = outcome.and(leftover.remote(api).merge(&patch).await.or_absent().or_present().map(drop));
        }
        if leftover.sort == PODS {
            outcome = outcome.and(leftover.delete(api, Some(0)).await);
        }
    }
    outcome
}

impl Leftover {
    /// Deletes it, with this grace period or else its own.
    pub async fn delete(&self, api: &Api, grace: Option<u32>) -> Result {
        self.remote(api).delete_within(Some(&self.metadata.uid), None, grace).await.or_absent().or_present().map(drop)
    }

    fn remote<'a>(&self, api: &'a Api) -> Remote<'a> {
        api.object(self.sort.0, self.sort.1, &self.namespace, &self.metadata.name)
    }
}

impl Executor {
    /// Ends an overdue node, and notes on it what still keeps it.
    pub(super) async fn force(&self, node: &Node) -> Result {
        let api = &self.api;
        let contents = kinds::of(node.kind()).empty(self, node).await;
        let itself = remove(api, own(api, node).await?).await;
        let refusal = contents.as_ref().err().or(itself.as_ref().err());
        let stuck = match (refusal, node.kind()) {
            (Some(error), _) => Stuck::on(&format!("it cannot be removed: {error}")),
            (None, Kind::Pod) => return Ok(()),
            (None, Kind::Vm) => Stuck::on("KubeVirt has yet to let it go"),
            (None, Kind::Sandbox) => Stuck::on(&format!("the namespace {} is terminating", node.work_namespace())),
        };
        let stuck = Stuck { empty: matches!(contents, Ok(true)), ..stuck };
        if node.stuck.as_deref() != Some(&stuck) {
            let patch = json!({"metadata": {"uid": node.uid, "annotations": {keys::STUCK: to_text(&stuck)}}});
            api.node(node).merge(&patch).await.or_absent().or_present()?;
        }
        itself.and(contents.map(drop))
    }
}
