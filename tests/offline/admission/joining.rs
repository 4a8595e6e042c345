//! Namespaces that a pool governs by its selector.

use std::sync::Arc;

use nodepool::{
    admission::{self, Review},
    api::Pool,
    catalog::validate_pool,
    json::Json,
    keys,
    kinds::{Kind, pod::is_gated},
    node::Tenure,
};
use serde_json::{Value, json};

use super::{
    desk::{Desk, IMAGE, bare, cpu, labelled, opened, pod, request},
    pods::with,
};
use crate::simulation::settings::{self, quota};

fn selecting(spec: Value) -> Desk {
    Desk::new(with(spec, "/namespaceSelector/matchLabels/team", "a"))
}

fn namespace(name: &str, labels: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
}

/// Creates a namespace that the pool selects, and shows it to the watch.
fn join(desk: &mut Desk, name: &str) {
    let stored = desk.create("launcher", namespace(name, &json!({"team": "a"}))).allowed();
    assert!(desk.index.apply_namespace(&stored));
}

fn inside(name: &str, object: Value) -> Value {
    with(object, "/metadata/namespace", name)
}

fn store(desk: &mut Desk, pod: &Value) {
    assert!(desk.index.apply(Kind::Pod, pod, desk.now));
}

fn is_early(desk: &Desk, object: &Value) -> bool {
    let body = json!({"request": request("ann", "CREATE", object)}).to_string();
    admission::is_early(&desk.index, &Review::parse(body.as_bytes()).unwrap())
}

#[test]
fn a_new_namespace_that_matches_is_marked_with_the_pools_settings_and_keeps_its_pod_security() {
    let mut desk = selecting(json!({"sharing": "Fair", "privateWorkloads": true}));
    let sent = json!({"team": "a", keys::POD_SECURITY_LABEL: "baseline", keys::POOL: "other", keys::SEAL: "chosen"});
    let stored = desk.create("launcher", namespace("job-1", &sent)).allowed();
    assert_eq!(
        [keys::POOL, keys::JOINED, keys::PRIVATE, keys::POD_SECURITY_LABEL].map(|key| stored.label(key)),
        ["ci", "true", "true", "baseline"].map(Some)
    );
    assert_eq!(stored.label(keys::SEAL).unwrap().len(), 16);
}

#[test]
fn kubernetes_own_namespaces_ours_and_those_that_do_not_match_never_join() {
    let mut desk = selecting(json!({}));
    let names = ["kube-system", "kube-public", "kube-node-lease", "kube-flannel", "nodepool-system", "ci"];
    let mut others = Vec::from(names.map(|name| namespace(name, &json!({"team": "a"}))));
    others.push(with(namespace("", &json!({"team": "a"})), "/metadata/generateName", "kube-"));
    others.push(namespace("node-ns1", &json!({"team": "a", keys::SANDBOX: "uid"})));
    others.push(namespace("other", &json!({"team": "b"})));
    for other in others {
        assert_eq!(desk.create("launcher", other.clone()).allowed(), other);
    }
    assert!(!desk.index.apply_namespace(&namespace("other", &json!({"team": "b"}))), "it is not even remembered");
}

#[test]
fn a_selector_means_what_it_does_in_kubernetes() {
    for (operator, values, wanted) in [
        ("In", json!(["a", "c"]), [true, false, false]),
        ("NotIn", json!(["a", "c"]), [false, true, true]),
        ("Exists", json!([]), [true, true, false]),
        ("DoesNotExist", json!([]), [false, false, true]),
    ] {
        let terms = json!([{"key": "team", "operator": operator, "values": values}]);
        let desk = Desk::new(json!({"namespaceSelector": {"matchLabels": {"ci": ""}, "matchExpressions": terms}}));
        let joins = |labels: Value| desk.index.catalog().pool_for(&namespace("x", &labels)).is_some();
        let labels = [json!({"ci": "", "team": "a"}), json!({"ci": "", "team": "b"}), json!({"ci": ""})];
        assert_eq!(labels.clone().map(joins), wanted, "{operator}");
        assert_eq!(labels.map(|it| joins(with(it, "/ci", Value::Null))), [false; 3], "{operator}");
    }
}

