//! What makes a Pool or a PoolQuota invalid, beyond its schema.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use k8s_openapi::api::core::v1::PodSpec;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{Offer, selection, validate_access, validate_sharing, validate_vm};
use crate::api::{Label, NamespaceLabel, PodLabel, Pool, PoolQuota, Resources, Subject};
use crate::kind::pod::CONTAINER_LISTS;
use crate::policy::{rules, schedule::Period, template};
use crate::raw::{Json, keys, to_value};
use crate::values::{Amounts, NODES, Problem, Quantity, names};

/// Namespaces that the cluster cannot do without, and that a webhook which fails closed must never cover.
const SYSTEM_NAMESPACES: [&str; 3] = ["kube-system", "kube-public", "kube-node-lease"];

/// What is wrong with a Pool or a PoolQuota, and what is likely a slip.
#[derive(Debug, Default)]
pub struct Findings {
    pub errors: Vec<Problem>,
    pub warnings: Vec<Problem>,
}

impl Findings {
    /// Holds a value to a type of Kubernetes. A value of the wrong type is an error, and an unknown field a warning.
    pub(crate) fn of_type<T: Serialize + DeserializeOwned>(value: &Value) -> Self {
        let unknown = |path| Problem::new(path, "Kubernetes 1.34 has no such field; check its spelling");
        match typed::<T>(value) {
            Ok(typed) => Self {
                warnings: lost_fields(value, &to_value(&typed), "").into_iter().map(unknown).collect(),
                ..Self::default()
            },
            Err(problem) => Self { errors: vec![problem], ..Self::default() },
        }
    }

    pub(super) fn require(&mut self, holds: bool, path: impl Into<String>, message: impl Into<String>) {
        if !holds {
            self.errors.push(Problem::new(path, message));
        }
    }

    /// Runs a check whose paths start at the field `parent`.
    pub(super) fn within(&mut self, parent: &str, check: impl FnOnce(&mut Self)) {
        let (errors, warnings) = (self.errors.len(), self.warnings.len());
        check(self);
        for Problem { path, .. } in self.errors[errors..].iter_mut().chain(&mut self.warnings[warnings..]) {
            *path = if path.is_empty() { parent.to_owned() } else { format!("{parent}.{path}") };
        }
    }

    pub(super) fn label_value(&mut self, value: &str, path: impl Into<String>) {
        let message = format!(
            "{value:?} is not a label value: at most 63 letters, digits, '-', '_' or '.', with a letter or digit at each end"
        );
        self.require(names::is_label_value(value), path, message);
    }

    pub(super) fn subjects(&mut self, subjects: &[Subject], path: &str) {
        for (index, subject) in subjects.iter().enumerate() {
            self.within(&format!("{path}[{index}]"), |found| found.errors.extend(subject.problem()));
        }
    }

    fn amounts(&mut self, amounts: &Amounts, path: &str) {
        for (resource, amount) in amounts.iter() {
            let path = format!("{path}.{resource}");
            self.require(names::is_qualified(resource), &path, "is not a resource name, such as cpu or nvidia.com/gpu");
            self.require(*amount >= Quantity::ZERO, &path, "must not be negative");
        }
    }

    /// Any name may be limited, since labels can charge for names of their own, so a slip only gets a warning.
    fn limits(&mut self, limits: &Amounts, labels: &[Label], path: &str) {
        self.amounts(limits, path);
        let extras = labels.iter().flat_map(|label| label.extra_resources.keys()).map(String::as_str);
        let [balancers, ports, storage] = NamespaceLabel::CHARGED.map(|(name, _)| name);
        let built_in = [NODES, "cpu", "memory", "ephemeral-storage", balancers, ports, storage];
        let known: BTreeSet<_> = built_in.into_iter().chain(extras).collect();
        for resource in limits.keys().filter(|name| !known.contains(name.as_str()) && !name.contains('/')) {
            // A slip seldom changes the first letter, and `gpu` is no slip for `cpu`.
            let initial = |name: &str| name.chars().next().map(|c| c.to_ascii_lowercase());
            let alike = known.iter().copied().filter(|name| initial(name) == initial(resource));
            let meant = match resource.as_str() {
                "pods" | "node" | "instances" => NODES,
                "cpus" | "cores" | "requests.cpu" | "limits.cpu" => "cpu",
                "ram" | "mem" | "requests.memory" | "limits.memory" => "memory",
                "storage" => storage,
                "loadbalancers" | "loadBalancers" => balancers,
                "nodeports" | "nodePorts" => ports,
                _ => match names::nearest(resource, alike) {
                    Some(near) => near,
                    None => continue,
                },
            };
            let message = format!("limits only labels' extraResources of that name; did you mean {meant:?}?");
            self.warnings.push(Problem::new(format!("{path}.{resource}"), message));
        }
    }

