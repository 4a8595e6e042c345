//! Makes the writes that [users' Roles](nodepool::provision::user_roles) call for.
//!
//! Whoever has a pool's lock writes for all who wait behind it, so a burst of nodes shares a few writes.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use futures::{StreamExt, future::join_all, stream};
use k8s_openapi::api::rbac::v1::Role;
use kube::api::ListParams;
use nodepool::api::Pool;
use nodepool::node::{Node, Tenure};
use nodepool::policy::Catalog;
use nodepool::provision::user_roles::{Roles, SELECTOR, Scope, Write};
use nodepool::raw::{Meta, object};
use nodepool::state::{Snapshot, Workloads};
use tokio::{
    sync::Mutex,
    time::{Instant, sleep},
};
use tracing::warn;

use crate::api::{Api, Error, Heading, Result, Tolerate};
use crate::election::Term;
use crate::replica::Replica;

pub const RBAC: &str = "rbac.authorization.k8s.io/v1";
/// A pod that passed no gate is opened to its creator this soon, which is before it runs.
const LOOK_EVERY: Duration = Duration::from_millis(250);
/// Nobody waits for the names of workloads that have gone to be dropped.
const TIDY_EVERY: Duration = Duration::from_secs(1);
/// While a pool is in use, a Role or a binding that someone has removed is noticed this soon.
const READ_EVERY: Duration = Duration::from_mins(1);
const AFTER_A_FAILURE: Duration = Duration::from_secs(10);
const SIDE_BY_SIDE: usize = 8;

/// What one term's keeper knows of these Roles.
pub struct UserRoles {
    replica: Arc<Replica>,
    term: Term,
    /// By the pool's UID. Whoever holds a lock is the only one to write in that namespace.
    pools: parking_lot::Mutex<HashMap<String, Arc<Mutex<Memory>>>>,
}

#[derive(Default)]
struct Memory {
    /// `None` at first, and after a write that may or may not have happened.
    roles: Option<Roles>,
    /// What they were last found to be wholly in line with.
    tidy_for: Option<Source>,
    next_tidy: Option<Instant>,
    next_read: Option<Instant>,
    next_try: Option<Instant>,
}

/// The parts of a snapshot that a pool's Roles follow from. A change to either puts it at another address.
struct Source(Weak<Catalog>, Weak<Workloads>);

impl Source {
    fn of(snapshot: &Snapshot, pool: &Pool) -> Self {
        let workloads = snapshot.workloads.get(pool.namespace()).map(Arc::downgrade);
        Self(Arc::downgrade(&snapshot.catalog), workloads.unwrap_or_default())
    }

    fn is(&self, other: &Self) -> bool {
        self.0.ptr_eq(&other.0) && self.1.ptr_eq(&other.1)
    }
}

/// What a write that was answered has made of a Role.
enum Written {
    Stored(Box<Role>),
    Bound(String),
    Gone(String),
}

impl UserRoles {
    /// It knows nothing yet.
    pub fn new(replica: Arc<Replica>, term: Term) -> Self {
        Self { replica, term, pools: parking_lot::Mutex::default() }
    }

    /// Reads the Roles again, and deletes those that open nothing.
    pub async fn set_up(&self, pool: &Pool) {
        let memory = self.memory(pool);
        let mut memory = memory.lock().await;
        if memory.roles.is_some() {
            memory.next_read = None;
            self.tidy_up(pool, &mut memory, Scope::Spares).await;
        }
    }

    /// Makes sure that no grant on an earlier workload of this name opens the one whose gate is about to. Returns whether
    /// its own user can enter it.
    pub async fn before_opening(&self, pool: &Pool, node: &Node) -> Result<bool> {
        // The keeper chose a warm node's name by chance.
        if node.tenure == Tenure::Warm || node.namespace != pool.namespace() {
            return Ok(false);
        }
        let settle = async {
            let memory = self.memory(pool);
            let mut memory = memory.lock().await;
            let written = self.settle(pool, &mut memory.roles, node).await;
            // It may run though its user cannot be let in yet. Provisioning or tidying says why, and tries again.
            match memory.roles.as_ref().filter(|roles| roles.is_shut_to_others(node)) {
                Some(roles) => Ok(roles.is_open(node)),
                None => written.and(Err(Error::NotYet("another user's Role still names it".into()))),
            }
        };
        let (is_open, unbound) = tokio::join!(settle, unbind_earlier_entrants(&self.replica.api, node));
        unbound.and(is_open).map_err(|error| Error::NotYet(format!("checking who may enter it: {error}")))
    }

