//! Who may act for a tenant, and which guarantees may be given.

use std::sync::Arc;

use nodepool::{keys, kinds::Kind, node::Node};
use serde_json::{Value, json};

use super::desk::{Answer, Desk, REPLICASETS, bare, controlled, opened, pod, request};
use super::pods::with;
use crate::simulation::settings::quota;

fn add_quota(desk: &mut Desk, name: &str, spec: &Value) {
    desk.index.edit_catalog(|catalog| drop(catalog.quotas.insert(name.into(), Arc::new(quota(name, spec)))));
}

/// `runner` may act for the tenants `team-*`. `alice` is in `team-a`, which may have one node.
fn desk() -> Desk {
    let delegates = json!([{"users": [{"kind": "User", "name": "runner"}], "tenants": ["team-*"]}]);
    let mut desk = Desk::new(json!({"sharing": "Fair", "delegates": delegates, "tenantLabel": "team"}));
    add_quota(&mut desk, "team-a", &json!({"users": [{"kind": "User", "name": "alice"}], "limits": {"nodes": 1}}));
    desk
}

fn by_flag(tenant: &str) -> Value {
    with(bare("node", "small"), "/metadata/annotations/nodepool.dev~1tenant", tenant)
}

fn by_label(name: &str, tenant: &str) -> Value {
    with(pod(name), "/metadata/labels/team", tenant)
}

fn tenant_of(answer: Answer) -> Option<String> {
    Node::read(Kind::Pod, &answer.allowed()).tenant().map(str::to_owned)
}

#[test]
fn a_delegate_names_a_tenant_by_annotation_or_label_and_is_under_its_cap() {
    let mut desk = desk();
    assert_eq!(tenant_of(desk.create("runner", by_flag("team-b"))).unwrap(), "team-b");
    assert_eq!(tenant_of(desk.create("runner", pod("own"))), None);
    let first = desk.create("runner", by_label("first", "team-a")).allowed();
    desk.store(&opened(first));
    assert!(desk.create("runner", by_label("second", "team-a")).denied().contains("quota \"team-a\" has no room"));
    assert!(desk.create("alice", pod("hers")).denied().contains("quota \"team-a\" has no room"));
}

#[test]
fn nobody_else_may_name_a_tenant_but_their_own() {
    let mut desk = desk();
    let denial = desk.create("bob", by_flag("team-a")).denied();
    assert!(denial.contains("\"bob\" may not act for the tenant \"team-a\"") && denial.contains("spec.delegates"));
    assert_eq!(desk.create("bob", by_label("p", "team-a")).broken(), ["tenant metadata.labels[team]"]);
    assert!(desk.create("runner", by_flag("other")).denied().contains("may not act for the tenant \"other\""));
    assert!(desk.create("runner", by_flag("team-a b")).denied().contains("cannot name a tenant"));
    assert_eq!(tenant_of(desk.create("alice", by_flag("team-a"))), None);
    assert_eq!(tenant_of(desk.create(REPLICASETS, controlled(by_label("p", "team-a")))), None);
}

#[test]
fn a_tenant_cannot_be_forged_by_a_group_a_later_webhook_or_an_update() {
    let mut desk = desk();
    let mut sent = request("bob", "CREATE", &pod("p"));
    sent["userInfo"]["groups"] = json!(["nodepool.dev/tenant:team-b"]);
    assert_eq!(tenant_of(desk.admit(sent)), None);

    let stored = desk.create("bob", pod("p")).allowed();
    let forged = with(stored.clone(), "/metadata/annotations/nodepool.dev~1tenant", "team-b");
    assert!(desk.validate(&request("bob", "CREATE", &forged)).denied().contains("may not act for"));
    assert_eq!(desk.update("bob", &stored, forged).broken(), ["reserved metadata.annotations[nodepool.dev/tenant]"]);
}

#[test]
fn a_holder_cannot_take_preemptible_back_or_a_notice_off() {
    let mut desk = desk();
    let mut node = desk
        .create("bob", with(bare("n", "small"), "/metadata/annotations/nodepool.dev~1preemptible", "true"))
        .allowed();
    node["metadata"]["annotations"][keys::RECLAIMED] = "{}".into();
    for key in [keys::PREEMPTIBLE, keys::RECLAIMED] {
        let mut without = node.clone();
        without["metadata"]["annotations"].as_object_mut().unwrap().remove(key);
        assert_eq!(desk.update("bob", &node, without).broken(), [format!("reserved metadata.annotations[{key}]")]);
    }
}

