//! A pool's label: a pod, a pod from a whole spec, or a namespace. VMs are in `vm`.

use std::collections::BTreeMap;

use super::{Site, driver::Driver, resources, vm};
use crate::api::{Fragment, Label, NamespaceLabel, PodLabel, Pool, PullPolicy, SecretName};
use crate::import::entry::Entry;
use crate::raw::{Json, keys};
use crate::values::{Amounts, names::suggestion};

/// The keys that may stand beside `spec`.
const METADATA_KEYS: &[&str] = &["name", "type", "labels", "dynamic-labels", "annotations"];
const ANSIBLE_KEYS: &[&str] = &["python-path", "shell-type"];
const POD_KEYS: &[&str] =
    &["image", "image-pull", "env", "node-selector", "privileged", "scheduler-name", "volumes", "volume-mounts"];
const PULL_SECRETS: &str = "image-pull-secrets";

/// Where a label is offered.
pub struct Home<'a> {
    pub driver: Driver,
    /// The pool, still without labels.
    pub pool: &'a Pool,
    /// The pool's `default-label-extra-resources`.
    pub extras: &'a Amounts,
    pub site: &'a Site<'a>,
}

pub fn convert(name: &str, entry: &Entry, home: &Home) -> Option<Label> {
    let mut label = Label {
        name: name.to_owned(),
        max_ready_age: home.site.declared.max_ready_age(name, entry),
        python_path: entry.text_at("python-path").filter(|path| path != "auto"),
        shell_type: entry.text_at("shell-type"),
        ..Label::default()
    };
    let defaults = &home.pool.spec.defaults;
    if home.driver == Driver::OpenshiftVms {
        entry.check_keys(&[vm::KEYS, ANSIBLE_KEYS], &[]);
        return vm::convert(label, entry, home.site.surroundings);
    }
    entry.check_keys(&[METADATA_KEYS, ANSIBLE_KEYS, POD_KEYS, resources::LABEL_KEYS, &[PULL_SECRETS, "spec"]], &[]);
    label.labels = kubernetes_labels(entry, "labels");
    label.dynamic_labels = kubernetes_labels(entry, "dynamic-labels");
    label.annotations = entry.texts_at("annotations");

    let own_namespace = !home.driver.shares_a_namespace();
    match (is_pod(entry, home.driver)?, entry.get("spec")) {
        (true, Some(spec)) => {
            label.pod = Some(PodLabel { own_namespace, spec: Some(whole_spec(&spec, entry)?), ..PodLabel::default() });
            label.extra_resources = resources::extras(entry, home.extras, &Amounts::default());
            return Some(label);
        }
        (true, None) => {
            label.pod = Some(PodLabel { own_namespace, ..pod(entry, home)? });
        }
        (false, _) => {
            label.namespace = Some(namespace(entry, home));
        }
    }
    label.resources = resources::of_label(entry, defaults, label.pod.is_some());
    let requests = label.resources.requests.clone().or(&defaults.requests);
    label.extra_resources = resources::extras(entry, home.extras, &requests);
    if label.namespace.is_some() && requests.positive().next().is_some() {
        entry.note(format!("label {name:?}: its size was only charged to quota; it now also caps what runs inside"));
    }
    Some(label)
}

/// Each driver knows one word for `type` and takes any other for the opposite.
fn is_pod(label: &Entry, driver: Driver) -> Option<bool> {
    if driver == Driver::OpenshiftPods {
        label.get("type").inspect(|entry| entry.dropped("every label of this driver is a pod"));
        return Some(true);
    }
    let empty = if driver == Driver::Kubernetes { "namespace" } else { "project" };
    let entry = label.get("type").or_else(|| label.refuse(format!("type is missing; it is pod or {empty}")))?;
    let word = entry.text()?;
    if word == "pod" || word == empty {
        return Some(word == "pod");
    }
    let is_pod = driver == Driver::Kubernetes;
    let taken = if is_pod { "pod" } else { empty };
    let near = suggestion(word, ["pod", empty]);
    let message = format!("type {word:?} is neither pod nor {empty}, and Nodepool takes it for a {taken}");
    if is_pod && label.get("image").is_none() && label.get("spec").is_none() {
        return entry.refuse(format!("{message}, which has no image{near}"));
    }
    entry.note(message + &near);
    Some(is_pod)
}

