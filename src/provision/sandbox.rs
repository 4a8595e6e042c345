//! What the keeper puts into a sandbox's namespace.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::api::{Label, NodeType, Pool, SecretName};
use crate::kind::{
    pod,
    sandbox::cluster::{API_PORT, PROGRESS_PORT},
    vm::template::SSH_PORT,
};
use crate::node::Node;
use crate::policy::{Catalog, Offer, labels_of};
#[doc(hidden)]
pub use crate::raw::keys::POD_SECURITY_LABEL;
use crate::raw::{Json, keys, to_value};
use crate::values::{Amounts, Quantity};

/// The name of the namespace's ResourceQuota, LimitRange and NetworkPolicy.
pub const NAME: &str = "nodepool-sandbox-envelope";
/// A container that states no request gets this share of the envelope, so that several fit.
const DEFAULT_SHARE: u32 = 10;

/// The labels of the namespace and of its members.
pub fn labels(catalog: &Catalog, pool: &Pool, label: &Label, node: &Node) -> BTreeMap<String, String> {
    let mut labels = labels_of(catalog, pool, label, node);
    labels.extend([(keys::POOL.into(), pool.name().into()), (keys::SANDBOX.into(), node.uid.clone())]);
    labels
}

/// It is born with the label that turns the webhook on, which then checks Pod Security in the built-in check's place.
pub fn namespace(catalog: &Catalog, pool: &Pool, label: &Label, node: &Node) -> Value {
    let mut labels = labels(catalog, pool, label, node);
    labels.insert(POD_SECURITY_LABEL.into(), "privileged".into());
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": node.work_namespace(), "labels": labels, "annotations": {keys::OWNER: format!("{}/{}", node.namespace, node.id)}}})
}

/// The pod of a label with `ownNamespace`.
pub fn member_pod(catalog: &Catalog, pool: &Pool, offer: &Offer, node: &Node) -> Value {
    let mut pod = pod::render(pool, &offer.label, &offer.pod_template, &node.id);
    pod["metadata"]["namespace"] = node.work_namespace().into();
    pod["metadata"]["labels"] = to_value(&labels(catalog, pool, &offer.label, node));
    json_patch::merge(&mut pod["metadata"]["annotations"], &pod::autoscaler_annotations(&offer.label, node.tenure));
    pod
}

/// The Secrets of the pool's namespace that the sandbox needs copies of.
pub fn pull_secrets(offer: &Offer) -> Vec<String> {
    let label = &offer.label;
    let for_namespace = label
        .namespace
        .iter()
        .flat_map(|namespace| &namespace.image_pull_secrets)
        .map(|SecretName { name }| name.clone());
    let for_pod = offer.pod_template["imagePullSecrets"].items().iter().map(|secret| secret["name"].text().to_owned());
    let for_vms = label
        .cluster
        .iter()
        .flat_map(|cluster| [cluster.control_plane.image_pull_secret.clone(), cluster.worker().image_pull_secret])
        .flatten();
    let mut names: Vec<_> = for_namespace.chain(for_pod).chain(for_vms).collect();
    names.dedup();
    names
}

/// The account that pods get. Kubernetes would make it too, but not before `request` could return.
pub fn default_account(offer: &Offer) -> Value {
    let secrets: Vec<_> = pull_secrets(offer).into_iter().map(|name| json!({"name": name})).collect();
    json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}, "imagePullSecrets": secrets})
}

