//! What `mutate` puts onto a pod, and what it leaves alone.

use nodepool::{json::Json, keys};
use serde_json::{Value, json};

use super::{
    desk::{Desk, IMAGE, REPLICASETS, bare, controlled, labelled, pod, request},
    pods::with,
};

/// What a 1.34 API server adds before it calls a webhook.
fn defaulted(mut pod: Value) -> Value {
    let spec = json!({
        "dnsPolicy": "ClusterFirst", "enableServiceLinks": true, "preemptionPolicy": "PreemptLowerPriority", "priority": 0,
        "restartPolicy": "Always", "schedulerName": "default-scheduler", "securityContext": {}, "serviceAccount": "default",
        "serviceAccountName": "default", "terminationGracePeriodSeconds": 30,
        "tolerations": [{"key": "node.kubernetes.io/not-ready", "operator": "Exists"}],
        "volumes": [{"name": "kube-api-access-abcde", "projected": {}}],
    });
    let container = json!({
        "imagePullPolicy": "IfNotPresent", "resources": {}, "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File",
        "volumeMounts": [{"name": "kube-api-access-abcde", "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"}],
    });
    json_patch::merge(&mut pod["spec"], &spec);
    json_patch::merge(&mut pod["spec"]["containers"][0], &container);
    pod
}

fn with_label(label: Value) -> Desk {
    Desk::new(json!({"labels": [with(label, "/name", "l")]}))
}

#[test]
fn a_bare_pod_becomes_its_labels_pod() {
    let label = json!({
        "resources": {"requests": {"cpu": "2", "memory": "2Gi"}},
        "labels": {"ci.example.com/pool": "a"},
        "annotations": {"example.com/a": "c"},
        "pod": {"image": "docker:dind", "privileged": true, "entrypoint": true, "nodeSelector": {"disk": "ssd"}},
    });
    let mut node = with_label(label).create("alice", bare("n", "l")).allowed();
    assert_eq!(node["metadata"]["annotations"][keys::FINGERPRINT].take().text().len(), 16);
    let resources = json!({"cpu": "2", "memory": "2Gi"});
    let expected = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": "n",
            "labels": {
                "ci.example.com/pool": "a", "nodepool.dev/label": "l", "nodepool.dev/leased": "true", "nodepool.dev/pool": "ci",
                "nodepool_node_id": "n", "nodepool_node_label": "l", "nodepool_pool_name": "ci", "nodepool_provider_name": "ci",
            },
            "annotations": {
                "example.com/a": "c", "kubectl.kubernetes.io/default-container": "l", "nodepool.dev/fingerprint": null,
                "nodepool.dev/groups": r#"["developers","system:authenticated"]"#, "nodepool.dev/holder": "alice",
                "nodepool.dev/pool-uid": "pool-uid", "karpenter.sh/do-not-disrupt": "true",
            },
        },
        "spec": {
            "containers": [{
                "name": "l", "image": "docker:dind", "imagePullPolicy": "IfNotPresent", "securityContext": {"privileged": true},
                "resources": {"requests": resources, "limits": resources},
            }],
            "nodeSelector": {"disk": "ssd"}, "restartPolicy": "Never", "terminationGracePeriodSeconds": 1,
            "schedulingGates": [{"name": "nodepool.dev/quota"}],
        },
    });
    assert_eq!(node, expected);
}

#[test]
fn a_request_and_a_limit_are_the_pods_else_the_labels_else_the_pools() {
    // Each is "REQUEST LIMIT", with - for none: the pod's own, its label's, the pool's defaults, and the result.
    for [own, label, defaults, expected] in [
        ["- -", "- -", "- -", "- -"],
        ["- -", "- -", "1 4", "1 4"],
        ["- -", "2 -", "1 4", "2 4"],
        ["- -", "2 -", "1 -", "2 2"],
        ["- -", "2 3", "1 4", "2 3"],
        ["- -", "8 -", "1 4", "8 8"],
        ["- -", "- 500m", "1 4", "500m 500m"],
        ["- -", "0 0", "1 4", "- -"],
        ["- -", "- 0", "1 4", "1 1"],
        ["3 -", "2 5", "1 4", "3 5"],
        ["700m -", "none", "- 500m", "700m 700m"],
        ["- 100m", "none", "250m -", "100m 100m"],
        ["- -", "none", "250m -", "250m -"],
        ["- -", "none", "- 2", "2 2"],
        ["0 -", "none", "1 2", "0 2"],
    ] {
        let resources = |pair: &str| {
            let sides = ["requests", "limits"]
                .into_iter()
                .zip(pair.split(' '))
                .filter(|(_, amount)| !["-", "none"].contains(amount));
            sides.map(|(side, amount)| (side, json!({"cpu": amount}))).collect::<Value>()
        };
        let labels = json!([{"name": "l", "resources": resources(label), "pod": {"image": IMAGE}}]);
        let mut desk = Desk::new(json!({"defaults": resources(defaults), "labels": labels}));
        let pod = with(
            if label == "none" { pod("p") } else { bare("p", "l") },
            "/spec/containers/0/resources",
            resources(own),
        );
        let stored = desk.create("bob", pod).allowed();
        assert_eq!(stored["spec"]["containers"][0]["resources"], resources(expected), "{own} | {label} | {defaults}");
    }
}

