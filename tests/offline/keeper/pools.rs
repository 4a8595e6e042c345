use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use nodepool::{api::Enforcement, keeper::Outcome};
use serde_json::json;

use super::bench::{Bench, only, refused};
use crate::simulation::settings::pool;

fn ready(bench: &mut Bench) -> String {
    let condition = bench.status().conditions.remove(0);
    format!("{} {}: {}", condition.status, condition.reason, condition.message)
}

fn delete_pool(bench: &mut Bench) -> Vec<String> {
    let now = bench.cluster.now;
    bench.edit_pool(|pool| pool.metadata.deletion_timestamp = Some(Time(now)));
    bench.settle()
}

#[test]
fn a_pool_is_ready_and_stocked_only_once_it_has_its_namespace() {
    let mut bench = Bench::unsettled(vec![pool("ci", &json!({}), &json!({"small": {"minReady": 1}}))]);
    bench.fault = Some(("SetUp", Outcome::Hopeless("it is someone else's".into())));
    assert_eq!((ready(&mut bench), bench.warm().len()), ("False NamespaceUnavailable: it is someone else's".into(), 0));
    bench.fault = None;
    assert_eq!((ready(&mut bench), bench.warm().len()), ("True Serving: its users can request nodes".into(), 1));
}

#[test]
fn a_pool_is_set_up_again_when_it_is_edited_or_loses_its_namespace() {
    let mut bench = Bench::with_nodes(1);
    bench.set_node_limit(2);
    assert_eq!(only(&bench.settle(), "SetUp").len(), 1);
    assert_eq!(bench.status().conditions[0].observed_generation, 2);
    bench.cluster.put_namespace("ci", None);
    bench.settle();
    assert!(bench.cluster.namespaces.contains_key("ci"));
}

#[test]
fn the_status_counts_open_gates_and_waiting_requests() {
    let mut bench = Bench::with_nodes(2);
    bench.request("running", &["small", "big"]);
    bench.request("waiting", &["small", "small"]);
    let status = bench.status();
    assert_eq!((status.used.to_string(), status.nodes, status.queued), ("cpu=3,nodes=2".into(), Some(2), Some(1)));
}

#[test]
fn a_pool_that_turns_to_warn_lets_users_own_pods_go_but_not_requests() {
    let mut bench = Bench::with_nodes(1);
    bench.request("running", &["small"]);
    bench.cluster.submit("ci", "ann", "own");
    bench.request("waiting", &["small"]);
    bench.edit_pool(|pool| pool.spec.enforcement = Enforcement::Warn);
    bench.settle();
    assert_eq!(bench.states(&["own", "waiting"]), "in-use, queued");
}

#[test]
fn deleting_a_pool_ends_its_nodes_opens_users_gates_and_finishes_last() {
    let mut bench = Bench::with_labels(&json!({"limits": {"nodes": 2}}), &json!({"small": {"minReady": 1}}));
    bench.request("running", &["big", "scratch"]);
    bench.request("waiting", &["big"]);
    bench.cluster.submit("ci", "ann", "own");
    let done = delete_pool(&mut bench);
    assert_eq!(bench.states(&["running", "waiting", "own"]), "gone, gone, in-use");
    assert_eq!((only(&done, "Withdraw").len(), done.last().unwrap().as_str()), (1, "Finish ci"));
    assert!(bench.cluster.namespaces.is_empty() && bench.warm().is_empty());
}

#[test]
fn the_webhook_stays_on_until_users_are_unbound() {
    let mut bench = Bench::with_nodes(1);
    bench.fault = Some(("Withdraw", refused()));
    delete_pool(&mut bench);
    assert_eq!(only(&bench.wait(1000), "Finish"), [""; 0]);
    assert_eq!(ready(&mut bench), "False Deleting: the pool is being deleted");
}

#[test]
fn a_node_that_never_terminates_holds_up_its_pool_for_two_minutes() {
    let mut bench = Bench::with_nodes(1);
    bench.request("stuck", &["small"]);
    (bench.kubelet, bench.fault) = (false, Some(("Force", refused())));
    delete_pool(&mut bench);
    assert_eq!(only(&bench.wait(119), "Finish"), [""; 0]);
    assert_eq!(only(&bench.wait(1), "Finish"), ["Finish ci"]);
}
