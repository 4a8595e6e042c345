//! The Roles that a pool's `runners` call for.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::rbac::v1::PolicyRule,
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference},
};

use super::access::{self, Grant};
use crate::api::{Pool, Reach, Runner};
use crate::kind::rule;
use crate::raw::{keys, to_text};
use crate::values::names;

/// On these Roles and their bindings.
pub const SELECTOR: &str = "nodepool.dev/pool-role=runner";
/// How their names begin. The prefix is reserved, and no node's ID has a dot.
pub const PREFIX: &str = "nodepool-pod-runner.";

/// By name, which says whom a Role is for. They belong to the binding of the pool's users, whose UID is `owner`, and so
/// go when that does.
pub fn wanted(pool: &Pool, owner: &str) -> BTreeMap<String, Grant> {
    let mut roles = BTreeMap::new();
    for runner in &pool.spec.runners {
        let name = format!("{PREFIX}{}", names::digest(&to_text(&runner.accounts)));
        roles.entry(name).or_insert((Vec::new(), &runner.accounts)).0.extend(runner_rules(runner));
    }
    roles.retain(|_, (rules, _)| !rules.is_empty());
    let owner = OwnerReference {
        api_version: format!("{}/v1", access::RBAC),
        kind: "RoleBinding".into(),
        name: access::USERS.name.into(),
        uid: owner.into(),
        ..OwnerReference::default()
    };
    let metadata = |name: &str| ObjectMeta {
        labels: Some([(keys::POOL_ROLE.into(), "runner".into())].into()),
        owner_references: Some(vec![owner.clone()]),
        ..access::named(name, pool.namespace())
    };
    let grants =
        roles.into_iter().map(|(name, (rules, accounts))| (access::grant(metadata(&name), rules, accounts), name));
    grants.map(|(grant, name)| (name, grant)).collect()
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
