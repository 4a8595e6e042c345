//! The envelope: malformed, oversized and deep reviews, and the shape of an answer.

use nodepool::{
    admission::{BadReview, MAX_REVIEW_BYTES, Review},
    keys,
};
use serde_json::{Value, json};

use super::{
    desk::{Desk, IMAGE, pod, request},
    pods::with,
};

fn body(object: &Value) -> String {
    json!({"request": request("bob", "CREATE", object)}).to_string()
}

fn refused(body: &str) -> BadReview {
    Review::parse(body.as_bytes()).unwrap_err()
}

#[test]
fn a_malformed_review_is_told_what_is_wrong_and_where() {
    let edited = |field: &str, value: Value| {
        json!({"request": with(request("bob", "CREATE", &pod("p")), field, value)}).to_string()
    };
    for (body, cause, has_uid) in [
        (String::new(), "it is not JSON (line 1, column 0)", false),
        (body(&pod("p"))[..50].to_owned(), "it is not JSON (line 1, column 50)", false),
        ("{}".into(), "it is not an admission.k8s.io/v1 AdmissionReview", false),
        (edited("/operation", json!("hunter2")), "it is not an admission.k8s.io/v1 AdmissionReview", true),
        (edited("/userInfo", Value::Null), "it is not an admission.k8s.io/v1 AdmissionReview", true),
        (edited("/object", json!([1])), "request.object is missing", true),
    ] {
        let error = refused(&body);
        assert!(error.to_string().contains(cause) && !error.to_string().contains("hunter2"), "{error}");
        assert_eq!(error.uid.is_some(), has_uid, "{error}");
    }
}

#[test]
fn a_review_past_a_limit_is_refused_under_its_own_uid() {
    let holding = |json: &str| body(&with(pod("p"), "/spec/future", "HERE")).replace("\"HERE\"", json);
    for (json, cause) in [
        ("[".repeat(100_000) + &"]".repeat(100_000), "nested more than 127 deep"),
        (format!("[{}0]", r#"{"a":0},"#.repeat(100_000)), "too many fields"),
        (format!("{:?}", "x".repeat(MAX_REVIEW_BYTES)), "larger than 8 MiB"),
    ] {
        let error = refused(&holding(&json));
        assert!(error.to_string().contains(cause) && error.uid.as_deref() == Some("review"), "{error}");
    }
}

#[test]
fn a_user_with_endless_groups_is_refused() {
    let groups = json!(vec![""; 100_000]);
    let body = json!({"request": with(request("bob", "CREATE", &pod("p")), "/userInfo/groups", groups)});
    assert!(refused(&body.to_string()).to_string().contains("groups take more than 256 KiB"));
}

#[test]
fn managed_fields_are_dropped_from_the_objects_own_metadata_only() {
    let fields = json!({"managedFields": [{"manager": "kubectl"}]});
    let object = with(with(pod("p"), "/metadata", fields.clone()), "/spec/metadata", fields.clone());
    let read = Review::parse(body(&object).as_bytes()).unwrap().object;
    assert_eq!((&read["metadata"], &read["spec"]["metadata"]), (&json!({}), &fields));
}

#[test]
fn what_is_too_large_to_judge_is_not_let_in() {
    let mut desk = Desk::new(json!({}));
    let containers = |count: usize| -> Value {
        (0..count).map(|index| json!({"name": format!("c{index}"), "image": IMAGE})).collect()
    };
    desk.create("bob", with(pod("p"), "/spec/containers", containers(1000))).allowed();
    let denial = desk.create("bob", with(pod("p"), "/spec/containers", containers(1001))).denied();
    assert_eq!(denial, "spec.containers: may have at most 1000 items; split the pod [invalid]");

    let heavy = with(pod("p"), "/spec/containers/0/args", json!(vec!["x"; 70_000]));
    assert_eq!(desk.create("bob", heavy.clone()).denied(), "the object has too many fields; make it smaller");
    let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "j"}, "spec": {"template": heavy}});
    assert_eq!(desk.create("bob", job).verdict.warnings, ["the object has too many fields; make it smaller"]);

    let labels: Value = (0..7000).map(|index| json!({"name": format!("l{index}"), "pod": {"image": IMAGE}})).collect();
    let pool =
        json!({"apiVersion": keys::API_VERSION, "kind": "Pool", "metadata": {"name": "p"}, "spec": {"labels": labels}});
    assert_eq!(desk.create("bob", pool).denied(), "the object has too many fields; split it in two");
}

#[test]
fn a_fault_cannot_hide_behind_more_old_ones_than_can_be_listed() {
    let mut desk = Desk::new(json!({"allowedImages": [IMAGE, "docker:dind", "quay.io/*"]}));
    let ports: Value = (1..20_000).map(|port| json!({"hostPort": port})).collect();
    let old = with(with(pod("p"), "/spec/containers/0/ports", ports), "/metadata/finalizers", json!(["a/b"]));
    desk.update("bob", &old, with(old.clone(), "/metadata/finalizers", json!([]))).allowed();
    let debugger = json!([{"name": "d", "image": "evil.example/x"}]);
    let denial = desk.update("bob", &old, with(old.clone(), "/spec/ephemeralContainers", debugger)).denied();
    assert_eq!(denial, "spec: breaks more rules than can be listed; mend the others first [host-ports]");
}

#[test]
fn the_api_servers_largest_update_is_read() {
    // 3 MiB of text, and the 1.5 MiB that etcd takes as small fields with their managers.
    let names = (0..18_000).map(|index| format!("V{index}"));
    let env: Value = names.clone().map(|name| json!({"name": name, "value": "1"})).collect();
    let managed: Value = names
        .map(|name| (format!(r#"k:{{"name":"{name}"}}"#), json!({".": {}, "f:name": {}, "f:value": {}})))
        .collect();
    let fields =
        with(with(pod("p"), "/spec/containers/0/env", env), "/metadata/managedFields", json!([{"fieldsV1": managed}]));
    for old in [fields, with(pod("p"), "/spec/containers/0/args", json!(["x".repeat(3 << 20)]))] {
        Desk::new(json!({})).update("bob", &old, with(old.clone(), "/metadata/labels/a", "b")).allowed();
    }
}

#[test]
fn an_answer_has_a_code_a_bounded_message_and_a_patch_only_if_there_is_one() {
    let mut desk = Desk::new(json!({}));
    let response = |answer: super::desk::Answer| {
        serde_json::from_str::<Value>(&answer.verdict.response("u")).unwrap()["response"].take()
    };
    let stored = desk.create("bob", pod("p")).allowed();
    assert_eq!(response(desk.mutate(&request("bob", "CREATE", &stored))), json!({"uid": "u", "allowed": true}));
    assert_eq!(response(desk.mutate(&request("bob", "CREATE", &pod("p"))))["patchType"], "JSONPatch");

    let volumes: Value = (0..60).map(|index| json!({"name": index.to_string(), "hostPath": {"path": "/"}})).collect();
    let denial = response(desk.create("bob", with(pod("p"), "/spec/volumes", volumes)));
    assert_eq!((&denial["status"]["code"], &denial["patch"]), (&json!(403), &Value::Null));
    let message = denial["status"]["message"].as_str().unwrap();
    assert!(message.starts_with("60 reasons:\n") && message.ends_with("\n- and 10 more"), "{message}");
}
