//! What a replica keeps is bounded, and still decides rightly.

use nodepool::{
    Amounts,
    api::{PoolQuota, Subject},
    index::Claim,
    json::Json,
    keys,
    kinds::Kind,
    node::{Hold, Node},
    raw,
    snapshot::Entry,
    state::Room,
};
use serde_json::{Value, json};

use super::{
    desk::{Desk, KEEPER, REPLICASETS, bare, controlled, opened, pod, request},
    pods::with,
    vms,
};

fn annotated(mut object: Value, key: &str, text: impl Into<Value>) -> Value {
    object["metadata"]["annotations"][key] = text.into();
    object
}

fn entry<'a>(desk: &'a Desk, kind: Kind, name: &str) -> &'a Entry {
    desk.index.snapshot().entry(kind, "ci", name).unwrap()
}

fn set_quota(desk: &mut Desk, group: &str) {
    let spec = json!({"users": [{"kind": "Group", "name": group}], "limits": {"nodes": 1}});
    let quota = PoolQuota::new(group, serde_json::from_value(spec).unwrap());
    desk.index.edit_catalog(|catalog| drop(catalog.quotas.insert(group.into(), quota.into())));
}

fn resources(count: usize) -> Value {
    (0..count).map(|number| (format!("example.com/d{number}"), 1)).collect()
}

#[test]
fn a_record_is_small_whatever_any_of_our_annotations_holds() {
    let (long, words) = ("é".repeat(50_000), (0..5000).map(|number| format!("w{number}")).collect::<Vec<_>>());
    let guests: Vec<_> = words.iter().map(|word| Subject::user(word)).collect();
    let texts = [
        long.clone(),
        json!(words).to_string(),
        words.iter().map(|word| (word, "1")).collect::<Value>().to_string(),
        json!({"reason": long, "message": long, "for": guests}).to_string(),
    ];
    let source = include_str!("../../../src/raw/keys.rs");
    let ours: Vec<_> = source.split('"').filter(|text| text.starts_with(keys::PREFIX)).collect();
    assert!(ours.contains(&keys::TAGS));
    for (kind, text) in Kind::ALL.into_iter().flat_map(|kind| texts.iter().map(move |text| (kind, text))) {
        let annotations: Value = ours.iter().map(|key| (*key, text.as_str())).collect();
        let labels = json!({keys::LEASED: "true", keys::REQUEST: "r"});
        let metadata = json!({"name": "n", "labels": labels, "annotations": annotations, "finalizers": words});
        let status = json!({"phase": "Failed", "reason": long, "message": long, "printableStatus": long});
        let spec = json!({"containers": [{"resources": {"limits": resources(5000)}}]});
        let mut desk = Desk::new(json!({}));
        desk.store(&json!({"kind": kind.name(), "metadata": metadata, "spec": spec, "status": status}));
        let kept = format!("{:?}", entry(&desk, kind, "n").node);
        assert!(kept.len() < 24 << 10, "{} bytes of a {}: {kept:.30000}", kept.len(), kind.name());
    }
}

#[test]
fn an_ordinary_node_is_kept_whole_and_a_long_charge_takes_the_room_of_its_tags() {
    let mut desk = Desk::new(json!({}));
    let tags = json!({"event_id": "e".repeat(32), "job": "unit-tests", "project": "example.org/team/project"});
    let node = desk.create("bob", annotated(bare("n", "small"), keys::TAGS, tags.to_string())).allowed();
    let node = with(node, "/metadata/namespace", "ci");
    desk.store(&node);
    let kept = entry(&desk, Kind::Pod, "n");
    assert_eq!((&kept.node, kept.abridged), (&Node::read(Kind::Pod, &node), false));
    desk.store(&with(node, "/spec/containers/0/resources/limits", resources(32)));
    let kept = entry(&desk, Kind::Pod, "n");
    assert_eq!((kept.node.charge.len(), kept.node.tags.len(), kept.abridged), (33, 0, true));
}