    /// Names a node in a Role of its holder's. Returns `false` if it needs a Role of its own instead.
    pub async fn let_in(&self, pool: &Pool, node: &Node) -> Result<bool> {
        let memory = self.memory(pool);
        let mut memory = memory.lock().await;
        let written = self.settle(pool, &mut memory.roles, node).await;
        if memory.roles.as_ref().is_some_and(|roles| roles.is_open(node)) { Ok(true) } else { written.map(|()| false) }
    }

    async fn settle(&self, pool: &Pool, roles: &mut Option<Roles>, node: &Node) -> Result {
        let is_settled = |roles: &Roles| roles.is_settled(self.replica.caches.index.read().snapshot(), pool, node);
        if roles.as_ref().is_some_and(is_settled) {
            return Ok(());
        }
        self.align(pool, roles, Scope::Arrivals, Some(node)).await.map(drop)
    }

    /// Follows the snapshot until the term is over.
    pub async fn follow(&self) {
        while self.term.is_current() {
            let catalog = Arc::clone(&self.replica.caches.index.read().snapshot().catalog);
            self.pools.lock().retain(|uid, _| catalog.pools().any(|policy| policy.pool.uid() == uid));
            let looks: Vec<_> = catalog.pools().map(|policy| self.look(&policy.pool)).collect();
            join_all(looks).await;
            sleep(LOOK_EVERY).await;
        }
    }

    async fn look(&self, pool: &Pool) {
        let memory = self.memory(pool);
        let mut memory = memory.lock().await;
        let source = Source::of(self.replica.caches.index.read().snapshot(), pool);
        let is_idle = match &memory.roles {
            Some(_) => memory.tidy_for.as_ref().is_some_and(|last| last.is(&source)),
            None => !pool.is_ready(),
        };
        if !is_idle && is_due(memory.next_try) {
            let scope = if is_due(memory.next_tidy) { Scope::Departures } else { Scope::Arrivals };
            self.tidy_up(pool, &mut memory, scope).await;
        }
    }

    async fn tidy_up(&self, pool: &Pool, memory: &mut Memory, scope: Scope) {
        let source = Source::of(self.replica.caches.index.read().snapshot(), pool);
        memory.tidy_for = None;
        if is_due(memory.next_read) {
            memory.next_read = Some(Instant::now() + READ_EVERY);
            // A doubt must stay until it is fenced. If this fails, what is known stands.
            if let Some(known) = &mut memory.roles
                && let Ok(found) = read(&self.replica.api, pool).await
            {
                *known = found;
            }
        }
        match self.align(pool, &mut memory.roles, scope, None).await {
            Ok(is_done) if scope > Scope::Arrivals => {
                (memory.tidy_for, memory.next_tidy) = (is_done.then_some(source), Some(Instant::now() + TIDY_EVERY));
            }
            Ok(_) | Err(Error::NotYet(_)) => {}
            Err(error) => {
                warn!(pool = pool.name(), "keeping its users' Roles: {error}");
                memory.next_try = Some(Instant::now() + AFTER_A_FAILURE);
            }
        }
    }

    fn memory(&self, pool: &Pool) -> Arc<Mutex<Memory>> {
        Arc::clone(self.pools.lock().entry(pool.uid().to_owned()).or_default())
    }

