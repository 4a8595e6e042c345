//! The Roles that open a pool's workloads to their holders and creators.
//!
//! Admission cannot guard a read, so only a Role that names a workload can open it to one user. The API server checks every
//! call in a namespace against all of its bindings, and every write of a Role name by name. So a user has few Roles, each
//! with a few dozen names, and one write serves all the nodes that arrive together.
//!
//! A name can come back as another's workload. That has no log and no shell until its gate opens, and the keeper opens it
//! only once [`Roles::is_shut_to_others`]. For that to be true, no earlier write may still land:
//!
//! - A Role is born empty, and every later write carries its version.
//! - A keeper that is new, or in doubt, reads the Roles and gives each a new version before it trusts them.
//! - A keeper sends a write only if its term still held after it learned that version.

mod door;

use std::collections::{BTreeMap, BTreeSet};

use door::Door;
pub use door::MAX_PODS;
use k8s_openapi::{
    api::rbac::v1::Role,
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference},
};
use serde_json::Value;

use super::access;
use crate::api::{Pool, Subject};
use crate::node::Node;
use crate::raw::keys;
use crate::state::Snapshot;
use crate::values::names;

/// On these Roles and their bindings.
pub const SELECTOR: &str = "nodepool.dev/pool-role=user";
/// How their names begin. The prefix is reserved, and no node's ID has a dot.
pub const PREFIX: &str = "nodepool-pod-user.";
/// How many workloads one Role names. More make each write dearer, and fewer make more bindings.
pub const ROLE_SIZE: usize = 32;

/// What one pool's namespace has, by name. The keeper is the only writer, so it goes by the answers to its writes.
#[derive(Clone, Debug, Default)]
pub struct Roles(BTreeMap<String, Stored>);

#[derive(Clone, Debug)]
struct Stored {
    metadata: ObjectMeta,
    /// Empty if the Role is on its way out, or was made for an earlier pool of this name.
    user: String,
    doors: BTreeSet<Door>,
    /// Whether its rules are just those of its doors.
    is_intact: bool,
    is_bound: bool,
}

/// How much is brought in line. Each takes in the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// What someone may be waiting for: new workloads, and names that have come back as another's.
    Arrivals,
    /// The names of workloads that have gone.
    Departures,
    /// The one empty Role that a user keeps for their next node.
    Spares,
}

/// One call. The writes of one round may be sent side by side.
#[derive(Clone, Debug)]
pub enum Write {
    Create(Role),
    /// On condition of its version.
    Replace(Role),
    /// On condition of its version. The garbage collector takes its binding.
    Delete(ObjectMeta),
    /// Create this RoleBinding.
    Bind(Value),
}

impl Roles {
    /// Takes note of a Role as it is stored now.
    pub fn record(&mut self, pool: &Pool, role: Role) {
        let Role { mut metadata, rules } = role;
        let Some(name) = metadata.name.clone().filter(|name| name.starts_with(PREFIX)) else { return };
        let text = |key| metadata.annotations.as_ref().and_then(|all| all.get(key)).cloned().unwrap_or_default();
        let doors: BTreeSet<_> = text(keys::OPENS).split(' ').filter_map(Door::read).collect();
        let is_ours = metadata.owner_references.iter().flatten().any(|owner| owner.uid == pool.uid());
        let user = if is_ours && metadata.deletion_timestamp.is_none() { text(keys::HOLDER) } else { String::new() };
        let is_intact = rules.unwrap_or_default() == door::rules(&doors);
        let is_bound = self.0.get(&name).is_some_and(|known| known.is_bound);
        metadata.managed_fields = None;
        self.0.insert(name, Stored { metadata, user, doors, is_intact, is_bound });
    }

    /// Takes note that the Role of this name has its binding.
    pub fn record_binding(&mut self, name: &str) {
        self.0.entry(name.into()).and_modify(|role| role.is_bound = true);
    }

    /// Takes note that the Role of this name has gone.
    pub fn forget(&mut self, name: &str) {
        self.0.remove(name);
    }

    /// Whether its holder or its creator can enter the workload.
    pub fn is_open(&self, node: &Node) -> bool {
        let door = Door::of(node);
        self.0.values().any(|role| role.is_for(node) && role.is_bound && role.is_intact && role.doors.contains(&door))
    }

    /// Whether no grant on an earlier workload of its name would open this one to anybody else.
    pub fn is_shut_to_others(&self, node: &Node) -> bool {
        self.0.values().all(|role| role.is_for(node) || !role.doors.iter().any(|door| door.leads_to(node)))
    }

    /// Whether the node waits for no write.
    pub fn is_settled(&self, snapshot: &Snapshot, pool: &Pool, node: &Node) -> bool {
        let entry = snapshot.entry(node.kind(), &node.namespace, &node.id);
        let is_owed = entry.is_some_and(|entry| door::user_of(snapshot, pool, entry).is_some())
            && door::is_guarded(snapshot, pool, node);
        self.is_shut_to_others(node) && (!is_owed || self.is_open(node))
    }

