//! Brings a selected namespace into its pool, and puts it back as it was. Each step can be repeated.

use nodepool::api::{Pool, Subject};
use nodepool::provision::{access::GATES, joining};
use nodepool::raw::{Json, Meta, keys};
use serde_json::{Value, json};
use tokio::{sync::Mutex, time::sleep};

use super::{
    executor::{Executor, once_bound},
    pools::SETTLE,
};
use crate::api::{Result, Tolerate};

/// Pools share one configuration, and would only make each other's writes conflict.
static CONFIGURATION: Mutex<()> = Mutex::const_new(());

impl Executor {
    /// Does what the namespace needs as it is now: the plan may have seen older labels, or an older selector's verdict.
    pub async fn align_namespace(&self, name: &str) -> Result {
        let found = self.api.core("Namespace", "", name).get().await.or_absent()?;
        let Some(namespace) = found.filter(|it| !it.is_deleting()) else { return Ok(()) };
        match self.catalog.pool_for(&namespace) {
            Some(policy) => self.join(&namespace, &policy.pool).await,
            None => self.leave(&namespace).await,
        }
    }

    /// The right to open gates comes before any gate.
    async fn join(&self, namespace: &Value, pool: &Pool) -> Result {
        self.bind_gates(namespace).await?;
        if namespace.label(keys::POOL) != Some(pool.name()) || namespace.label(keys::JOINED).is_none() {
            let labels = json!({keys::POOL: pool.name(), keys::JOINED: "true"});
            self.api.at(namespace).merge(&json!({"metadata": {"uid": namespace.uid(), "labels": labels}})).await?;
        }
        self.mark(namespace, pool).await
    }

    async fn leave(&self, namespace: &Value) -> Result {
        let (name, remote) = (namespace.name(), self.api.at(namespace));
        let binding = self.api.at(&GATES.binding(name, &[]));
        if namespace.label(keys::JOINED).is_none() && binding.get().await.or_absent()?.is_none() {
            return Ok(());
        }
        // A pool's or a node's own namespace stays governed, whoever has copied the mark onto it.
        let owner = self.catalog.owner_of(name).map(|policy| policy.pool.name());
        if namespace.label(keys::SANDBOX).is_none() && owner.is_none_or(|it| namespace.label(keys::POOL) != Some(it)) {
            self.bind_gates(namespace).await?;
            remote.merge(&joining::leaving()).await?;
            sleep(SETTLE).await;
            once_bound(|| self.open_last_gates(name, None)).await?;
        }
        binding.delete().await?;
        remote.merge(&json!({"metadata": {"labels": {keys::JOINED: null}}})).await
    }

    async fn bind_gates(&self, namespace: &Value) -> Result {
        self.bind(namespace.name(), GATES, &[Subject::user(&self.catalog.accounts.keeper)]).await
    }

    /// Has the API server send us the new namespaces that the pool selects: none, once it is being deleted.
    pub async fn publish_selector(&self, pool: &Pool) -> Result {
        if self.write_selector(pool).await? && !pool.is_deleting() {
            sleep(SETTLE).await;
        }
        Ok(())
    }

    /// Returns whether anything had to change.
    async fn write_selector(&self, pool: &Pool) -> Result<bool> {
        let _turn = CONFIGURATION.lock().await;
        let remote = self.api.object("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "", "nodepool");
        let Some(configuration) = remote.get().await.or_absent()? else { return Ok(false) };
        let stored = configuration["webhooks"].items();
        let mut own = joining::webhook(pool, stored, &self.catalog.accounts).filter(|_| !pool.is_deleting());
        let mut webhooks = Vec::new();
        for webhook in stored {
            match joining::pool_of(webhook) {
                Some(name) if name == pool.name() => webhooks.extend(own.take()),
                // Someone took its finalizer off.
                Some(name) if self.catalog.pool(name).is_none() && !self.pool_exists(name).await? => {}
                _ => webhooks.push(webhook.clone()),
            }
        }
        webhooks.extend(own);
        if webhooks == stored {
            return Ok(false);
        }
        let version = &configuration["metadata"]["resourceVersion"];
        remote.merge(&json!({"metadata": {"resourceVersion": version}, "webhooks": webhooks})).await.map(|()| true)
    }

    async fn pool_exists(&self, name: &str) -> Result<bool> {
        Ok(self.api.object(keys::API_VERSION, "Pool", "", name).metadata().await.or_absent()?.is_some())
    }
}
