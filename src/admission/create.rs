//! Decides on a new pod, VM or sandbox.

use serde_json::Value;

use super::{
    Context, Decision, LABEL, QUOTA, RESERVED, Review, ask, kubevirt, queue, size,
    stamps::{ASKED_ANNOTATIONS, ASKED_LABELS, Stamps},
};
use crate::api::{Kind, WhenFull};
use crate::kind::{pod, vm};
use crate::node::{Node, Tenure};
use crate::policy::{Offer, Usage, Violation, Workload, rules, usage};
use crate::raw::{Json, keys};
use crate::state::{Claim, Index};
use crate::values::{Amounts, NODES, Quantity, is_device, names};

const GRANT_PRIVILEGE: &str = "If you did not set that, an earlier admission step did, and an admin must exempt the \
    pool's namespace from it. On OpenShift: `oc adm policy add-scc-to-user privileged -z default -n NAMESPACE`, and give \
    the label the annotation openshift.io/required-scc: privileged.";

pub fn check(index: &Index, context: &Context, kind: Kind, review: &Review) -> Decision {
    let object = &review.object;
    if kind == Kind::Pod && context.by_kubevirt() {
        return Decision::default();
    }
    let mut decision = context.decision(context.is_lenient(kind, object));
    if let Some(sandbox) = context.sandbox.filter(|_| kind != Kind::Pod) {
        let message = format!(
            "this is the namespace of the node {:?}, which holds pods only; request a node of its own",
            sandbox.id
        );
        return Decision::deny(Violation::new(LABEL, "kind", message));
    }
    let (offer, tenure) = (context.offer(kind, object), context.tenure(kind, object));
    let found = &mut decision.violations;
    found.extend(label_problem(context, kind, object));
    check_metadata(context, kind, object, offer, found);
    found.extend(kubevirt::strategy_problem(object).filter(|_| kind == Kind::Vm));
    if tenure != Tenure::Plain {
        ask::check_new(context, kind, object, offer, found);
    }
    found.extend(policy_violations(context, kind, object, offer, tenure));

    let node = Node::read(kind, object);
    if let Some(problem) = offer.and_then(|offer| lost_privilege(offer, object)) {
        if tenure == Tenure::Warm || node.ticket.is_some() {
            found.push(Violation::new(LABEL, "", format!("{problem}. {GRANT_PRIVILEGE}")));
        } else if !decision.lenient {
            decision.warnings.push(problem);
        }
    }
    decision.warnings.extend(node.holder().and_then(session_warning));
    if let Some(sandbox) = context.sandbox {
        check_envelope(sandbox, &node, found);
    } else {
        found.extend(uncounted_devices(context, &node, object, offer));
        found.extend(size::too_many_resources(&node.charge));
        found.extend(queue::too_large(context.pool, &node));
        if let Some(full) = queue::full(index, context.pool, &review.namespace, &node) {
            found.push(full);
            decision.passing += 1;
        }
        check_room(context, node, review, &mut decision);
    }
    decision
}

/// Why the pod of a privileged label is not privileged, if it is not.
fn lost_privilege(offer: &Offer, pod: &Value) -> Option<String> {
    let main = &pod["spec"]["containers"][pod::main_container(pod)?];
    let [wanted, got] = [&offer.pod_template["containers"][0], main].map(|it| &it["securityContext"]["privileged"]);
    let field = if *got == false { "privileged" } else { "allowPrivilegeEscalation" };
    (*wanted == true && *got != true)
        .then(|| format!("container {} sets {field} to false, so it was not made privileged", main["name"]))
}

/// AWS's tools name each session of a role after the time, unless they are told a name.
fn session_warning(holder: &str) -> Option<String> {
    let digits = holder.chars().rev().take_while(char::is_ascii_digit).count();
    (holder.contains("assumed-role/") && digits >= 10).then(|| {
        "your user name ends in a session's number, so your next session will not hold this node; set \
         role_session_name in your AWS profile, or AWS_ROLE_SESSION_NAME, to a name that stays the same"
            .into()
    })
}