    fn resources(&mut self, resources: &Resources, path: &str) {
        for (side, amounts) in [("requests", &resources.requests), ("limits", &resources.limits)] {
            self.amounts(amounts, &format!("{path}.{side}"));
            for (resource, amount) in amounts.iter() {
                let path = format!("{path}.{side}.{resource}");
                let device = resource.contains('/');
                let native = ["cpu", "memory", "ephemeral-storage"].contains(&resource.as_str())
                    || resource.starts_with("hugepages-");
                let message = "Kubernetes knows cpu, memory, ephemeral-storage, hugepages-SIZE and DOMAIN/NAME; use extraResources for anything else";
                self.require(device || native, &path, message);
                self.require(
                    !device || Quantity::whole(amount.ceil()) == *amount,
                    &path,
                    "Kubernetes hands out devices in whole numbers only",
                );
            }
        }
        for (resource, limit) in resources.limits.positive() {
            let request = resources.requests.of(resource);
            self.require(
                request <= limit,
                format!("{path}.requests.{resource}"),
                format!("{request} is above its limit, {limit}"),
            );
        }
    }

    fn keys(&mut self, map: &BTreeMap<String, String>, path: &str) {
        for key in map.keys() {
            self.require(
                names::is_qualified(key),
                format!("{path}.{key}"),
                "is not a valid key, such as team or example.com/team",
            );
            self.require(
                !key.starts_with(keys::PREFIX),
                format!("{path}.{key}"),
                "keys under nodepool.dev/ are reserved",
            );
        }
    }
}

/// Checks a PoolQuota.
pub fn validate_quota(quota: &PoolQuota) -> Findings {
    let mut found = Findings::default();
    found.require(!quota.name().is_empty(), "metadata.name", "is required");
    found.subjects(&quota.spec.users, "spec.users");
    found.limits(&quota.spec.limits, &[], "spec.limits");
    found.limits(&quota.spec.guarantee, &[], "spec.guarantee");
    validate_sharing::check_quota(&mut found, quota);
    found
}

/// Checks a Pool and each of its labels.
pub fn validate_pool(pool: &Pool) -> Findings {
    let (mut found, spec) = (Findings::default(), &pool.spec);
    let dns = "must be at most 63 lower-case letters, digits or '-', with a letter or digit at each end";
    found.require(names::is_dns_label(pool.name()), "metadata.name", dns);
    found.require(spec.namespace.as_deref().is_none_or(names::is_dns_label), "spec.namespace", dns);
    found.require(
        !SYSTEM_NAMESPACES.contains(&pool.namespace()),
        "spec.namespace",
        "the cluster depends on this namespace; choose another",
    );
    if let Some(selector) = &spec.namespace_selector {
        found.within("spec.namespaceSelector", |found| selection::check(found, selector));
    }
    for (field, value) in [("provider", &spec.provider), ("poolName", &spec.pool_name)] {
        found.label_value(value.as_deref().unwrap_or_default(), format!("spec.{field}"));
    }
    found.subjects(&spec.users, "spec.users");
    found.subjects(&spec.admins, "spec.admins");
    found.limits(&spec.limits, &spec.labels, "spec.limits");
    found.limits(&spec.max_node, &spec.labels, "spec.maxNode");
    found.resources(&spec.defaults, "spec.defaults");
    validate_access::check_runners(&mut found, spec);
    for (index, key) in spec.required_labels.iter().enumerate() {
        found.require(names::is_qualified(key), format!("spec.requiredLabels[{index}]"), "is not a label key");
    }
    for (field, list) in [
        ("allowedSecrets", &spec.allowed_secrets),
        ("allowedServiceAccounts", &spec.allowed_service_accounts),
        ("allowedPriorityClasses", &spec.allowed_priority_classes),
        ("allowedTolerations", &spec.allowed_tolerations),
    ] {
        for (index, entry) in list.iter().flatten().enumerate() {
            let is_pattern = |c: char| c.is_ascii_alphanumeric() || "-_./=*?".contains(c);
            let message = format!("{entry:?} matches nothing; write one name or pattern, such as ci-*");
            found.require(
                !entry.is_empty() && entry.chars().all(is_pattern),
                format!("spec.{field}[{index}]"),
                message,
            );
        }
    }
    validate_sharing::check_pool(&mut found, pool);
    let lease = &spec.lease;
    found.require(
        lease.default.is_none_or(|ttl| ttl <= lease.max_ttl()),
        "spec.lease.default",
        "is longer than spec.lease.max",
    );
    for (field, span) in
        [("lease.default", lease.default), ("lease.max", lease.max), ("launchTimeout", spec.launch_timeout)]
    {
        found.require(span.is_none_or(|span| span.0 > 0), format!("spec.{field}"), "must be at least 1s");
    }
    found.require(
        spec.max_launching != Some(0),
        "spec.maxLaunching",
        "must be at least 1; to stop the pool, set spec.limits.nodes to 0",
    );
    found.require(
        spec.max_queued != Some(0),
        "spec.maxQueued",
        "must be at least 1, since every workload waits at its gate for a moment",
    );

    let mut seen = HashSet::new();
    for (index, label) in spec.labels.iter().enumerate() {
        let path = format!("spec.labels[{index}]");
        found.require(
            seen.insert(&label.name),
            format!("{path}.name"),
            format!("{:?} is offered twice; rename one", label.name),
        );
        let before = found.errors.len();
        found.within(&path, |found| check_label(found, pool, label));
        if found.errors.len() == before {
            check_workloads(&mut found, pool, label, &path);
        }
    }
    found
}

