//! Keeps the [Roles that belong to no node](nodepool::provision::pool_roles) as the snapshot wants them.
//!
//! The keeper is their only writer, so it remembers what they say, and reads them again after any doubt.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use futures::future::join_all;
use k8s_openapi::api::rbac::v1::Role;
use kube::api::ListParams;
use nodepool::api::{Kind, Pool};
use nodepool::node::{Node, Tenure};
use nodepool::provision::{
    access,
    pool_roles::{self, OF_CREATOR, OF_RUNNER, PoolRole},
};
use nodepool::raw::{Meta, keys, object};
use serde::Deserialize;
use tokio::{sync::Mutex, time::sleep};
use tracing::warn;

use crate::api::{Api, Error, Heading, Remote, Result, Tolerate};
use crate::election::Term;
use crate::replica::Replica;

const RBAC: &str = "rbac.authorization.k8s.io/v1";
/// No gate waits for this: it drops the names of pods that have gone, and follows edits of the pool.
const TIDY_EVERY: Duration = Duration::from_secs(1);
const AFTER_A_FAILURE: Duration = Duration::from_secs(10);

/// What one term's keeper knows of these Roles.
pub struct PoolRoles {
    replica: Arc<Replica>,
    epoch: String,
    /// By the pool's UID. Whoever holds a lock is the only one to write in that namespace.
    pools: parking_lot::Mutex<HashMap<String, Arc<Mutex<Option<Stored>>>>>,
}

/// What a namespace has.
#[derive(Default)]
struct Stored {
    roles: BTreeMap<String, Role>,
    bindings: BTreeSet<String>,
}

impl PoolRoles {
    /// It knows nothing yet.
    pub fn new(replica: Arc<Replica>, epoch: String) -> Self {
        Self { replica, epoch, pools: parking_lot::Mutex::default() }
    }

    /// Reads the Roles again, in case someone has removed one, and gives the pool's runners theirs.
    pub async fn set_up(&self, pool: &Pool) -> Result {
        let memory = self.memory(pool);
        let mut stored = memory.lock().await;
        // A doubt must stay until it is fenced.
        if stored.is_some() {
            *stored = Some(read(&self.replica.api, pool.namespace()).await?);
        }
        self.write(pool, &mut stored, |name| name.starts_with(OF_RUNNER)).await
    }

    /// Makes sure that no grant on an earlier pod of this name opens the one whose gate is about to.
    pub async fn before_opening(&self, pool: &Pool, pod: &Node) -> Result {
        // The keeper chose a warm pod's name by chance.
        if pod.kind() != Kind::Pod || pod.tenure == Tenure::Warm || pod.namespace != pool.namespace() {
            return Ok(());
        }
        let settled = tokio::try_join!(self.settle(pool, pod), unbind_earlier_holder(&self.replica.api, pod));
        settled.map(drop).map_err(|error| Error::NotYet(format!("checking who may enter a pod of its name: {error}")))
    }

    async fn settle(&self, pool: &Pool, pod: &Node) -> Result {
        let own = {
            let index = self.replica.caches.index.read();
            let entry = index.snapshot().entry(Kind::Pod, &pod.namespace, &pod.id);
            entry.and_then(|entry| pool_roles::role_of(index.snapshot(), pool, entry))
        };
        let memory = self.memory(pool);
        let mut stored = memory.lock().await;
        let before = self.known(pool, &mut stored).await?.opening(&pod.id);
        if before == Vec::from_iter(own.clone()) {
            return Ok(());
        }
        let is_own = |name: &str| own.as_deref() == Some(name);
        let written = self.write(pool, &mut stored, |name| is_own(name) || before.iter().any(|it| it == name)).await;
        // A pod may run though its creator cannot be let in. Tidying says why, and tries again.
        let is_safe = stored.as_ref().is_some_and(|now| now.opening(&pod.id).iter().all(|name| is_own(name)));
        if is_safe { Ok(()) } else { written }
    }

    /// Follows the snapshot until the term is over.
    pub async fn tidy(&self, term: &Term) {
        while term.is_current() {
            let catalog = Arc::clone(&self.replica.caches.snapshot().catalog);
            self.pools.lock().retain(|uid, _| catalog.pools().any(|policy| policy.pool.uid() == uid));
            let tidied: Vec<_> = catalog.pools().map(|policy| self.tidy_one(&policy.pool)).collect();
            let is_well = !join_all(tidied).await.contains(&false);
            sleep(if is_well { TIDY_EVERY } else { AFTER_A_FAILURE }).await;
        }
    }

    /// Returns whether all is well.
    async fn tidy_one(&self, pool: &Pool) -> bool {
        let memory = self.memory(pool);
        let mut stored = memory.lock().await;
        if stored.is_none() && !pool.is_ready() {
            return true;
        }
        match self.write(pool, &mut stored, |_| true).await {
            Ok(()) | Err(Error::NotYet(_)) => true,
            Err(error) => {
                warn!(pool = pool.name(), "keeping the Roles of its runners and of users' own pods: {error}");
                false
            }
        }
    }

    fn memory(&self, pool: &Pool) -> Arc<Mutex<Option<Stored>>> {
        Arc::clone(self.pools.lock().entry(pool.uid().to_owned()).or_default())
    }

