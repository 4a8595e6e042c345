//! The rules that a pod or VM must meet: one a file, listed in [`RULES`].
//!
//! A rule reports every violation, each with the *grant* that would excuse it. A label grants exactly the violations of
//! its own workload: a label that mounts one host path excuses that path, and nothing else.

mod allowed_names;
mod envelope;
mod foreign_furniture;
mod images;
mod label_owned;
mod max_node;
mod node_name;
mod pod_security;
mod required_labels;
mod runner_owned;
mod system_priority;
mod violations;
mod vm_privilege;
mod vm_size;
mod workload;

use std::{collections::BTreeSet, fmt};

use serde_json::Value;
use violations::Violations;
use wildmatch::WildMatch;
pub use workload::{Sender, Unsent, Workload};

use crate::api::{Kind, Label, PodSecurity, Pool};
use crate::policy::Offer;

/// The ID of the rule on a workload's largest size.
pub const MAX_NODE: &str = "max-node";
const PRIVILEGED: &str = "privileged";
/// How the grant of privilege to the containers of some name begins.
const TO_CONTAINER: &str = "container ";
const HOST_PATH: &str = "host-path";
const IMAGES: &str = "allowed-images";
const REQUIRED_LABELS: &str = "required-labels";
const VM_PRIVILEGE: &str = "vm-privilege";
const FOREIGN_FURNITURE: &str = "foreign-furniture";
const SYSTEM_PRIORITY: &str = "system-priority";
const LABEL_OWNED: &str = "label-owned";
const RUNNER_OWNED: &str = "runner-owned";
const SECRETS: &str = "allowed-secrets";
const SERVICE_ACCOUNTS: &str = "allowed-service-accounts";
const PRIORITY_CLASSES: &str = "allowed-priority-classes";
const TOLERATIONS: &str = "allowed-tolerations";
/// The rules on what a workload names. What they grant opens no way to the host.
const OF_NAMES: [&str; 6] = [IMAGES, SYSTEM_PRIORITY, SECRETS, SERVICE_ACCOUNTS, PRIORITY_CLASSES, TOLERATIONS];

/// One check, with the workloads that it is for.
pub struct Rule {
    /// Shown in denials and metrics. It never changes.
    pub id: &'static str,
    applies: Applies,
    check: fn(&Workload, &mut Violations),
}

#[derive(Clone, Copy)]
enum Applies {
    Always,
    Pods,
    RestrictedPods,
    Vms,
}

const fn rule(id: &'static str, applies: Applies, check: fn(&Workload, &mut Violations)) -> Rule {
    Rule { id, applies, check }
}

/// Every rule, in the order in which denials list them.
pub const RULES: [Rule; 33] = {
    use Applies::{Always, Pods, RestrictedPods, Vms};
    use pod_security as pss;
    [
        rule(PRIVILEGED, Pods, pss::privileged::check),
        rule("host-process", Pods, pss::host_process::check),
        rule("host-namespaces", Pods, pss::host_namespaces::check),
        rule(HOST_PATH, Pods, pss::host_path::check),
        rule("host-ports", Pods, pss::host_ports::check),
        rule("host-probes", Pods, pss::host_probes::check),
        rule("capabilities", Pods, pss::capabilities::check),
        rule("apparmor", Pods, pss::apparmor::check),
        rule("selinux", Pods, pss::selinux::check),
        rule("proc-mount", Pods, pss::proc_mount::check),
        rule("seccomp", Pods, pss::seccomp::check),
        rule("sysctls", Pods, pss::sysctls::check),
        rule("volume-types", RestrictedPods, pss::volume_types::check),
        rule("privilege-escalation", RestrictedPods, pss::privilege_escalation::check),
        rule("run-as-non-root", RestrictedPods, pss::run_as_non_root::check),
        rule("run-as-user", RestrictedPods, pss::run_as_user::check),
        rule("seccomp-required", RestrictedPods, pss::seccomp_required::check),
        rule("drop-capabilities", RestrictedPods, pss::drop_capabilities::check),
        rule("node-name", Pods, node_name::check),
        rule(VM_PRIVILEGE, Vms, vm_privilege::check),
        rule("vm-size", Vms, vm_size::check),
        rule(IMAGES, Always, images::check),
        rule(MAX_NODE, Always, max_node::check),
        rule(REQUIRED_LABELS, Always, required_labels::check),
        rule(FOREIGN_FURNITURE, Always, foreign_furniture::check),
        rule(SYSTEM_PRIORITY, Always, system_priority::check),
        rule(LABEL_OWNED, Always, label_owned::check),
        rule(RUNNER_OWNED, Always, runner_owned::check),
        rule(SECRETS, Always, allowed_names::secrets),
        rule(SERVICE_ACCOUNTS, Always, allowed_names::service_accounts),
        rule(PRIORITY_CLASSES, Always, allowed_names::priority_classes),
        rule(TOLERATIONS, Always, allowed_names::tolerations),
        rule("envelope", Pods, envelope::check),
    ]
};

/// One reason to deny.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize)]
pub struct Violation {
    pub rule: &'static str,
    /// The field; empty if it is about the whole request.
    pub path: String,
    /// The cause, and the way out.
    pub message: String,
    #[serde(skip)]
    grant: Option<String>,
}

impl Violation {
    /// A violation that no label can excuse.
    pub fn new(rule: &'static str, path: impl Into<String>, message: impl Into<String>) -> Self {
        Self { rule, path: path.into(), message: message.into(), grant: None }
    }