/// A claim's devices are in an object that admission cannot read, so under a limit on devices only the label's pass.
fn uncounted_devices(context: &Context, node: &Node, object: &Value, offer: Option<&Offer>) -> Option<Violation> {
    fn claims(workload: &Value) -> &[Value] {
        let spec = &workload["spec"];
        spec.get("resourceClaims").unwrap_or(&spec["template"]["spec"]["resourceClaims"]).items()
    }
    let granted = offer.and_then(|offer| offer.samples.first()).map_or(&[][..], claims);
    let claim = claims(object).iter().find(|claim| !granted.contains(claim))?;
    let pool = context.pool;
    let limits = usage::limits(context.catalog, pool, node.user.as_ref());
    let mut limited = limits.iter().flat_map(|limit| limit.amounts.keys()).chain(pool.spec.max_node.keys());
    let device = limited.find(|resource| resource.contains('/'))?;
    let message = format!(
        "{device} is limited here, and the devices of the claim {} cannot be counted; ask for them under `resources`, \
         or use a label that has this claim",
        claim["name"]
    );
    Some(Violation::new(QUOTA, "spec.resourceClaims", message))
}

/// What the rules find, less what the label grants.
pub fn policy_violations(
    context: &Context,
    kind: Kind,
    object: &Value,
    offer: Option<&Offer>,
    tenure: Tenure,
) -> Vec<Violation> {
    let size = match kind {
        Kind::Pod => Ok(Amounts::default()),
        Kind::Vm => context.instancetype(object),
        Kind::Sandbox => offer.map_or(Ok(Amounts::default()), |offer| offer.charge(context.catalog)),
    };
    let mut found =
        Vec::from_iter(size.as_ref().err().map(|message| Violation::new(QUOTA, "spec.instancetype", message)));
    if kind != Kind::Sandbox {
        let workload = Workload {
            leased: tenure != Tenure::Plain,
            sandboxed: context.sandbox.is_some(),
            instancetype: size.as_ref().ok(),
            kubernetes_minor: context.catalog.kubernetes_minor,
            sender: Some(context.sender()),
            envelope: context.envelope(),
            ..Workload::new(kind, object, context.pool)
        };
        found.extend(rules::check(&workload, offer.map(|offer| &offer.grants)));
    }
    found
}

pub fn label_problem(context: &Context, kind: Kind, object: &Value) -> Option<Violation> {
    let pool = context.pool.name();
    let message = match (object.label(keys::LABEL), context.sandbox) {
        (None, _) if kind == Kind::Sandbox => "is required; `kubectl nodepool labels` lists them".to_owned(),
        (None, _) => return None,
        (Some(_), Some(_)) => "labels cannot be used inside a node's own namespace; remove it".to_owned(),
        (Some(_), None) if context.offer(kind, object).is_some() => return None,
        (Some(name), None) => match context.policy.offer(name) {
            None => {
                let offered = context.policy.offers().map(|offer| offer.label.name.as_str());
                let way_out = names::way_out(name, offered, "`kubectl nodepool labels` lists them");
                format!("pool {pool:?} has no label {name:?}; {way_out}")
            }
            Some(offer) if offer.label.node_type().kind() != kind => {
                format!("the label {name:?} is not for a {}; use `kubectl nodepool request {name}`", kind.name())
            }
            Some(offer) => {
                let users = if offer.label.users.is_empty() { &context.pool.spec.users } else { &offer.label.users };
                let users: Vec<_> = users.iter().take(10).map(ToString::to_string).collect();
                let which = if offer.is_privileged() { "privileged label" } else { "label" };
                format!(
                    "{:?} may not use the {which} {name:?} of pool {pool:?}, which is for {}; ask the pool's admin to add you",
                    context.user.username,
                    users.join(", ")
                )
            }
        },
    };
    Some(Violation::new(LABEL, format!("metadata.labels[{}]", keys::LABEL), message))
}

