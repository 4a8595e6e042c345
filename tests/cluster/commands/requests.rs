//! `request`: order, repetition, waiting, failing, and leaving nothing behind.

use std::{
    io::{Read, Write},
    net::TcpListener,
    thread,
};

use serde_json::json;

use super::{column, live_nodes, small_pool};
use crate::harness::{IMAGE, Lab, eventually, pod_label, unique, wait_for};

/// The name of an image in a registry on loopback that has none.
fn missing_image() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let _ = stream.read(&mut [0; 8192]);
            let _ = stream.write_all(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
        }
    });
    format!("{address}/missing")
}

#[test]
fn nodes_come_in_argument_order_and_a_repeated_request_gets_the_same() {
    let lab = Lab::shared();
    let pool = lab.pool(json!({"labels": [pod_label("small"), {"name": "scratch", "namespace": {}, "resources": {"requests": {"cpu": "100m", "memory": "64Mi"}}}]}));
    let (alice, bob) = (pool.user("alice"), pool.user("bob"));
    let job = "--request-id 'job 1, try=2'";
    let nodes = alice.nodepool(format!("request small scratch small {job} -o json")).items();
    assert_eq!(column(&nodes, "type"), ["pod", "namespace", "pod"]);
    assert_eq!(column(&nodes, "state"), ["in-use"; 3]);
    assert_eq!(column(&nodes, "holder"), [alice.name.as_str(); 3]);
    let ids = column(&nodes, "id");
    let annotations = &alice.get(format!("pod {}", ids[0])).unwrap()["metadata"]["annotations"];
    assert!(annotations[nodepool::keys::HEARTBEAT].is_null(), "the nodes must outlive the command: {annotations}");

    assert_eq!(alice.request(format!("small scratch small {job}")), ids.join("\n"));
    alice.nodepool(format!("request small {job}")).fails("already has other nodes");
    assert!(!ids.contains(&bob.request(format!("small {job}"))));

    alice.nodepool(format!("release {}", ids[2])).ok();
    let mended = alice.request(format!("small scratch small {job}"));
    assert!(mended.starts_with(&ids[..2].join("\n")) && !mended.contains(&ids[2]), "{mended}");
    assert_eq!(live_nodes(&pool).len(), 4);
}

#[test]
fn a_warm_node_serves_in_place_of_the_one_created() {
    let lab = Lab::shared();
    let pool = lab.pool(json!({"labels": [{"name": "warm", "minReady": 1, "pod": {"image": IMAGE}}]}));
    let alice = pool.user("alice");
    let list = format!("list --pool {} --state ready -o name", pool.name);
    let warm = wait_for("a warm node", || Some(alice.nodepool(&list).ok()).filter(|id| !id.is_empty()));
    alice.nodepool(format!("exec {warm} -- true")).fails("nobody's yet");

    let ids = alice.request("warm --count 2 --tag job=7");
    assert!(ids.lines().count() == 2 && ids.lines().any(|id| id == warm), "{warm} is not among {ids}");
    assert_eq!(alice.node(&warm).unwrap()["tags"], json!({"job": "7"}));
}

#[test]
fn a_request_that_cannot_be_served_says_why_and_leaves_nothing() {
    let lab = Lab::shared();
    let pool = small_pool(&lab, 1);
    let alice = pool.user("alice");
    let id = alice.request("small");

    for (arguments, reason, code) in [
        ("small small", "can never fit", 121),
        ("small --no-queue", "no room", 121),
        ("small --no-queue --no-wait", "no room", 121),
        ("small --timeout 2s", "timed out", 124),
        ("small --ttl 9999h", "24h", 123),
        ("smal", "did you mean \"small\"", 1),
        ("small small --count 500", "500 nodes at most", 1),
    ] {
        let outcome = alice.nodepool(format!("request --pool {} {arguments}", pool.name)).fails(reason);
        assert_eq!((outcome.code, outcome.stdout.as_str()), (Some(code), ""), "{arguments}");
    }
    let outsider = lab.user("outsider", &[]).nodepool(format!("request small --pool {}", pool.name));
    assert_eq!(outsider.fails("no access to pool").code, Some(123));
    assert_eq!(column(&live_nodes(&pool), "id"), [id]);
}

#[test]
fn waiting_requests_show_their_place_and_go_by_priority() {
    let lab = Lab::shared();
    let pool = small_pool(&lab, 1);
    let alice = pool.user("alice");
    let first = alice.request("small");
    let mut patient = alice.nodepool("request small --request-id patient").start();
    patient.await_output("place 1 in the queue");
    let mut urgent = alice.nodepool("request small --request-id urgent --priority 5 -o name").start();
    urgent.await_output("place 1 in the queue");
    patient.await_output("place 2 in the queue");

    let queue = alice.nodepool(format!("request-list --pool {} -o json", pool.name)).items();
    assert_eq!(column(&queue, "id"), ["urgent", "patient"]);
    assert!(column(&queue, "reason")[0].contains("has no room for 1 node"), "{queue:?}");

    alice.nodepool(format!("release {first}")).ok();
    let second = urgent.finish().ok();
    patient.signal("INT");
    assert_eq!(patient.finish().code, Some(130));
    assert_eq!(column(&live_nodes(&pool), "id"), [second]);
}

#[test]
fn a_request_that_someone_releases_stops_waiting() {
    let lab = Lab::shared();
    let pool = small_pool(&lab, 1);
    let alice = pool.user("alice");
    alice.request("small --no-wait");
    let mut waiting = alice.nodepool("request small --tag job=doomed").start();
    waiting.await_output("in the queue");
    alice.nodepool("release --tag job=doomed").ok();
    waiting.finish().fails("deleted while it waited");
}

#[test]
fn a_bad_image_is_tried_again_and_then_reported() {
    let lab = Lab::shared();
    let image = missing_image();
    let pool = lab.pool(json!({"launchRetries": 2, "labels": [{"name": "broken", "pod": {"image": image}}]}));
    let outcome = pool.user("alice").nodepool("request broken").fails(&image);
    assert_eq!((outcome.code, outcome.stderr.matches("trying again").count()), (Some(122), 1), "{outcome:?}");
    eventually("nothing is left", || pool.cluster_admin().kubectl("get pods -o name").ok().is_empty());
}

#[test]
fn a_request_goes_by_priority_to_a_pool_that_has_room_and_can_launch() {
    let lab = Lab::shared();
    let team = unique("team");
    let pool = |priority: u32, image: &str| {
        lab.pool(json!({
            "priority": priority, "launchRetries": 1, "limits": {"nodes": 1},
            "users": [{"kind": "Group", "name": team}], "labels": [{"name": "shared", "pod": {"image": image}}],
        }))
    };
    let (last, _broken, first) = (pool(3, IMAGE), pool(2, &missing_image()), pool(1, IMAGE));
    let alice = lab.user(&unique("alice"), &[&team]);
    let pool_of_next = || alice.nodepool("request shared -o 'jsonpath={.items[0].pool}'");

    assert_eq!(pool_of_next().ok(), first.name);
    let outcome = pool_of_next().outcome();
    assert!(outcome.stderr.contains("moving on from pool"), "{outcome:?}");
    assert_eq!(outcome.ok(), last.name);

    let mut queued = pool_of_next().start();
    queued.await_output("in the queue");
    let holder = alice.nodepool(format!("list --pool {} --state in-use -o name", first.name)).ok();
    alice.nodepool(format!("release {holder}")).ok();
    assert_eq!(queued.finish().ok(), first.name);
}
