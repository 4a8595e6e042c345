//! Nodepool's sizes, which are bare numbers in fixed units, as Kubernetes quantities.

use serde_json::Value;

use crate::api::{Label, PodLabel, PoolSpec, Resources};
use crate::import::entry::Entry;
use crate::kind::pod::template;
use crate::values::{Amounts, NODES, Quantity};

pub const POOL_KEYS: &[&str] = &[
    "default-label-cpu",
    "default-label-memory",
    "default-label-storage",
    "default-label-cpu-limit",
    "default-label-memory-limit",
    "default-label-storage-limit",
    "default-label-extra-resources",
    "default-label-extra_resources",
];
pub const LABEL_KEYS: &[&str] = &[
    "cpu",
    "memory",
    "storage",
    "cpu-limit",
    "memory-limit",
    "storage-limit",
    "gpu",
    "gpu-resource",
    "extra-resources",
];

struct Size {
    /// Its name in a label, and in Nodepool's quota.
    key: &'static str,
    counted_as: &'static str,
    resource: &'static str,
    suffix: &'static str,
    unit: &'static str,
}

const SIZES: [Size; 3] = [
    Size { key: "cpu", counted_as: "cores", resource: "cpu", suffix: "", unit: " of cores" },
    Size { key: "memory", counted_as: "ram", resource: "memory", suffix: "Mi", unit: " of MiB" },
    Size {
        key: "storage",
        counted_as: "ephemeral-storage",
        resource: "ephemeral-storage",
        suffix: "M",
        unit: " of MB",
    },
];

pub fn of_pool(pool: &Entry) -> Resources {
    let Resources { requests, limits } = sizes(pool, "default-label-");
    let mut defaults = Resources { requests: requests.positive().collect(), limits: limits.positive().collect() };
    for size in &SIZES {
        let request = requests.of(size.resource);
        if let Some(limit) = defaults.limits.0.get_mut(size.resource).filter(|limit| **limit < request) {
            pool.near(&format!("default-label-{}-limit", size.key)).note(raised(size, *limit, request));
            *limit = request;
        }
    }
    defaults
}

fn raised(size: &Size, limit: Quantity, request: Quantity) -> String {
    format!("the {} limit, {limit}, is raised to the request, {request}; Kubernetes refused Nodepool's pod", size.key)
}

pub fn default_extras(pool: &Entry) -> Amounts {
    let documented = pool.get("default-label-extra-resources").inspect(|entry| {
        entry.note("default-label-extra-resources had no effect in Nodepool; it is now charged to each node");
    });
    // Nodepool's loader reads this spelling instead, so people who found that out use it.
    let maps = [documented, pool.get("default-label-extra_resources")];
    Amounts(maps.iter().flatten().flat_map(|map| counted_map(map).0).collect())
}

/// What the label itself says. Zeros stay where they cancel one of the pool's `defaults`, or a pod's limit.
pub fn of_label(label: &Entry, defaults: &Resources, is_pod: bool) -> Resources {
    let (mut own, mut unlimited) = (sizes(label, ""), Vec::new());
    for size in &SIZES {
        let resolve = |own: &Amounts, default: &Amounts| own.get(size.resource).or(default.get(size.resource)).copied();
        let request = resolve(&own.requests, &defaults.requests).unwrap_or_default();
        let limit = resolve(&own.limits, &defaults.limits);
        let key = size.key;
        let at = label.get(&format!("{key}-limit")).or_else(|| label.get(key)).unwrap_or_else(|| label.clone());
        match limit {
            Some(limit) if limit.is_positive() && limit < request => {
                at.note(raised(size, limit, request));
                own.limits.set(size.resource, request);
            }
            Some(limit) if limit.is_positive() && !request.is_positive() => {
                at.note(format!("the {key} limit has no request, so it is now requested and charged to quota"));
            }
            Some(limit) if !limit.is_positive() && request.is_positive() && is_pod => {
                at.note(format!("{key}-limit: 0 leaves the pod unlimited, so the label is written with a whole spec"));
                unlimited.push(size.resource);
            }
            _ => {}
        }
    }
    own.requests.0.retain(|resource, amount| amount.is_positive() || defaults.requests.contains_key(resource));
    own.limits.0.retain(|resource, amount| {
        amount.is_positive() || defaults.limits.contains_key(resource) || unlimited.contains(&resource.as_str())
    });
    if let Some((resource, count)) = gpu(label) {
        own.requests.set(resource, count);
        own.limits.set(resource, count);
    }
    own
}

