//! Compares admission of an imported label with the pods, charges and grants recorded from Nodepool 11.0.0.
//! In `fixtures/recorded`, each config has beside it what Nodepool made of it, with a recorder for a Kubernetes client.
//! Every difference that is allowed here is listed in `docs/importing.md`.

use nodepool::{
    Amounts, Quantity,
    api::{Pool, User},
    ask::Ask,
    catalog::Catalog,
    import::{Import, Options},
    index::Index,
    json::{Json, to_value},
    keys,
    kinds::{NodeType, sandbox::furniture},
    node::Node,
    preview::{self, Caller},
    usage::{self, Usage},
};
use serde_json::{Value, json};

use super::outside::{import_files, yaml_in};

/// Kubernetes refused Nodepool's pod, for asking for a part of a device.
const LEFT_OUT: [&str; 3] = ["gpu-half", "gpu-eighth", "by-gpu"];
/// Charged for what the pod really requests, or for the pool's default extra resources.
const CHARGED_MORE: [&str; 12] = [
    "too-many-licences",
    "by-default-extras",
    "with-database",
    "shared-sidecar",
    "by-spec",
    "limits-only",
    "by-limit-only",
    "pool-extras",
    "own-extras",
    "extras-override-cores",
    "shared-gpu",
    "shared-pool-extras",
];
/// Grants that differ through those charges, or through a provider's `max-servers`.
const FEWER_GRANTS: [(&str, u64); 4] =
    [("by-spec", 1), ("by-limit-only", 1), ("by-default-extras", 2), ("provider-servers", 2)];

fn catalog(import: &Import) -> Catalog {
    Catalog::new(import.all_pools().cloned().collect(), import.quotas.clone())
}

fn member_of(tenant: &str) -> User {
    User { username: "zuul-scheduler".into(), groups: vec![tenant.into()] }
}

/// How many nodes of a label fit, over all pools.
pub fn grants(import: &Import, label: &str, tenant: &str) -> u64 {
    let (catalog, mut used, mut count) = (catalog(import), Usage::default(), 0);
    for policy in catalog.pools() {
        let Some(charge) = policy.offer(label).map(|offer| offer.charge(&catalog).unwrap()) else { continue };
        let limits = usage::limits(&catalog, &policy.pool, Some(&member_of(tenant)));
        while count < 100 && used.shortfalls(&limits, &charge).is_empty() {
            used.add(&limits, &charge);
            count += 1;
        }
    }
    count
}

fn cases() -> impl Iterator<Item = (Import, Value)> {
    yaml_in("tests/offline/import/fixtures/recorded").into_iter().map(|(_, path)| {
        let expected = serde_json::from_slice(&std::fs::read(path.with_extension("json")).unwrap()).unwrap();
        let tenants = [("acme".into(), vec![nodepool::api::Subject::group("acme")])].into();
        (import_files(&[path], &Options { tenants, ..Options::default() }), expected)
    })
}

fn recorded_pool<'a>(import: &'a Import, node: &Value) -> &'a Pool {
    let is_it = |pool: &&Pool| node["provider"] == pool.provider() && node["pool"] == json!(pool.spec.pool_name);
    import.all_pools().find(is_it).unwrap()
}

/// The pod that the recorded request gets.
fn our_pod(index: &Index, pool: &Pool, name: &str, request: &Value) -> Value {
    let tags = [("event_id".into(), request["event_id"].text().into())].into();
    let ask = Ask { request_id: request["id"].text().into(), size: 1, tags, ..Ask::default() };
    let label = pool.label(name).unwrap();
    let object = ask.object(label, pool.namespace(), request["node_id"].text());
    let outcome = preview::submit(index, pool, &Caller { user: member_of("acme"), member: true }, &object).unwrap();
    assert!(outcome.denials.is_empty(), "{name}: {:?}", outcome.denials);
    if label.node_type() == NodeType::Pod {
        return outcome.object;
    }
    let offer = index.catalog().pool(pool.name()).unwrap().offer(name).unwrap();
    furniture::member_pod(index.catalog(), pool, offer, &Node::read(label.node_type().kind(), &outcome.object))
}

