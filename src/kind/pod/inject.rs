//! Puts a label's settings and a pool's defaults onto a pod.

use serde_json::Value;
use wildmatch::WildMatch;

use super::{DEFAULT_CONTAINER, limit_range, main_container};
use crate::api::{Label, Resources};
use crate::raw::{Draft, FieldPath, Json};
use crate::values::{Amounts, Quantity, is_device};

/// What the API server and its admission plugins put into a spec or a container, with values that vary.
const SERVER_FIELDS: [&str; 13] = [
    "containers",
    "imagePullSecrets",
    "preemptionPolicy",
    "priority",
    "priorityClassName",
    "tolerations",
    "volumes",
    "name",
    "imagePullPolicy",
    "resources",
    "terminationMessagePath",
    "terminationMessagePolicy",
    "volumeMounts",
];
/// Where and how a pod runs is the admin's choice, so these are the label's even on a user's own pod.
const PLACEMENT: [&str; 5] = ["hostUsers", "nodeSelector", "runtimeClassName", "priorityClassName", "schedulerName"];
const AUTOMOUNT: &str = "automountServiceAccountToken";
const TOKEN_VOLUME: &str = "kube-api-access-";

/// Whether the pod visibly says nothing of its own. It is for senders that do not set [`crate::raw::keys::BARE`], and is
/// false once another webhook has added anything.
pub fn is_bare(pod: &Value) -> bool {
    let spec = &pod["spec"];
    let [container] = spec["containers"].items() else { return false };
    let plain =
        |part: &Value| part.entries().all(|(key, value)| is_left_out(key, value) || SERVER_FIELDS.contains(&key));
    let is_ranged = |(side, amounts): (&str, &Value)| {
        let ranged = limit_range::set_on(pod, container["name"].text(), side);
        !amounts.is_array() && amounts.entries().all(|(resource, _)| ranged.contains(&resource))
    };
    let own_resources = !spec["resources"].is_blank() || !container["resources"].entries().all(is_ranged);
    plain(spec) && plain(container) && !own_resources && spec["volumes"].items().iter().all(is_token)
}

/// Whether a field of a pod's spec is absent, or has the value that the API server gives it then.
fn is_left_out(key: &str, value: &Value) -> bool {
    value.is_blank()
        || match key {
            "dnsPolicy" => value == "ClusterFirst",
            "enableServiceLinks" => value == true,
            "restartPolicy" => value == "Always",
            "schedulerName" => value == "default-scheduler",
            "serviceAccount" | "serviceAccountName" => value == "default",
            "terminationGracePeriodSeconds" => value == 30,
            _ => false,
        }
}

/// Whether a volume, or a mount, is the one that the API server adds for the account's token.
pub(super) fn is_token(volume: &Value) -> bool {
    volume["name"].text().starts_with(TOKEN_VOLUME)
}

