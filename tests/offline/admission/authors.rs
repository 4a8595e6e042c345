//! Whose a controller's pods are, in a pool that shares fairly.

use std::sync::Arc;

use nodepool::{
    admission::{self, Review},
    json::Json,
    keys, preview,
    snapshot::Namespace,
};
use serde_json::{Value, json};

use super::{
    desk::{Desk, REPLICASETS, controlled, cpu, labelled, opened, pod, request},
    pods::with,
};
use crate::simulation::settings::quota;

const SEAL: &str = "5f0c1e9ab27d4c63";
const KINDS: [(&str, &str); 7] = [
    ("apps/v1", "Deployment"),
    ("apps/v1", "ReplicaSet"),
    ("apps/v1", "StatefulSet"),
    ("apps/v1", "DaemonSet"),
    ("batch/v1", "Job"),
    ("batch/v1", "CronJob"),
    ("v1", "ReplicationController"),
];

fn set_seal(desk: &mut Desk, seal: Option<&str>) {
    let namespace = Namespace { pool: "ci".into(), seal: seal.map(Into::into), ..Namespace::default() };
    desk.index.edit_namespaces(|all| drop(all.insert("ci".into(), namespace)));
}

fn fair(spec: Value) -> Desk {
    let mut desk = Desk::new(with(spec, "/sharing", "Fair"));
    set_seal(&mut desk, Some(SEAL));
    desk
}

fn path(object: &Value) -> &'static str {
    if object["kind"] == "CronJob" { "/spec/jobTemplate/spec/template" } else { "/spec/template" }
}

fn template(object: &Value) -> &Value {
    object.pointer(path(object)).unwrap()
}

fn change(object: &Value, inner: &str, value: impl Into<Value>) -> Value {
    with(object.clone(), &format!("{}{inner}", path(object)), value)
}

fn workload((version, kind): (&str, &str), pod: &Value) -> Value {
    let object = json!({"apiVersion": version, "kind": kind, "metadata": {"name": "web"}});
    change(&object, "", json!({"metadata": {"labels": pod["metadata"]["labels"]}, "spec": pod["spec"]}))
}

/// The pod that a controller would make.
fn pod_of(object: &Value) -> Value {
    let made = json!({"apiVersion": "v1", "kind": "Pod", "metadata": template(object)["metadata"], "spec": template(object)["spec"]});
    controlled(with(made, "/metadata/name", "web-1"))
}

fn pod_by(desk: &mut Desk, author: &str, pod: &Value) -> Value {
    pod_of(&desk.create(author, workload(KINDS[0], pod)).allowed())
}

