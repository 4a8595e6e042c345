//! Everything that admins have configured, in the form that decisions read it.

mod offer;
mod owners;
mod selection;
mod validate;
mod validate_access;
mod validate_sharing;
mod validate_vm;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

#[doc(hidden)]
pub use crate::kind::{pod::render as render_pod, vm::render as render_vm};
pub use offer::Offer;
use owners::Owners;
use selection::Joined;
pub use selection::{SYSTEM_PREFIX, Selectors};
use serde_json::Value;
pub(crate) use validate::typed_pod_spec;
pub use validate::{Findings, validate_pool, validate_quota};
pub use validate_sharing::{guarantees_in_pool, guarantees_of_quota};

use crate::api::{Label, Pool, PoolQuota, User};
use crate::raw::Json;
use crate::values::Amounts;

/// The accounts of KubeVirt's and CDI's controllers, upstream and on OpenShift.
pub const KUBEVIRT_ACCOUNTS: [&str; 4] = [
    "system:serviceaccount:kubevirt:kubevirt-controller",
    "system:serviceaccount:cdi:cdi-sa",
    "system:serviceaccount:openshift-cnv:kubevirt-controller",
    "system:serviceaccount:openshift-cnv:cdi-sa",
];

/// The same on Harvester.
const HARVESTER_ACCOUNTS: [&str; 2] =
    ["system:serviceaccount:harvester-system:kubevirt-controller", "system:serviceaccount:harvester-system:cdi-sa"];

/// A pool, with what each of its labels comes to worked out once.
#[derive(Clone, Debug)]
pub struct Policy {
    pub pool: Pool,
    offers: Arc<BTreeMap<String, Offer>>,
    owners: Arc<Owners>,
}

impl Policy {
    /// Works out the offer of each label.
    pub fn new(pool: Pool) -> Self {
        let offers = pool.spec.labels.iter().map(|label| (label.name.clone(), Offer::new(&pool, label))).collect();
        Self { owners: Arc::new(Owners::new(&pool, &offers)), pool, offers: Arc::new(offers) }
    }

    pub(super) fn owners(&self) -> &Owners {
        &self.owners
    }

    /// The offer of the label of this name.
    pub fn offer(&self, label: &str) -> Option<&Offer> {
        self.offers.get(label)
    }

    /// Every offer, by the label's name.
    pub fn offers(&self) -> impl Iterator<Item = &Offer> {
        self.offers.values()
    }

    /// Whether `user` may have nodes of a label. RBAC decides who is in the pool at all; but a label that grants
    /// something is for the pool's listed users even where others may create pods. `member` vouches for that.
    pub fn admits(&self, offer: &Offer, user: &User, member: bool) -> bool {
        let (spec, Label { users, .. }) = (&self.pool.spec, &offer.label);
        if user.is_among(&spec.admins) || user.is_in_admin_group() {
            return true;
        }
        if !users.is_empty() {
            return user.is_among(users);
        }
        member
            || !offer.grants.beyond_images()
            || spec.users.is_empty()
            || user.is_among(&spec.users)
            || user.is_built_in_controller()
    }
}

/// Who is trusted with more than a user is.
#[derive(Clone, Debug)]
pub struct Accounts {
    /// The namespace that nodepool is installed in.
    pub home: String,
    pub keeper: String,
    pub kubevirt: Vec<String>,
}

impl Accounts {
    /// The accounts of an install in this namespace.
    pub fn installed_in(namespace: &str) -> Self {
        Self {
            home: namespace.to_owned(),
            keeper: format!("system:serviceaccount:{namespace}:nodepool-webhook"),
            kubevirt: KUBEVIRT_ACCOUNTS.into_iter().chain(HARVESTER_ACCOUNTS).map(str::to_owned).collect(),
        }
    }
}

impl Default for Accounts {
    fn default() -> Self {
        Self::installed_in("nodepool-system")
    }
}

/// Every pool and quota, and what else of the cluster a decision needs.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    pools: BTreeMap<String, Arc<Policy>>,
    by_namespace: HashMap<String, Arc<Policy>>,
    selectors: Selectors,
    joined: Arc<Joined>,
    pub quotas: BTreeMap<String, Arc<PoolQuota>>,
    pub accounts: Accounts,
    /// Sizes by namespace (empty if cluster-wide) and name. `None` with no cluster to ask.
    pub instancetypes: Option<BTreeMap<(String, String), Amounts>>,
    /// Addresses of the host cluster, which a cluster label's ranges must keep clear of.
    pub host_addresses: Vec<String>,
    /// The 35 of Kubernetes 1.35, for what its Pod Security Standards allow beyond those of 1.34. Zero if unknown.
    pub kubernetes_minor: u32,
}

