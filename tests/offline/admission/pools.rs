//! What makes a Pool or a PoolQuota invalid.

use nodepool::{json::Json, keys};
use serde_json::{Value, json};

use super::desk::{Answer, Desk, IMAGE};

fn object(kind: &str, name: &str, spec: &Value) -> Value {
    json!({"apiVersion": keys::API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn applied(spec: &Value) -> Answer {
    Desk::new(json!({})).create("root", object("Pool", "new", spec))
}

/// Each case is a spec or a label, the path of its one error below `parent`, and a part of the message.
fn assert_refused(cases: &Value, parent: &str, spec: impl Fn(&Value) -> Value) {
    for case in cases.items() {
        let denials = applied(&spec(&case[0])).verdict.denials;
        let path = format!("{parent}{}", case[1].text());
        assert!(
            matches!(&denials[..], [only] if only.path == path && only.message.contains(case[2].text())),
            "{case}: {denials:?}"
        );
    }
}

#[test]
fn a_bad_setting_is_refused_with_its_path() {
    let twice = json!({"name": "a", "namespace": {}});
    let cases = json!([
        [{"namespace": "kube-system"}, "namespace", "the cluster depends on"],
        [{"namespace": "nodepool-system"}, "namespace", "the webhook itself runs there"],
        [{"namespace": "ci"}, "namespace", "belongs to pool \"ci\""],
        [{"namespace": "Not.DNS"}, "namespace", "lower-case"],
        [{"limts": {}}, "limts", "did you mean \"limits\"?"],
        [{"limits": {"cpu": "2 cores"}}, "limits.cpu", "is not a quantity"],
        [{"limits": {"cpu": -1}}, "limits.cpu", "negative"],
        [{"whenFull": "Wait"}, "whenFull", "is not one of Deny, Queue"],
        [{"provider": "a b"}, "provider", "is not a label value"],
        [{"users": [{"kind": "ServiceAccount", "name": "a"}]}, "users[0].namespace", "is required"],
        [{"users": [{"kind": "ServiceAccount", "namespace": "ci", "name": "My_Runner"}]}, "users[0].name", "cannot name a ServiceAccount"],
        [{"admins": [{"kind": "ServiceAccount", "namespace": "C I", "name": "a"}]}, "admins[0].namespace", "cannot name a namespace"],
        [{"admins": [{"kind": "Group", "name": "a\u{7f}"}]}, "admins[0].name", "has a control character"],
        [{"defaults": {"requests": {"cpu": 2}, "limits": {"cpu": 1}}}, "defaults.requests.cpu", "2 is above its limit, 1"],
        [{"defaults": {"requests": {"gpu": 1}}}, "defaults.requests.gpu", "use extraResources"],
        [{"lease": {"default": "9h", "max": "8h"}}, "lease.default", "is longer than"],
        [{"lease": {"max": 5}}, "lease.max", "is not a duration"],
        [{"requiredLabels": ["a b"]}, "requiredLabels[0]", "is not a label key"],
        [{"allowedSecrets": ["a, b"]}, "allowedSecrets[0]", "matches nothing"],
        [{"maxQueued": 0}, "maxQueued", "at least 1"],
        [{"labels": [twice, twice]}, "labels[1].name", "offered twice"],
    ]);
    assert_refused(&cases, "spec.", Value::clone);
}

#[test]
fn a_bad_label_is_refused_with_its_path() {
    let greedy = json!({"name": "a", "image": IMAGE, "resources": {"requests": {"cpu": 2}, "limits": {"cpu": 1}}});
    let cases = json!([
        [{}, "", "needs exactly one of pod, namespace, vm and cluster"],
        [{"pod": {}}, ".pod.image", "is required"],
        [{"pod": {"image": IMAGE, "spec": {"containers": [{"name": "a", "image": IMAGE}]}}}, ".pod.image", "cannot stand beside spec"],
        [{"pod": {"spec": {"containers": [greedy]}}}, ".pod.spec.containers[0].resources.requests.cpu", "above its limit"],
        [{"pod": {"image": IMAGE, "env": [{"name": "A", "value": true}]}}, ".pod.env[0].value", "expected a string"],
        [{"pod": {"image": IMAGE, "volumeMounts": [{"name": "v", "mountPath": "/v"}]}}, ".pod.volumeMounts[0].name", "names none"],
        [{"pod": {"image": IMAGE}, "resources": {"requests": {"cpu": 8}}}, "", "its nodes would be denied: spec: 8 cpu is more"],
        [{"pod": {"image": IMAGE}, "resources": {"limits": {"a.io/gpu": 0.5}}}, ".resources.limits.a.io/gpu", "whole numbers"],
        [{"namespace": {}, "labels": {"nodepool.dev/leased": "true"}}, ".labels.nodepool.dev/leased", "reserved"],
        [{"namespace": {"maxStorage": "-1Gi"}}, ".namespace.maxStorage", "negative"],
        [{"vm": {}}, ".vm", "needs exactly one of image, dataSource and template"],
        [{"vm": {"image": "d", "cpu": 2, "instancetype": {"name": "u1"}}}, ".vm.instancetype", "sets cpu and memory itself"],
        [{"vm": {"image": "d", "user": "a; b"}}, ".vm.user", "Unix user name"],
        [{"vm": {"image": "d", "disks": [{"name": "data"}]}}, ".vm.disks[0].size", "needs a size"],
        [{"cluster": {"controlPlane": {"image": "d"}, "serviceCidr": "10.201.0.0/20"}}, ".cluster.serviceCidr", "overlaps podCidr"],
    ]);
    let spec =
        |label: &Value| json!({"maxNode": {"cpu": 4}, "labels": [super::pods::with(label.clone(), "/name", "l")]});
    assert_refused(&cases, "spec.labels[0]", spec);
}

#[test]
fn what_is_likely_a_slip_gets_a_warning() {
    let container =
        json!({"name": "a", "image": IMAGE, "comand": ["sh"], "resources": {"requests": {"cpu": 0.5, "memory": 1024}}});
    let answer = applied(
        &json!({"limits": {"pods": 3}, "labels": [{"name": "l", "pod": {"spec": {"containers": [container]}}}]}),
    );
    let expected = [
        r#"spec.limits.pods: limits only labels' extraResources of that name; did you mean "nodes"?"#,
        "spec.labels[0].pod.spec.containers[0].comand: Kubernetes 1.34 has no such field; check its spelling",
    ];
    assert_eq!(answer.verdict.warnings, expected, "{}", answer.verdict.message());
    answer.allowed();
}

#[test]
fn a_clusters_ranges_may_not_hold_an_address_of_the_host_cluster() {
    let mut desk = Desk::new(json!({}));
    desk.index.edit_catalog(|catalog| catalog.host_addresses = vec!["10.96.0.1".into()]);
    let pool = |range: &str| {
        let label = json!({"name": "k8s", "cluster": {"controlPlane": {"image": "d"}, "serviceCidr": range}});
        object("Pool", "new", &json!({"labels": [label]}))
    };
    desk.create("root", pool("10.97.0.0/16")).allowed();
    assert!(
        desk.create("root", pool("10.96.0.0/12"))
            .denied()
            .starts_with("spec.labels[0].cluster: serviceCidr 10.96.0.0/12 holds 10.96.0.1")
    );
}

#[test]
fn a_pool_keeps_its_namespace() {
    let [old, new] = [json!({}), json!({"namespace": "other"})].map(|spec| object("Pool", "ci", &spec));
    assert_eq!(
        Desk::new(json!({})).update("root", &old, new).denied(),
        r#"spec.namespace: cannot change from "ci"; create a new pool [invalid]"#
    );
}

#[test]
fn a_bad_quota_is_refused_with_every_path() {
    let quota = object("PoolQuota", "q", &json!({"users": [{"kind": "User", "name": ""}], "limits": {"nodes": -1}}));
    assert_eq!(
        Desk::new(json!({})).create("root", quota).broken(),
        ["invalid spec.users[0].name", "invalid spec.limits.nodes"]
    );
}

#[test]
fn a_misspelt_limit_gets_the_nearest_name_and_a_labels_own_counter_none() {
    let label = json!({"name": "l", "namespace": {}, "extraResources": {"licences": 1, "memories": 1}});
    let limits = json!({"memroy": "8Gi", "CPU": 1, "licenses": 2, "memories": 1, "gpu": 1, "nvidia.com/gpu": 1});
    let warnings = applied(&json!({"limits": limits, "maxNode": {"cpuu": 1}, "labels": [label]})).verdict.warnings;
    let expected =
        [("limits.CPU", "cpu"), ("limits.licenses", "licences"), ("limits.memroy", "memory"), ("maxNode.cpuu", "cpu")];
    let said = |(path, meant)| {
        format!("spec.{path}: limits only labels' extraResources of that name; did you mean {meant:?}?")
    };
    assert_eq!(warnings, expected.map(said));
}
