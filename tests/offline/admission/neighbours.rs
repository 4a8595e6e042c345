//! Admission beside other webhooks, controllers and backup tools.

use nodepool::{
    admission::{self, Review},
    ask::Ask,
    json::Json,
    keys,
    kinds::{Kind, pod},
    node::Node,
};
use serde_json::{Value, json};

use super::{
    desk::{Desk, IMAGE, KEEPER, bare, labelled, opened, pod, request},
    pods::with,
};

/// What the plugin sends.
fn asked(desk: &Desk, label: &str, id: &str) -> Value {
    let label = desk.index.catalog().pool("ci").unwrap().pool.label(label).unwrap();
    Ask { request_id: "job".into(), size: 1, ..Ask::default() }.object(label, "ci", id)
}

fn stocked(desk: &Desk, label: &str, id: &str) -> Value {
    nodepool::ask::bare(desk.index.catalog().pool("ci").unwrap().pool.label(label).unwrap(), "ci", id)
}

/// As a mesh leaves it: with a proxy in front that knows the pod's name, and with more in the sender's container.
fn meshed(mut pod: Value) -> Value {
    let proxy = json!({"name": "proxy", "image": "mesh", "env": [{"name": "POD", "value": pod["metadata"]["name"]}]});
    pod["spec"]["containers"][0]["env"] = json!([{"name": "MESH", "value": "on"}]);
    pod["spec"]["containers"].as_array_mut().unwrap().insert(0, proxy);
    with(pod, "/spec/volumes", json!([{"name": "certificates", "emptyDir": {}}]))
}

fn read(pod: &Value) -> Node {
    Node::read(Kind::Pod, pod)
}

#[test]
fn a_bare_pod_stays_bare_behind_an_injector() {
    let mut desk = Desk::new(json!({}));
    let warm = desk.create(KEEPER, meshed(stocked(&desk, "small", "small-bbbbbbbb"))).allowed();
    let cold = desk.create("bob", meshed(asked(&desk, "small", "small-cccccccc"))).allowed();
    let current = &desk.index.catalog().pool("ci").unwrap().offer("small").unwrap().fingerprint;
    assert_eq!([&read(&warm).fingerprint, &read(&cold).fingerprint], [&Some(current.clone()); 2]);
    let running = with(opened(warm), "/spec/nodeName", "machine");
    assert!(read(&cold).spec_digest.is_some());
    assert_eq!(read(&running).spec_digest, read(&cold).spec_digest);
}

