//! Installing and watching nodepool.

pub mod certificates;
mod dashboard;
mod diagnosis;
pub mod doctor;
mod examples;
mod launches;
mod manifests;
mod monitoring;
mod policies;
pub mod viewers;

use std::env;

use nodepool::documents;
use serde_json::{Value, json};

use crate::harness::{Actor, Applied, IMAGE, Lab, eventually, unique};

pub const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");

fn objects(yaml: &str) -> Vec<Value> {
    let documents = documents::read("the YAML", yaml.as_bytes()).unwrap_or_else(|error| panic!("{error}\n{yaml}"));
    documents.into_iter().map(|document| document.value).filter(Value::is_object).collect()
}

pub fn plain_pod(name: &str) -> Value {
    let spec = json!({"terminationGracePeriodSeconds": 1, "containers": [{"name": "main", "image": IMAGE}]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
}

/// What [`refuse`] answers.
pub const REFUSED: &str = "not in this cluster";

/// Another party's admission policy, which soon refuses to create or update what the CEL expression `when` matches.
pub fn refuse(lab: &Lab, group: &str, resources: &[&str], when: &str) -> [Applied; 2] {
    let name = unique("refusal");
    let rule =
        json!({"apiGroups": [group], "apiVersions": ["*"], "resources": resources, "operations": ["CREATE", "UPDATE"]});
    policy(
        lab,
        &name,
        &json!({
            "matchConstraints": {"resourceRules": [rule]},
            "validations": [{"expression": format!("!({when})"), "message": REFUSED, "reason": "Forbidden"}],
        }),
    )
}

/// A ValidatingAdmissionPolicy and its binding.
fn policy(lab: &Lab, name: &str, spec: &Value) -> [Applied; 2] {
    let binding = json!({"policyName": name, "validationActions": ["Deny"]});
    [("ValidatingAdmissionPolicy", spec), ("ValidatingAdmissionPolicyBinding", &binding)].map(|(kind, spec)| {
        let version = "admissionregistration.k8s.io/v1";
        lab.apply(&json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}))
    })
}

pub fn install() -> String {
    format!("install --image {}", env::var("NODEPOOL_LAB_IMAGE").unwrap())
}

/// The webhook's pods, with those that are on their way out.
pub fn replicas(admin: &Actor) -> Vec<Value> {
    admin.kubectl("-n nodepool-system get pods -l app.kubernetes.io/name=nodepool-webhook -o json").items()
}

pub fn await_replicas(admin: &Actor, count: usize) {
    eventually(&format!("the webhook has {count} pods"), || replicas(admin).len() == count);
}

/// What each replica that stays says at `/metrics`.
pub fn scrapes(admin: &Actor) -> Vec<String> {
    let staying = replicas(admin).into_iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null());
    let scrape = |pod: Value| {
        let name = pod["metadata"]["name"].as_str().unwrap();
        admin.kubectl(format!("get --raw /api/v1/namespaces/nodepool-system/pods/{name}:8080/proxy/metrics")).ok()
    };
    staying.map(scrape).collect()
}
