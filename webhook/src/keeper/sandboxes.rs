//! Builds a sandbox's namespace, and takes it down.

use futures::future::try_join_all;
use nodepool::{
    access,
    api::Subject,
    catalog::{Offer, Policy},
    json::Json,
    keys,
    kinds::{
        Kind, NodeType, pod,
        sandbox::{self, furniture},
    },
    node::Node,
};
use serde_json::{Value, json};
use tracing::info;

use super::{Hands, once_bound};
use crate::api::{Error, Path, Result, Tolerate};

impl Hands {
    pub(super) async fn build_sandbox(&self, node: &Node) -> Result<()> {
        let (api, catalog, name) = (self.api(), &self.world.catalog, node.work_namespace());
        let (policy, offer) = self.offer(node)?;
        let pool = &policy.pool;
        if !furniture::still_fits(catalog, offer, node) {
            return Err(Error::Hopeless("its label grew after it was admitted; request it again".into()));
        }
        let namespace = furniture::namespace(catalog, pool, &offer.label, node);
        if api.create(&namespace).await.or_present()?.is_none() {
            let found = api.get(&Path::of(&namespace)).await?;
            if found.label(keys::SANDBOX) != Some(&node.uid) || !found["metadata"]["deletionTimestamp"].is_null() {
                return Err(Error::Hopeless(format!("its namespace {name} was deleted, or is someone else's")));
            }
        }
        api.apply(&access::KEEPER.binding(&name, &[Subject::user(&catalog.accounts.keeper)])).await?;

        let mut objects =
            vec![furniture::default_account(offer), furniture::network_policy(node.r#type, &catalog.accounts.home)];
        objects.extend((!pool.spec.admins.is_empty()).then(|| access::ADMINS.binding(&name, &pool.spec.admins)));
        for secret in furniture::pull_secrets(offer) {
            let found = api.get(&Path::core("Secret", &node.namespace, &secret)).await.or_absent()?;
            let found = found.filter(|found| found["type"].text().starts_with("kubernetes.io/docker"));
            let found = found.ok_or_else(|| {
                Error::Hopeless(format!(
                    "there is no pull secret {secret:?} in the namespace {}; create it",
                    node.namespace
                ))
            })?;
            objects.push(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": secret}, "type": found["type"], "data": found["data"]}));
        }
        self.apply_in(&name, objects).await?;
        match node.r#type {
            NodeType::IsolatedPod => self.create_member(&furniture::member_pod(catalog, pool, offer, node)).await?,
            NodeType::Cluster => self.found_cluster(node, policy, offer).await?,
            _ => {}
        }
        self.enclose(node, policy, offer).await
    }

    /// After the pod, so that the LimitRange's defaults do not make it larger than it was charged.
    async fn enclose(&self, node: &Node, policy: &Policy, offer: &Offer) -> Result<()> {
        let applied = self.apply_in(&node.work_namespace(), furniture::envelope(&policy.pool, offer)).await?;
        let fresh =
            applied.iter().find(|object| object["kind"] == "ResourceQuota" && object["status"]["used"].is_null());
        if let Some(quota) = fresh.filter(|_| node.r#type == NodeType::Namespace) {
            // The API server refuses every pod until a quota has a status, and its controller may be slow.
            let hard = &quota["spec"]["hard"];
            let used: Value = hard.entries().map(|(resource, _)| (resource, "0")).collect();
            self.api().merge(&Path::of(quota).join("status"), &json!({"status": {"hard": hard, "used": used}})).await?;
        }
        Ok(())
    }

    async fn apply_in(&self, namespace: &str, mut objects: Vec<Value>) -> Result<Vec<Value>> {
        for object in &mut objects {
            object["metadata"]["namespace"] = namespace.into();
        }
        try_join_all(objects.iter().map(|object| once_bound(|| self.api().apply(object)))).await
    }

    /// Creates a pod, a VM or its user data, unless an earlier try did.
    pub(super) async fn create_member(&self, object: &Value) -> Result<()> {
        match self.api().create(object).await.or_present() {
            Ok(_) => Ok(()),
            Err(_) if self.api().get(&Path::of(object)).await.is_ok() => Ok(()),
            Err(Error::Refused { code: 400 | 422, message } | Error::NotFound(message)) => {
                Err(Error::Hopeless(message))
            }
            Err(error) => Err(error),
        }
    }

    /// A warm sandbox's dynamic labels were made for nobody, and autoscalers could evict its pod.
    pub(super) async fn relabel_sandbox(&self, node: &Node) -> Result<()> {
        let Ok((policy, offer)) = self.offer(node) else { return Ok(()) };
        let current = furniture::labels(&self.world.catalog, &policy.pool, &offer.label, node);
        let labels: Value = offer.label.dynamic_labels.keys().map(|key| (key, current.get(key).cloned())).collect();
        let (name, mut patch) = (node.work_namespace(), json!({"metadata": {"labels": labels}}));
        if !labels.is_blank() {
            self.api().merge(&Path::core("Namespace", "", &name), &patch).await?;
        }
        if node.r#type == NodeType::IsolatedPod {
            patch["metadata"]["annotations"] = pod::autoscaler_annotations(&offer.label, node.tenure);
            self.api().merge(&Path::core("Pod", &name, &node.id), &patch).await.or_absent()?;
        }
        Ok(())
    }

    pub(super) async fn dismantle(&self, node: &Node) -> Result<()> {
        let (api, name) = (self.api(), node.work_namespace());
        let namespace = api.get(&Path::core("Namespace", "", &name)).await.or_absent()?;
        match namespace.filter(|namespace| namespace.label(keys::SANDBOX) == Some(&node.uid)) {
            Some(namespace) if namespace["metadata"]["deletionTimestamp"].is_null() => {
                match node.r#type {
                    NodeType::Cluster if !self.dismiss_workers(node).await => return Ok(()),
                    // The namespace controller would get to it only after some seconds.
                    NodeType::IsolatedPod => _ = api.delete(&Path::core("Pod", &name, &node.id)).await,
                    _ => {}
                }
                api.delete_if(&Path::of(&namespace), &json!({"uid": namespace["metadata"]["uid"]}))
                    .await
                    .or_absent()
                    .map(drop)
            }
            Some(_) => Ok(()),
            None => match api
                .get(&Path::node(node))
                .await
                .or_absent()?
                .filter(|sandbox| sandbox["metadata"]["uid"] == node.uid.as_str())
            {
                Some(sandbox) => self.set_finalizer(&sandbox, false).await,
                None => Ok(()),
            },
        }
    }

