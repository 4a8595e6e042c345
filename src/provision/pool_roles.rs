//! The Roles of a pool's namespace that belong to no node: its runners', and those of users who make their own pods.
//!
//! Admission cannot guard a log, so only a Role that names a pod can open it to its creator alone. Every call in a
//! namespace is checked against all of its bindings, so a creator has one Role for all of their pods.
//!
//! A name can come back as another's pod. That pod has no log and no shell until its gate opens, and the keeper opens
//! it only once no other Role has the name. So nothing is granted where a pod could be born without a gate.

use std::{cmp::Reverse, collections::BTreeMap};

use k8s_openapi::{
    api::rbac::v1::PolicyRule,
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference},
};

use super::access::{self, Grant};
use crate::api::{Enforcement, Kind, Pool, Reach, Runner, Subject, User};
use crate::kind::rule;
use crate::node::{Node, Tenure};
use crate::raw::{keys, to_text};
use crate::state::{Entry, Snapshot};
use crate::values::names;

/// On these Roles and their bindings.
pub const LABEL: &str = "nodepool.dev/pool-role";
/// How the names of creators' Roles begin. The prefix is reserved, and no node's ID has a dot.
pub const OF_CREATOR: &str = "nodepool-pod-creator.";
/// The same for runners'.
pub const OF_RUNNER: &str = "nodepool-pod-runner.";
/// The most pods that one creator's Role names, which keeps it well within the size of an object.
pub const MAX_PODS: usize = 2000;
/// CDI's pods pass no gate, and the names of these can be foreseen.
const OF_CDI: [&str; 2] = ["importer-", "cdi-upload-"];

/// One Role, and whom it is bound to. Its name says who that is, so they never change.
#[derive(Clone, Debug, PartialEq)]
pub struct PoolRole {
    pub rules: Vec<PolicyRule>,
    pub subjects: Vec<Subject>,
}

impl PoolRole {
    /// The objects. They belong to the binding of the pool's users, whose UID is `owner`, and so go when that does.
    pub fn grant(&self, name: &str, namespace: &str, owner: &str) -> Grant {
        let owner = OwnerReference {
            api_version: "rbac.authorization.k8s.io/v1".into(),
            kind: "RoleBinding".into(),
            name: access::USERS.name.into(),
            uid: owner.into(),
            ..OwnerReference::default()
        };
        let metadata = ObjectMeta {
            labels: Some([(LABEL.into(), "true".into())].into()),
            owner_references: Some(vec![owner]),
            ..access::named(name, namespace)
        };
        access::grant(metadata, self.rules.clone(), &self.subjects)
    }
}

/// Every such Role that the pool's namespace should have now, by name.
pub fn wanted(snapshot: &Snapshot, pool: &Pool) -> BTreeMap<String, PoolRole> {
    let mut made = BTreeMap::<_, Vec<_>>::new();
    for entry in snapshot.entries_in(pool.namespace()) {
        if let Some(creator) = creator(snapshot, pool, entry) {
            made.entry(creator).or_default().push(&entry.node);
        }
    }
    let mut roles: BTreeMap<_, _> =
        made.into_iter().map(|(user, pods)| (name_for(user), of_creator(user, pods))).collect();
    for runner in pool.spec.runners.iter().filter(|_| !pool.is_deleting()) {
        let name = format!("{OF_RUNNER}{}", names::digest(&to_text(&runner.accounts)));
        let role = roles.entry(name).or_insert(PoolRole { rules: Vec::new(), subjects: runner.accounts.clone() });
        role.rules.extend(runner_rules(runner));
    }
    roles.retain(|_, role| !role.rules.is_empty());
    roles
}

/// The name of the Role that should open this workload, if any should.
pub fn role_of(snapshot: &Snapshot, pool: &Pool, entry: &Entry) -> Option<String> {
    creator(snapshot, pool, entry).map(name_for)
}

/// Whether a creator's Role with these rules opens the pod of this name.
pub fn opens(rules: &[PolicyRule], pod: &str) -> bool {
    rules.iter().flat_map(|rule| rule.resource_names.iter().flatten()).any(|name| name == pod)
}

fn name_for(username: &str) -> String {
    format!("{OF_CREATOR}{}", names::digest(username))
}

/// The user of the pool who made this unleased pod, unless they are an admin and need no Role.
fn creator<'a>(snapshot: &Snapshot, pool: &Pool, entry: &'a Entry) -> Option<&'a str> {
    let (node, spec) = (&entry.node, &pool.spec);
    let user = node.user.as_ref().filter(|_| node.kind() == Kind::Pod && node.tenure == Tenure::Plain)?;
    let is_gated_for_ever = spec.enforcement == Enforcement::Enforce
        && !pool.is_deleting()
        && !(snapshot.has_kubevirt && OF_CDI.iter().any(|start| node.id.starts_with(start)));
    let groups = entry.all_groups.as_deref().and_then(|list| serde_json::from_str(list).ok());
    let whole = groups.map(|groups| User { username: user.username.clone(), groups });
    let is_among = |subjects| whole.as_ref().unwrap_or(user).is_among(subjects);
    let is_user = is_among(&spec.users) && !is_among(&spec.admins);
    (is_gated_for_ever && is_user && Subject::user(&user.username).problem().is_none()).then_some(&user.username)
}

/// Of too many pods, those that run come first, then those that wait, then the newest that have finished.
fn of_creator(username: &str, mut pods: Vec<&Node>) -> PoolRole {
    if pods.len() > MAX_PODS {
        pods.sort_by_key(|pod| (!pod.is_charged(), !pod.gated, Reverse(pod.created)));
        pods.truncate(MAX_PODS);
        pods.sort_by_key(|pod| &pod.id);
    }
    let names: Vec<_> = pods.iter().map(|pod| pod.id.as_str()).collect();
    let ways_in = ["pods/log", "pods/exec", "pods/attach", "pods/portforward"];
    PoolRole { rules: vec![rule("", &ways_in, &["get", "create"], &names)], subjects: vec![Subject::user(username)] }
}

fn runner_rules(runner: &Runner) -> Vec<PolicyRule> {
    let mut rules = Vec::new();
    // The policy nodepool-runners keeps whoever has `confine` to the names that they `own`.
    let mark = |verb, name: &str| rule(keys::GROUP, &["nodes"], &[verb], &[name]);
    for (resource, entries) in [("secrets", &runner.secrets), ("configmaps", &runner.config_maps)] {
        for entry in entries {
            match Reach::of(entry) {
                Reach::All => rules.extend([
                    rule("", &[resource], &["get", "list", "watch", "create", "update", "patch", "delete"], &[]),
                    mark("own", &format!("{resource}/*")),
                ]),
                // Not `patch`: one that copies a value to a wrong place gets it back in an error, before admission.
                Reach::Word(word) => rules.extend([
                    rule("", &[resource], &["create", "update", "delete"], &[]),
                    mark("confine", resource),
                    mark("own", &format!("{resource}/{word}")),
                ]),
                Reach::Name(name) => rules.push(rule("", &[resource], &["get"], &[name])),
            }
        }
    }
    if runner.all_pods {
        rules.push(rule("", &["pods/log"], &["get", "list", "watch"], &[]));
        rules.push(rule("", &["pods/exec", "pods/attach"], &["get", "create"], &[]));
    }
    rules
}