impl Catalog {
    /// A catalog of these pools and quotas, for use with no cluster.
    pub fn new(pools: Vec<Pool>, quotas: Vec<PoolQuota>) -> Self {
        let quotas = quotas.into_iter().map(|quota| (quota.name().to_owned(), Arc::new(quota))).collect();
        let mut catalog = Self { quotas, ..Self::default() };
        for pool in pools {
            catalog.put_pool(pool);
        }
        catalog
    }

    /// Takes note of what the API server answers at `/version`. Some providers write the minor version as `35+`.
    pub fn set_version(&mut self, version: &Value) {
        self.kubernetes_minor = version["minor"].text().trim_end_matches('+').parse().unwrap_or_default();
    }

    /// Adds a pool, or replaces the one of its name.
    pub fn put_pool(&mut self, pool: Pool) {
        let policy = match self.pools.get(pool.name()) {
            Some(old) if old.pool.spec == pool.spec => {
                Policy { pool, offers: Arc::clone(&old.offers), owners: Arc::clone(&old.owners) }
            }
            _ => Policy::new(pool),
        };
        self.pools.insert(policy.pool.name().to_owned(), Arc::new(policy));
        self.assign_namespaces();
    }

    /// Drops the pools that `keep` refuses.
    pub fn retain_pools(&mut self, keep: impl Fn(&Pool) -> bool) {
        self.pools.retain(|_, policy| keep(&policy.pool));
        self.assign_namespaces();
    }

    /// Two pools created at the same moment can name one namespace. The older has it.
    fn assign_namespaces(&mut self) {
        let mut pools: Vec<_> = self.pools.values().collect();
        pools.sort_by_key(|policy| policy.pool.metadata.creation_timestamp.as_ref().map(|time| time.0));
        let selector = |pool: &Pool| Some((pool.name().to_owned(), pool.spec.namespace_selector.clone()?));
        let selectors: Vec<_> = pools.iter().filter_map(|policy| selector(&policy.pool)).collect();
        if selectors != *self.selectors {
            self.selectors = Arc::new(selectors);
        }
        self.by_namespace =
            pools.into_iter().rev().map(|policy| (policy.pool.namespace().to_owned(), Arc::clone(policy))).collect();
    }

    /// The pool of this name.
    pub fn pool(&self, name: &str) -> Option<&Policy> {
        self.pools.get(name).map(Arc::as_ref)
    }

    /// The pool that governs this namespace: as its own, or as one that has joined it.
    pub fn pool_in(&self, namespace: &str) -> Option<&Policy> {
        self.owner_of(namespace).or_else(|| self.pool(self.marked(namespace)?))
    }

    /// The pool whose own namespace this is.
    pub fn owner_of(&self, namespace: &str) -> Option<&Policy> {
        self.by_namespace.get(namespace).map(Arc::as_ref)
    }

    /// Every pool, by name.
    pub fn pools(&self) -> impl Iterator<Item = &Policy> {
        self.pools.values().map(Arc::as_ref)
    }

    /// The first quota that names this user: what Zuul would call their tenant.
    pub fn tenant(&self, pool: &str, user: &User) -> Option<&str> {
        let quota =
            self.quotas.values().find(|quota| !quota.spec.users.is_empty() && quota.covers(pool, Some(user)))?;
        Some(quota.spec.tenant_name.as_deref().unwrap_or(quota.name()))
    }

    /// The size of the instancetype that a VM's `spec.instancetype` names; nothing if it names none.
    pub fn instancetype_size(&self, namespace: &str, matcher: &Value) -> Result<Amounts, String> {
        let Some(known) = self.instancetypes.as_ref().filter(|_| !matcher.is_null()) else {
            return Ok(Amounts::default());
        };
        let namespaced = matcher["kind"].text().to_lowercase().starts_with("virtualmachineinstancetype");
        let key = (if namespaced { namespace.to_owned() } else { String::new() }, matcher["name"].text().to_owned());
        known.get(&key).cloned().ok_or_else(|| {
            format!(
                "the instancetype {:?} does not exist, so the VM cannot be charged; create it, or name another",
                key.1
            )
        })
    }
}