    /// What is stored. If that must be read, each Role gets a new version, which rules out a write that is still on its
    /// way: an earlier keeper's, or one of ours that timed out.
    async fn known<'a>(&self, pool: &Pool, stored: &'a mut Option<Stored>) -> Result<&'a mut Stored> {
        if let Some(known) = stored {
            return Ok(known);
        }
        let mut found = read(&self.replica.api, pool.namespace()).await?;
        for role in found.roles.values_mut() {
            let fence = format!("{}/{}", self.epoch, role.metadata.resource_version.as_deref().unwrap_or_default());
            role.metadata.annotations.get_or_insert_default().insert(keys::EPOCH.into(), fence);
            *role = self.replica.api.replace(role).await?;
        }
        Ok(stored.insert(found))
    }

    /// Brings the chosen Roles in line. One that is refused does not hold up the others.
    async fn write(&self, pool: &Pool, stored: &mut Option<Stored>, is_chosen: impl Fn(&str) -> bool) -> Result {
        let known = self.known(pool, stored).await?;
        // Taken under the lock, so that it is never older than the one that the last write went by.
        let wanted = {
            let snapshot = self.replica.caches.snapshot();
            let current = snapshot.catalog.pool_in(pool.namespace()).filter(|it| it.pool.uid() == pool.uid());
            let Some(current) = current.filter(|_| snapshot.is_listed(pool.namespace())) else {
                return Err(Error::NotYet("the pool's pods are not known".into()));
            };
            pool_roles::wanted(&snapshot, &current.pool)
        };
        let all = known.roles.keys().chain(&known.bindings).chain(wanted.keys());
        let names: BTreeSet<_> = all.filter(|name| is_chosen(name)).cloned().collect();
        let mut outcome = Ok(());
        for name in names {
            match known.put(&self.replica.api, pool.namespace(), &name, wanted.get(&name)).await {
                Ok(()) => {}
                Err(refusal @ Error::Refused(_)) => outcome = Err(refusal),
                Err(doubt) => {
                    *stored = None;
                    return Err(doubt);
                }
            }
        }
        outcome
    }
}

impl Stored {
    /// The creators' Roles that open the pod of this name.
    fn opening(&self, pod: &str) -> Vec<String> {
        let opens = |role: &Role| pool_roles::opens(role.rules.as_deref().unwrap_or_default(), pod);
        let roles = self.roles.iter().filter(|(name, role)| name.starts_with(OF_CREATOR) && opens(role));
        roles.map(|(name, _)| name.clone()).collect()
    }

    /// Writes or removes one Role and its binding, unless they are as wanted.
    async fn put(&mut self, api: &Api, namespace: &str, name: &str, wanted: Option<&PoolRole>) -> Result {
        let Some(wanted) = wanted else {
            api.object(RBAC, "Role", namespace, name).delete().await?;
            self.roles.remove(name);
            binding(api, namespace, name).delete().await?;
            self.bindings.remove(name);
            return Ok(());
        };
        if let Some(role) = self.roles.get_mut(name) {
            if role.rules.as_ref() != Some(&wanted.rules) {
                *role =
                    api.replace(&Role { metadata: role.metadata.clone(), rules: Some(wanted.rules.clone()) }).await?;
            }
            if self.bindings.contains(name) {
                return Ok(());
            }
        }
        // With its users unbound, the pool gives nothing.
        let Some(owner) = binding(api, namespace, access::USERS.name).metadata().await.or_absent()? else {
            return Ok(());
        };
        let grant = wanted.grant(name, namespace, owner.uid());
        if !self.roles.contains_key(name) {
            let role = Role::deserialize(&grant.role).map_err(|error| Error::Unknown(error.to_string()))?;
            self.roles.insert(name.into(), api.create(&role).await?);
        }
        api.apply(&grant.binding).await?;
        self.bindings.insert(name.into());
        Ok(())
    }
}

fn binding<'a>(api: &'a Api, namespace: &str, name: &str) -> Remote<'a> {
    api.object(RBAC, "RoleBinding", namespace, name)
}

async fn read(api: &Api, namespace: &str) -> Result<Stored> {
    let (mut stored, ours) = (Stored::default(), || ListParams::default().labels(pool_roles::LABEL));
    // Anyone can use the label, but not these names.
    let name_of = |json: &[u8]| {
        Heading::of(json).map(|it| it.name).filter(|name| name.starts_with(OF_CREATOR) || name.starts_with(OF_RUNNER))
    };
    let role = |json: &[u8]| stored.roles.extend(name_of(json).zip(serde_json::from_slice(json).ok()));
    api.each(&object::resource(RBAC, "Role"), namespace, ours(), role).await?;
    let bound = |json: &[u8]| stored.bindings.extend(name_of(json));
    api.each(&object::resource(RBAC, "RoleBinding"), namespace, ours(), bound).await?;
    Ok(stored)
}

/// A leased pod's own binding lasts until the garbage collector gets to it, which may be long after the pod has gone.
async fn unbind_earlier_holder(api: &Api, pod: &Node) -> Result {
    let remote = binding(api, &pod.namespace, &Kind::Pod.dependent_name(&pod.id));
    match remote.metadata().await.or_absent()? {
        Some(found) if found.owners().iter().all(|owner| owner["uid"] != pod.uid.as_str()) => {
            remote.delete_if(Some(found.uid()), None).await.or_absent().map(drop)
        }
        _ => Ok(()),
    }
}