/// A pod without empty fields or our bookkeeping, and with quantities and requests as the API server would store them.
fn comparable(pod: &Value) -> Value {
    let mut spec = pod["spec"].clone();
    for container in spec["containers"].as_array_mut().unwrap() {
        let limits = Amounts::from_json(&container["resources"]["limits"]);
        let requests = Amounts::from_json(&container["resources"]["requests"]).or(&limits);
        container["resources"] = json!({"requests": to_value(&requests), "limits": to_value(&limits)});
        container.as_object_mut().unwrap().retain(|_, value| !value.is_blank());
    }
    spec.as_object_mut().unwrap().retain(|key, value| !value.is_blank() && key != "schedulingGates");
    let foreign = |map: &Value| -> Value {
        let ours = |key: &str| {
            key.starts_with(keys::PREFIX)
                || ["kubectl.kubernetes.io/default-container", nodepool::kinds::pod::DO_NOT_DISRUPT, keys::BARE]
                    .contains(&key)
        };
        map.entries().filter(|(key, _)| !ours(key)).map(|(key, value)| (key, value.clone())).collect()
    };
    json!({"labels": foreign(&pod["metadata"]["labels"]), "annotations": foreign(&pod["metadata"]["annotations"]), "spec": spec})
}

fn with_listed_differences(name: &str, mut pod: Value, request: &Value) -> Value {
    for (field, value) in [("restartPolicy", json!("Never")), ("terminationGracePeriodSeconds", json!(1))] {
        pod["spec"].as_object_mut().unwrap().entry(field).or_insert(value);
    }
    let container = &mut pod["spec"]["containers"][0];
    if container["args"] == json!(["while true; do sleep 30; done;"]) {
        container["args"] = json!(["trap 'exit 0' TERM INT; while :; do sleep 3600 & wait $!; done"]);
    }
    match name {
        "request-above-cap" => container["resources"]["limits"]["cpu"] = 8.into(),
        "list-valued" => pod["metadata"]["labels"]["wanted"] = name.into(),
        // The event's ID is one of the request's tags, and the tags are its requestor data.
        "format-syntax" => {
            pod["metadata"]["labels"]["unset"] = format!("event_id-{}", request["event_id"].text()).into();
        }
        _ => {}
    }
    pod
}

#[test]
fn every_recorded_label_gives_the_same_pod() {
    for (mut import, expected) in cases() {
        // Pods were recorded even for labels that never fit.
        import.pools.values_mut().flatten().for_each(|pool| pool.spec.limits.0.clear());
        import.quotas.iter_mut().for_each(|quota| quota.spec.limits.0.clear());
        let index = Index::new(catalog(&import));
        for (name, node) in expected["labels"].entries() {
            if LEFT_OUT.contains(&name) {
                super::assert_finds(
                    &import,
                    "n.yaml:",
                    &format!("label {name:?} is left out: gpu must be a whole number"),
                );
            } else if node["pod"].is_null() {
                assert_eq!(recorded_pool(&import, node).label(name).unwrap().node_type(), NodeType::Namespace);
            } else {
                let ours = our_pod(&index, recorded_pool(&import, node), name, &expected["request"]);
                assert_eq!(
                    comparable(&ours),
                    comparable(&with_listed_differences(name, node["pod"].clone(), &expected["request"])),
                    "{name}"
                );
            }
        }
    }
}

#[test]
fn every_recorded_label_is_charged_the_same() {
    for (import, expected) in cases() {
        let catalog = catalog(&import);
        for (name, node) in expected["labels"].entries().filter(|(name, _)| !LEFT_OUT.contains(name)) {
            let amount = |(resource, amount)| {
                let (resource, unit) = match resource {
                    "cores" => ("cpu", ""),
                    "ram" => ("memory", "Mi"),
                    "instances" => ("nodes", ""),
                    "ephemeral-storage" => (resource, "M"),
                    _ => (resource, ""),
                };
                (resource, format!("{amount}{unit}").parse::<Quantity>().unwrap())
            };
            let theirs: Amounts =
                node["charged"].entries().map(amount).filter(|(_, amount)| amount.is_positive()).collect();
            let offer = catalog.pool(recorded_pool(&import, node).name()).unwrap().offer(name).unwrap();
            let ours: Amounts = offer.charge(&catalog).unwrap().positive().collect();
            if CHARGED_MORE.contains(&name) {
                assert!(
                    ours != theirs && theirs.iter().all(|(name, amount)| ours.of(name) >= *amount),
                    "{name}: {ours}"
                );
            } else {
                assert_eq!(ours, theirs, "{name}");
            }
        }
    }
}

#[test]
fn every_recorded_label_is_granted_as_often() {
    for (import, expected) in cases() {
        for (name, count) in expected["grants"].entries().filter(|(name, _)| !LEFT_OUT.contains(name)) {
            let fixed = FEWER_GRANTS.iter().find(|(label, _)| *label == name).map(|(_, count)| *count);
            assert_eq!(grants(&import, name, "acme"), fixed.or(count.as_u64()).unwrap(), "{name}");
        }
    }
}
