//! Decides on a change to a workload. Only what changes is judged, so an old pod never gets stuck under a new policy.

use std::collections::{BTreeSet, HashSet};

use serde_json::Value;

use super::{
    Decision, GROWTH, RESERVED, Review, Site, TAKEOVER, ask, create::policy_violations, stamps::NODEPOOL_LABELS,
};
use crate::{
    Amounts,
    json::{Json, to_text},
    keys,
    kinds::{Kind, pod, vm},
    node::{Node, Tenure},
    rules::{self, Violation},
};

pub fn check(site: &Site, kind: Kind, review: &Review) -> Decision {
    if site.by_keeper() {
        return Decision::default();
    }
    let (old, new) = (&review.old_object, &review.object);
    let node = Node::read(kind, old);
    // A forged lease would let its forger in, so that is denied even under `Warn`.
    let lenient = site.is_lenient(kind, old) && node.tenure == Tenure::Plain && new.label(keys::LEASED).is_none();
    let mut decision = site.decision(lenient);
    let found = &mut decision.violations;
    check_metadata(site, &node, old, new, found);
    check_gate(&node, old, new, found);
    match (vm::is_helper_pod(old), vm::is_helper_pod(new)) {
        _ if kind != Kind::Pod => {}
        (true, _) if site.by_kubevirt() => return decision,
        // Only a pod that is older than its pool could.
        (false, true) => {
            let message =
                "would make the pod pass for one of KubeVirt's, which are not charged; leave them as they are";
            found.push(Violation::new(RESERVED, "metadata.labels", message));
        }
        _ => {}
    }

    let ([old_requests, old_limits], [requests, limits]) = (sizes(site, kind, old), sizes(site, kind, new));
    let grown = |old: &Amounts, new: &Amounts| {
        new.iter().find(|(resource, amount)| **amount > old.of(resource)).map(|(resource, _)| resource.clone())
    };
    let growth = grown(&old_requests, &requests);
    if node.is_charged() && site.sandbox.is_none() {
        let change = |resource: &String| (old_requests.of(resource), requests.of(resource));
        if let Some(resource) = &growth {
            let (from, to) = change(resource);
            let message = format!(
                "{resource} cannot grow from {from} to {to} once the gate is open, since quota was checked then; create a larger one"
            );
            found.push(Violation::new(GROWTH, "spec", message));
        } else if let Some(resource) = grown(&requests, &old_requests).filter(|_| kind == Kind::Vm) {
            let (from, to) = change(&resource);
            let message =
                format!("{resource} cannot shrink from {from} to {to} while the guest still has it; halt the VM first");
            found.push(Violation::new(GROWTH, "spec", message));
        }
    }
    let offer = site.offer(kind, old);
    if kind == Kind::Sandbox && old["spec"] != new["spec"] {
        let shrinks =
            new["spec"]["workers"].as_u64().zip(old["spec"]["workers"].as_u64()).is_some_and(|(new, old)| new < old);
        found.extend(
            ask::check_workers(new, node.label.as_deref().and_then(|label| site.policy.offer(label)))
                .filter(|_| !shrinks),
        );
    }
    if reads_alike(old, new) {
        return decision;
    }
    let before: HashSet<_> = policy_violations(site, kind, old, offer, node.tenure).into_iter().collect();
    let larger = growth.is_some() || grown(&old_limits, &limits).is_some();
    let is_new = |violation: &Violation| {
        violation.hides_others() || (!before.contains(violation) && (violation.rule != rules::MAX_NODE || larger))
    };
    let (added, kept): (Vec<_>, Vec<_>) =
        policy_violations(site, kind, new, offer, node.tenure).into_iter().partition(is_new);
    found.extend(added);
    if !site.by_kubevirt() {
        found.extend(takeover(kind, old, new, &kept));
    }
    decision
}

/// Whether the rules would find the same in both, as they do when only a status or a finalizer changes.
fn reads_alike(old: &Value, new: &Value) -> bool {
    old["spec"] == new["spec"]
        && ["labels", "annotations"].iter().all(|map| old["metadata"][map] == new["metadata"][map])
}

/// A workload keeps the privileges that it has, but only someone to whom they are granted may put new code under them.
fn takeover(kind: Kind, old: &Value, new: &Value, ungranted: &[Violation]) -> Option<Violation> {
    let rules: BTreeSet<_> = ungranted.iter().filter(|kept| kept.is_privilege()).map(|kept| kept.rule).collect();
    if rules.is_empty() {
        return None;
    }
    let path = if kind == Kind::Vm {
        let hooks = |vm: &'_ Value| vm["spec"]["template"].annotation(rules::HOOKS).map(str::to_owned);
        let changed = old["spec"]["template"]["spec"] != new["spec"]["template"]["spec"] || hooks(old) != hooks(new);
        changed.then(|| "spec.template".to_owned())?
    } else {
        ["initContainers", "containers"].iter().find_map(|list| {
            let mut pairs = old["spec"][list].items().iter().zip(new["spec"][list].items());
            Some(format!("spec.{list}[{}].image", pairs.position(|(old, new)| old["image"] != new["image"])?))
        })?
    };
    let message = format!(
        "cannot change, since the workload has privileges that are not granted to you ({}); create a new one",
        Vec::from_iter(rules).join(", ")
    );
    Some(Violation::new(TAKEOVER, path, message))
}

