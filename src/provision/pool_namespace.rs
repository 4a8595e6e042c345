//! A pool's namespace: what the keeper changes in it, and how it is given back, by the keeper or by `uninstall`.

use serde_json::{Value, json};

use crate::api::Kind;
use crate::node::{Health, Node};
#[doc(hidden)]
pub use crate::raw::keys::PRIVATE;
use crate::raw::{
    Json,
    keys::{self, POD_SECURITY_LABEL},
};

/// The patch that turns the built-in Pod Security check off and notes what it was, unless it is off.
pub fn relax_pod_security(namespace: &Value) -> Option<Value> {
    let level = namespace.label(POD_SECURITY_LABEL).unwrap_or_default();
    (level != "privileged").then(|| pod_security(Some("privileged"), Some(level)))
}

/// The patch that undoes [`relax_pod_security`], if that was done.
pub fn restore_pod_security(namespace: &Value) -> Option<Value> {
    let was = namespace.annotation(keys::POD_SECURITY_WAS)?;
    Some(pod_security(Some(was).filter(|was| !was.is_empty()), None))
}

fn pod_security(level: Option<&str>, was: Option<&str>) -> Value {
    json!({"metadata": {"labels": {POD_SECURITY_LABEL: level}, "annotations": {keys::POD_SECURITY_WAS: was}}})
}

/// The patch that tells the ownership policy whether users' own workloads are private here, unless it knows.
pub fn mark_private(namespace: &Value, private: bool) -> Option<Value> {
    let wanted = private.then_some("true");
    (namespace.label(PRIVATE) != wanted).then(|| json!({"metadata": {"labels": {PRIVATE: wanted}}}))
}

/// The patch that takes off the labels which only tell the API server of a pool's settings, if it has any.
pub fn unmark(namespace: &Value) -> Option<Value> {
    let is_marked = [PRIVATE, keys::SEAL].iter().any(|key| namespace.label(key).is_some());
    is_marked.then(|| json!({"metadata": {"labels": {PRIVATE: null, keys::SEAL: null}}}))
}

/// Whether a user's own workload keeps the namespace from being deleted. A VM that has ended still has its disks.
pub fn is_inhabited_by(workload: &Node) -> bool {
    !workload.deleting && (workload.kind() == Kind::Vm || !matches!(workload.health, Health::Finished(_)))
}
