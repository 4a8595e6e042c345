//! Admission with no API server, for `check`, `audit` and the warnings on pod templates. It runs the webhook's own code.

use std::collections::BTreeMap;

use json_patch::PatchOperation;
use k8s_openapi::api::core::v1::PodTemplateSpec;
use serde_json::{Value, json};

use crate::admission::{self, Review, sender};
use crate::api::{Enforcement, Kind, NodeType, Pool, User};
use crate::kind::{pod, vm};
use crate::node::Node;
use crate::policy::{Catalog, Findings, Violation, catalog::typed_pod_spec, rules::Unsent};
use crate::provision::sandbox;
use crate::raw::{Json, Meta, keys};
use crate::state::Index;
use crate::values::{Problem, names};

/// Who submits. `member` takes them for one of the pool's users, whatever their groups.
#[derive(Clone, Debug)]
pub struct Caller {
    pub user: User,
    pub member: bool,
}

impl Caller {
    /// An ordinary user whom the pool admits.
    pub fn member(username: &str) -> Self {
        Self { user: User { username: username.to_owned(), groups: vec!["system:authenticated".into()] }, member: true }
    }
}

/// What admission would make of an object.
#[derive(Debug, Default)]
pub struct Outcome {
    /// As it would be stored, less the API server's own defaults. For a template, the pod made from it.
    pub object: Value,
    pub changes: Vec<Change>,
    /// Paths are those of the submitted object.
    pub denials: Vec<Violation>,
    pub warnings: Vec<String>,
}

/// One field that mutation would set or remove.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Change {
    pub path: String,
    /// `None` if the field is removed.
    pub value: Option<Value>,
    /// One of our own stamps or the gate, as opposed to a setting of the label or a default of the pool.
    pub bookkeeping: bool,
}

/// The rule under which [`submit`] denies a field that Kubernetes does not have.
pub const UNKNOWN_FIELD: &str = "unknown-field";

/// Kinds with a pod template: where it is, and the controller that makes the pods.
const TEMPLATES: [(&str, &str, &str); 7] = [
    ("Deployment", "spec.template", "replicaset"),
    ("ReplicaSet", "spec.template", "replicaset"),
    ("StatefulSet", "spec.template", "statefulset"),
    ("DaemonSet", "spec.template", "daemon-set"),
    ("Job", "spec.template", "job"),
    ("CronJob", "spec.jobTemplate.spec.template", "job"),
    ("ReplicationController", "spec.template", "replication"),
];

/// What creating `object` in a pool would come to. `None` if it is not a workload and has no pod template.
pub fn submit(index: &Index, pool: &Pool, caller: &Caller, object: &Value) -> Option<Outcome> {
    let is_governed =
        |kind: &Kind| object["kind"] == kind.name() && (group(object) == kind.resource().group || is_built_in(object));
    let kind = Kind::ALL.into_iter().find(is_governed);
    let mut outcome = match kind {
        Some(kind) => admit(index, pool.namespace(), caller, kind, object.clone()),
        None => submit_template(index, pool.namespace(), object)?,
    };
    outcome.denials.extend(misnamed(&object["metadata"]));
    if kind.is_none_or(|kind| kind == Kind::Pod) {
        outcome.denials.extend(unknown_fields(object));
    }
    Some(outcome)
}

/// Whether an object's or an owner's group is not a custom one, such as Volcano's, whose `Job` is not Kubernetes'.
pub fn is_built_in(object: &Value) -> bool {
    // A custom resource's group must hold a dot, and those of Kubernetes' workloads hold none.
    !group(object).contains('.')
}

fn group(object: &Value) -> &str {
    object["apiVersion"].text().split_once('/').map_or("", |(group, _)| group)
}

/// The row of [`TEMPLATES`] for an object or an owner.
fn template_of(object: &Value) -> Option<(&'static str, &'static str, &'static str)> {
    TEMPLATES.into_iter().find(|(kind, ..)| object["kind"] == *kind && is_built_in(object))
}