#[test]
fn a_change_at_the_end_of_a_long_heartbeat_or_guest_list_is_noticed() {
    let mut desk = Desk::new(json!({}));
    let node = opened(desk.create("bob", bare("n", "small")).allowed());
    let version = |last: &str| {
        let guests = (0..200).map(|number| number.to_string()).chain([last.into()]).map(|it| Subject::user(&it));
        let hold = json!(Hold { reason: "why".into(), guests: guests.collect(), ttl: None }).to_string();
        annotated(annotated(node.clone(), keys::HOLD, hold), keys::HEARTBEAT, "x".repeat(8000) + last)
    };
    let access = Node::read(Kind::Pod, &version("a")).wanted_access();
    let [first, second] = ["a", "b"].map(|last| {
        desk.now = nodepool::Span(1).after(desk.now);
        desk.store(&annotated(version(last), keys::ACCESS, access.as_str()));
        entry(&desk, Kind::Pod, "n").clone()
    });
    assert!(first.abridged && first.node.is_provisioned() && !second.node.is_provisioned());
    assert!(second.renewed > first.renewed);
}

#[test]
fn only_a_sandbox_that_exists_has_members() {
    let mut desk = Desk::new(json!({}));
    let member = |namespace: &str, uid: &str| json!({"metadata": {"name": "m", "namespace": namespace, "labels": {keys::SANDBOX: uid}}});
    desk.store(&json!({"kind": "NodeSandbox", "metadata": {"name": "s", "uid": "u1"}}));
    for (namespace, uid, kept) in
        [("elsewhere", "u1", false), ("s-nsu2", "u2", false), ("s-nsu1", "u2", false), ("s-nsu1", "u1", true)]
    {
        assert_eq!(desk.index.apply(Kind::Pod, &member(namespace, uid), desk.now), kept, "{namespace} {uid}");
    }
    desk.store(&json!({"kind": "NodeSandbox", "metadata": {"name": "s", "uid": "u1", "resourceVersion": "2"}}));
    assert_eq!(desk.index.snapshot().entries().count(), 2);
    desk.index.remove(Kind::Sandbox, "ci", "s");
    assert_eq!(desk.index.snapshot().entries().count(), 0);
}

