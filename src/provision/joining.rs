//! A namespace that joins a pool by its labels: how it is marked, and how the API server is told to ask about new ones.
//!
//! Joining only adds. The namespace keeps its own Pod Security level, so whoever may label one gains no privilege by it.

use serde_json::{Value, json};

use crate::api::{Pool, Sharing};
use crate::policy::{Accounts, catalog::SYSTEM_PREFIX};
use crate::raw::{Json, keys, to_value};

/// The entry of our mutating configuration that shows where the webhook is.
const MODEL: &str = "workloads.nodepool.dev";
/// How the name of a pool's entry ends.
const SUFFIX: &str = ".namespaces.nodepool.dev";

/// The labels of a namespace that is born into a pool. It has no older template, so it may have its `seal` at once.
pub fn marks(pool: &Pool, seal: String) -> [(&'static str, Option<String>); 4] {
    [
        (keys::POOL, Some(pool.name().to_owned())),
        (keys::JOINED, Some("true".into())),
        (keys::PRIVATE, pool.keeps_workloads_private().then(|| "true".into())),
        (keys::SEAL, (pool.spec.sharing == Sharing::Fair).then_some(seal)),
    ]
}

/// The patch that turns the webhook off in a joined namespace. [`keys::JOINED`] stays until its gates are open.
pub fn leaving() -> Value {
    json!({"metadata": {"labels": {keys::POOL: null, keys::PRIVATE: null, keys::SEAL: null}}})
}

/// The pool that an entry of the mutating configuration is for.
pub fn pool_of(webhook: &Value) -> Option<&str> {
    webhook["name"].text().strip_suffix(SUFFIX)
}

/// The entry that sends us the new namespaces which a pool selects, and no other: so it can fail closed. `webhooks` are
/// the configuration's. It has each field that the API server would add, so that it equals what is stored.
pub fn webhook(pool: &Pool, webhooks: &[Value], accounts: &Accounts) -> Option<Value> {
    let selector = pool.spec.namespace_selector.as_ref()?;
    let model = webhooks.iter().find(|webhook| webhook["name"] == MODEL)?;
    let (keeper, home) = (to_value(&accounts.keeper), to_value(&accounts.home));
    let may_join = format!(
        "request.userInfo.username != {keeper} && object.metadata.?name.orValue('') != {home} \
         && !object.metadata.?name.orValue(object.metadata.?generateName.orValue('')).startsWith('{SYSTEM_PREFIX}')"
    );
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["namespaces"], "operations": ["CREATE"], "scope": "*"});
    Some(json!({
        "name": format!("{}{SUFFIX}", pool.name()),
        "admissionReviewVersions": ["v1"],
        "clientConfig": model["clientConfig"],
        "failurePolicy": "Fail",
        "sideEffects": "None",
        "matchPolicy": "Equivalent",
        "reinvocationPolicy": "Never",
        "timeoutSeconds": model["timeoutSeconds"],
        "namespaceSelector": {},
        "objectSelector": selector,
        "rules": [rule],
        "matchConditions": [{"name": "may-join", "expression": may_join}],
    }))
}