    /// Makes up to two rounds of writes, or one if that is all that `opening` needs. Returns whether none was left.
    async fn align(
        &self,
        pool: &Pool,
        roles: &mut Option<Roles>,
        scope: Scope,
        opening: Option<&Node>,
    ) -> Result<bool> {
        if roles.is_none() {
            let found = read(&self.replica.api, pool).await?;
            let (fences, mut fenced) = (found.fences(&self.term.epoch), Some(found));
            self.send(pool, &mut fenced, fences).await?;
            *roles = fenced;
        }
        let mut outcome = Ok(false);
        for _ in 0..2 {
            let Some(known) = roles else { break };
            // Taken under the lock, so that it is never older than the one that the last write went by.
            let snapshot = self.replica.caches.snapshot();
            let current = snapshot.catalog.pool_in(pool.namespace()).filter(|it| it.pool.uid() == pool.uid());
            let Some(current) = current.filter(|_| snapshot.is_listed(pool.namespace())) else {
                return Err(Error::NotYet("the pool's workloads are not known".into()));
            };
            if opening.is_some_and(|node| known.is_settled(&snapshot, &current.pool, node)) {
                break;
            }
            let writes = known.writes(&snapshot, &current.pool, scope, opening);
            if writes.is_empty() {
                return Ok(true);
            }
            drop(snapshot);
            outcome = self.send(pool, roles, writes).await.map(|()| false);
        }
        outcome
    }

    /// One write that is refused does not hold up the others. `roles` is lost if one is in doubt, or if this is cancelled.
    async fn send(&self, pool: &Pool, roles: &mut Option<Roles>, writes: Vec<Write>) -> Result {
        let Some(mut known) = roles.take().filter(|_| self.term.is_current()) else {
            return Err(Error::NotYet("this replica is no longer the keeper".into()));
        };
        let calls: Vec<_> = writes.into_iter().map(|it| write(&self.replica.api, it)).collect();
        let mut answers = stream::iter(calls).buffer_unordered(SIDE_BY_SIDE);
        let mut outcome = Ok(());
        while let Some(answer) = answers.next().await {
            match answer {
                Ok(Written::Stored(role)) => known.record(pool, *role),
                Ok(Written::Bound(name)) => known.record_binding(&name),
                Ok(Written::Gone(name)) => known.forget(&name),
                Err(refusal @ Error::Refused(_)) => outcome = Err(refusal),
                Err(doubt) => return Err(doubt),
            }
        }
        *roles = Some(known);
        outcome
    }
}

fn is_due(at: Option<Instant>) -> bool {
    at.is_none_or(|at| at <= Instant::now())
}

async fn write(api: &Api, write: Write) -> Result<Written> {
    Ok(match write {
        Write::Create(role) => Written::Stored(api.create(&role).await?.into()),
        Write::Replace(role) => Written::Stored(api.replace(&role).await?.into()),
        Write::Bind(binding) => {
            api.create(&binding).await.or_present()?;
            Written::Bound(binding.name().into())
        }
        Write::Delete(metadata) => {
            let (name, namespace) = (metadata.name.unwrap_or_default(), metadata.namespace.unwrap_or_default());
            let role = api.object(RBAC, "Role", &namespace, &name);
            role.delete_if(metadata.uid.as_deref(), metadata.resource_version.as_deref()).await.or_absent()?;
            Written::Gone(name)
        }
    })
}

async fn read(api: &Api, pool: &Pool) -> Result<Roles> {
    let (mut roles, ours) = (Roles::default(), || ListParams::default().labels(SELECTOR));
    let record = |json: &[u8]| serde_json::from_slice(json).into_iter().for_each(|role| roles.record(pool, role));
    api.each(&object::resource(RBAC, "Role"), pool.namespace(), ours(), record).await?;
    let record = |json: &[u8]| Heading::of(json).into_iter().for_each(|it| roles.record_binding(&it.name));
    api.each(&object::resource(RBAC, "RoleBinding"), pool.namespace(), ours(), record).await?;
    Ok(roles)
}

/// A node's own binding lasts until the garbage collector gets to it, which may be long after the node has gone.
async fn unbind_earlier_entrants(api: &Api, node: &Node) -> Result {
    let remote = api.object(RBAC, "RoleBinding", &node.namespace, &node.kind().dependent_name(&node.id));
    match remote.metadata().await.or_absent()? {
        Some(found) if found.owners().iter().all(|owner| owner["uid"] != node.uid.as_str()) => {
            remote.delete_if(Some(found.uid()), None).await.or_absent().map(drop)
        }
        _ => Ok(()),
    }
}