/// The fields of a pod or a pod template that kubectl's strict validation would refuse.
fn unknown_fields(object: &Value) -> impl Iterator<Item = Violation> {
    let path = template_of(object).map(|(_, path, _)| format!("{path}.")).unwrap_or_default();
    let pod = path.split_terminator('.').fold(object, |value, key| &value[key]);
    let found = Findings::of_type::<PodTemplateSpec>(&json!({"metadata": pod["metadata"], "spec": pod["spec"]}));
    found.warnings.into_iter().map(move |it| Violation::new(UNKNOWN_FIELD, format!("{path}{}", it.path), it.message))
}

/// What `request LABEL` would come to: for a label with `ownNamespace`, its pod.
pub fn request(index: &Index, pool: &Pool, caller: &Caller, label: &str) -> Outcome {
    let kind = pool.label(label).map_or(Kind::Pod, |label| label.node_type().kind());
    let mut object = kind.bare(label, pool.namespace(), &names::node_id(label, 0));
    object["metadata"]["labels"][keys::REQUEST] = "check".into();
    let mut outcome = admit(index, pool.namespace(), caller, kind, object);
    let node = Node::read(kind, &outcome.object);
    if node.r#type == NodeType::IsolatedPod
        && let Some(policy) = index.catalog().pool(pool.name())
        && let Some(offer) = policy.offer(label)
    {
        outcome.object = sandbox::member_pod(index.catalog(), &policy.pool, offer, &node);
    }
    outcome
}

/// What would become of a live workload if its creator submitted it again with the pool enforcing, quota aside.
/// `None` for what is not governed. Build `index` with [`enforcing`].
pub fn audit(index: &Index, pool: &Pool, live: &Value) -> Option<Outcome> {
    let kind = [Kind::Pod, Kind::Vm].into_iter().find(|kind| live["kind"] == kind.name());
    let namespace = index.catalog().joined(pool).find(|it| *it == live.namespace()).unwrap_or(pool.namespace());
    let Some(kind) = kind else { return submit_template(index, namespace, live) };
    if kind == Kind::Pod && vm::is_helper_pod(live) {
        return None;
    }
    let owner = live.owners().iter().find(|owner| owner["controller"] == true);
    let controller = owner.and_then(template_of);
    let node = Node::read(kind, live);
    // The creator on a pod that is sealed wrote only its template.
    let sender = node.user.filter(|_| controller.is_none() || live.annotation(keys::SEALED).is_none());
    let caller = match (sender, controller) {
        (Some(user), _) => Caller { user, member: true },
        (None, Some((.., controller))) => controller_caller(controller),
        (None, None) if live.label(keys::WARM).is_some() => Caller::member(&index.catalog().accounts.keeper),
        (None, None) => Caller::member("unknown"),
    };
    let mut object = live.clone();
    for map in ["labels", "annotations"] {
        if let Some(map) = object.pointer_mut(&format!("/metadata/{map}")).and_then(Value::as_object_mut) {
            map.retain(|key, _| key == keys::LABEL || !(key.starts_with(keys::PREFIX) || key == keys::BARE));
        }
    }
    // The scheduler's choice is no part of what was submitted, and no field manager owns it.
    let managers = live["metadata"]["managedFields"].items();
    if kind == Kind::Pod && managers.iter().all(|manager| manager["fieldsV1"]["f:spec"]["f:nodeName"].is_null()) {
        json_patch::merge(&mut object, &json!({"spec": {"nodeName": null}}));
    }
    let unsent = sender::unsent_in(&live["metadata"]["managedFields"]);
    let mut outcome = admit_as_sent(index, namespace, &caller, kind, object, unsent);
    outcome.changes.retain(|change| !change.bookkeeping);
    outcome.denials.retain(|denial| denial.rule != admission::RESERVED);
    Some(outcome)
}

