//! `priorityClassName`: none of the classes that are for the cluster's own components, which preempt any node.

use crate::policy::rules::{Violations, Workload};

/// Ours, and those that KubeVirt and OpenShift install at the same height.
const INSTALLED: [&str; 3] = ["nodepool-webhook", "kubevirt-cluster-critical", "openshift-user-critical"];

pub fn check(workload: &Workload, found: &mut Violations) {
    for (path, name) in workload.priority_classes().filter(|(_, name)| is_reserved(name)) {
        let message = format_args!("the priority class {name:?} is for the cluster's own components; remove it");
        found.unless_granted(name, path, message);
    }
}

pub fn is_reserved(class: &str) -> bool {
    class.starts_with("system-") || INSTALLED.contains(&class)
}
