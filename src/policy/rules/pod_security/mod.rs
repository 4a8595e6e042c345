//! The Pod Security Standards of Kubernetes 1.34, and what later versions relax, one control a file.

pub mod apparmor;
pub mod capabilities;
pub mod drop_capabilities;
pub mod host_namespaces;
pub mod host_path;
pub mod host_ports;
pub mod host_probes;
pub mod host_process;
pub mod privilege_escalation;
pub mod privileged;
pub mod proc_mount;
pub mod run_as_non_root;
pub mod run_as_user;
pub mod seccomp;
pub mod seccomp_required;
pub mod selinux;
pub mod sysctls;
pub mod volume_types;

use super::{Violations, workload::Part};

/// Reports a field of a `securityContext`, unless the label's own pod has a violation with the same `grant`. A container
/// that the label names as privileged has every power that such a field could give.
fn refuse(found: &mut Violations, grant: &str, part: Part, field: &str, message: &str) {
    if part.is_privileged() && part.lasting_name().is_some_and(|name| found.grants_container(name)) {
        return;
    }
    found.unless_granted(grant, format!("{part}.securityContext.{field}"), message);
}

/// Reports a setting that `restricted` wants and a container leaves out. Leaving something out never grants it, except
/// on a privileged container, where the setting would mean nothing.
fn missing(found: &mut Violations, container: Part, field: &str, message: &str) {
    if container.is_privileged() {
        refuse(found, "privileged", container, field, message);
    } else {
        found.deny(format!("{container}.securityContext.{field}"), message);
    }
}