    /// Deletes a namespace that is provably a sandbox's, once that sandbox is provably gone.
    pub(super) async fn sweep(&self, name: &str) -> Result<()> {
        let api = self.api();
        let Some(namespace) = api.get(&Path::core("Namespace", "", name)).await.or_absent()? else { return Ok(()) };
        let owner = sandbox::owner_of(&namespace).filter(|_| namespace["metadata"]["deletionTimestamp"].is_null());
        let Some(owner) = owner else { return Ok(()) };
        let path = Path::all(keys::API_VERSION, Kind::Sandbox.name(), owner.namespace).join(owner.id);
        if api.get(&path).await.or_absent()?.is_none_or(|sandbox| sandbox["metadata"]["uid"] != owner.uid) {
            api.delete_if(&Path::of(&namespace), &json!({"uid": namespace["metadata"]["uid"]})).await?;
            info!(namespace = name, "swept: its sandbox is gone");
            self.replica.metrics.leaks_swept.inc();
        }
        Ok(())
    }

    /// Adds or removes our finalizer, and leaves any other.
    pub(super) async fn set_finalizer(&self, object: &Value, wanted: bool) -> Result<()> {
        let metadata = &object["metadata"];
        let mut finalizers = metadata["finalizers"].items().to_vec();
        if finalizers.iter().any(|name| name == keys::FINALIZER) == wanted {
            return Ok(());
        }
        finalizers.retain(|name| name != keys::FINALIZER);
        finalizers.extend(wanted.then(|| keys::FINALIZER.into()));
        let patch = json!({"metadata": {"resourceVersion": metadata["resourceVersion"], "finalizers": finalizers}});
        self.api().merge(&Path::of(object), &patch).await.or_absent().map(drop)
    }
}