/// Applies `template`, the label's pod spec. A bare pod takes all of it; any other keeps what it says itself.
pub fn label(draft: &mut Draft, template: &Value, bare: bool) {
    let Some(main) = main_container(draft.value()) else { return };
    let at: FieldPath = &["spec", "containers", &main.to_string()];
    if bare {
        draft.set(&[at, &["name"]].concat(), template["containers"][0]["name"].clone());
        // The label outranks the defaults of a LimitRange or of an earlier webhook.
        for field in ["image", "resources"] {
            if !draft.get(at)[field].is_blank() {
                draft.remove(&[at, &[field]].concat());
            }
        }
    }
    if template[AUTOMOUNT] == false && draft.get(&["spec", AUTOMOUNT]).is_null() {
        remove_token(draft);
    }
    let name = draft.get(at)["name"].clone();
    draft.set(&["metadata", "annotations", DEFAULT_CONTAINER], name);
    let our_image = draft.get(at)["image"].is_blank();
    container(draft, at, &template["containers"][0]);

    for (key, value) in template.entries() {
        let path: FieldPath = &["spec", key];
        match key {
            "containers" => draft.join(path, value.items().get(1..).unwrap_or_default(), Some("name")),
            "initContainers" | "volumes" | "imagePullSecrets" | "schedulingGates" => {
                draft.join(path, value.items(), Some("name"));
            }
            "tolerations" => draft.join(path, value.items(), None),
            "priorityClassName" if draft.get(path) != value => {
                // Worked out from the class that the pod had; the API server works them out again.
                draft.remove(&["spec", "priority"]);
                draft.remove(&["spec", "preemptionPolicy"]);
                draft.force(path, value);
            }
            "serviceAccountName" | "serviceAccount" => {
                let spellings = ["serviceAccount", "serviceAccountName"];
                if spellings.iter().all(|key| is_left_out(key, draft.get(&["spec", key]))) {
                    for key in spellings {
                        draft.force(&["spec", key], value);
                    }
                }
            }
            // These suit the label's own command; a Deployment's pod must go on restarting.
            "restartPolicy" | "terminationGracePeriodSeconds" if !our_image => {}
            // The sum of the pod's own containers might not fit into it.
            "resources" if !bare => {}
            _ if PLACEMENT.contains(&key) || is_left_out(key, draft.get(path)) => draft.force(path, value),
            _ => {}
        }
    }
}

/// The API server mounts the account's token before we can tell it not to.
fn remove_token(draft: &mut Draft) {
    draft.remove_where(&["spec", "volumes"], is_token);
    for list in ["initContainers", "containers"] {
        for index in 0..draft.get(&["spec", list]).items().len() {
            draft.remove_where(&["spec", list, &index.to_string(), "volumeMounts"], is_token);
        }
    }
}

fn container(draft: &mut Draft, at: FieldPath, template: &Value) {
    let own = draft.get(at);
    let our_image = own["image"].is_blank();
    let our_command = our_image && own["command"].is_blank() && own["args"].is_blank();
    let hardened = is_hardened(own);
    for (key, value) in template.entries() {
        let path: FieldPath = &[at, &[key]].concat();
        match key {
            "name" => {}
            "env" => draft.join(path, value.items(), Some("name")),
            "volumeMounts" => draft.join(path, value.items(), Some("mountPath")),
            "resources" => {
                // As pairs, so that the label's limit never lands under the user's request.
                let owners = [draft.get(path).clone(), draft.get(&["spec", "resources"]).clone()];
                let is_stated = |resource: &str| {
                    owners.iter().any(|own| !own["requests"][resource].is_null() || !own["limits"][resource].is_null())
                };
                for (side, amounts) in value.entries() {
                    for (resource, amount) in amounts.entries() {
                        if !is_stated(resource) {
                            draft.set(&[path, &[side, resource]].concat(), amount.clone());
                        }
                    }
                }
            }
            "securityContext" => {
                for (key, value) in value.entries() {
                    let is_wanted = if key == "privileged" { !hardened } else { our_image };
                    if is_wanted {
                        draft.fill_whole(&[path, &[key]].concat(), value);
                    }
                }
            }
            "command" | "args" if !our_command => {}
            _ if our_image && (key == "imagePullPolicy" || key.starts_with("terminationMessage")) => {
                draft.force(path, value);
            }
            _ if our_image => draft.fill_whole(path, value),
            _ => {}
        }
    }
    // The server chose a pull policy for an empty image; let it choose again for the real one.
    if our_image && template["imagePullPolicy"].is_null() {
        draft.remove(&[at, &["imagePullPolicy"]].concat());
    }
}

/// Makes the containers that the label names privileged, unless they say otherwise.
pub fn privileges(draft: &mut Draft, label: &Label) {
    for pattern in label.pod.iter().flat_map(|pod| &pod.privileged_containers).map(|it| WildMatch::new(it)) {
        for list in ["initContainers", "containers"] {
            for index in 0..draft.get(&["spec", list]).items().len() {
                let at: FieldPath = &["spec", list, &index.to_string()];
                if pattern.matches(draft.get(at)["name"].text()) && !is_hardened(draft.get(at)) {
                    draft.fill_whole(&[at, &["securityContext", "privileged"]].concat(), &true.into());
                }
            }
        }
    }
}