/// An index in which every pool enforces, to show what a pool under `Warn` would do.
pub fn enforcing(catalog: &Catalog) -> Index {
    let mut strict = catalog.clone();
    for policy in catalog.pools() {
        let mut pool = policy.pool.clone();
        pool.spec.enforcement = Enforcement::Enforce;
        strict.put_pool(pool);
    }
    Index::new(strict)
}

pub(crate) fn template_warnings(index: &Index, review: &Review) -> Vec<String> {
    let Some(outcome) = submit_template(index, &review.namespace, &review.object) else { return Vec::new() };
    outcome.denials.iter().map(|denial| format!("its pods would be denied: {denial}")).chain(outcome.warnings).collect()
}

fn controller_caller(controller: &str) -> Caller {
    let groups = ["system:serviceaccounts", "system:serviceaccounts:kube-system", "system:authenticated"]
        .map(str::to_owned)
        .into();
    Caller {
        user: User { username: format!("system:serviceaccount:kube-system:{controller}-controller"), groups },
        member: false,
    }
}

fn submit_template(index: &Index, namespace: &str, object: &Value) -> Option<Outcome> {
    let (kind, path, controller) = template_of(object)?;
    let template = path.split('.').fold(object, |value, key| &value[key]);
    let name = object.name();
    let mut pod =
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": template["metadata"], "spec": template["spec"]});
    let owner = json!({"apiVersion": object["apiVersion"], "kind": kind, "name": name, "controller": true});
    json_patch::merge(
        &mut pod,
        &json!({"metadata": {"name": null, "generateName": format!("{name}-"), "ownerReferences": [owner]}}),
    );
    let mut outcome = admit(index, namespace, &controller_caller(controller), Kind::Pod, pod);
    let paths = outcome
        .denials
        .iter_mut()
        .map(|denial| &mut denial.path)
        .chain(outcome.changes.iter_mut().map(|change| &mut change.path));
    paths.filter(|inner| !inner.is_empty()).for_each(|inner| *inner = format!("{path}.{inner}"));
    Some(outcome)
}

fn admit(index: &Index, namespace: &str, caller: &Caller, kind: Kind, object: Value) -> Outcome {
    admit_as_sent(index, namespace, caller, kind, object, Unsent::default())
}

fn admit_as_sent(
    index: &Index,
    namespace: &str,
    caller: &Caller,
    kind: Kind,
    mut object: Value,
    unsent: Unsent,
) -> Outcome {
    // Injection would write over what has the wrong type, and hide the mistake.
    if let Some(problem) = mistyped(kind, &object) {
        let denials = vec![Violation::new(admission::INVALID, problem.path, problem.message)];
        return Outcome { object, denials, ..Outcome::default() };
    }
    json_patch::merge(&mut object, &json!({"metadata": {"namespace": namespace}}));
    let resource = kind.resource();
    let mut review = Review {
        namespace: namespace.to_owned(),
        user: caller.user.clone(),
        member: caller.member,
        unsent,
        object,
        ..Review::default()
    };
    (review.resource.group, review.resource.resource) = (resource.group, resource.plural);

    let mut verdict = admission::mutate(index, &mut review);
    let changes = verdict.patch.iter().flat_map(changes).collect();
    if verdict.denials.is_empty() {
        let decided = admission::validate(index, &review).verdict(&[]);
        verdict.denials = decided.denials;
        verdict.warnings.extend(decided.warnings);
        verdict.denials.extend(unusable(kind, &review.object));
    }
    Outcome { object: review.object, changes, denials: verdict.denials, warnings: verdict.warnings }
}

