//! Sets a pool's namespace up, and gives it back. Each step can be repeated, and the second is the first in reverse.

use std::time::Duration;

use nodepool::{
    Amounts, access,
    api::{Enforcement, Pool, PoolQuotaStatus, PoolStatus, Subject},
    catalog::{Offer, Policy},
    home,
    json::{Json, to_value},
    keeper::PoolStep,
    keys,
    kinds::{Kind, pod, vm},
    node::{Node, Tenure},
};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{Hands, once_bound};
use crate::api::{Error, Path, Result, Tolerate};

/// Time for every API server to see that the webhook is off, and for the last pod that it gated to be stored.
const SETTLE: Duration = Duration::from_secs(1);

impl Hands {
    pub(super) async fn pool_step(&self, name: &str, step: &PoolStep) -> Result<()> {
        let Some(policy) = self.world.catalog.pool(name) else { return Ok(()) };
        match step {
            PoolStep::SetUp => self.set_up(policy).await,
            PoolStep::Withdraw => self.withdraw(&policy.pool).await,
            PoolStep::Finish => self.finish(&policy.pool).await,
            PoolStep::Status(status) => self.write_pool_status(&policy.pool, status).await,
        }
    }

    /// The pool as it is stored now, unless it has gone.
    async fn stored(&self, pool: &Pool) -> Result<Option<Value>> {
        Ok(self.api().get(&path(pool)).await.or_absent()?.filter(|stored| stored["metadata"]["uid"] == pool.uid()))
    }

    async fn set_up(&self, policy: &Policy) -> Result<()> {
        let (api, pool) = (self.api(), &policy.pool);
        let name = pool.namespace();
        let Some(stored) = self.stored(pool).await?.filter(|stored| stored["metadata"]["deletionTimestamp"].is_null())
        else {
            return Ok(());
        };
        if let Some(other) = self.world.catalog.pool_in(name).filter(|other| other.pool.name() != pool.name()) {
            return Err(Error::Hopeless(format!(
                "the namespace {name} belongs to pool {:?}; delete one of the two",
                other.pool.name()
            )));
        }
        self.set_finalizer(&stored, true).await?;
        let namespace = self.take_namespace(pool).await?;
        self.bind(pool, access::KEEPER, &[Subject::user(&self.world.catalog.accounts.keeper)]).await?;

        // Pods need this account, and its controller may be slow.
        let account =
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": name}});
        if api.get(&Path::of(&account)).await.is_err() {
            once_bound(|| api.create(&account)).await.or_present()?;
        }
        if namespace.label(keys::POOL).is_none() || !pool.is_ready() {
            self.await_webhook(pool).await?;
        }
        // In a namespace of our own, the built-in check would only hide our reasons behind its first.
        let needs_room = is_ours(&namespace, pool) || policy.offers().any(Offer::is_privileged);
        self.relax(&namespace, needs_room && pool.spec.enforcement == Enforcement::Enforce).await?;
        self.bind(pool, access::ADMINS, &pool.spec.admins).await?;
        self.bind(pool, access::USERS, &pool.spec.users).await
    }

