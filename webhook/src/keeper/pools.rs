//! Sets a pool's namespace up, and gives it back. Each step can be repeated, and the second is the first in reverse.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Namespace, ServiceAccount};
use kube::api::{ListParams, ObjectMeta};
use nodepool::admission;
use nodepool::api::{Enforcement, Kind, Pool, PoolQuotaStatus, Sharing, Subject};
use nodepool::keeper::PoolStep;
use nodepool::node::{Node, Tenure};
use nodepool::policy::{Offer, Policy};
use nodepool::provision::{access, ask, pool_namespace};
use nodepool::raw::{self, Json, Meta, keys, to_value};
use nodepool::values::{Amounts, names};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{
    executor::{Executor, once_bound, set_finalizer},
    kinds, runner_roles,
};
use crate::api::{Error, Remote, Result, Tolerate};

/// Time for every API server to see that the webhook is on or off, and for the last pod that it gated to be stored.
pub const SETTLE: Duration = Duration::from_secs(1);

impl Executor {
    /// Takes one step in the life of a pool.
    pub async fn pool_step(&self, name: &str, step: &PoolStep) -> Result {
        let Some(policy) = self.catalog.pool(name) else { return Ok(()) };
        match step {
            PoolStep::SetUp => self.set_up(policy).await,
            PoolStep::Withdraw => self.withdraw(&policy.pool).await,
            PoolStep::Finish => self.finish(&policy.pool).await,
            PoolStep::Status(status) => {
                let mut fields = to_value(status);
                fields["labels"] = to_value(&status.labels);
                fields["joinedNamespaces"] = to_value(&status.joined_namespaces);
                write_status(self.remote("Pool", name), fields, &policy.pool.status.used).await
            }
        }
    }

    /// Writes what is in use of a quota.
    pub async fn write_quota_status(&self, name: &str, status: &PoolQuotaStatus) -> Result {
        let Some(quota) = self.catalog.quotas.get(name) else { return Ok(()) };
        write_status(self.remote("PoolQuota", name), to_value(status), &quota.status.used).await
    }

