//! What makes the rights that a pool or a label gives invalid.

use super::Findings;
use crate::api::{NamespaceLabel, PoolSpec, Reach, SubjectKind};
use crate::raw::keys;
use crate::values::{Problem, names};

/// The keeper has rights in these with which a holder could leave the namespace's bounds.
const GUARDED_GROUPS: [&str; 5] = ["", "*", keys::GROUP, "networking.k8s.io", "rbac.authorization.k8s.io"];

pub fn check_runners(found: &mut Findings, spec: &PoolSpec) {
    let has_groups = spec.users.iter().any(|user| user.kind == SubjectKind::Group);
    for (index, runner) in spec.runners.iter().enumerate() {
        found.within(&format!("spec.runners[{index}]"), |found| {
            found.require(!runner.accounts.is_empty(), "accounts", "is required");
            found.subjects(&runner.accounts, "accounts");
            for (index, account) in runner.accounts.iter().enumerate() {
                let is_user = has_groups || spec.users.iter().any(|user| user.to_string() == account.to_string());
                found.require(is_user, format!("accounts[{index}]"), "is not a user of the pool; add it to spec.users");
            }
            for (field, entries) in [("secrets", &runner.secrets), ("configMaps", &runner.config_maps)] {
                for (index, entry) in entries.iter().enumerate() {
                    let is_sound = match Reach::of(entry) {
                        Reach::All => true,
                        Reach::Word(word) => names::is_dns_label(word) && !word.contains('-') && word != "nodepool",
                        Reach::Name(name) => names::is_dns_subdomain(name),
                    };
                    let message = format!(
                        "{entry:?} must be a name, `*`, or one word other than nodepool with `-*` after it, such as runner-*"
                    );
                    found.require(is_sound, format!("{field}[{index}]"), message);
                }
            }
        });
    }
}

pub fn check_privileged_containers(found: &mut Findings, patterns: &[String]) {
    for (index, pattern) in patterns.iter().enumerate() {
        found.require(
            names::is_dns_label(&pattern.replace(['*', '?'], "x")),
            format!("privilegedContainers[{index}]"),
            format!("{pattern:?} matches no container; write one name or pattern, such as docker or svc-*"),
        );
    }
}

pub fn check_namespace(found: &mut Findings, namespace: &NamespaceLabel) {
    for (index, pattern) in namespace.ingress_hosts.iter().enumerate() {
        let path = format!("ingressHosts[{index}]");
        let sample = pattern.replace(NamespaceLabel::PLACEHOLDER, "x").replace(['*', '?'], "x");
        if !names::is_dns_subdomain(&sample) {
            let message = format!("{pattern:?} matches no host; write one such as *.{{namespace}}.ci.example.com");
            found.errors.push(Problem::new(path, message));
        } else if !pattern.contains(NamespaceLabel::PLACEHOLDER) {
            found.warnings.push(Problem::new(path, "lets nodes take each other's hosts; put {namespace} into it"));
        }
    }
    for (index, rule) in namespace.rules.iter().enumerate() {
        found.within(&format!("rules[{index}]"), |found| {
            for (field, list) in
                [("apiGroups", &rule.api_groups), ("resources", &rule.resources), ("verbs", &rule.verbs)]
            {
                found.require(!list.is_empty(), field, "is required");
            }
            for group in rule.api_groups.iter().filter(|group| GUARDED_GROUPS.contains(&group.as_str())) {
                let message = format!("rights in {group:?} could undo the node's bounds; name other groups only");
                found.errors.push(Problem::new("apiGroups", message));
            }
        });
    }
}
