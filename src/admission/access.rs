//! Guards the ways into a node whose reviews do not carry the node itself.

use super::{Decision, HOLDER, QUOTA, RESERVED, Review, Site};
use crate::{index::Index, json::Json, kinds::Kind, node::Tenure, rules::Violation};

/// Exec, attach, port-forward, proxy and eviction. Holders and admins are let through by the API server and never come
/// here, unless their Role is a moment late.
pub fn enter(index: &Index, site: &Site, review: &Review) -> Decision {
    let snapshot = index.snapshot();
    let pod = snapshot.entry(Kind::Pod, &review.namespace, pod_name(&review.name));
    let node = match (site.sandbox, pod) {
        (Some(sandbox), _) => sandbox,
        (None, Some(pod)) => {
            let vm =
                pod.helper.as_ref().and_then(|helper| snapshot.entry(Kind::Vm, &review.namespace, helper.of.as_ref()?));
            &vm.unwrap_or(pod).node
        }
        (None, None) if site.is_lenient(Kind::Pod, &review.object) => return Decision::default(),
        (None, None) => {
            let message = format!("the pod {:?} is not known yet; if it was just created, try again", review.name);
            return Decision::deny(Violation::new(HOLDER, "", message));
        }
    };
    let user = site.user;
    // The holder's Role has no launcher pod in it: a shell there would be outside the guest.
    let invited = node.kind() != Kind::Vm && user.is_among(&node.entrants());
    if node.tenure == Tenure::Plain || invited || user.is_among(&site.policy.pool.spec.admins) {
        return Decision::default();
    }
    let whose = node.holder().map_or("is warm and not yet anyone's".into(), |holder| format!("is held by {holder:?}"));
    let message = format!(
        "the node {:?} {whose}; only its holder and the pool's admins may do this. Request your own with `kubectl nodepool request`.",
        node.id
    );
    Decision::deny(Violation::new(HOLDER, "", message))
}

/// A proxy's target is `NAME`, `NAME:PORT` or `SCHEME:NAME:PORT`.
fn pod_name(target: &str) -> &str {
    target.rsplit(':').nth(1).unwrap_or(target)
}

/// An instance has no gate, so only KubeVirt may make one, and only for a VM, which has.
pub fn create_instance(index: &Index, site: &Site, review: &Review) -> Decision {
    let owners = review.object["metadata"]["ownerReferences"].items();
    let has_vm = owners.iter().any(|owner| owner["controller"] == true && owner["kind"] == Kind::Vm.name());
    let mut decision = site.decision(site.is_lenient(Kind::Vm, &serde_json::Value::Null));
    if !(has_vm && site.by_kubevirt()) {
        let message =
            "a VirtualMachineInstance must come from an admitted VirtualMachine; create a VirtualMachine instead";
        decision.violations.push(Violation::new(RESERVED, "metadata.ownerReferences", message));
    }
    // KubeVirt tries again when the keeper opens the gate, since that changes the VM.
    let vm = index.snapshot().entry(Kind::Vm, &review.namespace, review.object["metadata"]["name"].text());
    if vm.is_some_and(|vm| vm.node.manual_stop.is_some()) && !site.policy.pool.is_deleting() {
        let message = "the VM is queued, and starts once there is room; `kubectl nodepool quota` shows what is in use";
        decision.violations.push(Violation::new(QUOTA, "", message));
    }
    decision
}
