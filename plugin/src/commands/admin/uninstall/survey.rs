//! Everything of nodepool's that a cluster still has.

use anyhow::Result;
use nodepool::api::Kind;
use nodepool::node::Node;
use nodepool::raw::{Json, Meta, keys};
use serde_json::{Value, json};

use crate::cluster::{Answer, Cluster, Url};
use crate::commands::admin::manifests::{self, NAMESPACE, RBAC, WEBHOOK};
use crate::nodes::try_concurrently;

/// What is left to remove. Every object has its `apiVersion` and `kind`.
pub struct Remains {
    /// The install's own objects.
    pub installed: Vec<Value>,
    pub pools: Vec<Value>,
    pub sandboxes: Vec<Value>,
    pub namespaces: Vec<Value>,
    pub pool_namespaces: Vec<PoolNamespace>,
}

/// A namespace that is a pool's, has joined one, or was left as either.
pub struct PoolNamespace {
    pub namespace: Value,
    pub pool_uid: Option<String>,
    pub workloads: Vec<(Node, Value)>,
    pub roles_and_bindings: Vec<Value>,
}

/// Whether admission or the keeper stops with this object.
pub fn is_switch(object: &Value) -> bool {
    match object["kind"].text() {
        "RoleBinding" | "ClusterRoleBinding" | "Deployment" => object.name() == WEBHOOK,
        kind => kind.ends_with("WebhookConfiguration") || kind == "ValidatingAdmissionPolicyBinding",
    }
}

impl Remains {
    pub async fn take(cluster: &Cluster, only_switches: bool) -> Result<Self> {
        let mut wanted = manifests::all()?;
        wanted.retain(|object| !only_switches || is_switch(object));
        let mut urls: Vec<_> = wanted.iter().map(Url::object).collect();
        urls.extend([manifests::lease(), Url::core("Secret", NAMESPACE).join("nodepool-webhook-tls")]);
        let found = try_concurrently(urls.iter().map(|url| cluster.get_if_any(url))).await?;

        let pools = list(cluster, keys::API_VERSION, "Pool", None).await?;
        let namespaces = list(cluster, "v1", "Namespace", None).await?;
        let pool_namespaces = namespaces.iter().filter_map(|namespace| {
            let pool = pools.iter().find(|pool| is_namespace_of(pool, namespace));
            let marked = keys::NAMESPACE_MARKS.iter().any(|key| namespace.label(key).is_some())
                || namespace.annotation(keys::POD_SECURITY_WAS).is_some();
            let is_ours = (pool.is_some() || marked) && namespace.label(keys::SANDBOX).is_none();
            (is_ours && !namespace.is_deleting()).then(|| PoolNamespace::read(cluster, namespace, pool))
        });
        let pool_namespaces = try_concurrently(pool_namespaces).await?;
        let sandboxes = list(cluster, keys::API_VERSION, Kind::Sandbox.name(), None).await?;
        Ok(Self { installed: found.into_iter().flatten().collect(), pools, sandboxes, namespaces, pool_namespaces })
    }
}

/// A namespace with no label may be one that the keeper was half done with.
fn is_namespace_of(pool: &Value, namespace: &Value) -> bool {
    pool["spec"]["namespace"].some_text().unwrap_or(pool.name()) == namespace.name()
        && namespace.label(keys::POOL).is_none_or(|owner| owner == pool.name())
}

impl PoolNamespace {
    async fn read(cluster: &Cluster, namespace: &Value, pool: Option<&Value>) -> Answer<Self> {
        let here = Some(namespace.name());
        let mut workloads = Vec::new();
        for kind in [Kind::Pod, Kind::Vm] {
            let objects = list(cluster, kind.api_version(), kind.name(), here).await?;
            workloads.extend(objects.into_iter().map(|object| (Node::read(kind, &object), object)));
        }
        let mut roles_and_bindings = list(cluster, RBAC, "RoleBinding", here).await?;
        roles_and_bindings.extend(list(cluster, RBAC, "Role", here).await?);
        let pool_uid = pool.map(|pool| pool.uid().to_owned());
        Ok(Self { namespace: namespace.clone(), pool_uid, workloads, roles_and_bindings })
    }
}

async fn list(cluster: &Cluster, api_version: &str, kind: &str, namespace: Option<&str>) -> Answer<Vec<Value>> {
    let mut objects = cluster.list_if_served(&Url::of(api_version, kind, namespace)).await?;
    for object in &mut objects {
        (object["apiVersion"], object["kind"]) = (json!(api_version), json!(kind));
    }
    Ok(objects)
}
