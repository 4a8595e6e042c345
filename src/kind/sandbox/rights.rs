//! What the holder of a namespace node may do there: what an ordinary chart needs.

use k8s_openapi::api::rbac::v1::PolicyRule;

use crate::api::NamespaceLabel;
use crate::kind::{pod, rule};

pub(super) const READ: [&str; 3] = ["get", "list", "watch"];
const ALL: [&str; 8] = ["get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"];
/// Where KubeVirt is installed, `kubectl get all` lists kinds of each.
const OF_KUBEVIRT: [&str; 7] = [
    "kubevirt.io",
    "cdi.kubevirt.io",
    "clone.kubevirt.io",
    "export.kubevirt.io",
    "instancetype.kubevirt.io",
    "pool.kubevirt.io",
    "snapshot.kubevirt.io",
];

/// The rights in every namespace node. The API server lets a holder put into a Role only what they have themselves.
pub(super) fn of_every_holder() -> Vec<PolicyRule> {
    let core = ["pods", "services", "configmaps", "secrets", "persistentvolumeclaims", "serviceaccounts", "events"];
    let apps =
        ["deployments", "deployments/scale", "replicasets", "replicasets/scale", "statefulsets", "statefulsets/scale"];
    let mut rules = vec![
        rule("", &core, &ALL, &[]),
        rule("", &["pods/status", "replicationcontrollers", "resourcequotas", "limitranges"], &READ, &[]),
        // Not writable: these could point a Service past the NetworkPolicy.
        rule("", &["endpoints"], &READ, &[]),
        rule("discovery.k8s.io", &["endpointslices"], &READ, &[]),
        rule("apps", &apps, &ALL, &[]),
        rule("apps", &["daemonsets", "controllerrevisions"], &READ, &[]),
        rule("batch", &["jobs", "cronjobs"], &ALL, &[]),
        rule("autoscaling", &["horizontalpodautoscalers"], &ALL, &[]),
        rule("policy", &["poddisruptionbudgets"], &ALL, &[]),
        rule("coordination.k8s.io", &["leases"], &ALL, &[]),
        rule("events.k8s.io", &["events"], &ALL, &[]),
        // The policy nodepool-furniture guards the keeper's own, and admission what the others say.
        rule("rbac.authorization.k8s.io", &["roles", "rolebindings"], &ALL, &[]),
        rule("networking.k8s.io", &["ingresses", "networkpolicies"], &ALL, &[]),
        PolicyRule { api_groups: Some(OF_KUBEVIRT.map(Into::into).into()), ..rule("", &["*"], &["list"], &[]) },
    ];
    rules.extend(pod::entry_rules(&[]));
    rules
}

/// The rights that a label adds.
pub fn of_label(label: &NamespaceLabel) -> Vec<PolicyRule> {
    let rules = label.rules.iter().map(|rule| PolicyRule {
        api_groups: Some(rule.api_groups.clone()),
        resources: Some(rule.resources.clone()),
        verbs: rule.verbs.clone(),
        ..PolicyRule::default()
    });
    rules.collect()
}
