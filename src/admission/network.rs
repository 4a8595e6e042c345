//! What the holder of a namespace node may write about its network, so that the node stays apart from others.
//!
//! | Object | Always | By the label's choice |
//! |---|---|---|
//! | NetworkPolicy | One that only lets in pods of the namespace, as ours does already | Any |
//! | Ingress | One with no host, no class and no controller's annotation | Hosts and annotations that match |
//! | Service | Any, but no `ExternalName` where an ingress controller would follow it | |

use serde_json::Value;
use wildmatch::WildMatch;

use super::{Context, Decision, NETWORK, Operation, Review};
use crate::api::NamespaceLabel;
use crate::policy::Violation;
use crate::raw::{Json, Meta};

/// The older way to name an Ingress's class.
const CLASS: &str = "kubernetes.io/ingress.class";
/// Annotations of the tools that apply an object. No ingress controller reads them.
const OF_TOOLS: [&str; 5] = ["helm.sh", "meta.helm.sh", "kubectl.kubernetes.io", "argocd.argoproj.io", "checksum"];
/// Each reason may quote the label's patterns, and an Ingress may have any number of hosts.
const MOST_REASONS: usize = 50;

pub fn check(context: &Context, review: &Review) -> Decision {
    let Some(sandbox) = context.sandbox else { return Decision::default() };
    let offer = sandbox.label.as_deref().and_then(|label| context.policy.offer(label));
    let strictest = NamespaceLabel::default();
    let label = offer.and_then(|offer| offer.label.namespace.as_ref()).unwrap_or(&strictest);
    let violations = match review.resource.resource.as_str() {
        "networkpolicies" => Vec::from_iter(policy(label, review)),
        "ingresses" => hosts(label, review).chain(annotations(label, review)).take(MOST_REASONS).collect(),
        _ => Vec::from_iter(service(label, &review.object)),
    };
    Decision { violations, ..Decision::default() }
}

/// Policies add up, so one that allows more undoes ours. One that the platform put there may be what limits egress.
fn policy(label: &NamespaceLabel, review: &Review) -> Option<Violation> {
    const WAY_OUT: &str = "use a label with namespace.anyNetworkPolicy";
    if label.any_network_policy {
        return None;
    }
    if review.operation != Operation::Create && beyond_the_namespace(&review.old_object).is_some() {
        let name = review.old_object.name();
        let message =
            format!("the NetworkPolicy {name:?} is about more than this node's own pods; leave it, or {WAY_OUT}");
        return Some(Violation::new(NETWORK, "spec", message));
    }
    let (path, fault) = beyond_the_namespace(&review.object)?;
    Some(Violation::new(NETWORK, path, format!("{fault}, or {WAY_OUT}")))
}

fn beyond_the_namespace(policy: &Value) -> Option<(String, &'static str)> {
    let spec = &policy["spec"];
    if spec["policyTypes"].items().iter().any(|it| it == "Egress") {
        return Some(("spec.egress".into(), "could undo the cluster's own limits on egress; remove it"));
    }
    let is_own = |peer: &Value| peer.entries().all(|(key, value)| key == "podSelector" || value.is_null());
    let is_open = |rule: &Value| rule["from"].is_blank() || !rule["from"].items().iter().all(is_own);
    let index = spec["ingress"].items().iter().position(is_open)?;
    Some((format!("spec.ingress[{index}].from"), "could let other nodes in; name only a podSelector there"))
}

/// Where an Ingress names each host. A rule with none, and a default backend, are for every host.
fn named_hosts(spec: &Value) -> impl Iterator<Item = (String, &str)> {
    let rules = spec["rules"].items().iter().enumerate();
    let certified = spec["tls"].items().iter().enumerate().flat_map(|(index, tls)| {
        tls["hosts"].items().iter().map(move |host| (format!("spec.tls[{index}].hosts"), host.text()))
    });
    let fallback = (!spec["defaultBackend"].is_null()).then(|| ("spec.defaultBackend".to_owned(), ""));
    rules
        .map(|(index, rule)| (format!("spec.rules[{index}].host"), rule["host"].text()))
        .chain(certified)
        .chain(fallback)
}

fn hosts<'a>(label: &NamespaceLabel, review: &'a Review) -> impl Iterator<Item = Violation> + use<'a> {
    let (new, old) = (&review.object, &review.old_object);
    let allowed: Vec<_> =
        label.ingress_hosts.iter().map(|host| host.replace(NamespaceLabel::PLACEHOLDER, &review.namespace)).collect();
    let patterns: Vec<_> = allowed.iter().map(|pattern| WildMatch::new(pattern)).collect();
    let way_out = match allowed.as_slice() {
        [] => "use a label with namespace.ingressHosts".to_owned(),
        allowed => format!("use a host that matches {}", allowed.join(", ")),
    };
    let has_class = !new["spec"]["ingressClassName"].is_blank() || new.annotation(CLASS).is_some();
    let is_changed = new["spec"] != old["spec"] || new.annotation(CLASS) != old.annotation(CLASS);
    named_hosts(if is_changed { &new["spec"] } else { &Value::Null }).filter_map(move |(path, host)| {
        let fault = match host {
            _ if patterns.iter().any(|pattern| pattern.matches(host)) => return None,
            "" if !has_class => return None,
            "" => "would take the requests for every host of its class".to_owned(),
            host => format!("the host {host:?} may be another's"),
        };
        Some(Violation::new(NETWORK, path, format!("{fault}; {way_out}")))
    })
}

/// With annotations, most controllers can be told to serve other hosts or to call any address.
fn annotations<'a>(label: &NamespaceLabel, review: &'a Review) -> impl Iterator<Item = Violation> + use<'a> {
    let patterns: Vec<_> = label.ingress_annotations.iter().map(|pattern| WildMatch::new(pattern)).collect();
    let is_allowed = move |key: &str| {
        key == CLASS
            || key.split_once('/').is_none_or(|(domain, _)| OF_TOOLS.contains(&domain))
            || patterns.iter().any(|pattern| pattern.matches(key))
    };
    let written = review.object["metadata"]["annotations"].entries();
    let changed = written.filter(|(key, value)| review.old_object.annotation(key) != value.as_str());
    changed.filter(move |(key, _)| !is_allowed(key)).map(|(key, _)| {
        let message = "may instruct a controller that others share; remove it, or use a label that has it in \
                       namespace.ingressAnnotations";
        Violation::new(NETWORK, format!("metadata.annotations[{key}]"), message)
    })
}

/// The NetworkPolicy of every node lets an ingress controller in.
fn service(label: &NamespaceLabel, service: &Value) -> Option<Violation> {
    (service["spec"]["type"] == "ExternalName" && !label.ingress_hosts.is_empty()).then(|| {
        let message = "an Ingress could reach another node through an ExternalName; use that name directly, or a label \
                       without namespace.ingressHosts";
        Violation::new(NETWORK, "spec.type", message)
    })
}