fn kubernetes_labels(label: &Entry, key: &str) -> BTreeMap<String, String> {
    let mut labels = label.texts_at(key);
    for fixed in [keys::NODE_ID, keys::NODE_LABEL, keys::POOL_NAME, keys::PROVIDER_NAME] {
        labels.remove(fixed);
        label.get(key).and_then(|map| map.get(fixed)).inspect(|entry| entry.dropped("the node's own value wins"));
    }
    labels
}

fn pod(label: &Entry, home: &Home) -> Option<PodLabel> {
    for variable in label.list("env") {
        variable.check_keys(&[&["name", "value", "valueFrom"]], &[]);
        variable.require("name").and_then(|name| name.text());
        variable.text_at("value");
    }
    if !home.driver.shares_a_namespace() {
        label.list("volumes").iter().for_each(note_outside_volume);
    }
    let pod = PodLabel {
        image_pull_policy: label.get("image-pull").and_then(|entry| pull_policy(&entry)),
        image_pull_secrets: pull_secrets(label, home),
        env: label.fragments_at("env"),
        privileged: label.get("privileged").and_then(|entry| entry.flag()),
        node_selector: label.texts_at("node-selector"),
        scheduler_name: label.text_at("scheduler-name"),
        volumes: label.fragments_at("volumes"),
        volume_mounts: label.fragments_at("volume-mounts"),
        ..PodLabel::default()
    };
    let image = label.get("image").or_else(|| label.refuse("a pod needs an image, or a spec"))?;
    Some(PodLabel { image: image.text()?.to_owned(), ..pod })
}

fn whole_spec(spec: &Entry, label: &Entry) -> Option<Fragment> {
    let generating = POD_KEYS.iter().chain(resources::LABEL_KEYS).chain([&PULL_SECRETS]);
    let mixed: Vec<_> =
        generating.copied().filter(|key| *key != "extra-resources" && label.get(key).is_some()).collect();
    if !mixed.is_empty() {
        return spec.refuse(format!("spec cannot be combined with {}; move that into the spec", mixed.join(", ")));
    }
    let fragment = spec.fragment()?;
    if spec.value["containers"].items().is_empty() {
        return spec.refuse("spec must be a pod's spec, with containers");
    }
    spec.note("a spec is now charged to quota for what its containers request, not for the pool's defaults");
    Some(fragment)
}

fn namespace(label: &Entry, home: &Home) -> NamespaceLabel {
    for entry in POD_KEYS.iter().chain(&["spec"]).filter_map(|key| label.get(key)) {
        entry.dropped("this label makes no pod");
    }
    label.get("annotations").inspect(|entry| entry.note("annotations were for pods only; this node now gets them too"));
    if home.driver == Driver::Openshift {
        label.note("a project becomes a namespace, where the holder may manage workloads but is not admin");
    }
    NamespaceLabel { image_pull_secrets: pull_secrets(label, home), ..NamespaceLabel::default() }
}

fn pull_policy(entry: &Entry) -> Option<PullPolicy> {
    let word = entry.text()?;
    serde_json::from_value(word.into()).ok().or_else(|| {
        let near = suggestion(word, ["IfNotPresent", "Always", "Never"]);
        entry.refuse(format!("image-pull must be IfNotPresent, Always or Never{near}"))
    })
}

fn pull_secrets(label: &Entry, home: &Home) -> Vec<SecretName> {
    let secret = |item: &Entry| {
        item.check_keys(&[&["name"]], &[]);
        let name = item.require("name")?.text()?;
        let ignored = if home.driver == Driver::Kubernetes { " had no effect with this driver" } else { "" };
        item.note(format!("{PULL_SECRETS}{ignored}: create the Secret {name:?} in {}", home.pool.namespace()));
        Some(SecretName { name: name.to_owned() })
    };
    label.list(PULL_SECRETS).iter().filter_map(secret).collect()
}

fn note_outside_volume(volume: &Entry) {
    if let Some(source) = ["persistentVolumeClaim", "configMap", "secret"].iter().find_map(|key| volume.get(key)) {
        source.note(format!(
            "this {} must be in the pod's own new namespace, as with Nodepool; to use one of the pool's namespace, \
             remove pod.ownNamespace",
            source.key
        ));
    }
}