fn check_label(found: &mut Findings, pool: &Pool, label: &Label) {
    found.require(!label.name.is_empty(), "name", "is required");
    found.label_value(&label.name, "name");
    found.subjects(&label.users, "users");
    found.resources(&label.resources, "resources");
    found.amounts(&label.extra_resources, "extraResources");
    found.require(!label.extra_resources.contains_key(NODES), "extraResources.nodes", "every node counts as one");
    found.require(
        label.max_ready.is_none_or(|most| most >= label.min_ready),
        "maxReady",
        "is below minReady; raise it, or leave it out for a stock of one size",
    );
    for (index, hours) in label.schedule.iter().enumerate() {
        found.within(&format!("schedule[{index}]"), |found| found.errors.extend(Period::new(hours).err()));
    }
    found.require(
        label.max_ready_age.is_none_or(|age| age.0 > 0),
        "maxReadyAge",
        "must be at least 1s; leave it out for never",
    );
    for (field, map) in
        [("labels", &label.labels), ("dynamicLabels", &label.dynamic_labels), ("annotations", &label.annotations)]
    {
        found.keys(map, field);
    }
    for (key, value) in &label.labels {
        found.label_value(value, format!("labels.{key}"));
    }
    for (key, text) in &label.dynamic_labels {
        match template::render(text, &template::Request::default()) {
            Ok(_) | Err(template::Error::NoTag(_)) => {}
            Err(error) => {
                found.warnings.push(Problem::new(format!("dynamicLabels.{key}"), format!("will be skipped: {error}")));
            }
        }
    }
    let kinds = [label.pod.is_some(), label.namespace.is_some(), label.vm.is_some(), label.cluster.is_some()];
    let message = "needs exactly one of pod, namespace, vm and cluster; an empty namespace is written `namespace: {}`";
    found.require(kinds.iter().filter(|set| **set).count() == 1, "", message);

    if let Some(pod) = &label.pod {
        found.within("pod", |found| check_pod(found, pod));
    }
    if let Some(namespace) = &label.namespace {
        found.within("namespace", |found| check_namespace(found, pool, namespace));
    }
    if let Some(vm) = &label.vm {
        found.within("vm", |found| validate_vm::check_vm(found, vm));
    }
    if let Some(cluster) = &label.cluster {
        found.within("cluster", |found| validate_vm::check_cluster(found, cluster));
    }
    for resource in ["cpu", "memory"].into_iter().filter(|resource| pool.spec.limits.contains_key(*resource)) {
        if label.namespace.is_some() && !Offer::new(pool, label).envelope.requests.contains_key(resource) {
            let message = format!(
                "the pool limits {resource}, but nothing bounds it inside this namespace; give the label a request"
            );
            found.warnings.push(Problem::new(format!("resources.requests.{resource}"), message));
        }
    }
}

fn check_namespace(found: &mut Findings, pool: &Pool, namespace: &NamespaceLabel) {
    found.require(
        namespace.max_storage.is_none_or(|most| most >= Quantity::ZERO),
        "maxStorage",
        "must not be negative",
    );
    validate_access::check_namespace(found, namespace);
    let stated = namespace.stated_bounds();
    for (resource, field) in NamespaceLabel::CHARGED {
        if pool.spec.limits.contains_key(resource) && !stated.contains_key(resource) {
            let message = format!("the pool limits {resource}, but the default is not charged; set this, if only to 0");
            found.warnings.push(Problem::new(field, message));
        }
    }
}

