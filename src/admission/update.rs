//! Decides on a change to a workload. Only what changes is judged, so an old pod never gets stuck under a new policy.

use std::collections::{BTreeSet, HashSet};

use serde_json::Value;

use super::kubevirt::{extra_charge, is_idle, is_retyped, may_retype};
use super::{
    Context, Decision, GROWTH, RESERVED, Review, TAKEOVER, ask, create::policy_violations, stamps::NODEPOOL_LABELS,
};
use crate::api::{Kind, Resources};
use crate::kind::vm;
use crate::node::{Node, Tenure};
use crate::policy::{Violation, rules};
use crate::raw::{Json, Meta, keys, to_text};
use crate::values::Amounts;

pub fn check(context: &Context, kind: Kind, review: &Review) -> Decision {
    if context.by_keeper() {
        return Decision::default();
    }
    let (old, new) = (&review.old_object, &review.object);
    let node = Node::read(kind, old);
    // A forged lease would let its forger in, so that is denied even under `Warn`.
    let lenient = context.is_lenient(kind, old) && node.tenure == Tenure::Plain && new.label(keys::LEASED).is_none();
    let mut decision = context.decision(lenient);
    let found = &mut decision.violations;
    check_metadata(context, &node, old, new, found);
    if kind.behaviour().opens_gate(old, new) {
        let message =
            "only the keeper opens the gate, once there is room; `kubectl nodepool quota` shows what is in use";
        found.push(Violation::new(RESERVED, kind.behaviour().gate_field(), message));
    }
    let [was_helper, is_helper] = [old, new].map(|object| kind == Kind::Pod && vm::is_helper_pod(object));
    if was_helper && context.by_kubevirt() {
        return decision;
    }
    // Only a pod that is older than its pool could.
    if is_helper && !was_helper {
        let message = "would make the pod pass for one of KubeVirt's, which are not charged; leave them as they are";
        found.push(Violation::new(RESERVED, "metadata.labels", message));
    }

    let ([old_requests, old_limits], [requests, limits]) = (size(context, kind, old), size(context, kind, new));
    let grown = |old: &Amounts, new: &Amounts| {
        new.iter().find(|(resource, amount)| **amount > old.of(resource)).map(|(resource, _)| resource.clone())
    };
    let growth = grown(&old_requests, &requests);
    if node.is_charged() && context.sandbox.is_none() {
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
    let offer = context.offer(kind, old);
    if kind == Kind::Sandbox && old["spec"] != new["spec"] {
        let shrinks =
            new["spec"]["workers"].as_u64().zip(old["spec"]["workers"].as_u64()).is_some_and(|(new, old)| new < old);
        found.extend(
            ask::check_workers(new, node.label.as_deref().and_then(|label| context.policy.offer(label)))
                .filter(|_| !shrinks),
        );
    }
    if reads_alike(old, new) {
        return decision;
    }
    let before: HashSet<_> = policy_violations(context, kind, old, offer, node.tenure).into_iter().collect();
    let larger = growth.is_some() || grown(&old_limits, &limits).is_some();
    let is_new = |violation: &Violation| {
        violation.hides_others() || (!before.contains(violation) && (violation.rule != rules::MAX_NODE || larger))
    };
    let (added, kept): (Vec<_>, Vec<_>) =
        policy_violations(context, kind, new, offer, node.tenure).into_iter().partition(is_new);
    found.extend(added);
    if !context.by_kubevirt() {
        found.extend(takeover(&node, old, new, &kept));
    }
    decision
}

/// Whether the rules would find the same in both, as they do when only a status or a finalizer changes.
fn reads_alike(old: &Value, new: &Value) -> bool {
    old["spec"] == new["spec"]
        && ["labels", "annotations"].iter().all(|map| old["metadata"][map] == new["metadata"][map])
}

/// A workload keeps the privileges that it has, but only someone to whom they are granted may put new code under them.
fn takeover(node: &Node, old: &Value, new: &Value, ungranted: &[Violation]) -> Option<Violation> {
    let rules: BTreeSet<_> = ungranted.iter().filter(|kept| kept.is_privilege()).map(|kept| kept.rule).collect();
    if rules.is_empty() {
        return None;
    }
    // A node's debug containers are its holder's to allow, by a hold.
    let is_debugged = node.tenure == Tenure::Plain
        && ungranted.iter().any(Violation::is_borrowed)
        && old["spec"]["ephemeralContainers"] != new["spec"]["ephemeralContainers"];
    let debugger = || is_debugged.then(|| "spec.ephemeralContainers".to_owned());
    let path = node.kind().behaviour().new_code(old, new).or_else(debugger)?;
    let message = format!(
        "cannot change, since the workload has privileges that are not granted to you ({}); create a new one",
        Vec::from_iter(rules).join(", ")
    );
    Some(Violation::new(TAKEOVER, path, message))
}

/// What a workload requests, by its instancetype or its spec, and its limits.
pub fn size(context: &Context, kind: Kind, object: &Value) -> [Amounts; 2] {
    let Resources { requests, limits } = kind.behaviour().size(object);
    [context.instancetype(object).unwrap_or_default().or(&requests), limits]
}

fn check_metadata(context: &Context, node: &Node, old: &Value, new: &Value, found: &mut Vec<Violation>) {
    let ours = old.label(keys::POOL).is_some();
    // What `mutate` does when a VM is started or given another instancetype.
    let is_vm = node.kind() == Kind::Vm;
    let may_change = |key: &str| match key {
        keys::RUN_STRATEGY => {
            is_vm && is_idle(old) && new.annotation(key).is_none_or(|wanted| vm::inject::STRATEGIES.contains(&wanted))
        }
        keys::EXTRA_CHARGE => {
            is_vm && may_retype(context, old) && new.annotation(key) == Some(&to_text(&extra_charge(context, new)))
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
                found.extend(ask::check_annotation(context, new, key));
            } else if is_reserved(path, key) {
                found.push(Violation::new(
                    RESERVED,
                    format!("{path}[{key}]"),
                    "is reserved for nodepool; leave it as it is",
                ));
            }
        }
    }
    if node.tenure != Tenure::Plain && !keeps_owners(context, old, new) {
        let message = "a leased node cannot be adopted, or change its owners";
        found.push(Violation::new(RESERVED, "metadata.ownerReferences", message));
    }
    if is_vm && is_retyped(old, new) && !may_change(keys::EXTRA_CHARGE) {
        let message = "cannot change, since the VM was charged for it; halt the VM first, or request another";
        found.push(Violation::new(GROWTH, "spec.instancetype", message));
    }
}

/// The garbage collector may let go of owners that are gone.
fn keeps_owners(context: &Context, old: &Value, new: &Value) -> bool {
    const COLLECTORS: [&str; 2] =
        ["system:serviceaccount:kube-system:generic-garbage-collector", "system:kube-controller-manager"];
    let [before, after] = [old, new].map(Meta::owners);
    let known = |owner: &Value| before.iter().any(|was| was["uid"] == owner["uid"]);
    before == after || (COLLECTORS.contains(&context.user.username.as_str()) && after.iter().all(known))
}