    /// The writes that give each Role a new version.
    pub fn fences(&self, epoch: &str) -> Vec<Write> {
        let fence = |role: &Stored| {
            let mut fenced = role.with(&role.doors);
            let mark = format!("{epoch}/{}", role.metadata.resource_version.as_deref().unwrap_or_default());
            fenced.metadata.annotations.get_or_insert_default().insert(keys::EPOCH.into(), mark);
            Write::Replace(fenced)
        };
        self.0.values().map(fence).collect()
    }

    /// The next round of writes. A new Role takes two. Of the workloads that are told to queue, only `opening` is added.
    pub fn writes(&self, snapshot: &Snapshot, pool: &Pool, scope: Scope, opening: Option<&Node>) -> Vec<Write> {
        let mut users = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
        for role in self.0.values() {
            users.entry(role.user.as_str()).or_default().0.push(role);
        }
        for (user, nodes) in door::by_user(snapshot, pool) {
            users.entry(user).or_default().1 = nodes;
        }
        let is_due = |node: &Node| {
            let is_next = node.waiting.is_none() || opening.is_some_and(|it| it.uid == node.uid);
            (!node.gated || is_next) && !node.deleting && door::is_guarded(snapshot, pool, node)
        };
        let is_taken = |door: &Door| snapshot.entry(door.kind, pool.namespace(), &door.id).is_some();
        let mut writes = Vec::new();
        for (user, (roles, nodes)) in users {
            let (contents, homeless) = spread(&roles, &nodes, is_due);
            writes.extend((0..homeless.div_ceil(ROLE_SIZE)).map(|_| Write::Create(empty_role(pool, user))));
            let mut keeps_spare = scope < Scope::Spares && !user.is_empty() && contents.iter().all(BTreeSet::is_empty);
            for (role, doors) in roles.into_iter().zip(contents) {
                let is_awaited = !doors.is_subset(&role.doors) || role.doors.difference(&doors).any(is_taken);
                let is_due = is_awaited || scope > Scope::Arrivals;
                if !role.is_bound && !doors.is_empty() {
                    writes.push(Write::Bind(role.binding()));
                }
                // A finalizer could keep a deleted Role, so it is emptied first.
                if is_due && (doors != role.doors || !role.is_intact) {
                    keeps_spare &= !doors.is_empty();
                    writes.push(Write::Replace(role.with(&doors)));
                } else if is_due && doors.is_empty() && !std::mem::take(&mut keeps_spare) {
                    writes.push(Write::Delete(role.metadata.clone()));
                }
            }
        }
        writes
    }
}

/// What each of a user's Roles should open, and how many workloads find no place. Nothing moves between Roles.
fn spread(roles: &[&Stored], nodes: &[&Node], is_due: impl Fn(&Node) -> bool) -> (Vec<BTreeSet<Door>>, usize) {
    let mut unplaced: BTreeMap<_, _> = nodes.iter().map(|node| (Door::of(node), *node)).collect();
    let mut kept = |role: &&Stored| role.doors.iter().filter_map(|it| Some(unplaced.remove_entry(it)?.0)).collect();
    let mut contents: Vec<BTreeSet<_>> = roles.iter().map(&mut kept).collect();
    let mut arrivals = unplaced.into_iter().filter(|(_, node)| is_due(node)).map(|(door, _)| door);
    for doors in &mut contents {
        doors.extend(arrivals.by_ref().take(ROLE_SIZE.saturating_sub(doors.len())));
    }
    (contents, arrivals.count())
}

/// The API server completes its name, so none is ever used twice.
fn empty_role(pool: &Pool, user: &str) -> Role {
    let metadata = ObjectMeta {
        generate_name: Some(format!("{PREFIX}{}-", names::digest(user))),
        namespace: Some(pool.namespace().into()),
        annotations: Some([(keys::HOLDER.into(), user.into())].into()),
        ..owned_by(keys::API_VERSION, "Pool", pool.name(), pool.uid())
    };
    Role { metadata, rules: None }
}

fn owned_by(api_version: &str, kind: &str, name: &str, uid: &str) -> ObjectMeta {
    let [api_version, kind, name, uid] = [api_version, kind, name, uid].map(str::to_owned);
    ObjectMeta {
        labels: Some([(keys::POOL_ROLE.into(), "user".into())].into()),
        owner_references: Some(vec![OwnerReference { api_version, kind, name, uid, ..OwnerReference::default() }]),
        ..ObjectMeta::default()
    }
}

impl Stored {
    fn is_for(&self, node: &Node) -> bool {
        node.user.as_ref().is_some_and(|user| user.username == self.user)
    }

    fn with(&self, doors: &BTreeSet<Door>) -> Role {
        let (mut metadata, list) = (self.metadata.clone(), doors.iter().map(Door::to_string).collect::<Vec<_>>());
        metadata.annotations.get_or_insert_default().insert(keys::OPENS.into(), list.join(" "));
        Role { metadata, rules: Some(door::rules(doors)) }
    }

    fn binding(&self) -> Value {
        let ObjectMeta { name, namespace, uid, .. } = self.metadata.clone();
        let (role, uid) = (name.clone().unwrap_or_default(), uid.unwrap_or_default());
        let metadata = ObjectMeta { name, namespace, ..owned_by(&format!("{}/v1", access::RBAC), "Role", &role, &uid) };
        access::binding(metadata, "Role", &role, &[Subject::user(&self.user)])
    }
}