#[test]
fn a_bad_selector_is_refused_with_each_path_and_one_that_needs_no_label_gets_a_warning() {
    let findings =
        |selector: Value| validate_pool(&settings::pool("ci", &json!({"namespaceSelector": selector}), &json!({})));
    let terms = json!([{"key": "a", "operator": "In"}, {"key": "b", "operator": "Exists", "values": ["x"]}]);
    let found = findings(
        json!({"matchLabels": {"bad key": "x", keys::POOL: "ci", "ok": "bad value"}, "matchExpressions": terms}),
    );
    let wanted = [
        ("matchLabels.bad key", "is not a label key"),
        ("matchLabels.nodepool.dev/pool", "is set by nodepool itself"),
        ("matchLabels.ok", "is not a label value"),
        ("matchExpressions[0].values", "is required for In"),
        ("matchExpressions[1].values", "not allowed for Exists"),
    ];
    assert_eq!(found.errors.len(), wanted.len(), "{found:?}");
    for (error, (path, words)) in found.errors.iter().zip(wanted) {
        assert!(error.path == format!("spec.namespaceSelector.{path}") && error.message.contains(words), "{error}");
    }
    assert!(findings(json!({})).warnings[0].message.contains("selects even a namespace with no labels"));
    let unfinished =
        json!({"metadata": {"name": "ci"}, "spec": {"namespaceSelector": {"matchExpressions": [{"key": "a"}]}}});
    assert_eq!(Pool::parse(&unfinished).unwrap_err()[0].path, "spec.namespaceSelector.matchExpressions[0].operator");
}

#[test]
fn a_pod_there_is_filled_in_judged_and_gated_but_never_leased() {
    let mut desk = selecting(json!({"defaults": {"requests": {"cpu": "100m"}}}));
    join(&mut desk, "job-1");
    let stored = desk.create("ann", inside("job-1", bare("p", "small"))).allowed();
    let main = &stored["spec"]["containers"][0];
    assert_eq!((main["image"].text(), main["resources"]["requests"]["cpu"].text()), (IMAGE, "100m"));
    assert_eq!(
        (stored.label(keys::LEASED), stored.annotation(keys::CREATOR), is_gated(&stored)),
        (None, Some("ann"), true)
    );
    assert_eq!(
        desk.create("ann", inside("job-1", with(pod("p"), "/spec/hostPID", true))).broken(),
        ["host-namespaces spec.hostPID"]
    );
    let sandbox = json!({"apiVersion": keys::API_VERSION, "kind": "NodeSandbox", "metadata": {"name": "s"}});
    let sandbox = inside("job-1", labelled(sandbox, "scratch"));
    assert!(desk.create("ann", sandbox).denied().contains("leases nodes only in its own namespace, ci"));

    let forged =
        json!({"labels": {keys::LEASED: "true", keys::WARM: "true"}, "annotations": {keys::POOL_UID: "pool-uid"}});
    let mut older = inside("job-1", pod("older"));
    json_patch::merge(&mut older["metadata"], &forged);
    store(&mut desk, &older);
    assert_eq!(desk.index.snapshot().entry(Kind::Pod, "job-1", "older").unwrap().node.tenure, Tenure::Plain);
}

#[test]
fn limits_quotas_and_the_queues_cap_span_the_namespaces_until_one_leaves() {
    let mut desk = selecting(json!({"limits": {"cpu": "2"}, "maxQueued": 1}));
    let each = Arc::new(quota("each", &json!({"perUser": true, "limits": {"cpu": "1"}})));
    desk.index.edit_catalog(|catalog| drop(catalog.quotas.insert("each".into(), each)));
    for name in ["job-1", "job-2"] {
        join(&mut desk, name);
    }
    let one_cpu = |place: &str, name: &str| inside(place, cpu(pod(name), "1"));
    let running = opened(desk.create("ann", one_cpu("job-1", "first")).allowed());
    store(&mut desk, &running);
    assert!(desk.create("ann", one_cpu("job-2", "more")).denied().contains(r#"quota "each" of "ann" has no room"#));
    let gated = desk.create("bob", one_cpu("job-1", "second")).allowed();
    store(&mut desk, &gated);
    assert!(desk.create("bob", inside("job-2", pod("free"))).denied().contains("its maxQueued is 1"));
    assert!(desk.create("cy", one_cpu("ci", "third")).denied().contains(r#"pool "ci" has no room for 1 cpu: 2 of 2"#));

    desk.index.apply_namespace(&namespace("job-1", &json!({keys::JOINED: "true"})));
    desk.create("ann", one_cpu("job-2", "more")).allowed();
    desk.create("bob", one_cpu("ci", "third")).allowed();
    let late = inside("job-1", with(pod("late"), "/spec/hostPID", true));
    assert!(!is_early(&desk, &late));
    assert_eq!(desk.create("ann", late.clone()).allowed(), late);
}

#[test]
fn the_first_pod_waits_for_its_namespace_to_show_and_only_if_some_pool_selects() {
    let (mut desk, first) = (selecting(json!({})), inside("job-1", pod("p")));
    assert!(is_early(&desk, &first) && !is_early(&desk, &pod("p")));
    desk.index.apply_namespace(&namespace("job-1", &json!({"team": "a"})));
    assert!(is_early(&desk, &first), "the keeper has marked it since");
    join(&mut desk, "job-1");
    assert!(!is_early(&desk, &first) && !is_early(&Desk::new(json!({})), &first));
}
