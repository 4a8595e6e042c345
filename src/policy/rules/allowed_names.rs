//! Secrets, ServiceAccounts, priority classes and tolerations must match the pool's list of them, if it has one.

use serde_json::Value;
use wildmatch::WildMatch;

use super::system_priority::is_reserved;
use crate::api::Kind;
use crate::policy::references::Sort;
use crate::policy::rules::{Violations, Workload};
use crate::raw::{Json, Meta};

/// How the grant of a Secret begins if it is only pulled with.
pub const PULL: &str = "pull ";
/// How the keys of Kubernetes' own taints begin.
const CONDITION: &str = "node.kubernetes.io/";

/// One of the pool's lists.
struct List<'a> {
    entries: &'a [String],
    patterns: Vec<WildMatch>,
}

impl<'a> List<'a> {
    fn of(entries: Option<&'a Vec<String>>) -> Option<Self> {
        entries.map(|entries| Self { entries, patterns: entries.iter().map(|entry| WildMatch::new(entry)).collect() })
    }

    fn has(&self, name: &str) -> bool {
        self.patterns.iter().any(|pattern| pattern.matches(name))
    }

    fn refusal(&self, what: &str, name: &str) -> String {
        let way_out = match self.entries {
            [] => "remove it".to_owned(),
            entries => format!("use one of {}", entries.join(", ")),
        };
        format!("the {what} {name:?} is not allowed; {way_out}")
    }
}

pub fn secrets(workload: &Workload, found: &mut Violations) {
    let Some(list) = List::of(workload.pool.spec.allowed_secrets.as_ref()) else { return };
    workload.visit_references(&mut |sort, name, path| {
        let purpose = match sort {
            Sort::Secret => "read ",
            Sort::PullSecret => PULL,
            _ => return,
        };
        if !found.is_full() && !list.has(name) && !workload.is_from_runner_of(name) {
            found.unless_granted(&format!("{purpose}{name}"), path.to_string(), list.refusal(sort.noun(), name));
        }
    });
}

pub fn service_accounts(workload: &Workload, found: &mut Violations) {
    let Some(list) = List::of(workload.pool.spec.allowed_service_accounts.as_ref()) else { return };
    workload.visit_references(&mut |sort, name, path| {
        if sort == Sort::ServiceAccount && !found.is_full() && !list.has(name) {
            found.unless_granted(name, path.to_string(), list.refusal(sort.noun(), name));
        }
    });
}

pub fn priority_classes(workload: &Workload, found: &mut Violations) {
    let list = List::of(workload.pool.spec.allowed_priority_classes.as_ref());
    let Some(list) = list.filter(|_| !workload.unsent().priority_class) else { return };
    for (path, name) in workload.priority_classes() {
        if !found.is_full() && !is_reserved(name) && !list.has(name) {
            found.unless_granted(name, path, list.refusal("priority class", name));
        }
    }
}

pub fn tolerations(workload: &Workload, found: &mut Violations) {
    let list = List::of(workload.pool.spec.allowed_tolerations.as_ref());
    let Some(list) = list.filter(|_| !workload.unsent().tolerations) else { return };
    let (path, placement) = workload.placement();
    let requests = workload.kind.behaviour().size(workload.object).requests;
    for (index, toleration) in placement["tolerations"].items().iter().enumerate() {
        let [key, operator, value, effect] = ["key", "operator", "value", "effect"].map(|it| toleration[it].text());
        let taint = match operator {
            "" | "Equal" => format!("{key}={value}"),
            "Exists" if key.is_empty() => "*".to_owned(),
            "Exists" => key.to_owned(),
            _ => format!("{key} {operator} {value}"),
        };
        // The API server can be set to add this one, for machines that are tainted with the name of their device.
        let is_for_device = key.contains('/') && requests.of(key).is_positive();
        if !(found.is_full() || list.has(key) || list.has(&taint) || is_for_device || is_built_in(workload, toleration))
        {
            let path = format!("{path}.tolerations[{index}]");
            found.unless_granted(&format!("{taint}:{effect}"), path, list.refusal("toleration of", &taint));
        }
    }
}

/// Whether Kubernetes adds it to the sender's own: the API server to any pod, or the controller to a DaemonSet's.
fn is_built_in(workload: &Workload, toleration: &Value) -> bool {
    match toleration["key"].text().strip_prefix(CONDITION).filter(|_| workload.kind == Kind::Pod) {
        Some("not-ready" | "unreachable") if toleration["effect"] == "NoExecute" => true,
        Some("memory-pressure") => true,
        Some("disk-pressure" | "pid-pressure" | "unschedulable" | "network-unavailable") => {
            workload.sender.is_some_and(|sender| sender.user.is_built_in_controller())
                && workload.object.owners().iter().any(|owner| owner["kind"] == "DaemonSet")
        }
        _ => false,
    }
}