/// Nodepool's defaults never reach a `spec`, and ours would. So a pool with one has them on its other labels instead.
///
/// A pod with a request and no limit needs a `spec` too: in the short form, a missing limit is the request.
pub fn settle_specs(pool: &mut PoolSpec) {
    let has_spec = |label: &Label| label.pod.as_ref().is_some_and(|pod| pod.spec.is_some());
    let needs_spec = |label: &Label| {
        let requests = label.resources.requests.clone().or(&pool.defaults.requests);
        label.pod.is_some()
            && requests.positive().any(|(name, _)| label.resources.limits.get(name) == Some(&Quantity::ZERO))
    };
    if !pool.labels.iter().any(|label| has_spec(label) || needs_spec(label)) {
        return;
    }
    let defaults = std::mem::take(&mut pool.defaults);
    for label in pool.labels.iter_mut().filter(|label| !has_spec(label)) {
        let Resources { requests, limits } = std::mem::take(&mut label.resources);
        let requests: Amounts = requests.or(&defaults.requests).positive().collect();
        let mut limits = limits.or(&defaults.limits);
        if let Some(pod) = &mut label.pod
            && requests.keys().any(|name| limits.get(name) == Some(&Quantity::ZERO))
        {
            let spec = template::spec(&label.name, pod, pool.pod_security).as_object().cloned();
            *pod = PodLabel { own_namespace: pod.own_namespace, spec, ..PodLabel::default() };
            limits = limits.or(&requests);
        }
        label.resources = Resources { requests, limits: limits.positive().collect() };
    }
}

/// What to charge beyond `requests`. Nodepool's figure replaces a request of the same name; ours adds to it.
pub fn extras(label: &Entry, inherited: &Amounts, requests: &Amounts) -> Amounts {
    let entry = label.get("extra-resources");
    let mut extras = entry.as_ref().map(counted_map).unwrap_or_default().or(inherited);
    for (resource, amount) in &mut extras.0 {
        let real = if resource == NODES { Quantity::whole(1) } else { requests.of(resource) };
        if *amount < real {
            let message = format!("extra-resources cannot lower the charge for {resource}; it stays {real}");
            entry.as_ref().unwrap_or(label).note(message);
        }
        *amount = (*amount).max(real) - real;
    }
    extras.positive().collect()
}

/// A map of amounts under the names of Nodepool's quota.
pub fn counted_map(map: &Entry) -> Amounts {
    Amounts(map.fields().iter().filter_map(|field| counted(field.key, field)).collect())
}

/// An amount of what Nodepool's quota calls `name`, and our name for that.
pub fn counted(name: &str, entry: &Entry) -> Option<(String, Quantity)> {
    if let Some(size) = SIZES.iter().find(|size| size.counted_as == name) {
        return Some((size.resource.into(), amount(entry, size.suffix, size.unit)?));
    }
    let resource = match name {
        "instances" => NODES.into(),
        "cpu" | "memory" | NODES => {
            entry.note(format!(
                "{name} was a counter of your own, not Nodepool's cores, ram or instances; it is now extra-{name}"
            ));
            format!("extra-{name}")
        }
        _ => name.to_owned(),
    };
    Some((resource, amount(entry, "", "")?))
}

fn sizes(entry: &Entry, prefix: &str) -> Resources {
    let read = |suffix: &str| {
        let one = |size: &Size| {
            let entry = entry.get(&format!("{prefix}{}{suffix}", size.key))?;
            Some((size.resource, amount(&entry, size.suffix, size.unit)?))
        };
        SIZES.iter().filter_map(one).collect()
    };
    Resources { requests: read(""), limits: read("-limit") }
}

/// Nodepool's validator takes whole numbers only, but what else people write has just one meaning.
fn amount(entry: &Entry, suffix: &str, unit: &str) -> Option<Quantity> {
    let wanted = format!("{} must be a whole number{unit}", entry.key);
    let digits = match entry.value {
        Value::Number(number) => number.to_string(),
        Value::String(text) if text.parse::<u64>().is_ok() => text.clone(),
        _ => return entry.refuse(format!("{wanted}, with no unit")),
    };
    let quantity = format!("{digits}{suffix}").parse::<Quantity>().ok();
    let Some(quantity) = quantity.filter(|quantity| *quantity >= Quantity::ZERO) else {
        return entry.refuse(format!("{wanted}, and not negative"));
    };
    if !entry.value.is_u64() {
        entry.mistake(format!("{wanted} for Nodepool, with no point or quotes; it is imported as {quantity}"));
    }
    Some(quantity)
}

fn gpu<'a>(label: &Entry<'a>) -> Option<(&'a str, Quantity)> {
    match (label.get("gpu"), label.get("gpu-resource")) {
        (Some(entry), Some(resource)) => {
            let count = Quantity::from_json(entry.value).ok().filter(|count| *count >= Quantity::ZERO);
            let count = count.or_else(|| entry.refuse("gpu must be a number, and not negative"))?;
            if count != Quantity::whole(count.ceil()) {
                return entry.refuse("gpu must be a whole number; Kubernetes refuses a pod with a part of a device");
            }
            Some((resource.text()?, count)).filter(|_| count.is_positive())
        }
        (Some(lone), None) | (None, Some(lone)) => {
            lone.dropped("gpu and gpu-resource only work together");
            None
        }
        (None, None) => None,
    }
}
