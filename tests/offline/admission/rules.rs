//! Each rule, and what a label grants.

use std::collections::BTreeSet;

use nodepool::{admission, rules::RULES};
use serde_json::{Value, json};

use super::{
    desk::{Desk, IMAGE, REPLICASETS, bare, controlled, cpu, labelled, pod},
    pods::{hardened, one_control_broken, with},
};

const PRIVILEGED: &str = "/spec/containers/0/securityContext/privileged";

fn mounting(pod: Value, path: &str, read_only: bool) -> Value {
    let pod = with(pod, "/spec/volumes", json!([{"name": "own", "hostPath": {"path": path}}]));
    with(pod, "/spec/containers/0/volumeMounts", json!([{"name": "own", "mountPath": "/own", "readOnly": read_only}]))
}

#[test]
fn each_control_is_denied_at_its_own_level_and_above() {
    for level in ["baseline", "restricted"] {
        let mut desk = Desk::new(json!({"podSecurity": level}));
        desk.create("bob", hardened()).allowed();
        for (rule, in_baseline, pod) in one_control_broken() {
            let denials = desk.create("bob", pod).verdict.denials;
            let found = denials.iter().any(|denial| denial.rule == rule);
            assert_eq!(found, in_baseline || level == "restricted", "{rule} at {level}: {denials:?}");
            assert!(found || denials.is_empty(), "{rule} at {level}: {denials:?}");
        }
    }
}

#[test]
fn the_manual_lists_every_rule_and_no_id_is_used_twice() {
    use admission::{GROWTH, HOLDER, INVALID, LABEL, NO_POOL, QUOTA, REQUEST, RESERVED, TAKEOVER};
    let others = [GROWTH, HOLDER, INVALID, LABEL, NO_POOL, QUOTA, REQUEST, RESERVED, TAKEOVER];
    let mut seen = BTreeSet::new();
    for id in RULES.iter().map(|rule| rule.id).chain(others) {
        assert!(include_str!("../../../docs/policy.md").contains(&format!("| `{id}` |")), "{id}");
        assert!(seen.insert(id), "{id}");
    }
}

#[test]
fn every_reason_is_given_at_once_with_its_path_and_a_way_out() {
    let spec = json!({"allowedImages": ["quay.io/team"], "maxNode": {"cpu": "4"}, "requiredLabels": ["team"], "limits": {"cpu": "6"}, "labels": []});
    let pod = with(with(cpu(pod("p"), "8"), PRIVILEGED, true), "/spec/nodeName", "worker-1");
    assert_eq!(
        Desk::new(spec).create("bob", pod).denied(),
        r#"6 reasons:
- spec.containers[0].securityContext.privileged: privileged containers are not allowed; remove the flag, or use a label that grants it [privileged]
- spec.nodeName: a pod may not bypass the scheduler; use a nodeSelector on kubernetes.io/hostname [node-name]
- spec.containers[0].image: the image "debian:12" is not allowed; use one from quay.io/team, or use a label that grants it [allowed-images]
- spec: 8 cpu is more than one node of pool "ci" may have; ask for 4 or less [max-node]
- metadata.labels: pool "ci" requires the label "team"; add it [required-labels]
- pool "ci" can never fit 8 cpu: its limit is 6, with 0 in use.
Ask for less, or ask an admin to raise the limit."#
    );
}