    /// Whether it stands for violations that there was no room to report.
    pub(crate) fn hides_others(&self) -> bool {
        self.message == violations::TOO_MANY
    }

    /// Whether it is a power that the workload's code has, as opposed to an image, a place or a missing setting.
    pub(crate) fn is_privilege(&self) -> bool {
        match (self.rule, &self.grant) {
            (_, None) => self.is_borrowed(),
            (IMAGES | PRIORITY_CLASSES | TOLERATIONS, _) => false,
            (rule, Some(grant)) => rule != SECRETS || !grant.starts_with(allowed_names::PULL),
        }
    }

    /// Whether it is a Secret, a ServiceAccount or a claim of others.
    pub(crate) fn is_borrowed(&self) -> bool {
        [LABEL_OWNED, RUNNER_OWNED, FOREIGN_FURNITURE].contains(&self.rule)
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.path.is_empty() {
            f.write_str(&self.message)
        } else {
            write!(f, "{}: {} [{}]", self.path, self.message, self.rule)
        }
    }
}

/// What a label excuses, as rule and grant.
#[derive(Clone, Debug, Default)]
pub struct Grants(BTreeSet<(&'static str, String)>);

impl Grants {
    /// Whether it excuses anything but images.
    pub fn beyond_images(&self) -> bool {
        self.0.iter().any(|(rule, _)| *rule != IMAGES)
    }

    /// Whether it excuses something that Pod Security forbids, or a VM's equivalent.
    pub fn beyond_names(&self) -> bool {
        self.0.iter().any(|(rule, _)| !OF_NAMES.contains(rule))
    }

    fn has_container(&self, name: &str) -> bool {
        let mut patterns = self
            .0
            .iter()
            .filter(|(rule, _)| *rule == PRIVILEGED)
            .filter_map(|(_, grant)| grant.strip_prefix(TO_CONTAINER));
        patterns.any(|pattern| WildMatch::new(pattern).matches(name))
    }

    fn excuse(&self, violation: &Violation) -> bool {
        violation.grant.clone().is_some_and(|grant| self.0.contains(&(violation.rule, grant)))
    }
}

/// Every violation that `grants` does not excuse.
pub fn check(workload: &Workload, grants: Option<&Grants>) -> Vec<Violation> {
    let mut found = Violations::new(grants);
    for rule in &RULES {
        let applies = match rule.applies {
            Applies::Always => true,
            Applies::Pods => workload.kind == Kind::Pod,
            Applies::RestrictedPods => {
                workload.kind == Kind::Pod && workload.pool.spec.pod_security == PodSecurity::Restricted
            }
            Applies::Vms => workload.kind == Kind::Vm,
        };
        if applies {
            found.rule = rule.id;
            (rule.check)(workload, &mut found);
        }
    }
    found.list
}

fn sample<'a>(pool: &'a Pool, object: &'a Value) -> Workload<'a> {
    let kind = Kind::ALL.into_iter().find(|kind| object["kind"] == kind.name()).unwrap_or_default();
    Workload { leased: true, ..Workload::new(kind, object, pool) }
}

pub(crate) fn granted_by(pool: &Pool, label: &Label, samples: &[Value]) -> Grants {
    let containers = label.pod.iter().flat_map(|pod| &pod.privileged_containers);
    let named = Grants(containers.map(|pattern| (PRIVILEGED, format!("{TO_CONTAINER}{pattern}"))).collect());
    let violations = samples.iter().flat_map(|object| check(&sample(pool, object), Some(&named)));
    // A VM has no privileged flag to show in a sample, so its label must say so.
    let shown = violations
        .filter(|violation| violation.rule != VM_PRIVILEGE)
        .filter_map(|violation| Some((violation.rule, violation.grant?)));
    let mut vms =
        label.vm.iter().chain(label.cluster.iter().flat_map(|cluster| [&cluster.control_plane, &cluster.workers.vm]));
    let said = vms.any(|vm| vm.privileged).then(|| (VM_PRIVILEGE, vm_privilege::GRANT.to_owned()));
    let mut grants: BTreeSet<_> = shown.chain(said).chain(named.0.clone()).collect();
    let paths = grants.iter().filter(|(rule, _)| *rule == HOST_PATH);
    let implied: Vec<_> =
        paths.filter_map(|(rule, grant)| Some((*rule, pod_security::host_path::implied(grant)?))).collect();
    grants.extend(implied);
    Grants(grants)
}

/// What would deny a label's own nodes.
pub(crate) fn left_in_label(pool: &Pool, offer: &Offer) -> Vec<Violation> {
    let mut left: Vec<_> =
        offer.samples.iter().flat_map(|object| check(&sample(pool, object), Some(&offer.grants))).collect();
    left.retain(|violation| violation.rule != REQUIRED_LABELS);
    let mut found = Violations::new(None);
    (found.rule, found.list) = (REQUIRED_LABELS, left);
    let label = &offer.label;
    for key in &pool.spec.required_labels {
        if !label.labels.contains_key(key) && !label.dynamic_labels.contains_key(key) && !key.starts_with("nodepool") {
            found.deny("labels", format!("the pool requires the label {key:?}; add it here"));
        }
    }
    if let Some(namespace) = &label.namespace {
        found.rule = MAX_NODE;
        let requests = namespace.stated_bounds().or(&offer.envelope.requests);
        max_node::compare(pool, [&requests, &offer.envelope.limits], "resources", &mut found);
    }
    found.list
}