#[test]
fn thousands_of_groups_are_cut_down_and_quotas_still_count() {
    let mut desk = Desk::new(json!({}));
    set_quota(&mut desk, "group-5999");
    let groups: Vec<_> = (0..6000).map(|number| format!("group-{number}")).collect();
    let create = |name| with(request("bob", "CREATE", &pod(name)), "/userInfo/groups", groups.clone());
    let first = desk.admit(create("a")).allowed();
    assert!(first.annotation(keys::GROUPS).unwrap().len() <= 8192);
    desk.store(&opened(first));
    assert_eq!(entry(&desk, Kind::Pod, "a").node.user.as_ref().unwrap().groups, ["group-5999"]);
    assert!(desk.admit(create("b")).denied().contains(r#"quota "group-5999" has no room for 1 node: 1 of 1"#));
    set_quota(&mut desk, "group-300");
    assert!(desk.admit(create("b")).denied().contains(r#"quota "group-300" has no room for 1 node: 1 of 1"#));
}

#[test]
fn a_holders_queue_is_capped() {
    let mut desk = Desk::new(json!({"maxQueued": 2, "whenFull": "Queue"}));
    let queued = ["a", "b"].map(|name| {
        let node = desk.create("bob", bare(name, "small")).allowed();
        desk.store(&node);
        node
    });
    let refusal = "\"bob\" has 2 waiting in the queue of pool \"ci\", and its maxQueued is 2.\n\
        Let some start or release them, or ask an admin to raise it; `kubectl nodepool request-list` shows them.";
    for object in [bare("c", "small"), pod("c"), vms::bare("c", "guest")] {
        assert!(desk.create("bob", object).denied().ends_with(refusal));
    }
    desk.create("bob", bare("a", "small")).allowed();
    desk.create("alice", pod("c")).allowed();
    desk.create(KEEPER, bare("warm", "small")).allowed();
    desk.store(&with(queued[0].clone(), "/metadata/deletionTimestamp", "2026-01-01T00:00:00Z"));
    assert_eq!(desk.create("bob", pod("c")).denied(), format!("pods \"c\" is forbidden: exceeded quota: {refusal}"));
    desk.store(&opened(queued[1].clone()));
    desk.create("bob", pod("c")).allowed();
}

#[test]
fn controllers_share_a_queue_and_a_request_must_fit_into_one() {
    let mut desk = Desk::new(json!({"maxQueued": 1, "whenFull": "Queue"}));
    let first = desk.create(REPLICASETS, controlled(pod("a"))).allowed();
    desk.store(&first);
    assert!(desk.create(REPLICASETS, controlled(pod("b"))).denied().contains("Kubernetes' controllers have 1 waiting"));
    let pair =
        with(annotated(bare("c", "small"), keys::REQUEST_SIZE, "2"), "/metadata/labels/nodepool.dev~1request", "r");
    assert!(desk.create("bob", pair).denied().contains("all 2 nodes of a request wait together"));
}

#[test]
fn a_workload_names_few_resources_and_an_older_one_is_still_charged_those_that_are_limited() {
    let mut desk = Desk::new(json!({"limits": {"example.com/d999": 1}}));
    let asking = |limits| with(pod("p"), "/spec/containers/0/resources/limits", limits);
    desk.create("bob", asking(resources(32))).allowed();
    assert!(desk.create("bob", asking(resources(33))).denied().contains("at most 32 different resources"));
    let vm = desk.create("bob", vms::own("v")).allowed();
    let grown = vms::domain(vm.clone(), "resources/requests", resources(33));
    assert!(desk.update("bob", &vm, grown).denied().contains("at most 32 different resources"));
    desk.store(&with(asking(resources(1000)), "/metadata/name", "older"));
    assert!(desk.create("bob", asking(json!({"example.com/d999": 1}))).denied().contains("1 of 1 in use"));
}

#[test]
fn a_reservation_only_contests_room_and_there_are_never_many() {
    let mut desk = Desk::new(json!({"limits": {"nodes": 1500}}));
    let find = |desk: &mut Desk, name: String, nodes: u32| {
        let charge = Amounts::from_json(&json!({"nodes": nodes}));
        desk.index.find_room(
            Claim { kind: Kind::Pod, namespace: "ci".into(), name, user: None, charge },
            true,
            desk.now,
        )
    };
    for number in 0..5000 {
        assert_eq!(find(&mut desk, format!("forged-{number}"), 1), Room::Free);
    }
    assert!(matches!(find(&mut desk, "all".into(), 1500), Room::Contested(_)));
    desk.store(&pod("real"));
    let Room::Taken(short) = find(&mut desk, "all".into(), 1500) else { panic!("there is room") };
    assert_eq!(short[0].to_string(), "pool \"ci\" has no room for 1500 nodes: 1 of 1500 in use");
}

#[test]
fn a_stored_object_of_any_weight_or_depth_is_read_with_its_stamps() {
    let mut node = with(bare("n", "small"), "/spec/containers/0/resources/requests/cpu", "2");
    node["metadata"]["annotations"] = (0..100_000).map(|number| (number.to_string(), "")).collect();
    node["spec"]["containers"][0]["env"] = vec![json!({"name": "a"}); 50_000].into();
    let deep = format!("{}{}", "[".repeat(5000), "]".repeat(5000));
    let text = with(annotated(node, keys::TTL, "1h"), "/status", "DEEP").to_string().replace("\"DEEP\"", &deep);
    let read = raw::stored(text.as_bytes()).unwrap();
    assert_eq!(read["spec"]["containers"][0]["env"].items().len(), 1000);
    let node = Node::read(Kind::Pod, &read);
    assert_eq!((node.ttl, node.charge.to_string()), ("1h".parse().ok(), "cpu=2,nodes=1".into()));
    // A list that lost objects would pass for a whole one.
    assert_eq!(raw::stored(json!({"items": vec![json!({"a": 0}); 50_000]}).to_string().as_bytes()), None);
}