/// The API server refuses a privileged container that forbids escalation.
fn is_hardened(container: &Value) -> bool {
    container["securityContext"]["allowPrivilegeEscalation"] == false
}

/// Gives each container the requests and limits that it leaves out.
pub fn resources(draft: &mut Draft, label: Option<&Label>, defaults: &Resources) {
    let main = main_container(draft.value());
    let pod_level = stated(draft.get(&["spec", "resources"]));
    let none = Resources::default();
    let name = draft.value()["spec"]["containers"][main.unwrap_or_default()]["name"].text();
    let ranged: Vec<_> = limit_range::set_on(draft.value(), name, "requests").into_iter().map(str::to_owned).collect();
    for list in ["initContainers", "containers"] {
        for index in 0..draft.get(&["spec", list]).items().len() {
            let at: FieldPath = &["spec", list, &index.to_string(), "resources"];
            let label = label.filter(|_| list == "containers" && Some(index) == main);
            let written_by_us = label.is_some_and(|label| label.pod.as_ref().is_some_and(|pod| pod.spec.is_none()));
            let own = stated(draft.get(at));
            let offered = label.map_or(&none, |label| &label.resources);
            let mut wanted = resolve(&own, offered, defaults, written_by_us);
            // A LimitRange's default request is no size that anyone chose for this node, so no limit follows from it.
            let is_chosen = |resource: &str| {
                let mut named = [offered, defaults].into_iter().flat_map(|source| [&source.requests, &source.limits]);
                let is_ranged = written_by_us && ranged.iter().any(|it| it == resource);
                !is_ranged || is_device(resource) || named.any(|amounts| amounts.contains_key(resource))
            };
            wanted.limits = wanted
                .limits
                .iter()
                .map(|(name, amount)| (&**name, *amount))
                .filter(|(name, _)| is_chosen(name))
                .collect();
            for (side, wanted, own) in
                [("requests", &wanted.requests, &own.requests), ("limits", &wanted.limits, &own.limits)]
            {
                for (resource, amount) in wanted.iter().filter(|(resource, _)| !own.contains_key(*resource)) {
                    if !pod_level.requests.contains_key(resource) && !pod_level.limits.contains_key(resource) {
                        draft.fill_whole(&[at, &[side, resource]].concat(), &amount.to_string().into());
                    }
                }
            }
        }
    }
}

fn stated(resources: &Value) -> Resources {
    Resources { requests: Amounts::from_json(&resources["requests"]), limits: Amounts::from_json(&resources["limits"]) }
}

/// Each value is the workload's own, else the label's, else the pool's default; a zero on the label cancels the
/// default. With `limit_follows`, a missing limit is the request. No request comes out above its limit.
pub fn resolve(own: &Resources, label: &Resources, defaults: &Resources, limit_follows: bool) -> Resources {
    let mut out = Resources::default();
    for resource in
        [own, label, defaults].into_iter().flat_map(|source| source.requests.keys().chain(source.limits.keys()))
    {
        let get = |amounts: &Amounts| amounts.get(resource).copied();
        let offered = |label, default| get(label).or(get(default)).filter(|amount: &Quantity| amount.is_positive());
        let limit = offered(&label.limits, &defaults.limits);
        let ceiling = get(&label.limits).filter(|limit| limit.is_positive());
        let request = get(&own.requests).or(get(&own.limits)).or_else(|| {
            let request = offered(&label.requests, &defaults.requests).or(limit)?;
            Some(ceiling.map_or(request, |ceiling| request.min(ceiling)))
        });
        let Some(request) = request else { continue };
        let exact = is_device(resource);
        let limit = get(&own.limits).or(match limit {
            Some(limit) if !exact => Some(limit.max(request)),
            _ => (exact || (limit_follows && request.is_positive())).then_some(request),
        });
        out.requests.set(resource, request);
        if let Some(limit) = limit {
            out.limits.set(resource, limit);
        }
    }
    out
}
