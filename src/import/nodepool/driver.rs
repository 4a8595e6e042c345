//! The drivers of Nodepool that run on Kubernetes.

use serde_json::Value;
use strum::VariantNames;

use crate::import::entry::Entry;
use crate::raw::Json;
use crate::values::names::suggestion;

#[derive(Clone, Copy, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum Driver {
    /// A namespace for each node.
    Kubernetes,
    /// A project for each node.
    Openshift,
    /// Pods in one namespace.
    OpenshiftPods,
    /// KubeVirt VMs in one namespace.
    OpenshiftVms,
}

const OTHERS: [&str; 8] = ["openstack", "aws", "azure", "gce", "ibmvpc", "static", "metastatic", "fake"];

impl Driver {
    /// The provider's driver, or a finding that says why it has none of these.
    pub fn of(name: &str, provider: &Entry) -> Option<Self> {
        let skipped = |driver: &str| format!("provider {name:?} is skipped: {driver} does not run on Kubernetes");
        let Some(entry) = provider.get("driver") else {
            if has_keys_of_ours(provider.value) {
                return provider.refuse("driver is missing, which means openstack, but its keys are for Kubernetes");
            }
            provider.note(skipped("the default driver, openstack,"));
            return None;
        };
        let driver = entry.text()?;
        if OTHERS.contains(&driver) {
            entry.note(skipped(&format!("the driver {driver}")));
            return None;
        }
        driver.parse().ok().or_else(|| {
            let known = Self::VARIANTS.iter().copied().chain(OTHERS);
            entry.refuse(format!("unknown driver {driver:?}{}", suggestion(driver, known)))
        })
    }

    pub fn shares_a_namespace(self) -> bool {
        matches!(self, Self::OpenshiftPods | Self::OpenshiftVms)
    }
}

fn has_keys_of_ours(provider: &Value) -> bool {
    let mut labels = provider["pools"].items().iter().flat_map(|pool| pool["labels"].items());
    !provider["context"].is_null()
        || labels.any(|label| ["type", "image", "spec"].iter().any(|key| !label[key].is_null()))
}