    fn remote(&self, kind: &str, name: &str) -> Remote<'_> {
        self.api.object(keys::API_VERSION, kind, "", name)
    }

    async fn set_up(&self, policy: &Policy) -> Result {
        let (api, pool, name) = (&self.api, &policy.pool, policy.pool.namespace());
        let Some(stored) = self.remote("Pool", pool.name()).find(pool.uid()).await?.filter(|it| !it.is_deleting())
        else {
            return Ok(());
        };
        if let Some(other) = self.catalog.owner_of(name).map(|it| it.pool.name()).filter(|it| *it != pool.name()) {
            return Err(Error::Hopeless(format!(
                "the namespace {name} belongs to pool {other:?}; delete one of the two"
            )));
        }
        set_finalizer(api, &stored, true).await?;
        let namespace = self.take_namespace(pool).await?;
        self.bind(pool.namespace(), access::KEEPER, &[Subject::user(&self.catalog.accounts.keeper)]).await?;

        // Pods need this account, and its controller may be slow.
        if api.core("ServiceAccount", name, "default").get().await.is_err() {
            let account = ServiceAccount { metadata: access::named("default", name), ..ServiceAccount::default() };
            once_bound(|| api.create(&account)).await.or_present()?;
        }
        if namespace.label(keys::POOL).is_none() || !pool.is_ready() {
            self.await_webhook(pool).await?;
        }
        // In a namespace of our own, the built-in check would only hide our reasons behind its first.
        let needs_room = is_ours(&namespace, pool) || policy.offers().any(Offer::is_privileged);
        self.relax(&namespace, needs_room && pool.spec.enforcement == Enforcement::Enforce).await?;
        self.mark(&namespace, pool).await?;
        self.publish_selector(pool).await?;
        self.bind(pool.namespace(), access::ADMINS, &pool.spec.admins).await?;
        self.bind(pool.namespace(), access::USERS, &pool.spec.users).await?;
        self.roles.set_up(pool).await;
        once_bound(|| runner_roles::align(api, pool)).await
    }

    /// Creates or adopts the namespace and turns the webhook on there. Returns it as it was before.
    async fn take_namespace(&self, pool: &Pool) -> Result<Value> {
        let (api, name) = (&self.api, pool.namespace());
        let Some(found) = api.core("Namespace", "", name).get().await.or_absent()? else {
            let seal = (pool.spec.sharing == Sharing::Fair).then(|| (keys::SEAL.into(), new_seal()));
            let labels = Some(seal.into_iter().chain([(keys::POOL.into(), pool.name().into())]).collect());
            let annotations = Some([(keys::CREATED_BY.into(), pool.uid().into())].into());
            let metadata = ObjectMeta { name: Some(name.into()), labels, annotations, ..ObjectMeta::default() };
            return api.create(&to_value(&Namespace { metadata, ..Namespace::default() })).await;
        };
        let offered = [found.label(keys::ADOPT), found.annotation(keys::ADOPT)].contains(&Some("true"));
        let refusal = match found.label(keys::POOL) {
            _ if found.is_deleting() => "is terminating; it will be made anew once it is gone".to_owned(),
            _ if found.label(keys::SANDBOX).is_some() => "belongs to a node; choose another".into(),
            Some(owner) if owner == pool.name() => return Ok(found),
            Some(owner) if self.catalog.pool(owner).is_some() => format!("belongs to pool {owner:?}; choose another"),
            _ if offered || is_ours(&found, pool) => {
                let patch = json!({"metadata": {"uid": found["metadata"]["uid"], "labels": {keys::POOL: pool.name()}}});
                api.at(&found).merge(&patch).await?;
                return Ok(found);
            }
            _ => format!(
                "exists already. To put it under this pool: kubectl label namespace {name} {}=true",
                keys::ADOPT
            ),
        };
        Err(Error::Hopeless(format!("the namespace {name} {refusal}")))
    }

    /// Returns once the API server sends this namespace's pods to us.
    async fn await_webhook(&self, pool: &Pool) -> Result {
        let (probe, mut last) = (ask::probe(pool.namespace()), String::new());
        for millis in [0, 10, 30, 100, 300, 1000] {
            sleep(Duration::from_millis(millis)).await;
            let refusal = self.api.dry_run(&probe).await.err();
            if let Some(Error::Refused(status)) = &refusal
                && status.details.iter().flat_map(|it| &it.causes).any(|cause| cause.reason == admission::LABEL)
            {
                return Ok(());
            }
            last = refusal.map(|error| error.to_string()).unwrap_or_default();
        }
        Err(Error::NotYet(format!(
            "the webhook is not on in the namespace yet; see `kubectl nodepool doctor`. A trial pod got: {last}"
        )))
    }

    async fn relax(&self, namespace: &Value, relaxed: bool) -> Result {
        let patch = if relaxed {
            pool_namespace::relax_pod_security(namespace)
        } else {
            pool_namespace::restore_pod_security(namespace)
        };
        let Some(patch) = patch else { return Ok(()) };
        self.api.at(namespace).merge(&patch).await
    }

    /// Tells the API server of those settings of the pool that it acts on by itself.
    pub(super) async fn mark(&self, namespace: &Value, pool: &Pool) -> Result {
        let remote = self.api.at(namespace);
        if let Some(patch) = pool_namespace::mark_private(namespace, pool.keeps_workloads_private()) {
            remote.merge(&patch).await?;
        }
        let seal = |value: Option<String>| json!({"metadata": {"labels": {keys::SEAL: value}}});
        match (pool.spec.sharing, namespace.label(keys::SEAL)) {
            (Sharing::Priority, Some(_)) => remote.merge(&seal(None)).await,
            // Nobody may learn the value while an API server would still store a template without asking us.
            (Sharing::Fair, None | Some("")) => {
                remote.merge(&seal(Some(String::new()))).await?;
                sleep(SETTLE).await;
                remote.merge(&seal(Some(new_seal()))).await
            }
            (Sharing::Priority, None) | (Sharing::Fair, Some(_)) => Ok(()),
        }
    }

    /// Reads first, since a pool is set up again every few minutes, and an idle keeper writes nothing.
    pub(super) async fn bind(&self, namespace: &str, standing: access::Standing, subjects: &[Subject]) -> Result {
        let binding = standing.binding(namespace, subjects);
        match self.api.at(&binding).get().await.or_absent()? {
            None if subjects.is_empty() => Ok(()),
            Some(_) if subjects.is_empty() => self.api.at(&binding).delete().await,
            Some(stored) if ["subjects", "roleRef"].iter().all(|field| stored[field] == binding[field]) => Ok(()),
            _ => self.api.apply(&binding).await.map(drop),
        }
    }

    /// The pool's namespace, unless it is another pool's. With no label, it may be one that we were half done with.
    async fn namespace_to_return(&self, pool: &Pool) -> Result<Option<Value>> {
        let namespace = self.api.core("Namespace", "", pool.namespace()).get().await.or_absent()?;
        Ok(namespace.filter(|namespace| {
            namespace.label(keys::POOL).is_none_or(|owner| owner == pool.name())
                && namespace.label(keys::SANDBOX).is_none()
        }))
    }

    async fn withdraw(&self, pool: &Pool) -> Result {
        self.publish_selector(pool).await?;
        let Some(namespace) = self.namespace_to_return(pool).await? else { return Ok(()) };
        self.bind(pool.namespace(), access::USERS, &[]).await?;
        self.bind(pool.namespace(), access::ADMINS, &[]).await?;
        if let Some(patch) = pool_namespace::unmark(&namespace) {
            self.api.at(&namespace).merge(&patch).await?;
        }
        self.relax(&namespace, false).await
    }

    async fn finish(&self, pool: &Pool) -> Result {
        if let Some(namespace) = self.namespace_to_return(pool).await?.filter(|it| !it.is_deleting()) {
            let remote = self.api.at(&namespace);
            if namespace.label(keys::POOL).is_some() {
                remote.merge(&json!({"metadata": {"labels": {keys::POOL: null}}})).await?;
                sleep(SETTLE).await;
            }
            let inhabited = self.open_last_gates(pool.namespace(), Some(pool.uid())).await?;
            match is_ours(&namespace, pool) {
                // The keeper deletes nobody's pods, so the namespace stays, ready for a new pool.
                true if inhabited => remote.merge(&json!({"metadata": {"labels": {keys::ADOPT: "true"}}})).await?,
                true => remote.delete_if(namespace["metadata"]["uid"].as_str(), None).await?,
                false => {}
            }
            self.bind(pool.namespace(), access::KEEPER, &[]).await?;
        }
        let Some(stored) = self.remote("Pool", pool.name()).find(pool.uid()).await? else { return Ok(()) };
        set_finalizer(&self.api, &stored, false).await
    }

    /// Deals with what arrived while the webhook was going off, and ends the nodes of the pool with this UID. Returns
    /// whether users' own workloads remain.
    pub(super) async fn open_last_gates(&self, namespace: &str, pool_uid: Option<&str>) -> Result<bool> {
        let (api, mut inhabited) = (&self.api, false);
        for kind in Kind::ALL {
            let (mut to_end, mut to_open) = (Vec::new(), Vec::new());
            let sort = |json: &[u8]| {
                let node = Node::read(kind, &raw::stored(json).unwrap_or_default());
                if node.deleting {
                    return;
                }
                if node.tenure != Tenure::Plain && pool_uid.is_some() && node.pool_uid.as_deref() == pool_uid {
                    to_end.push((node.id, node.uid));
                } else {
                    inhabited |= pool_namespace::is_inhabited_by(&node);
                    to_open.extend(kinds::of(kind).last_opening(&node).map(|opening| (node.id, opening)));
                }
            };
            api.each(&kind.resource(), namespace, ListParams::default(), sort).await.or_absent()?;
            let object = |name: &str| api.object(kind.api_version(), kind.name(), namespace, name);
            for (name, uid) in to_end {
                object(&name).delete_if(Some(&uid), None).await.or_absent()?;
            }
            for (name, opening) in to_open {
                object(&name).patch(kinds::of(kind).patch(&opening)).await.or_absent()?;
            }
        }
        Ok(inhabited)
    }
}

/// A merge keeps what it does not name, so resources that are no longer in use are named as null.
async fn write_status(object: Remote<'_>, mut status: Value, used_before: &Amounts) -> Result {
    for resource in used_before.keys() {
        status["used"][resource] = status["used"][resource].take();
    }
    object.merge_status(status).await.or_absent().map(drop)
}

fn new_seal() -> String {
    names::hex(&rand::random::<[u8; 8]>())
}

fn is_ours(namespace: &Value, pool: &Pool) -> bool {
    namespace.annotation(keys::CREATED_BY) == Some(pool.uid())
}
