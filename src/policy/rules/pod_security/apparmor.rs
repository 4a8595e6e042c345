//! `securityContext.appArmorProfile.type`: unset, `RuntimeDefault` or `Localhost`; and the same for the older annotations.

use crate::policy::rules::{Violations, Workload};
use crate::raw::Json;

const ANNOTATION: &str = "container.apparmor.security.beta.kubernetes.io/";
const MESSAGE: &str = "running without AppArmor is not allowed; use the runtime's default profile";

pub fn check(workload: &Workload, found: &mut Violations) {
    for part in workload.pod_and_containers() {
        let profile = part.security("appArmorProfile");
        if !profile.is_null() && !matches!(profile["type"].text(), "RuntimeDefault" | "Localhost") {
            super::refuse(found, "", part, "appArmorProfile.type", MESSAGE);
        }
    }
    for (key, profile) in
        workload.object["metadata"]["annotations"].entries().filter(|(key, _)| key.starts_with(ANNOTATION))
    {
        if !matches!(profile.text(), "" | "runtime/default") && !profile.text().starts_with("localhost/") {
            found.unless_granted("", format!("metadata.annotations[{key}]"), MESSAGE);
        }
    }
}