    /// Creates or adopts the namespace and turns the webhook on there. Returns it as it was before.
    async fn take_namespace(&self, pool: &Pool) -> Result {
        let (api, name) = (self.api(), pool.namespace());
        let Some(found) = api.get(&Path::core("Namespace", "", name)).await.or_absent()? else {
            let metadata = json!({"name": name, "labels": {keys::POOL: pool.name()}, "annotations": {keys::CREATED_BY: pool.uid()}});
            return api.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})).await;
        };
        let offered = [found.label(keys::ADOPT), found.annotation(keys::ADOPT)].contains(&Some("true"));
        let refusal = match found.label(keys::POOL) {
            _ if !found["metadata"]["deletionTimestamp"].is_null() => {
                "is terminating; it will be made anew once it is gone".to_owned()
            }
            _ if found.label(keys::SANDBOX).is_some() => "belongs to a node; choose another".into(),
            Some(owner) if owner == pool.name() => return Ok(found),
            Some(owner) if self.world.catalog.pool(owner).is_some() => {
                format!("belongs to pool {owner:?}; choose another")
            }
            _ if offered || is_ours(&found, pool) => {
                api.merge(
                    &Path::of(&found),
                    &json!({"metadata": {"uid": found["metadata"]["uid"], "labels": {keys::POOL: pool.name()}}}),
                )
                .await?;
                return Ok(found);
            }
            _ => format!(
                "exists already. To put it under this pool: kubectl label namespace {name} {}=true",
                keys::ADOPT
            ),
        };
        Err(Error::Hopeless(format!("the namespace {name} {refusal}")))
    }

    /// Returns once the API server sends this namespace's pods to us. A pod that names no label of ours and no image
    /// comes back with our answer if it does, whatever other policies the cluster has.
    async fn await_webhook(&self, pool: &Pool) -> Result<()> {
        let probe = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": "nodepool-probe", "labels": {keys::LABEL: "nodepool.probe"}},
            "spec": {"containers": [{"name": "probe"}]},
        });
        let (path, mut last) = (Path::all("v1", "Pod", pool.namespace()).with("dryRun", "All"), String::new());
        for millis in [0, 10, 30, 100, 300, 1000] {
            sleep(Duration::from_millis(millis)).await;
            last = self.api().post(&path, &probe).await.err().map(|error| error.to_string()).unwrap_or_default();
            if last.contains("has no label") {
                return Ok(());
            }
        }
        Err(Error::not_yet(format!(
            "the webhook is not on in the namespace yet; see `kubectl nodepool doctor`. A trial pod got: {last}"
        )))
    }

    async fn relax(&self, namespace: &Value, relaxed: bool) -> Result<()> {
        let patch = if relaxed { home::relax_pod_security(namespace) } else { home::restore_pod_security(namespace) };
        let Some(patch) = patch else { return Ok(()) };
        self.api().merge(&Path::of(namespace), &patch).await.map(drop)
    }

    /// Reads first, since a pool is set up again every few minutes, and an idle keeper writes nothing.
    async fn bind(&self, pool: &Pool, standing: access::Standing, subjects: &[Subject]) -> Result<()> {
        let binding = standing.binding(pool.namespace(), subjects);
        let path = Path::of(&binding);
        match self.api().get(&path).await.or_absent()? {
            None if subjects.is_empty() => Ok(()),
            Some(_) if subjects.is_empty() => self.api().delete(&path).await.or_absent().map(drop),
            Some(stored) if ["subjects", "roleRef"].iter().all(|field| stored[field] == binding[field]) => Ok(()),
            _ => self.api().apply(&binding).await.map(drop),
        }
    }

    /// The pool's namespace, unless it is another pool's. With no label, it may be one that we were half done with.
    async fn namespace_to_return(&self, pool: &Pool) -> Result<Option<Value>> {
        let namespace = self.api().get(&Path::core("Namespace", "", pool.namespace())).await.or_absent()?;
        Ok(namespace.filter(|namespace| {
            namespace.label(keys::POOL).is_none_or(|owner| owner == pool.name())
                && namespace.label(keys::SANDBOX).is_none()
        }))
    }

    async fn withdraw(&self, pool: &Pool) -> Result<()> {
        let Some(namespace) = self.namespace_to_return(pool).await? else { return Ok(()) };
        self.bind(pool, access::USERS, &[]).await?;
        self.bind(pool, access::ADMINS, &[]).await?;
        self.relax(&namespace, false).await
    }

    async fn finish(&self, pool: &Pool) -> Result<()> {
        let api = self.api();
        if let Some(namespace) = self
            .namespace_to_return(pool)
            .await?
            .filter(|namespace| namespace["metadata"]["deletionTimestamp"].is_null())
        {
            if namespace.label(keys::POOL).is_some() {
                api.merge(&Path::of(&namespace), &json!({"metadata": {"labels": {keys::POOL: null}}})).await?;
                sleep(SETTLE).await;
            }
            let inhabited = self.open_last_gates(pool).await?;
            match is_ours(&namespace, pool) {
                // The keeper deletes nobody's pods, so the namespace stays, ready for a new pool.
                true if inhabited => {
                    api.merge(&Path::of(&namespace), &json!({"metadata": {"labels": {keys::ADOPT: "true"}}})).await?;
                }
                true => _ = api.delete_if(&Path::of(&namespace), &json!({"uid": namespace["metadata"]["uid"]})).await?,
                false => {}
            }
            self.bind(pool, access::KEEPER, &[]).await?;
        }
        match self.stored(pool).await? {
            Some(stored) => self.set_finalizer(&stored, false).await,
            None => Ok(()),
        }
    }

    /// Deals with what arrived while the webhook was going off. Returns whether users' own workloads remain.
    async fn open_last_gates(&self, pool: &Pool) -> Result<bool> {
        let (api, mut inhabited) = (self.api(), false);
        for kind in Kind::ALL {
            let all = Path::all(kind.api_version(), kind.name(), pool.namespace()).with("limit", "50");
            let mut page = api.get(&all).await.or_absent()?;
            while let Some(list) = page.take() {
                for node in
                    list["items"].items().iter().map(|object| Node::read(kind, object)).filter(|node| !node.deleting)
                {
                    let path = Path::node(&node);
                    if node.tenure != Tenure::Plain && node.pool_uid.as_deref() == Some(pool.uid()) {
                        api.delete_if(&path, &json!({"uid": node.uid})).await.or_absent()?;
                        continue;
                    }
                    inhabited |= home::is_inhabited_by(&node);
                    match (kind, node.run_strategy.as_deref()) {
                        (Kind::Pod, _) if node.gated => {
                            api.merge_lists(&path, &pod::opening()).await.or_absent()?;
                        }
                        (_, Some(strategy)) => _ = api.merge(&path, &vm::opening(strategy)).await.or_absent()?,
                        _ => {}
                    }
                }
                if let Some(token) = list["metadata"]["continue"].some_text() {
                    page = Some(api.get(&all.with("continue", token)).await?);
                }
            }
        }
        Ok(inhabited)
    }

    async fn write_pool_status(&self, pool: &Pool, status: &PoolStatus) -> Result<()> {
        let mut fields = to_value(status);
        fields["labels"] = to_value(&status.labels);
        self.write_status(&path(pool), fields, &pool.status.used).await
    }

    pub(super) async fn write_quota_status(&self, name: &str, status: &PoolQuotaStatus) -> Result<()> {
        let Some(quota) = self.world.catalog.quotas.get(name) else { return Ok(()) };
        self.write_status(
            &Path::all(keys::API_VERSION, "PoolQuota", "").join(name),
            to_value(status),
            &quota.status.used,
        )
        .await
    }

    /// A merge keeps what it does not name, so resources that are no longer in use are named as null.
    async fn write_status(&self, path: &Path, mut status: Value, used_before: &Amounts) -> Result<()> {
        for resource in used_before.keys() {
            let amount = status["used"][resource].take();
            status["used"][resource] = amount;
        }
        self.api().merge(&path.join("status"), &json!({"status": status})).await.or_absent().map(drop)
    }
}

fn path(pool: &Pool) -> Path {
    Path::all(keys::API_VERSION, "Pool", "").join(pool.name())
}

fn is_ours(namespace: &Value, pool: &Pool) -> bool {
    namespace.annotation(keys::CREATED_BY) == Some(pool.uid())
}