/// Every stamp is as `mutate` would write it now, the gate is closed, and nothing else of ours is there.
fn check_metadata(context: &Context, kind: Kind, object: &Value, offer: Option<&Offer>, found: &mut Vec<Violation>) {
    let stamps = Stamps::new(context, kind, object, offer);
    found.extend(stamps.refusal);
    let mut reserved = |path: String, message: &str| found.push(Violation::new(RESERVED, path, message));
    let tenure = context.tenure(kind, object);
    // Whether `mutate` was right to add these cannot be told afterwards; that they are harmless can.
    let harmless = |key: &str, value: &Value| match key {
        keys::FINGERPRINT => offer.is_some_and(|offer| *value == offer.fingerprint),
        keys::RUN_STRATEGY => kind == Kind::Vm,
        _ => false,
    };
    for (map, expected, asked) in
        [("labels", &stamps.labels, &ASKED_LABELS[..]), ("annotations", &stamps.annotations, &ASKED_ANNOTATIONS)]
    {
        let present = &object["metadata"][map];
        for (key, value) in expected {
            let named_later = *key == keys::NODE_ID && tenure == Tenure::Plain && present[key].is_null();
            if present[key].as_str() != value.as_deref() && !named_later {
                reserved(
                    format!("metadata.{map}[{key}]"),
                    "was changed after nodepool set it, by another webhook or an edit of the pool; try again",
                );
            }
        }
        for (key, value) in present.entries().filter(|(key, _)| key.starts_with(keys::PREFIX)) {
            let stamped = expected.iter().any(|(known, _)| *known == key);
            if !(stamped || asked.contains(&key) || (map == "annotations" && harmless(key, value))) {
                reserved(format!("metadata.{map}[{key}]"), "is reserved for nodepool; remove it");
            }
        }
    }
    for (index, gate) in object["spec"]["schedulingGates"].items().iter().enumerate() {
        let ours_to_open = gate["name"] == keys::GATE && context.sandbox.is_none();
        if gate["name"].text().starts_with(keys::PREFIX) && !ours_to_open {
            reserved(format!("spec.schedulingGates[{index}]"), "is reserved for nodepool; remove it");
        }
    }
    for (key, value) in
        object["spec"]["template"]["metadata"]["labels"].entries().filter(|(key, _)| key.starts_with(keys::PREFIX))
    {
        if !(key == keys::NODE && tenure != Tenure::Plain && *value == object["metadata"]["name"]) {
            reserved(
                format!("spec.template.metadata.labels[{key}]"),
                "is reserved for nodepool; a label goes on the VM itself",
            );
        }
    }
    let behaviour = kind.behaviour();
    if context.gates(kind, object) && !behaviour.is_gate_closed(object) && !context.may_skip_gate(kind, object) {
        reserved(behaviour.gate_field().into(), "only the keeper opens the gate; leave this as nodepool sets it");
    }
}

/// The sandbox's ResourceQuota bounds what it was charged for. It cannot name every device that it was not.
fn check_envelope(sandbox: &Node, pod: &Node, found: &mut Vec<Violation>) {
    for (resource, _) in pod.charge.positive() {
        if is_device(resource) && !sandbox.charge.contains_key(resource) {
            let message = format!("the node {:?} was given no {resource}; request a label that has it", sandbox.id);
            found.push(Violation::new(QUOTA, "spec", message));
        }
    }
}

fn check_room(context: &Context, node: Node, review: &Review, decision: &mut Decision) {
    let pool = context.pool;
    let stays_halted = node.kind() == Kind::Vm && !node.gated && vm::is_at_rest(&review.object);
    if stays_halted || node.tenure == Tenure::Warm {
        return;
    }
    let limits = usage::limits(context.catalog, pool, node.user.as_ref());
    let mut whole = node.charge.clone();
    whole.set(NODES, Quantity::whole(node.ticket.as_ref().map_or(1, |ticket| ticket.size.into())));
    decision.never = Usage::default().shortfalls(&limits, &whole);

    // A request that must not wait is failed by the keeper, which sees it whole.
    let waits = node.ticket.is_some() || pool.spec.when_full == WhenFull::Queue;
    // What can never fit is claimed too, and in vain, so that its denial can say how much is in use.
    if !decision.never.is_empty() || (!waits && limits.iter().any(|limit| !limit.amounts.is_empty())) {
        decision.claim = Some(Claim {
            kind: node.kind(),
            namespace: review.namespace.clone(),
            name: node.id,
            user: node.user,
            charge: whole,
        });
    }
}