fn object(kind: &str, name: &str, spec: &Value) -> Value {
    json!({"apiVersion": keys::API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

#[test]
fn guarantees_may_not_sum_above_a_fair_pools_limit_from_either_side() {
    let pool = |nodes: u32, sharing: &str| json!({"sharing": sharing, "limits": {"nodes": nodes}});
    let team = |nodes: u32| json!({"users": [{"kind": "Group", "name": "g"}], "guarantee": {"nodes": nodes}});
    let mut desk = Desk::new(pool(10, "Fair"));
    add_quota(&mut desk, "a", &team(6));
    desk.create("root", object("PoolQuota", "b", &team(4))).allowed();
    desk.create("root", object("PoolQuota", "b", &with(team(5), "/pools", json!(["other"])))).allowed();
    let denial = desk.create("root", object("PoolQuota", "b", &team(5))).denied();
    assert!(denial.contains("pool \"ci\" has 10 nodes, but its guarantees come to 11 (a 6, b 5)"), "{denial}");

    let mut edit =
        |old: Value, new: Value| desk.update("root", &object("Pool", "ci", &old), object("Pool", "ci", &new));
    assert_eq!(edit(pool(10, "Fair"), pool(5, "Fair")).broken(), ["invalid spec.limits.nodes"]);
    assert_eq!(edit(pool(5, "Priority"), pool(5, "Fair")).broken(), ["invalid spec.limits.nodes"]);
    edit(pool(10, "Fair"), pool(5, "Priority")).allowed();
    edit(pool(10, "Fair"), pool(0, "Fair")).allowed();
    edit(pool(4, "Fair"), pool(5, "Fair")).allowed();
}

#[test]
fn a_guarantee_that_leaves_out_a_limited_resource_gets_a_warning() {
    let mut desk = Desk::new(json!({"sharing": "Fair", "limits": {"nodes": 10, "cpu": 8}}));
    let spec = json!({"users": [{"kind": "Group", "name": "g"}], "guarantee": {"cpu": 2}});
    let warnings = desk.create("root", object("PoolQuota", "a", &spec)).verdict.warnings;
    assert!(matches!(&warnings[..], [only] if only.contains("also limits nodes")), "{warnings:?}");
}

#[test]
fn bad_terms_of_sharing_are_refused_with_their_path() {
    let user = json!([{"kind": "User", "name": "u"}]);
    let label = |more: Value| {
        let mut label = json!({"name": "a", "namespace": {}, "resources": {"requests": {"cpu": 1}}});
        json_patch::merge(&mut label, &more);
        json!({"labels": [label]})
    };
    let hours = |hours: Value| label(json!({"schedule": [hours]}));
    for (kind, spec, path, reason) in [
        ("Pool", json!({"reclaim": {}}), "reclaim", "only with `sharing: Fair`"),
        ("Pool", json!({"delegates": [{"users": user}]}), "delegates[0].tenants", "is required"),
        ("Pool", json!({"delegates": [{"users": user, "tenants": ["a, b"]}]}), "delegates[0].tenants[0]", "matches no"),
        ("Pool", json!({"tenantLabel": "nodepool.dev/team"}), "tenantLabel", "reserved"),
        ("Pool", label(json!({"minReady": 2, "maxReady": 1})), "labels[0].maxReady", "is below minReady"),
        ("Pool", hours(json!({"from": "8am"})), "labels[0].schedule[0].from", "like 08:30"),
        ("Pool", hours(json!({"to": "24:01"})), "labels[0].schedule[0].to", "like 08:30"),
        ("Pool", hours(json!({"timeZone": "Europe/Berln"})), "labels[0].schedule[0].timeZone", "\"Europe/Berlin\"?"),
        ("Pool", hours(json!({"days": ["Monday"]})), "labels[0].schedule[0].days[0]", "Mon, Tue"),
        ("PoolQuota", json!({"perUser": true, "guarantee": {"cpu": 1}}), "guarantee", "leave out perUser"),
        ("PoolQuota", json!({"guarantee": {"cpu": 2}, "limits": {"cpu": 1}}), "guarantee.cpu", "own limit"),
        ("PoolQuota", json!({"guarantee": {"cpu": -1}}), "guarantee.cpu", "negative"),
    ] {
        let denials = Desk::new(json!({})).create("root", object(kind, "new", &spec)).verdict.denials;
        let is_right =
            |it: &nodepool::rules::Violation| it.path == format!("spec.{path}") && it.message.contains(reason);
        assert!(matches!(&denials[..], [only] if is_right(only)), "{spec}: {denials:?}");
    }
}