/// Keeps what runs inside within what was charged. A cluster gets none: nobody but the keeper creates anything there,
/// and a quota on requests would count KubeVirt's overhead against the guests.
pub fn envelope(pool: &Pool, offer: &Offer) -> Vec<Value> {
    let (requests, limits, bounds) = match (&offer.label.namespace, offer.samples.first()) {
        (Some(namespace), _) => (offer.envelope.requests.clone(), offer.envelope.limits.clone(), namespace.bounds()),
        (None, Some(pod)) if offer.label.pod.is_some() => {
            let requests = pod::requests(&pod["spec"]);
            let mut limits = pod::limits(&pod["spec"]);
            limits.raise_to(&requests);
            (requests, limits, [("pods", Quantity::whole(1))].into_iter().collect())
        }
        _ => return Vec::new(),
    };
    let requested = requests.iter().map(|(resource, amount)| (format!("requests.{resource}"), amount));
    let bounded = bounds.iter().map(|(resource, amount)| (resource.clone(), amount));
    let hard: Value = requested.chain(bounded).map(|(resource, amount)| (resource, amount.to_string())).collect();

    // A device cannot be shared out, and a default for one would give it to every container.
    let divisible = |amounts: &Amounts| -> Amounts {
        amounts.positive().filter(|(resource, _)| ["cpu", "memory", "ephemeral-storage"].contains(resource)).collect()
    };
    let default_request: Amounts = divisible(&requests)
        .iter()
        .map(|(resource, whole)| {
            let share = whole.share(DEFAULT_SHARE);
            (resource.as_str(), pool.spec.defaults.requests.get(resource).map_or(share, |default| share.min(*default)))
        })
        .collect();
    let range = json!({"type": "Container", "max": divisible(&limits), "default": divisible(&limits), "defaultRequest": default_request});
    vec![
        json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": NAME}, "spec": {"hard": hard}}),
        json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": NAME}, "spec": {"limits": [range]}}),
    ]
}

/// Other nodes cannot connect. To a cluster nobody can, but for its API and SSH, and the keeper in `home` for progress.
pub fn network_policy(node_type: NodeType, home: &str) -> Value {
    let port = |number: u16| json!({"protocol": "TCP", "port": number});
    let mut ingress = vec![json!({"from": [{"podSelector": {}}]})];
    if node_type == NodeType::Cluster {
        let keeper = json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": home}}});
        ingress.push(json!({"ports": [port(SSH_PORT), port(API_PORT)]}));
        ingress.push(json!({"from": [keeper], "ports": [port(PROGRESS_PORT)]}));
    } else {
        let not_a_pool = json!({"matchExpressions": [{"key": keys::POOL, "operator": "DoesNotExist"}]});
        ingress.push(json!({"from": [{"namespaceSelector": not_a_pool}]}));
    }
    json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": {"name": NAME},
        "spec": {"podSelector": {}, "policyTypes": ["Ingress"], "ingress": ingress},
    })
}

/// Lets a keeper on the host's network, which no namespace selector matches, ask a cluster's members for progress.
pub fn host_keeper_policy(ranges: &[String]) -> Value {
    let mut rule = json!({"ports": [{"protocol": "TCP", "port": PROGRESS_PORT}]});
    // Some network plugins match no machine of the cluster by a range, however wide, so any address is no `from` at all.
    if !ranges.iter().any(|range| range.ends_with("/0")) {
        rule["from"] = ranges.iter().map(|range| json!({"ipBlock": {"cidr": range}})).collect();
    }
    let spec = json!({"podSelector": {}, "policyTypes": ["Ingress"], "ingress": [rule]});
    json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "nodepool-sandbox-keeper"}, "spec": spec})
}

/// Whether the label, as it is now, makes the kind of node that was admitted, and no larger than it was charged for.
pub fn still_fits(catalog: &Catalog, offer: &Offer, node: &Node) -> bool {
    let Some(sandbox) = &node.sandbox else { return false };
    let within =
        |now: &Amounts, charged: &Amounts| now.positive().all(|(resource, amount)| amount <= charged.of(resource));
    let mut base = node.charge.clone();
    base.subtract(&sandbox.worker_charge.times(sandbox.status.workers.unwrap_or(0)));
    offer.label.node_type() == node.r#type
        && offer.base_charge(catalog).is_ok_and(|now| within(&now, &base))
        && offer.worker_charge(catalog).is_ok_and(|now| within(&now, &sandbox.worker_charge))
}