#[test]
fn a_device_gets_a_limit_equal_to_its_request() {
    let mut desk =
        with_label(json!({"resources": {"requests": {"nvidia.com/gpu": 1}}, "pod": {"spec": pod("p")["spec"]}}));
    let gpu = json!({"nvidia.com/gpu": "1"});
    assert_eq!(
        desk.create("bob", bare("p", "l")).allowed()["spec"]["containers"][0]["resources"],
        json!({"requests": gpu, "limits": gpu})
    );
}

#[test]
fn what_the_pod_states_as_a_whole_is_not_given_to_its_containers() {
    let mut desk = Desk::new(json!({"defaults": {"requests": {"cpu": "4", "memory": "1Gi"}}}));
    let stored = desk.create("bob", with(pod("p"), "/spec/resources/limits/cpu", "1")).allowed();
    assert_eq!(stored["spec"]["containers"][0]["resources"], json!({"requests": {"memory": "1Gi"}}));
}

#[test]
fn the_api_servers_defaults_give_way_to_the_label() {
    let spec = json!({"containers": [{"name": "main", "image": "tools"}], "priorityClassName": "ci", "serviceAccountName": "runner", "automountServiceAccountToken": false});
    let node = with_label(json!({"pod": {"spec": spec}})).create("bob", defaulted(bare("p", "l"))).allowed();
    assert!(node.annotation(keys::FINGERPRINT).is_some());
    let spec = &node["spec"];
    for (field, value) in [
        ("priorityClassName", "ci"),
        ("serviceAccountName", "runner"),
        ("serviceAccount", "runner"),
        ("restartPolicy", "Never"),
    ] {
        assert_eq!(spec[field], value);
    }
    for gone in [
        &spec["priority"],
        &spec["preemptionPolicy"],
        &spec["volumes"],
        &spec["containers"][0]["volumeMounts"],
        &spec["containers"][0]["imagePullPolicy"],
    ] {
        assert!(gone.is_blank(), "{spec}");
    }
}

#[test]
fn a_pod_with_a_setting_of_its_own_is_not_taken_for_any_pod_of_its_label() {
    for (field, value) in [
        ("/spec/serviceAccountName", json!("runner")),
        ("/spec/restartPolicy", json!("OnFailure")),
        ("/spec/containers/0/env", json!([{"name": "A", "value": "1"}])),
        ("/spec/containers/0/resources", json!({"requests": {"cpu": "1"}})),
    ] {
        let node =
            Desk::new(json!({})).create("bob", with(defaulted(bare("p", "small")), field, value.clone())).allowed();
        assert_eq!(
            (node.annotation(keys::FINGERPRINT), &node["spec"]["terminationGracePeriodSeconds"]),
            (None, &json!(1)),
            "{field}"
        );
        assert!(node.pointer(field) == Some(&value) || field.ends_with("resources"), "{field}");
    }
}

#[test]
fn a_controllers_pod_keeps_its_command_its_restarts_and_its_selector() {
    let label = json!({"labels": {"app": "ci", "team": "a"}, "pod": {"image": "tools", "env": [{"name": "A", "value": "1"}], "nodeSelector": {"disk": "ssd"}}});
    let own = with(controlled(labelled(pod("p"), "l")), "/metadata/labels/app", "web");
    let stored = with_label(label).create(REPLICASETS, own).allowed();
    assert_eq!((stored.label("app"), stored.label("team")), (Some("web"), Some("a")));
    let container = json!({"name": "app", "image": IMAGE, "env": [{"name": "A", "value": "1"}]});
    assert_eq!(
        stored["spec"],
        json!({"containers": [container], "nodeSelector": {"disk": "ssd"}, "schedulingGates": [{"name": keys::GATE}]})
    );
}

#[test]
fn a_probe_of_the_pods_own_is_not_mixed_with_the_labels() {
    let probe = json!({"tcpSocket": {"port": 80}});
    let mut desk = with_label(json!({"pod": {"image": IMAGE, "readinessProbe": {"exec": {"command": ["true"]}}}}));
    let node = desk.create("bob", with(bare("p", "l"), "/spec/containers/0/readinessProbe", probe.clone())).allowed();
    assert_eq!(node["spec"]["containers"][0]["readinessProbe"], probe);
}