/// What the API server would refuse itself, where passing it over would make our verdict on the rest meaningless.
fn unusable(kind: Kind, object: &Value) -> Vec<Violation> {
    let mut found = Vec::new();
    let mut refuse = |path: String, message: String| found.push(Violation::new(admission::INVALID, path, message));
    if kind != Kind::Pod {
        return found;
    }
    if object["spec"]["containers"].items().is_empty() {
        refuse("spec.containers".into(), "needs a list of at least one container".into());
    }
    for list in pod::CONTAINER_LISTS {
        for (index, container) in object["spec"][list].items().iter().enumerate() {
            if container["image"].some_text().is_none() {
                refuse(format!("spec.{list}[{index}].image"), "is required, unless a label gives it".into());
            }
            for (side, amounts) in container["resources"].entries() {
                for (resource, amount) in amounts.entries().filter(|(_, amount)| !amount.is_null()) {
                    if let Err(error) = crate::values::Quantity::from_json(amount) {
                        refuse(format!("spec.{list}[{index}].resources.{side}.{resource}"), error.to_string());
                    }
                }
            }
        }
    }
    found
}

fn misnamed(metadata: &Value) -> Option<Violation> {
    let (field, name) = match metadata["generateName"].some_text() {
        Some(stem) if metadata["name"].is_blank() => ("generateName", format!("{stem}x")),
        _ => ("name", metadata["name"].text().to_owned()),
    };
    let message = "needs at most 253 lower-case letters, digits, '-' or '.', with a letter or digit at each end";
    (!names::is_dns_subdomain(&name)).then(|| Violation::new(admission::INVALID, format!("metadata.{field}"), message))
}

fn mistyped(kind: Kind, object: &Value) -> Option<Problem> {
    let read = |map: &str| {
        let texts =
            serde_path_to_error::deserialize::<_, Option<BTreeMap<String, Option<String>>>>(&object["metadata"][map]);
        texts.err().map(|error| Problem::new(error.path().to_string(), error.inner().to_string()))
    };
    let spec = &object["spec"];
    let typed_spec = (kind == Kind::Pod && !spec.is_null()).then(|| typed_pod_spec(spec).err()).flatten();
    let found =
        [("metadata.labels", read("labels")), ("metadata.annotations", read("annotations")), ("spec", typed_spec)];
    found.into_iter().find_map(|(parent, problem)| {
        let Problem { path, message } = problem?;
        Some(Problem::new(if path == "." { parent.to_owned() } else { format!("{parent}.{path}") }, message))
    })
}

/// One change a leaf, so that a new map of labels reads like labels added to an old one.
fn changes(operation: &PatchOperation) -> Vec<Change> {
    let steps: Vec<String> = operation.path().tokens().map(|token| token.decoded().into_owned()).collect();
    let value = if let PatchOperation::Add(add) = operation { Some(&add.value) } else { None };
    let mut out = Vec::new();
    leaves(&steps, value, &mut out);
    out
}

fn leaves(steps: &[String], value: Option<&Value>, out: &mut Vec<Change>) {
    if let Some(map) =
        value.filter(|value| value.is_object() && !value.is_blank() && steps.last().is_some_and(|step| step != "-"))
    {
        map.entries().for_each(|(key, inner)| leaves(&[steps, &[key.to_owned()]].concat(), Some(inner), out));
        return;
    }
    let path = steps.iter().fold(String::new(), |path, step| match step.as_str() {
        "-" => path + "[+]",
        _ if path.is_empty() => step.clone(),
        _ if step.contains(['.', '/']) || step.parse::<usize>().is_ok() => format!("{path}[{step}]"),
        _ => format!("{path}.{step}"),
    });
    let ours = [
        "nodepool",
        "schedulingGates",
        "runStrategy",
        "running",
        "kubevirt.io/immediate",
        keys::BARE,
        keys::SEALED,
        pod::DEFAULT_CONTAINER,
        pod::DO_NOT_DISRUPT,
        pod::SAFE_TO_EVICT,
    ];
    let bookkeeping =
        path == "metadata.name" || steps.iter().any(|step| ours.iter().any(|mark| step.starts_with(mark)));
    out.push(Change { path, value: value.cloned(), bookkeeping });
}
