//! Exec, attach, port-forward, proxy and eviction, whose reviews do not carry the pod.

use serde_json::json;

use super::{
    desk::{Answer, Desk, KEEPER, REPLICASETS, bare, controlled, pod, request},
    pods::with,
};

fn enter(desk: &mut Desk, user: &str, door: &str, name: &str) -> Answer {
    let operation = if door == "eviction" { "CREATE" } else { "CONNECT" };
    let request = with(request(user, operation, &pod(name)), "/object", json!({"kind": "PodExecOptions"}));
    desk.admit(with(request, "/subResource", door))
}

fn desk_with_nodes(enforcement: &str) -> Desk {
    let mut desk = Desk::new(json!({"enforcement": enforcement, "admins": [{"kind": "User", "name": "root"}]}));
    let requested = with(bare("held", "small"), "/metadata/labels/nodepool.dev~1request", "r");
    for (user, pod) in [("alice", requested), (KEEPER, bare("warm", "small")), ("alice", pod("plain"))] {
        let stored = desk.create(user, pod).allowed();
        desk.store(&stored);
    }
    desk
}

#[test]
fn a_held_node_is_for_its_holder_and_the_admins_and_a_plain_pod_for_anyone() {
    for mut desk in ["Enforce", "Warn"].map(desk_with_nodes) {
        for door in ["exec", "attach", "portforward", "proxy", "eviction"] {
            for (user, name) in [("alice", "held"), ("root", "held"), ("root", "warm"), ("bob", "plain")] {
                enter(&mut desk, user, door, name).allowed();
            }
            assert_eq!(
                enter(&mut desk, "bob", door, "held").denied(),
                r#"the node "held" is held by "alice"; only its holder and the pool's admins may do this. Request your own with `kubectl nodepool request`."#
            );
            assert!(enter(&mut desk, "bob", door, "warm").denied().contains("is warm"));
        }
    }
}

#[test]
fn a_private_workload_is_for_its_creator_and_the_admins_unless_the_pool_only_warns() {
    let mut desk = desk_with_nodes("Enforce");
    let controllers = desk.create(REPLICASETS, controlled(pod("web"))).allowed();
    desk.store(&controllers);
    let spec = json!({"privateWorkloads": true, "admins": [{"kind": "User", "name": "root"}]});
    desk.set_policy(spec.clone());
    for door in ["exec", "attach", "portforward", "proxy", "eviction"] {
        for (user, name) in [("alice", "plain"), ("root", "plain"), ("bob", "web")] {
            enter(&mut desk, user, door, name).allowed();
        }
        assert_eq!(
            enter(&mut desk, "bob", door, "plain").denied(),
            r#""plain" was created by "alice"; only its creator and the pool's admins may do this"#
        );
    }
    desk.set_policy(with(spec, "/enforcement", "Warn"));
    enter(&mut desk, "bob", "exec", "plain").allowed();
}

#[test]
fn a_proxy_target_with_a_scheme_or_a_port_is_the_same_pod() {
    for mut desk in ["Enforce", "Warn"].map(desk_with_nodes) {
        for (before, after) in [("", ":80"), ("https:", ":443"), ("https:", ":")] {
            enter(&mut desk, "bob", "proxy", &format!("{before}plain{after}")).allowed();
            assert!(enter(&mut desk, "bob", "proxy", &format!("{before}held{after}")).denied().contains("is held by"));
        }
    }
}

#[test]
fn a_guest_of_a_hold_may_enter() {
    let mut desk = Desk::new(json!({}));
    let node = desk.create("alice", bare("held", "small")).allowed();
    desk.store(&with(
        node,
        "/metadata/annotations/nodepool.dev~1hold",
        r#"{"reason":"r","for":[{"kind":"User","name":"bob"}]}"#,
    ));
    enter(&mut desk, "bob", "exec", "held").allowed();
    assert_eq!(enter(&mut desk, "eve", "exec", "held").broken(), ["holder"]);
}

#[test]
fn a_pod_that_the_cache_has_not_seen_is_closed() {
    assert!(enter(&mut Desk::new(json!({})), "bob", "exec", "new").denied().contains("is not known yet"));
}