fn check_pod(found: &mut Findings, pod: &PodLabel) {
    validate_access::check_privileged_containers(found, &pod.privileged_containers);
    if let Some(spec) = &pod.spec {
        let others = PodLabel { spec: None, own_namespace: false, privileged_containers: Vec::new(), ..pod.clone() };
        let others = to_value(&others);
        for (field, _) in others.entries() {
            found.require(false, field, "cannot stand beside spec; move it into the spec");
        }
        let containers = spec.get("containers").map_or(&[][..], Json::items);
        found.require(!containers.is_empty(), "spec.containers", "needs at least one container");
        for (index, container) in containers.iter().enumerate() {
            let at = |field| format!("spec.containers[{index}].{field}");
            found.require(!container["image"].is_blank(), at("image"), "is required");
            found.require(
                names::is_dns_label(container["name"].text()),
                at("name"),
                "must be a DNS label, such as main",
            );
        }
    } else {
        found.require(!pod.image.trim().is_empty(), "image", "is required, unless spec is given");
        found.require(!pod.entrypoint || pod.command.is_empty(), "command", "cannot stand beside entrypoint; keep one");
        for (field, list) in [("env", &pod.env), ("volumes", &pod.volumes)] {
            for (index, item) in list.iter().enumerate() {
                found.require(
                    item.get("name").is_some_and(|name| !name.is_blank()),
                    format!("{field}[{index}].name"),
                    "is required",
                );
            }
        }
        for (index, mount) in pod.volume_mounts.iter().enumerate() {
            let at = |field| format!("volumeMounts[{index}].{field}");
            let known = pod.volumes.iter().any(|volume| volume.get("name") == mount.get("name"));
            found.require(known, at("name"), "names none of the label's volumes");
            found.require(mount.contains_key("mountPath"), at("mountPath"), "is required");
        }
    }
}

/// Holds the label's own workloads to Kubernetes' types and to the pool's rules.
fn check_workloads(found: &mut Findings, pool: &Pool, label: &Label, path: &str) {
    let offer = Offer::new(pool, label);
    if let Some(pod) = &label.pod {
        let place = |inner: &str| match pod.spec {
            Some(_) => format!("{path}.pod.spec.{inner}"),
            None => format!("{path}.pod.{}", inner.trim_start_matches("containers[0].")),
        };
        let Findings { errors, warnings } = Findings::of_type::<PodSpec>(&offer.pod_template);
        let placed = |problem: Problem| Problem::new(place(&problem.path), problem.message);
        found.errors.extend(errors.into_iter().map(placed));
        found.warnings.extend(warnings.into_iter().map(placed));
        for list in CONTAINER_LISTS {
            for (index, container) in offer.pod_template[list].items().iter().enumerate() {
                let path = place(&format!("{list}[{index}].resources"));
                match Option::<Resources>::deserialize(&container["resources"]) {
                    Ok(resources) => found.resources(&resources.unwrap_or_default(), &path),
                    Err(error) => found.errors.push(Problem::new(path, error.to_string())),
                }
            }
        }
    }
    for violation in rules::left_in_label(pool, &offer) {
        found.errors.push(Problem::new(path, format!("its nodes would be denied: {violation}")));
    }
}

/// Reads a pod spec with Kubernetes' types, to find a value of the wrong one.
pub(crate) fn typed_pod_spec(spec: &Value) -> Result<PodSpec, Problem> {
    typed(spec)
}

fn typed<T: DeserializeOwned>(value: &Value) -> Result<T, Problem> {
    serde_path_to_error::deserialize(&quoted_amounts(value.clone()))
        .map_err(|error| Problem::new(error.path().to_string(), error.inner().to_string()))
}

/// The API server takes `cpu: 0.5`, while the typed quantity wants text.
fn quoted_amounts(mut value: Value) -> Value {
    match &mut value {
        Value::Array(items) => items.iter_mut().for_each(|item| *item = quoted_amounts(item.take())),
        Value::Object(map) => map.values_mut().for_each(|item| *item = quoted_amounts(item.take())),
        Value::Number(number) if number.is_f64() => return number.to_string().into(),
        _ => {}
    }
    value
}

fn lost_fields(written: &Value, kept: &Value, path: &str) -> Vec<String> {
    let child = |key: &str| if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") };
    let in_maps = written.entries().flat_map(|(key, value)| match kept.get(key) {
        Some(kept) => lost_fields(value, kept, &child(key)),
        None if value.is_null() => Vec::new(),
        None => vec![child(key)],
    });
    let in_lists = written
        .items()
        .iter()
        .enumerate()
        .flat_map(|(index, item)| lost_fields(item, &kept[index], &format!("{path}[{index}]")));
    in_maps.chain(in_lists).collect()
}