#[test]
fn a_hardened_container_is_not_made_privileged_and_its_author_is_told() {
    let pod = with(labelled(pod("p"), "dind"), "/spec/containers/0/securityContext/allowPrivilegeEscalation", false);
    let answer = Desk::new(json!({})).create("alice", pod);
    assert_eq!(
        answer.verdict.warnings,
        [r#"container "app" sets allowPrivilegeEscalation to false, so it was not made privileged"#]
    );
    assert_eq!(
        answer.allowed()["spec"]["containers"][0]["securityContext"],
        json!({"allowPrivilegeEscalation": false})
    );
}

#[test]
fn a_container_that_a_later_webhook_adds_gets_the_defaults_and_nothing_of_the_label() {
    let mut desk = Desk::new(json!({"defaults": {"requests": {"cpu": "1"}}}));
    let mut node = desk.mutate(&request("alice", "CREATE", &bare("p", "dind"))).object;
    node["spec"]["containers"].as_array_mut().unwrap().insert(0, json!({"name": "proxy", "image": "proxy"}));
    let again = desk.mutate(&request("alice", "CREATE", &node));
    assert_eq!(again.object, with(node, "/spec/containers/0/resources/requests/cpu", "1"));
    assert_eq!(desk.mutate(&request("alice", "CREATE", &again.object)).verdict.patch, []);
    desk.validate(&request("alice", "CREATE", &again.object)).allowed();
}

#[test]
fn a_container_added_after_us_is_still_judged() {
    let mut desk = Desk::new(json!({}));
    let mutated = desk.mutate(&request("bob", "CREATE", &pod("p"))).object;
    let sidecar = json!([{"name": "proxy", "image": "proxy", "restartPolicy": "Always", "securityContext": {"privileged": true}}]);
    let answer = desk.validate(&request("bob", "CREATE", &with(mutated, "/spec/initContainers", sidecar)));
    assert_eq!(answer.broken(), ["privileged spec.initContainers[0].securityContext.privileged"]);
}

#[test]
fn the_patch_escapes_keys_and_keeps_what_is_there() {
    let desk = with_label(json!({"annotations": {"example.com/a": "c"}, "pod": {"image": IMAGE}}));
    let pod = with(
        with(bare("p", "l"), "/metadata/annotations/mine", "1"),
        "/spec/schedulingGates",
        json!([{"name": "theirs"}]),
    );
    let answer = desk.mutate(&request("bob", "CREATE", &pod));
    assert!(answer.verdict.patch.iter().any(|operation| operation.path() == "/metadata/annotations/example.com~1a"));
    assert_eq!(answer.object.annotation("mine"), Some("1"));
    assert_eq!(answer.object["spec"]["schedulingGates"], json!([{"name": "theirs"}, {"name": keys::GATE}]));
}

#[test]
fn dynamic_labels_come_from_the_request_and_cannot_be_forged() {
    let mut desk = with_label(
        json!({"dynamicLabels": {"who": "{request.requestor}", "job": "{request.requestor_data[job]}"}, "pod": {"image": IMAGE}}),
    );
    let pod = with(
        with(bare("p", "l"), "/metadata/labels/who", "alice"),
        "/metadata/annotations/nodepool.dev~1tags",
        r#"{"job":"unit tests"}"#,
    );
    let node = desk.create("oidc:bob", pod).allowed();
    assert_eq!((node.label("who"), node.label("job")), (Some("oidc-bob"), Some("unit-tests")));
}

#[test]
fn warn_gives_labels_and_warnings_and_changes_no_spec() {
    let mut desk =
        Desk::new(json!({"enforcement": "Warn", "defaults": {"requests": {"cpu": "1"}}, "limits": {"nodes": 0}}));
    let pod =
        with(with(labelled(pod("p"), "dind"), "/spec/hostPID", true), "/metadata/labels/nodepool.dev~1leased", "true");
    let answer = desk.create("alice", pod.clone());
    let warnings = answer.verdict.warnings.clone();
    assert!(
        warnings.len() == 2 && warnings[0].starts_with(r#"pool "ci" would deny this: spec.hostPID: "#),
        "{warnings:?}"
    );
    let stored = answer.allowed();
    assert_eq!(
        (&stored["spec"], stored.label(keys::POOL), stored.label(keys::LEASED)),
        (&pod["spec"], Some("ci"), None)
    );
}

#[test]
fn warn_still_enforces_on_a_requested_node() {
    let mut desk = Desk::new(json!({"enforcement": "Warn"}));
    let requested = |label| with(bare("p", label), "/metadata/labels/nodepool.dev~1request", "r");
    assert_eq!(desk.create("bob", requested("small")).allowed()["spec"]["schedulingGates"][0]["name"], keys::GATE);
    assert_eq!(desk.create("bob", requested("dind")).broken(), ["label metadata.labels[nodepool.dev/label]"]);
}
