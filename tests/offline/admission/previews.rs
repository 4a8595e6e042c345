//! `check`, `audit` and the warnings on pod templates.

use nodepool::{
    ask::Ask,
    preview::{self, Caller, Outcome},
};
use serde_json::{Value, json};

use super::{
    desk::{Desk, bare, opened, pod},
    pods::with,
};

fn workload(kind: &str, pod: &Value) -> Value {
    let spec = json!({"template": {"metadata": pod["metadata"], "spec": pod["spec"]}});
    let spec = if kind == "CronJob" { json!({"jobTemplate": {"spec": spec}}) } else { spec };
    let version = if kind.ends_with("Job") { "batch/v1" } else { "apps/v1" };
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": "web"}, "spec": spec})
}

fn submitted(desk: &Desk, object: &Value) -> Outcome {
    preview::submit(&desk.index, &desk.index.catalog().pool("ci").unwrap().pool, &Caller::member("bob"), object)
        .unwrap()
}

fn paths(outcome: &Outcome) -> Vec<&str> {
    outcome.denials.iter().map(|denial| denial.path.as_str()).collect()
}

#[test]
fn a_template_whose_pods_would_be_denied_is_stored_with_a_warning() {
    let mut desk = Desk::new(json!({}));
    for kind in ["Deployment", "StatefulSet", "DaemonSet", "Job", "CronJob"] {
        assert_eq!(desk.create("bob", workload(kind, &pod("p"))).verdict.warnings, [""; 0]);
        let answer = desk.create("bob", workload(kind, &with(pod("p"), "/spec/hostPID", true)));
        let template = if kind == "CronJob" { "spec.jobTemplate.spec.template" } else { "spec.template" };
        let warning = format!("its pods would be denied: {template}.spec.hostPID: ");
        assert!(matches!(&answer.verdict.warnings[..], [only] if only.starts_with(&warning)), "{:?}", answer.verdict);
        answer.allowed();
    }
}

#[test]
fn a_template_is_judged_as_its_controllers_and_not_its_authors() {
    let warnings = Desk::new(json!({})).create("alice", workload("Job", &bare("p", "dind"))).verdict.warnings;
    assert!(warnings[0].contains(r#""system:serviceaccount:kube-system:job-controller" may not use"#), "{warnings:?}");
}

#[test]
fn check_tells_settings_from_bookkeeping() {
    let outcome =
        submitted(&Desk::new(json!({"defaults": {"requests": {"cpu": "1"}}})), &workload("Deployment", &pod("p")));
    let settings: Vec<_> = outcome
        .changes
        .iter()
        .filter(|change| !change.bookkeeping)
        .map(|change| (change.path.as_str(), change.value.clone()))
        .collect();
    assert_eq!(settings, [("spec.template.spec.containers[0].resources.requests.cpu", Some(json!("1")))]);
}

#[test]
fn check_refuses_what_the_api_server_would_not_read() {
    let desk = Desk::new(json!({"defaults": {"requests": {"cpu": "1"}}}));
    for (field, value, path) in [
        (
            "/spec/containers/0/securityContext/privileged",
            json!("true"),
            "spec.containers[0].securityContext.privileged",
        ),
        ("/spec/containers/0/resources/requests/cpu", json!("2 cores"), "spec.containers[0].resources.requests.cpu"),
        ("/spec/containers/0/resources", json!("large"), "spec.containers[0].resources"),
        ("/spec/containers/0/image", Value::Null, "spec.containers[0].image"),
        ("/spec/containers", json!([]), "spec.containers"),
        ("/metadata/name", json!("My Pod"), "metadata.name"),
        ("/metadata/name", Value::Null, "metadata.name"),
        ("/metadata/labels", json!(["a"]), "metadata.labels"),
        ("/metadata/labels/version", json!(1.5), "metadata.labels.version"),
    ] {
        assert_eq!(paths(&submitted(&desk, &with(pod("p"), field, value))), [path]);
    }
    for amount in [json!(1), json!(0.5)] {
        assert_eq!(
            paths(&submitted(&desk, &with(pod("p"), "/spec/containers/0/resources/limits/cpu", amount))),
            [""; 0]
        );
    }
}

#[test]
fn audit_finds_nothing_in_what_the_same_policy_admitted_and_all_that_a_new_one_denies() {
    let mut desk = Desk::new(json!({"defaults": {"requests": {"cpu": "1"}}}));
    let live = [pod("a"), bare("b", "dind")]
        .map(|pod| with(opened(desk.create("alice", pod).allowed()), "/spec/nodeName", "worker-1"));
    let audit = |desk: &Desk, live: &Value| {
        let index = preview::enforcing(desk.index.catalog());
        preview::audit(&index, &index.catalog().pool("ci").unwrap().pool, live).unwrap()
    };
    for pod in &live {
        let outcome = audit(&desk, pod);
        assert!(outcome.denials.is_empty() && outcome.changes.is_empty(), "{outcome:?}");
    }
    let managers = json!([{"fieldsV1": {"f:spec": {"f:nodeName": {}}}}]);
    assert_eq!(paths(&audit(&desk, &with(live[0].clone(), "/metadata/managedFields", managers))), ["spec.nodeName"]);
    desk.set_policy(json!({"enforcement": "Warn", "allowedImages": ["quay.io"]}));
    assert_eq!(paths(&audit(&desk, &live[0])), ["spec.containers[0].image"]);
}

#[test]
fn check_knows_a_kind_by_its_group() {
    let desk = Desk::new(json!({}));
    let pool = &desk.index.catalog().pool("ci").unwrap().pool;
    for (version, kind) in [("batch.volcano.sh/v1alpha1", "Job"), ("vmoperator.vmware.com/v1alpha2", "VirtualMachine")]
    {
        let object = json!({"apiVersion": version, "kind": kind, "metadata": {"name": "a"}, "spec": {"tasks": []}});
        assert!(preview::submit(&desk.index, pool, &Caller::member("bob"), &object).is_none(), "{version}");
    }
}

#[test]
fn check_refuses_an_unknown_field_and_the_webhook_leaves_it_to_the_server() {
    let mut desk = Desk::new(json!({}));
    let misspelt = with(with(pod("p"), "/spec/containers/0/resource/limits/cpu", 1), "/metadata/label/team", "a");
    assert_eq!(paths(&submitted(&desk, &misspelt)), ["metadata.label", "spec.containers[0].resource"]);
    let job = workload("Job", &misspelt);
    assert_eq!(
        paths(&submitted(&desk, &job)),
        ["spec.template.metadata.label", "spec.template.spec.containers[0].resource"]
    );
    assert_eq!(desk.create("bob", job).verdict.warnings, [""; 0]);
}

#[test]
fn audit_finds_no_change_in_a_pod_that_the_plugin_asked_for() {
    let mut desk = Desk::new(json!({"defaults": {"requests": {"cpu": "1"}}}));
    let pool = desk.index.catalog().pool("ci").unwrap().pool.clone();
    let asked =
        Ask { request_id: "job".into(), size: 1, ..Ask::default() }.object(pool.label("dind").unwrap(), "ci", "a");
    let live = opened(desk.create("alice", asked).allowed());
    let outcome = preview::audit(&preview::enforcing(desk.index.catalog()), &pool, &live).unwrap();
    assert!(outcome.denials.is_empty() && outcome.changes.is_empty(), "{outcome:?}");
}
