//! The viewers: who may read Pools, PoolQuotas and the install's version. Two bindings name them.

use anyhow::Result;
use nodepool::api::Subject;
use nodepool::raw::{Json, Meta, to_value};
use serde_json::Value;

use super::manifests::RBAC;
use crate::cluster::{Cluster, Url};
use crate::console;

/// The viewers of a new install, unless it names others.
pub const EVERYONE: &str = "system:authenticated";
const BINDING: &str = "nodepool-viewer";

fn is_binding(object: &Value) -> bool {
    object["kind"].text().ends_with("RoleBinding") && [BINDING, "nodepool-version"].contains(&object.name())
}

/// Whether this is one of the two bindings, and names [`EVERYONE`].
pub fn binds_everyone(object: &Value) -> bool {
    is_binding(object) && object["subjects"].items().iter().any(|subject| subject["name"] == EVERYONE)
}

/// Makes the manifests name these viewers.
pub fn set(manifests: &mut [Value], viewers: &[Subject]) {
    for binding in manifests.iter_mut().filter(|object| is_binding(object)) {
        binding["subjects"] = to_value(&viewers);
    }
}

/// Makes the manifests name the viewers that the cluster has, so that an upgrade never adds any.
pub async fn keep(cluster: &Cluster, manifests: &mut [Value], is_upgrade: bool) -> Result<()> {
    let viewers = match cluster.get_if_any(&Url::of(RBAC, "ClusterRoleBinding", None).join(BINDING)).await? {
        Some(binding) => serde_json::from_value(binding["subjects"].items().into())?,
        None if is_upgrade => Vec::new(),
        None => return Ok(()),
    };
    if viewers.is_empty() {
        console::warn(format!(
            "the ClusterRoleBinding {BINDING} lets nobody read Pools; name their users with --viewers"
        ));
    }
    set(manifests, &viewers);
    Ok(())
}
