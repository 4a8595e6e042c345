//! Namespaces that join a pool by its selector. The model leaves marking them to each test.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use nodepool::{
    api::{SELECTING, Sharing},
    keys,
    snapshot::Namespace,
};
use serde_json::{Value, json};

use super::bench::{Bench, names, only, refused};
use crate::simulation::settings::pool;

fn spec(nodes: u32) -> Value {
    json!({"limits": {"nodes": nodes}, "namespaceSelector": {"matchLabels": {"team": "a"}}})
}

/// Shows the namespace `job`, in the pool `joined` unless that is empty.
fn show(bench: &mut Bench, joined: &str, selected_by: &[&str]) -> Vec<String> {
    let selected_by = selected_by.iter().map(|name| (*name).to_owned()).collect();
    let namespace = Namespace { pool: joined.into(), joined: !joined.is_empty(), selected_by, ..Namespace::default() };
    bench.cluster.put_namespace("job", Some(namespace));
    bench.keeper.catch_up(&bench.cluster);
    for kind in nodepool::kinds::Kind::ALL {
        bench.keeper.index.mark_listed(kind, |_| true);
    }
    about_job(&bench.settle())
}

fn about_job(actions: &[String]) -> Vec<String> {
    actions.iter().filter(|action| action.ends_with(" job")).cloned().collect()
}

fn submit(bench: &mut Bench, id: &str) {
    let spec = json!({"containers": [{"image": "app"}], "schedulingGates": [{"name": keys::GATE}]});
    bench.pass(1);
    bench.cluster.create(id, json!({"kind": "Pod", "metadata": {"namespace": "job"}, "spec": spec}));
}

fn selecting(bench: &mut Bench, name: &str) -> String {
    bench.wait(1);
    let condition = bench.cluster.catalog.pool(name).unwrap().pool.condition(SELECTING).unwrap();
    format!("{} {}: {}", condition.status, condition.reason, condition.message)
}

#[test]
fn a_namespace_joins_follows_the_pools_settings_and_leaves() {
    let mut bench = Bench::new(&spec(1));
    assert_eq!(show(&mut bench, "", &["ci"]), ["Join job"]);
    assert_eq!(show(&mut bench, "ci", &["ci"]), ["Check job"]);
    assert_eq!(bench.status().joined_namespaces, Some(1));
    assert_eq!(bench.wait(500), [""; 0]);
    bench.edit_pool(|pool| pool.spec.sharing = Sharing::Fair);
    assert_eq!(about_job(&bench.settle()), ["Join job"]);
    assert_eq!(show(&mut bench, "ci", &[]), ["Leave job"]);
}

#[test]
fn its_pods_share_the_pools_limits_and_queue_across_a_failover() {
    let mut bench = Bench::new(&spec(1));
    show(&mut bench, "ci", &["ci"]);
    submit(&mut bench, "first");
    bench.request("second", &["small"]);
    submit(&mut bench, "third");
    bench.replace_keeper();
    for kind in nodepool::kinds::Kind::ALL {
        bench.keeper.index.mark_listed(kind, |_| true);
    }
    assert_eq!(only(&bench.settle(), "Fence"), ["Fence second-0", "Fence third"]);
    assert_eq!(bench.states(&["first", "second", "third"]), "in-use, queued, queued");
    bench.wait(2);
    assert!(bench.reason("second-0").ends_with("one in another namespace"), "{}", bench.reason("second-0"));
    bench.release("first");
    assert_eq!(bench.states(&["second", "third"]), "in-use, queued");
    bench.release("second");
    assert_eq!(bench.states(&["third"]), "in-use");
}

#[test]
fn no_gate_opens_until_a_joined_namespaces_older_workloads_are_known() {
    let mut bench = Bench::new(&spec(1));
    bench.cluster.put_namespace(
        "job",
        Some(Namespace { pool: "ci".into(), joined: true, selected_by: vec!["ci".into()], ..Namespace::default() }),
    );
    bench.request("waiting", &["small"]);
    assert_eq!(bench.states(&["waiting"]), "queued");
    show(&mut bench, "ci", &["ci"]);
    assert_eq!(bench.states(&["waiting"]), "in-use");
}

#[test]
fn of_two_pools_the_one_that_has_it_keeps_it_and_both_report() {
    let mut bench = Bench::unsettled(["ci", "later"].map(|name| pool(name, &spec(1), &json!({}))).into());
    bench.settle();
    assert_eq!(show(&mut bench, "later", &["ci", "later"]), ["Check job"]);
    for (name, rival) in [("ci", "later"), ("later", "ci")] {
        let wanted =
            format!(r#"False Contested: pool "{rival}" also selects the namespace job, and "later" governs it;"#);
        assert!(selecting(&mut bench, name).starts_with(&wanted), "{}", selecting(&mut bench, name));
    }
    assert_eq!(show(&mut bench, "later", &["ci"]), ["Join job"]);
    assert!(selecting(&mut bench, "ci").starts_with("True Governing"));
}

#[test]
fn a_namespace_that_cannot_join_is_retried_and_reported() {
    let mut bench = Bench::new(&spec(1));
    bench.fault = Some(("Join", refused()));
    show(&mut bench, "", &["ci"]);
    assert_eq!(about_job(&names(&bench.plan_afresh())), [""; 0]);
    let wanted = "False NamespaceRefused: the namespace job cannot be changed, which is being retried: denied by another webhook";
    assert_eq!(selecting(&mut bench, "ci"), wanted);
}

#[test]
fn a_gate_that_is_refused_has_the_keepers_binding_made_again() {
    let mut bench = Bench::new(&spec(1));
    show(&mut bench, "ci", &["ci"]);
    bench.fault = Some(("Open", refused()));
    submit(&mut bench, "pod");
    assert_eq!(about_job(&bench.settle()), ["Repair job"]);
}

#[test]
fn a_namespace_that_loses_every_label_at_once_is_still_put_back_and_then_forgotten() {
    let mut bench = Bench::new(&spec(1));
    show(&mut bench, "ci", &["ci"]);
    bench.cluster.put_namespace("job", None);
    bench.fault = Some(("Leave", refused()));
    assert_eq!(about_job(&bench.settle()), ["Leave job"]);
    bench.fault = None;
    assert_eq!(about_job(&bench.wait(1)), ["Leave job"]);
    assert_eq!(about_job(&bench.wait(1000)), [""; 0]);
}

#[test]
fn a_deleted_pool_goes_only_once_its_namespaces_have_left() {
    let mut bench = Bench::new(&spec(1));
    show(&mut bench, "ci", &["ci"]);
    let now = bench.cluster.now;
    bench.edit_pool(|pool| pool.metadata.deletion_timestamp = Some(Time(now)));
    let done = bench.settle();
    assert_eq!((about_job(&done), only(&done, "Finish").len()), (vec!["Leave job".to_owned()], 0));
    bench.cluster.put_namespace("job", None);
    assert_eq!(only(&bench.settle(), "Finish"), ["Finish ci"]);
}
