//! What an install consists of, and reading it back from a cluster.

use anyhow::Result;
use nodepool::documents;
use nodepool::raw::Json;
use serde_json::Value;

use crate::cluster::Url;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
pub const NAMESPACE: &str = "nodepool-system";
/// The name of the Deployment, its account and that account's bindings.
pub const WEBHOOK: &str = "nodepool-webhook";
pub const RBAC: &str = "rbac.authorization.k8s.io/v1";

/// In the order of applying: the webhooks come after what answers them, and the version once all else is there.
const FILES: [&str; 8] = [
    include_str!("../../../../manifests/base/namespace.yaml"),
    include_str!("../../../../manifests/base/crds.yaml"),
    include_str!("../../../../manifests/base/rbac.yaml"),
    include_str!("../../../../manifests/base/usage.yaml"),
    include_str!("../../../../manifests/base/deployment.yaml"),
    include_str!("../../../../manifests/base/policies.yaml"),
    include_str!("../../../../manifests/base/webhooks.yaml"),
    include_str!("../../../../manifests/base/version.yaml"),
];

/// The objects of an install, in the order of applying.
pub fn all() -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    for text in FILES {
        objects.extend(documents::read("the manifests", text.as_bytes())?.into_iter().map(|document| document.value));
    }
    Ok(objects)
}

pub fn deployment() -> Url {
    Url::of("apps/v1", "Deployment", Some(NAMESPACE)).join(WEBHOOK)
}

pub fn lease() -> Url {
    Url::of("coordination.k8s.io/v1", "Lease", Some(NAMESPACE)).join("nodepool-keeper")
}

pub fn namespaces() -> Url {
    Url::of("v1", "Namespace", None)
}

/// The Helm release that manages the object, if one does.
pub fn helm_release(object: &Value) -> Option<&str> {
    object.annotation("meta.helm.sh/release-name")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manifests_and_the_chart_carry_the_version_of_the_code() {
        let stamp = all().unwrap().into_iter().find(|object| object["kind"] == "ConfigMap").unwrap();
        let chart = &documents::read("chart", include_bytes!("../../../../manifests/Chart.yaml")).unwrap()[0].value;
        assert_eq!([&stamp["data"]["version"], &chart["version"], &chart["appVersion"]], [VERSION; 3]);
    }
}