/// KubeVirt itself adds a revision to the matcher; that changes no size.
pub fn is_retyped(old: &Value, new: &Value) -> bool {
    ["name", "kind"].iter().any(|field| old["spec"]["instancetype"][field] != new["spec"]["instancetype"][field])
}

/// Whether a VM's instancetype may change, with its charge stamped afresh: on a user's own VM at rest, or when KubeVirt
/// expands the instancetype into the spec. A VM that is charged must keep its size even then.
pub fn may_retype(site: &Site, old: &Value) -> bool {
    is_idle(old) || site.by_kubevirt()
}

/// Whether it is a user's own VM, and at rest.
fn is_idle(vm: &Value) -> bool {
    vm.label(keys::LEASED).is_none() && vm::is_at_rest(vm)
}

/// What a VM's guest gets, by its instancetype or its spec.
pub fn vm_size(site: &Site, vm: &Value) -> Amounts {
    site.instancetype(vm).unwrap_or_default().or(&vm::size(&vm["spec"]["template"]["spec"]))
}

/// Requests and limits.
fn sizes(site: &Site, kind: Kind, object: &Value) -> [Amounts; 2] {
    let (spec, instance) = (&object["spec"], &object["spec"]["template"]["spec"]);
    match kind {
        Kind::Pod => [pod::requests(spec), pod::limits(spec)],
        Kind::Vm => [vm_size(site, object), Amounts::from_json(&instance["domain"]["resources"]["limits"])],
        Kind::Sandbox => Default::default(),
    }
}

fn check_metadata(site: &Site, node: &Node, old: &Value, new: &Value, found: &mut Vec<Violation>) {
    let ours = old.label(keys::POOL).is_some();
    // What `mutate` does when a VM is started or given another instancetype.
    let is_vm = node.kind() == Kind::Vm;
    let may_change = |key: &str| match key {
        keys::RUN_STRATEGY => {
            is_vm && is_idle(old) && new.annotation(key).is_none_or(|wanted| vm::inject::STRATEGIES.contains(&wanted))
        }
        keys::EXTRA_CHARGE => {
            is_vm && may_retype(site, old) && new.annotation(key) == Some(&to_text(&site.vm_extra_charge(new)))
        }
        // Taking it off has the keeper make the node's Role again.
        keys::ACCESS => node.tenure != Tenure::Plain && new.annotation(key).is_none(),
        _ => false,
    };
    let is_reserved = |path: &str, key: &str| match path {
        "metadata.annotations" => key.starts_with(keys::PREFIX) && !may_change(key),
        _ => key.starts_with(keys::PREFIX) || (ours && NODEPOOL_LABELS.contains(&key)),
    };
    let template = |object: &Value| object["spec"]["template"]["metadata"]["labels"].clone();
    let maps = [
        ("metadata.labels", &old["metadata"]["labels"], &new["metadata"]["labels"]),
        ("metadata.annotations", &old["metadata"]["annotations"], &new["metadata"]["annotations"]),
        ("spec.template.metadata.labels", &template(old), &template(new)),
    ];
    for (path, before, after) in maps {
        let keys: BTreeSet<_> = before.entries().chain(after.entries()).map(|(key, _)| key).collect();
        for key in keys.into_iter().filter(|key| before[key] != after[key]) {
            if path == "metadata.annotations" && node.tenure == Tenure::Leased && ask::EDITABLE.contains(&key) {
                found.extend(ask::check_annotation(site, new, key));
            } else if is_reserved(path, key) {
                found.push(Violation::new(
                    RESERVED,
                    format!("{path}[{key}]"),
                    "is reserved for nodepool; leave it as it is",
                ));
            }
        }
    }
    if node.tenure != Tenure::Plain && !keeps_owners(site, old, new) {
        let message = "a leased node cannot be adopted, or change its owners";
        found.push(Violation::new(RESERVED, "metadata.ownerReferences", message));
    }
    if is_vm && is_retyped(old, new) && !may_change(keys::EXTRA_CHARGE) {
        let message = "cannot change, since the VM was charged for it; halt the VM first, or request another";
        found.push(Violation::new(GROWTH, "spec.instancetype", message));
    }
}

/// The garbage collector may let go of owners that are gone.
fn keeps_owners(site: &Site, old: &Value, new: &Value) -> bool {
    const COLLECTORS: [&str; 2] =
        ["system:serviceaccount:kube-system:generic-garbage-collector", "system:kube-controller-manager"];
    let [before, after] = [old, new].map(|object| object["metadata"]["ownerReferences"].items());
    let known = |owner: &Value| before.iter().any(|was| was["uid"] == owner["uid"]);
    before == after || (COLLECTORS.contains(&site.user.username.as_str()) && after.iter().all(known))
}

fn check_gate(node: &Node, old: &Value, new: &Value, found: &mut Vec<Violation>) {
    let (opened, path) = match node.kind() {
        Kind::Pod => (pod::is_gated(old) && !pod::is_gated(new), "spec.schedulingGates"),
        Kind::Vm => {
            // A queued VM keeps its place only while it is halted.
            let unqueued = new.annotation(keys::RUN_STRATEGY).is_some() && vm::is_halted(old) && !vm::is_halted(new);
            (unqueued || (vm::is_at_rest(old) && !vm::is_at_rest(new)), "spec.runStrategy")
        }
        Kind::Sandbox => (old["status"] != new["status"], "status"),
    };
    if opened {
        let message =
            "only the keeper opens the gate, once there is room; `kubectl nodepool quota` shows what is in use";
        found.push(Violation::new(RESERVED, path, message));
    }
}