#[test]
fn the_label_goes_to_the_senders_container() {
    let mut desk = Desk::new(json!({}));
    let managed = json!([{"fieldsV1": {"f:spec": {"f:containers": {r#"k:{"name":"app"}"#: {".": {}}}}}}]);
    let own = with(labelled(pod("own"), "dind"), "/metadata/managedFields", managed);
    for sent in [asked(&desk, "dind", "dind-bbbbbbbb"), bare("by-hand", "dind"), own] {
        let stored = desk.create("alice", meshed(sent)).allowed();
        let privileged = stored["spec"]["containers"].items().iter().map(|it| &it["securityContext"]["privileged"]);
        assert_eq!(privileged.collect::<Vec<_>>(), [&Value::Null, &json!(true)], "{stored}");
        assert_eq!(pod::main_container(&stored), Some(1));
    }
}

#[test]
fn an_earlier_webhook_sees_the_labels_metadata() {
    let label = json!({"name": "azure", "labels": {"use": "true"}, "annotations": {"inject": "false"}, "pod": {"image": IMAGE}});
    let desk = Desk::new(json!({"labels": [label]}));
    for sent in [asked(&desk, "azure", "a"), stocked(&desk, "azure", "b")] {
        assert_eq!((sent.label("use"), sent.annotation("inject")), (Some("true"), Some("false")));
    }
}

#[test]
fn a_false_claim_to_be_bare_gains_nothing() {
    let mut desk = Desk::new(json!({"defaults": {"requests": {"cpu": "1"}}}));
    let honest = desk.create("bob", asked(&desk, "small", "small-bbbbbbbb")).allowed();
    let claim = asked(&desk, "small", "small-cccccccc");
    let larger = with(claim.clone(), "/spec/containers/0/resources/requests/cpu", "8");
    let stored = desk.create("bob", with(larger, "/spec/containers/0/image", "mine")).allowed();
    assert_eq!(read(&stored).spec_digest, read(&honest).spec_digest, "the label's image and size stand");

    let stored = desk.create("bob", with(claim.clone(), "/spec/containers/0/command", json!(["mine"]))).allowed();
    assert_ne!(read(&stored).spec_digest, read(&honest).spec_digest, "no warm pod stands in for it");
    let privileged = with(claim, "/spec/containers/0/securityContext/privileged", true);
    assert_eq!(desk.create("bob", privileged).broken(), ["privileged spec.containers[0].securityContext.privileged"]);
}

#[test]
fn a_second_call_keeps_what_a_later_webhook_did() {
    let mut desk = Desk::new(json!({}));
    let once = desk.create("bob", asked(&desk, "small", "small-bbbbbbbb")).allowed();
    let mirrored = with(once, "/spec/containers/0/image", "mirror/debian:12");
    assert_eq!(desk.mutate(&request("bob", "CREATE", &mirrored)).verdict.patch, []);
}

#[test]
fn a_privileged_label_never_gives_an_unprivileged_node() {
    let mut desk = Desk::new(json!({}));
    for (user, sent) in [("alice", asked(&desk, "dind", "a")), (KEEPER, stocked(&desk, "dind", "b"))] {
        let hardened = with(sent, "/spec/containers/0/securityContext/allowPrivilegeEscalation", false);
        let denial = desk.create(user, hardened).denied();
        assert!(
            denial.contains("was not made privileged") && denial.contains("add-scc-to-user privileged"),
            "{denial}"
        );
    }
}

#[test]
fn an_admin_by_binding_may_use_every_label() {
    let desk = Desk::new(json!({}));
    let denials = |administrator| {
        let body = json!({"request": request("boss", "CREATE", &labelled(pod("own"), "dind"))}).to_string();
        let mut review = Review { administrator, ..Review::parse(body.as_bytes()).unwrap() };
        admission::mutate(&desk.index, &mut review);
        admission::validate(&desk.index, &review).verdict(&[]).message()
    };
    assert_eq!(denials(true), "");
    assert!(denials(false).contains(r#""boss" may not use the privileged label"#));
}

#[test]
fn a_holder_whose_name_will_not_last_is_told_what_to_do() {
    let mut desk = Desk::new(json!({}));
    let mut warnings = |session: &str| {
        let user = format!("arn:aws:sts::111122223333:assumed-role/ci/{session}");
        desk.create(&user, bare("node", "small")).verdict.warnings.concat()
    };
    assert!(warnings("botocore-session-1798230000").contains("AWS_ROLE_SESSION_NAME"));
    assert_eq!(warnings("runner-7"), "");
}

#[test]
fn autoscalers_are_told_which_pods_may_go() {
    let cheap = json!({"name": "cheap", "annotations": {pod::DO_NOT_DISRUPT: "false"}, "pod": {"image": IMAGE}});
    let mut desk = Desk::new(json!({"labels": [{"name": "small", "pod": {"image": IMAGE}}, cheap]}));
    let mut hints = |user: &str, sent: Value| {
        let stored = desk.create(user, sent).allowed();
        [pod::DO_NOT_DISRUPT, pod::SAFE_TO_EVICT].map(|key| stored.annotation(key).unwrap_or("-").to_owned())
    };
    assert_eq!(hints("bob", bare("a", "small")), ["true", "-"]);
    assert_eq!(hints(KEEPER, bare("b", "small")), ["-", "true"]);
    assert_eq!(hints("bob", bare("c", "cheap")), ["false", "-"]);
    assert_eq!(hints("bob", pod("own")), ["-", "-"]);
}

/// A node as a backup has it: opened, ready and on hold.
fn backed_up(desk: &mut Desk, user: &str, sent: Value) -> Value {
    let mut stored = opened(desk.create(user, sent).allowed());
    let then = "2026-01-01T00:00:00Z";
    let stamps = json!({keys::STARTED: then, keys::READY_AT: then, keys::ACCESS: "a", keys::HELD_SINCE: then, keys::HOLD: r#"{"reason":"x"}"#});
    json_patch::merge(&mut stored["metadata"]["annotations"], &stamps);
    stored
}

#[test]
fn a_restored_node_is_a_new_request_with_an_end() {
    for enforcement in ["Enforce", "Warn"] {
        let mut desk = Desk::new(json!({"enforcement": enforcement}));
        let sent = with(asked(&desk, "small", "a"), "/metadata/annotations/nodepool.dev~1request-size", "3");
        let leased = backed_up(&mut desk, "alice", sent);
        let node = read(&desk.create("velero", leased).allowed());
        assert_eq!((node.holder(), node.gated, node.started, &node.hold), (Some("velero"), true, None, &None));
        assert_eq!((node.fingerprint, node.ticket.unwrap().size), (None, 1));

        let sent = stocked(&desk, "small", "b");
        let warm = backed_up(&mut desk, KEEPER, sent);
        let node = read(&desk.create("velero", warm).allowed());
        assert_eq!(
            (node.holder(), node.heartbeat.is_some()),
            (Some("velero"), true),
            "it lapses, since nobody renews it"
        );
    }
}

#[test]
fn a_copy_without_labels_is_the_users_own_pod() {
    let mut desk = Desk::new(json!({}));
    let sent = asked(&desk, "small", "a");
    let copy = with(backed_up(&mut desk, "alice", sent), "/metadata/labels", Value::Null);
    let stored = desk.create("alice", copy).allowed();
    assert_eq!((stored.label(keys::LEASED), stored.annotation(keys::STARTED)), (None, None));
}

#[test]
fn claimed_devices_cannot_pass_a_limit_on_devices() {
    let claims = json!([{"name": "gpus", "resourceClaimTemplateName": "eight"}]);
    let spec = json!({"containers": [{"name": "main", "image": IMAGE}], "resourceClaims": claims});
    let labels = json!([{"name": "trainer", "pod": {"spec": spec}}]);
    let claiming = with(pod("own"), "/spec/resourceClaims", claims);
    let mut desk = Desk::new(json!({"limits": {"nvidia.com/gpu": "0"}, "labels": labels}));
    assert!(desk.create("bob", claiming.clone()).denied().contains(r#"the claim "gpus" cannot be counted"#));
    desk.create("bob", bare("node", "trainer")).allowed();
    Desk::new(json!({"limits": {"cpu": "4"}})).create("bob", claiming).allowed();
}

#[test]
fn the_servers_version_decides_what_pod_security_relaxes() {
    let broken = |minor: &str, level: &str, pod: &Value| {
        let mut desk = Desk::new(json!({"podSecurity": level}));
        desk.index.edit_catalog(|catalog| catalog.set_version(&json!({"minor": minor})));
        desk.create("bob", pod.clone()).verdict.denials.iter().map(|denial| denial.rule).collect::<Vec<_>>().join(" ")
    };
    let context = json!({"runAsUser": 0, "procMount": "Unmasked", "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"}});
    let as_host_root = with(pod("builder"), "/spec/containers/0/securityContext", context);
    let rootless = with(as_host_root.clone(), "/spec/hostUsers", false);
    assert_eq!(broken("34", "restricted", &rootless), "proc-mount run-as-non-root run-as-user");
    assert_eq!(broken("35+", "restricted", &rootless), "proc-mount");
    assert_eq!(broken("35", "baseline", &rootless), "");
    assert_eq!(broken("35", "baseline", &as_host_root), "proc-mount");

    let tuned = with(pod("p"), "/spec/securityContext/sysctls", json!([{"name": "net.ipv4.tcp_notsent_lowat"}]));
    assert_eq!([broken("36", "baseline", &tuned), broken("37", "baseline", &tuned)], ["sysctls", ""]);
}

#[test]
fn a_labels_user_namespace_cannot_be_turned_off() {
    let label = json!({"name": "rootless", "pod": {"image": IMAGE, "privileged": true, "hostUsers": false}});
    let sent = with(labelled(pod("own"), "rootless"), "/spec/hostUsers", true);
    assert_eq!(Desk::new(json!({"labels": [label]})).create("bob", sent).allowed()["spec"]["hostUsers"], false);
}
