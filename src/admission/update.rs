//! Decides on a change to a workload. Only what changes is judged, so an old pod never gets stuck under a new policy.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Decision, GROWTH, RESERVED, Review, Site, ask, create::policy_violations, stamps::NODEPOOL_LABELS};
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
    if kind == Kind::Pod && (vm::is_helper_pod(old) && site.by_kubevirt()) {
        return decision;
    }

    let ([old_requests, old_limits], [requests, limits]) = (sizes(site, kind, old), sizes(site, kind, new));
    let grown = |old: &Amounts, new: &Amounts| {
        new.iter().find(|(resource, amount)| **amount > old.of(resource)).map(|(resource, _)| resource.clone())
    };
    let growth = grown(&old_requests, &requests);
    if let Some(resource) = growth.as_ref().filter(|_| node.is_charged() && site.sandbox.is_none()) {
        let (from, to) = (old_requests.of(resource), requests.of(resource));
        let message = format!(
            "{resource} cannot grow from {from} to {to} once the gate is open, since quota was checked then; create a larger one"
        );
        found.push(Violation::new(GROWTH, "spec", message));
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
    let before = policy_violations(site, kind, old, offer, node.tenure);
    let larger = growth.is_some() || grown(&old_limits, &limits).is_some();
    let is_new = |violation: &Violation| !before.contains(violation) && (violation.rule != rules::MAX_NODE || larger);
    found.extend(policy_violations(site, kind, new, offer, node.tenure).into_iter().filter(is_new));
    decision
}

/// Requests and limits.
fn sizes(site: &Site, kind: Kind, object: &Value) -> [Amounts; 2] {
    let (spec, instance) = (&object["spec"], &object["spec"]["template"]["spec"]);
    match kind {
        Kind::Pod => [pod::requests(spec), pod::limits(spec)],
        Kind::Vm => [
            site.instancetype(object).unwrap_or_default().or(&vm::size(instance)),
            Amounts::from_json(&instance["domain"]["resources"]["limits"]),
        ],
        Kind::Sandbox => Default::default(),
    }
}

fn check_metadata(site: &Site, node: &Node, old: &Value, new: &Value, found: &mut Vec<Violation>) {
    let ours = old.label(keys::POOL).is_some();
    // What `mutate` does when a halted VM is started or given another instancetype.
    let idle_vm = node.kind() == Kind::Vm && node.tenure == Tenure::Plain && vm::is_halted(old);
    let restamped = |key: &str| match key {
        keys::RUN_STRATEGY => idle_vm,
        keys::EXTRA_CHARGE => idle_vm && new.annotation(key) == Some(&to_text(&site.vm_extra_charge(new))),
        _ => false,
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
            } else if (key.starts_with(keys::PREFIX) || (ours && NODEPOOL_LABELS.contains(&key))) && !restamped(key) {
                found.push(Violation::new(
                    RESERVED,
                    format!("{path}[{key}]"),
                    "is reserved for nodepool; leave it as it is",
                ));
            }
        }
    }
    let by_collector = site.user.username == "system:serviceaccount:kube-system:generic-garbage-collector";
    if node.tenure != Tenure::Plain
        && old["metadata"]["ownerReferences"] != new["metadata"]["ownerReferences"]
        && !by_collector
    {
        found.push(Violation::new(
            RESERVED,
            "metadata.ownerReferences",
            "a leased node cannot be adopted, or change its owners",
        ));
    }
    let retyped = node.kind() == Kind::Vm && old["spec"]["instancetype"]["name"] != new["spec"]["instancetype"]["name"];
    if retyped && !idle_vm && node.gated {
        found.push(Violation::new(GROWTH, "spec.instancetype", "a queued VM keeps its instancetype; request another"));
    }
}

fn check_gate(node: &Node, old: &Value, new: &Value, found: &mut Vec<Violation>) {
    let (opened, path) = match node.kind() {
        Kind::Pod => (pod::is_gated(old) && !pod::is_gated(new), "spec.schedulingGates"),
        Kind::Vm => (vm::is_halted(old) && !vm::is_halted(new), "spec.runStrategy"),
        Kind::Sandbox => (old["status"] != new["status"], "status"),
    };
    if opened {
        let message =
            "only the keeper opens the gate, once there is room; `kubectl nodepool quota` shows what is in use";
        found.push(Violation::new(RESERVED, path, message));
    }
}
