//! Gives a pool's runners [their Roles](nodepool::provision::runner_roles), and takes them from those that have left.

use kube::api::ListParams;
use nodepool::api::Pool;
use nodepool::provision::{
    access::{self, Grant},
    runner_roles::{self, PREFIX, SELECTOR},
};
use nodepool::raw::{Meta, object};
use serde_json::Value;

use super::user_roles::RBAC;
use crate::api::{Api, Heading, Result, Tolerate};

/// Reads first, since a pool is set up again every few minutes, and an idle keeper writes nothing.
pub async fn align(api: &Api, pool: &Pool) -> Result {
    let (namespace, mut stored) = (pool.namespace(), Vec::new());
    // With its users unbound, the pool gives nothing.
    let users = api.object(RBAC, "RoleBinding", namespace, access::USERS.name).metadata().await.or_absent()?;
    let wanted = users.map(|users| runner_roles::wanted(pool, users.uid())).unwrap_or_default();
    // Anyone can use the label, but not these names.
    let note = |json: &[u8]| stored.extend(Heading::of(json).map(|it| it.name).filter(|name| name.starts_with(PREFIX)));
    api.each(&object::resource(RBAC, "Role"), namespace, ListParams::default().labels(SELECTOR), note).await?;
    for name in stored.iter().filter(|name| !wanted.contains_key(*name)) {
        for kind in ["RoleBinding", "Role"] {
            api.object(RBAC, kind, namespace, name).delete().await?;
        }
    }
    for object in wanted.values().flat_map(|Grant { role, binding }| [role, binding]) {
        let is_as_wanted = |found: Value| found.owners() == object.owners() && terms(&found) == terms(object);
        if !api.at(object).get().await.or_absent()?.is_some_and(is_as_wanted) {
            api.apply(object).await?;
        }
    }
    Ok(())
}

/// The API server leaves out a list of no names.
fn terms(object: &Value) -> Value {
    let mut rules = object["rules"].clone();
    for rule in rules.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
        rule.retain(|_, list| list.as_array().is_none_or(|it| !it.is_empty()));
    }
    [rules, object["subjects"].clone()].into_iter().collect()
}