#[test]
fn a_label_that_is_missing_or_not_yours_says_so() {
    let mut desk = Desk::new(json!({}));
    for (label, message) in [
        ("smal", r#"pool "ci" has no label "smal"; did you mean "small"?"#),
        ("zzz", r#"pool "ci" has no label "zzz"; `kubectl nodepool labels` lists them"#),
        ("guest", r#"the label "guest" is not for a Pod; use `kubectl nodepool request guest`"#),
        (
            "dind",
            r#""bob" may not use the privileged label "dind" of pool "ci", which is for user alice; ask the pool's admin to add you"#,
        ),
    ] {
        for pod in [bare("p", label), labelled(pod("p"), label)] {
            assert_eq!(
                desk.create("bob", pod).denied(),
                format!("metadata.labels[nodepool.dev/label]: {message} [label]")
            );
        }
    }
}

#[test]
fn a_privileged_label_grants_the_flag_and_nothing_else() {
    let mut desk = Desk::new(json!({}));
    desk.create("alice", labelled(with(pod("p"), PRIVILEGED, true), "dind")).allowed();
    for (rule, in_baseline, pod) in one_control_broken() {
        let denials = desk.create("alice", labelled(pod, "dind")).verdict.denials;
        assert_eq!(denials.iter().any(|denial| denial.rule == rule), in_baseline && rule != "privileged", "{rule}");
    }
    let elsewhere = desk.create("alice", labelled(with(pod("p"), PRIVILEGED, true), "small"));
    assert_eq!(elsewhere.broken(), ["privileged spec.containers[0].securityContext.privileged"]);
}

#[test]
fn a_host_path_is_granted_exactly_and_for_no_more_than_its_use() {
    let label = json!({"name": "cache", "pod": {
        "image": IMAGE,
        "volumes": [{"name": "r", "hostPath": {"path": "/srv/read"}}, {"name": "w", "hostPath": {"path": "/srv/write"}}],
        "volumeMounts": [{"name": "r", "mountPath": "/r", "readOnly": true}, {"name": "w", "mountPath": "/w"}],
    }});
    let mut desk = Desk::new(json!({"labels": [label]}));
    desk.create("bob", bare("p", "cache")).allowed();
    for (path, read_only, granted) in [
        ("/srv/read", true, true),
        ("/srv/read", false, false),
        ("/srv/write", true, true),
        ("/srv/write", false, true),
        ("/srv", true, false),
        ("/srv/write/../../etc", false, false),
    ] {
        let broken = desk.create("bob", labelled(mounting(pod("p"), path, read_only), "cache")).broken();
        assert_eq!(
            broken,
            Vec::from_iter((!granted).then_some("host-path spec.volumes[0].hostPath")),
            "{path} {read_only}"
        );
    }
    let rewritten =
        with(bare("p", "cache"), "/spec/containers/0/volumeMounts", json!([{"name": "r", "mountPath": "/x"}]));
    assert!(desk.create("bob", rewritten).denied().contains(r#""/srv/read" is not allowed for writing"#));
}

#[test]
fn a_capability_and_an_image_are_granted_by_name() {
    let container =
        json!({"name": "main", "image": "tools:1", "securityContext": {"capabilities": {"add": ["NET_ADMIN"]}}});
    let mut desk = Desk::new(
        json!({"allowedImages": ["debian"], "labels": [{"name": "net", "pod": {"spec": {"containers": [container]}}}]}),
    );
    desk.create("bob", bare("p", "net")).allowed();
    let pod = with(
        labelled(pod("p"), "net"),
        "/spec/containers/0/securityContext/capabilities/add",
        json!(["NET_ADMIN", "SYS_ADMIN"]),
    );
    let denial = desk.create("bob", with(pod, "/spec/containers/0/image", "tools:2")).denied();
    assert!(denial.starts_with("2 reasons") && denial.contains("SYS_ADMIN") && denial.contains("tools:2"), "{denial}");
}

#[test]
fn a_granted_volume_is_recognised_as_the_api_server_stores_it() {
    let volume = json!({"name": "nas", "nfs": {"server": "nas", "path": "/ci", "readOnly": false}});
    let mut desk = Desk::new(
        json!({"podSecurity": "restricted", "labels": [{"name": "nas", "pod": {"image": IMAGE, "volumes": [volume]}}]}),
    );
    let using = |path: &str| {
        with(bare("p", "nas"), "/spec/volumes", json!([{"name": "nas", "nfs": {"server": "nas", "path": path}}]))
    };
    desk.create("bob", using("/ci")).allowed();
    assert_eq!(desk.create("bob", using("/")).broken(), ["volume-types spec.volumes[0].nfs"]);
}

#[test]
fn a_restricted_pool_hardens_its_own_labels_but_not_a_users_image() {
    let mut desk = Desk::new(json!({"podSecurity": "restricted"}));
    let node = desk.create("bob", bare("p", "small")).allowed();
    assert_eq!(node["spec"]["containers"][0]["securityContext"]["runAsNonRoot"], true);
    desk.create("alice", bare("p", "dind")).allowed();
    assert_eq!(desk.create("bob", labelled(pod("p"), "small")).broken().len(), 4);
}

#[test]
fn a_controller_gets_a_narrower_label_only_if_it_is_listed() {
    let pod = controlled(labelled(pod("p"), "dind"));
    assert_eq!(
        Desk::new(json!({})).create(REPLICASETS, pod.clone()).broken(),
        ["label metadata.labels[nodepool.dev/label]"]
    );
    let users = json!([{"kind": "ServiceAccount", "namespace": "kube-system", "name": "replicaset-controller"}]);
    let mut desk =
        Desk::new(json!({"labels": [{"name": "dind", "users": users, "pod": {"image": IMAGE, "privileged": true}}]}));
    assert_eq!(desk.create(REPLICASETS, pod).allowed().pointer(PRIVILEGED), Some(&json!(true)));
}

#[test]
fn a_privileged_label_is_for_the_pools_users_even_where_others_may_create_pods() {
    let labels = json!([{"name": "dind", "pod": {"image": IMAGE, "privileged": true}}, {"name": "small", "pod": {"image": IMAGE}}]);
    let mut desk = Desk::new(
        json!({"users": [{"kind": "User", "name": "alice"}], "admins": [{"kind": "User", "name": "root"}], "labels": labels}),
    );
    desk.create("alice", bare("p", "dind")).allowed();
    desk.create("root", bare("p", "dind")).allowed();
    desk.create("eve", bare("p", "small")).allowed();
    assert!(desk.create("eve", bare("p", "dind")).denied().contains(r#""eve" may not use the privileged label"#));
}

#[test]
fn another_nodes_secret_account_or_disk_may_not_be_named() {
    let name = "nodepool-vm-theirs";
    let mut desk = Desk::new(json!({}));
    for (field, value, path) in [
        ("serviceAccountName", json!(name), "serviceAccountName"),
        ("imagePullSecrets", json!([{"name": name}]), "imagePullSecrets[0].name"),
        ("volumes", json!([{"name": "v", "secret": {"secretName": name}}]), "volumes[0].secret.secretName"),
        (
            "volumes",
            json!([{"name": "v", "projected": {"sources": [{"secret": {"name": name}}]}}]),
            "volumes[0].projected.sources[0].secret.name",
        ),
        (
            "volumes",
            json!([{"name": "v", "persistentVolumeClaim": {"claimName": "nodepool-vm-theirs.root"}}]),
            "volumes[0].persistentVolumeClaim.claimName",
        ),
        ("containers/0/envFrom", json!([{"secretRef": {"name": name}}]), "containers[0].envFrom[0].secretRef.name"),
    ] {
        let pod = with(pod("theirs"), &format!("/spec/{field}"), value);
        assert_eq!(desk.create("bob", pod).broken(), [format!("foreign-furniture spec.{path}")]);
    }
    desk.create("bob", with(pod("p"), "/spec/containers/0/args", json!([name]))).allowed();
}

#[test]
fn node_name_is_denied_clearly_whatever_the_status_claims() {
    let pod =
        with(with(pod("p"), "/spec/nodeName", "worker-1"), "/status/conditions", json!([{"type": "PodScheduled"}]));
    let answer = Desk::new(json!({})).create("bob", pod);
    assert!(answer.object["spec"]["schedulingGates"].is_null(), "the API server would refuse a gate beside it");
    assert_eq!(answer.broken(), ["node-name spec.nodeName"]);
}

#[test]
fn the_largest_node_bounds_limits_and_the_sum_of_containers() {
    let mut desk = Desk::new(json!({"maxNode": {"cpu": "2"}}));
    desk.create("bob", cpu(pod("p"), "2000m")).allowed();
    let limited = with(cpu(pod("p"), "1"), "/spec/containers/0/resources/limits/cpu", "3");
    let second = json!({"name": "b", "image": IMAGE, "resources": {"requests": {"cpu": "1001m"}}});
    for pod in [limited, with(cpu(pod("p"), "1"), "/spec/containers/-", second)] {
        assert_eq!(desk.create("bob", pod).broken(), ["max-node spec"]);
    }
}