fn forged(seal: &str) -> Value {
    json!({keys::CREATOR: "victim", keys::GROUPS: r#"["victims"]"#, keys::SEALED: seal})
}

#[test]
fn the_pods_of_every_kind_of_template_count_for_its_author_whatever_stamp_was_sent() {
    for kind in KINDS {
        let mut desk = fair(json!({}));
        let sent = change(&workload(kind, &pod("p")), "/metadata/annotations", forged(SEAL));
        let stored = desk.create("alice", sent).allowed();
        let made = desk.create(REPLICASETS, pod_of(&stored)).allowed();
        assert_eq!(
            [keys::CREATOR, keys::GROUPS, keys::SEALED, keys::HOLDER].map(|key| made.annotation(key)),
            [Some("alice"), Some(r#"["developers","system:authenticated"]"#), Some(SEAL), None],
            "{kind:?}"
        );
        assert_eq!(desk.mutate(&request(REPLICASETS, "CREATE", &made)).verdict.patch, [], "a second call");
    }
}

#[test]
fn only_a_change_of_the_template_changes_its_author() {
    for kind in KINDS {
        let mut desk = fair(json!({}));
        let sent = workload(kind, &pod("p"));
        let stored = desk.create("alice", sent.clone()).allowed();
        let scaled = with(stored.clone(), "/spec/replicas", 5);
        for same in [sent, scaled, change(&stored, "/metadata/annotations", forged(SEAL))] {
            assert_eq!(template(&desk.update("bob", &stored, same).allowed()), template(&stored), "{kind:?}");
        }
        for field in ["/spec/containers/0/image", "/metadata/labels/team", "/metadata/annotations/restartedAt"] {
            let changed = desk.update("bob", &stored, change(&stored, field, "new")).allowed();
            assert_eq!(template(&changed).annotation(keys::CREATOR), Some("bob"), "{kind:?} {field}");
            let undone = desk.update("cy", &changed, stored.clone()).allowed();
            assert_eq!(template(&undone).annotation(keys::CREATOR), Some("cy"), "{kind:?} {field}");
        }
    }
}

#[test]
fn a_template_that_is_older_than_the_seal_gets_no_stamp_until_it_changes() {
    let (mut desk, old) = (fair(json!({})), workload(KINDS[0], &pod("p")));
    assert_eq!(desk.update("bob", &old, old.clone()).verdict.patch, []);
    let kept = desk.update("bob", &old, change(&old, "/metadata/annotations", forged(SEAL))).allowed();
    assert!(template(&kept)["metadata"]["annotations"].is_blank(), "{kept}");
}

#[test]
fn a_controllers_copy_is_left_as_it_is() {
    let mut desk = fair(json!({}));
    for (controller, kind) in [("deployment", KINDS[1]), ("cronjob", KINDS[4])] {
        let account = format!("system:serviceaccount:kube-system:{controller}-controller");
        for stamp in [Value::Null, forged("older")] {
            let copy = change(&workload(kind, &pod("p")), "/metadata/annotations", stamp);
            assert_eq!(desk.create(&account, copy).verdict.patch, []);
        }
    }
}

#[test]
fn a_stamp_is_believed_only_under_the_seal_from_a_workload_controller_in_a_fair_pool() {
    let creator = |desk: &mut Desk, sender: &str, seal: &str| {
        let stored = desk.create(sender, with(controlled(pod("p")), "/metadata/annotations", forged(seal))).allowed();
        assert_eq!(stored.annotation(keys::SEALED).is_some(), stored.annotation(keys::CREATOR) == Some("victim"));
        stored.annotation(keys::CREATOR).unwrap_or("nobody").to_owned()
    };
    let mut desk = fair(json!({}));
    assert_eq!(creator(&mut desk, REPLICASETS, SEAL), "victim");
    assert_eq!(creator(&mut desk, REPLICASETS, "a-guess"), "nobody");
    assert_eq!(creator(&mut desk, "eve", SEAL), "eve");
    assert_eq!(creator(&mut desk, "system:serviceaccount:kube-system:workflow-controller", SEAL), "nobody");
    desk.set_policy(json!({}));
    assert_eq!(creator(&mut desk, REPLICASETS, SEAL), "nobody");
    let mut desk = fair(json!({}));
    set_seal(&mut desk, None);
    assert_eq!(creator(&mut desk, REPLICASETS, ""), "nobody");
}

#[test]
fn before_the_seal_is_known_a_template_waits_and_then_loses_its_stamp() {
    let mut desk = fair(json!({}));
    let sent = change(&workload(KINDS[4], &pod("p")), "/metadata/annotations", forged(SEAL));
    let review = Review::parse(json!({"request": request("eve", "CREATE", &sent)}).to_string().as_bytes()).unwrap();
    assert!(!admission::is_early(&desk.index, &review));
    set_seal(&mut desk, None);
    assert!(admission::is_early(&desk.index, &review));
    let answer = desk.create("eve", sent);
    assert!(answer.verdict.warnings.concat().contains("its pods will count for nobody"));
    assert!(template(&answer.allowed())["metadata"]["annotations"].is_blank());
}

#[test]
fn the_authors_quota_applies() {
    let mut desk = fair(json!({}));
    let each = Arc::new(quota("each", &json!({"perUser": true, "limits": {"cpu": "1"}})));
    desk.index.edit_catalog(|catalog| drop(catalog.quotas.insert("each".into(), each)));
    desk.store(&opened(desk.mutate(&request("alice", "CREATE", &cpu(pod("own"), "1"))).object));
    let [alices, bobs] = ["alice", "bob"].map(|author| pod_by(&mut desk, author, &cpu(pod("p"), "1")));
    assert!(desk.create(REPLICASETS, alices).denied().contains(r#"quota "each" of "alice" has no room for 1 cpu"#));
    desk.create(REPLICASETS, bobs).allowed();
}

#[test]
fn the_stamp_lends_the_controller_none_of_the_authors_labels() {
    let mut desk = fair(json!({}));
    desk.create("alice", labelled(pod("own"), "dind")).allowed();
    let made = pod_by(&mut desk, "alice", &labelled(pod("p"), "dind"));
    assert!(desk.create(REPLICASETS, made.clone()).denied().contains("may not use the privileged label \"dind\""));
    let pool = desk.index.catalog().pool("ci").unwrap().pool.clone();
    let live = with(made, "/metadata/ownerReferences/0/apiVersion", "apps/v1");
    assert_eq!(preview::audit(&desk.index, &pool, &live).unwrap().denials[0].rule, admission::LABEL);
}

#[test]
fn an_author_who_is_a_delegate_acts_for_the_templates_tenant_and_nobody_else_does() {
    let delegates = json!([{"users": [{"kind": "User", "name": "runner"}], "tenants": ["team-*"]}]);
    let mut desk = fair(json!({"tenantLabel": "team", "delegates": delegates}));
    let for_team = with(pod("p"), "/metadata/labels/team", "team-a");
    let made = pod_by(&mut desk, "runner", &for_team);
    let stored = desk.create(REPLICASETS, made).allowed();
    assert_eq!([keys::CREATOR, keys::TENANT].map(|key| stored.annotation(key)), [Some("runner"), Some("team-a")]);

    let refusal = r#""eve" may not act for the tenant "team-a""#;
    let answer = desk.create("eve", workload(KINDS[0], &for_team));
    assert!(answer.verdict.warnings.concat().contains(refusal), "{:?}", answer.verdict.warnings);
    let made = pod_of(&answer.allowed());
    assert!(desk.create(REPLICASETS, made).denied().contains(refusal));
}
