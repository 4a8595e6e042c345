//! The keeper beside other controllers, which delete, change and gate its pods.

use nodepool::{
    ask::Ask,
    json::Json,
    keeper::Outcome,
    keys,
    kinds::pod::{DO_NOT_DISRUPT, SAFE_TO_EVICT},
    node::FailureKind,
    snapshot::Namespace,
};
use serde_json::{Value, json};

use super::bench::{Bench, only};

fn stocked(count: u32) -> Bench {
    Bench::with_labels(&json!({}), &json!({"small": {"minReady": count}}))
}

fn problem(bench: &mut Bench) -> String {
    bench.status().labels.into_iter().map(|label| label.problem).collect()
}

/// Lets `harm` meet every warm node each second, until the keeper has paused after `seconds`. Returns how many it made.
fn made_under(bench: &mut Bench, seconds: u32, harm: impl Fn(&mut Bench, &str)) -> usize {
    let mut made = 0;
    for _ in 0..seconds {
        bench.warm().iter().for_each(|id| harm(bench, id));
        made += only(&bench.wait(1), "Stock").len();
    }
    made
}

#[test]
fn warm_pods_that_someone_keeps_deleting_are_made_ever_more_slowly() {
    let mut bench = stocked(3);
    let made = made_under(&mut bench, 600, |bench, id| bench.cluster.delete(id));
    assert!((5..40).contains(&made), "{made}");
    assert!(problem(&mut bench).contains("something other than nodepool deletes them"));
    bench.wait(300);
    assert_eq!((bench.warm().len(), problem(&mut bench)), (3, String::new()));
}

#[test]
fn one_deleted_warm_pod_is_replaced_at_once() {
    let mut bench = stocked(1);
    bench.cluster.delete(&bench.warm()[0]);
    assert_eq!(only(&bench.settle(), "Stock").len(), 1);
    assert_eq!(problem(&mut bench), "");
}

#[test]
fn warm_pods_that_are_outdated_at_birth_are_made_ever_more_slowly() {
    let mut bench = stocked(1);
    let made = made_under(&mut bench, 600, |bench, id| bench.cluster.annotate(id, keys::FINGERPRINT, Value::Null));
    assert!((5..15).contains(&made), "{made}");
    assert!(problem(&mut bench).contains("stored without their nodepool.dev/fingerprint"));
}

/// A request whose pod another webhook has given something that the warm ones lack.
fn request_changed(bench: &mut Bench, request: &str) -> Vec<String> {
    bench.send(request, &["small"]);
    bench.cluster.patch(&format!("{request}-0"), &json!({"spec": {"runtimeClassName": "gvisor"}}));
    bench.settle()
}

#[test]
fn a_pod_that_differs_from_the_request_is_replaced_and_not_handed_over() {
    let mut bench = stocked(1);
    let old = bench.warm().remove(0);
    let done = request_changed(&mut bench, "first");
    assert_eq!((only(&done, "Claim").len(), only(&done, "WarmDiffers")), (0, vec![&*format!("WarmDiffers {old}")]));
    assert_eq!((bench.states(&["first"]), problem(&mut bench)), ("in-use".into(), String::new()));

    bench.cluster.patch(&bench.warm()[0], &json!({"spec": {"runtimeClassName": "gvisor"}}));
    assert_eq!(only(&request_changed(&mut bench, "second"), "Claim").len(), 1);
}

#[test]
fn a_stock_that_never_matches_is_left_alone_and_reported() {
    let mut bench = stocked(1);
    let renewed = ["a", "b", "c", "d"].map(|request| only(&request_changed(&mut bench, request), "WarmDiffers").len());
    assert_eq!(renewed, [1, 1, 0, 0]);
    assert!(problem(&mut bench).contains("requests start cold"));
    assert_eq!(only(&bench.request("plain", &["small"]), "Claim").len(), 1);
    assert_eq!(problem(&mut bench), "");
}

#[test]
fn a_hand_over_tells_autoscalers_to_keep_the_machine() {
    let mut bench = stocked(1);
    let id = bench.warm().remove(0);
    let hints = |bench: &Bench| {
        [DO_NOT_DISRUPT, SAFE_TO_EVICT].map(|key| bench.cluster.objects[&id].value.annotation(key).is_some())
    };
    assert_eq!(hints(&bench), [false, true]);
    bench.request("job", &["small"]);
    assert_eq!(hints(&bench), [true, false]);
}

#[test]
fn a_pod_behind_another_gate_takes_no_room_until_ours_is_the_last() {
    let mut bench = Bench::with_nodes(1);
    bench.send("early", &["small"]);
    let gates = |bench: &mut Bench, names: &[&str]| {
        let mut pod = bench.cluster.objects.remove("early-0").unwrap().value;
        pod["spec"]["schedulingGates"] = names.iter().map(|name| json!({"name": name})).collect();
        bench.cluster.create("early-0", pod);
    };
    gates(&mut bench, &["example.com/budget", keys::GATE]);
    bench.request("late", &["small"]);
    bench.wait(2);
    assert_eq!(bench.states(&["early", "late"]), "queued, in-use");
    assert_eq!(bench.reason("early-0"), "another controller has yet to remove the scheduling gate example.com/budget");
    bench.release("late");
    assert_eq!(bench.states(&["early"]), "queued");
    gates(&mut bench, &[keys::GATE]);
    bench.settle();
    assert_eq!(bench.states(&["early"]), "in-use");
}

fn starting(change: &Value) -> Bench {
    let mut bench = Bench::new(&json!({}));
    bench.kubelet = false;
    bench.request_with("job", &["small"], &Ask::default());
    bench.cluster.patch("job-0", change);
    bench.settle();
    bench
}

fn pulling(reason: &str, message: &str) -> Value {
    json!({"status": {"containerStatuses": [{"state": {"waiting": {"reason": reason, "message": message}}}]}})
}

#[test]
fn a_pull_error_that_may_pass_gets_a_while_and_a_bad_name_does_not() {
    let mut bench = starting(&pulling("ErrImagePull", "pull QPS exceeded"));
    bench.wait(100);
    bench.cluster.patch("job-0", &pulling("ImagePullBackOff", r#"Back-off pulling image "shell""#));
    bench.wait(79);
    assert_eq!(bench.states(&["job"]), "building");
    bench.wait(1);
    assert_eq!(bench.failure("job-0"), r#"ImagePullBackOff: Back-off pulling image "shell""#);

    let bench =
        starting(&pulling("ErrImagePull", "rpc error: code = NotFound desc = docker.io/library/shel: not found"));
    assert_eq!(bench.node("job-0").failure.as_ref().unwrap().kind, FailureKind::Launch);
}

#[test]
fn a_pod_that_is_slow_to_mount_has_its_secrets_looked_for() {
    let volumes = json!([{"name": "key", "secret": {"secretName": "deploy"}}]);
    let mut bench = starting(&json!({"spec": {"nodeName": "machine", "volumes": volumes}}));
    bench.fault = Some(("CheckMounts", Outcome::Hopeless("no such Secret".into())));
    assert_eq!(only(&bench.wait(9), "CheckMounts"), [""; 0]);
    bench.wait(1);
    assert_eq!(bench.failure("job-0"), "no such Secret");

    let optional = json!([{"name": "key", "secret": {"secretName": "deploy", "optional": true}}]);
    let mut bench = starting(&json!({"spec": {"nodeName": "machine", "volumes": optional}}));
    assert_eq!(only(&bench.wait(10), "CheckMounts"), [""; 0]);
}

#[test]
fn a_pod_security_label_that_is_reset_is_put_back_ever_more_slowly() {
    let mut bench = Bench::with_labels(&json!({}), &json!({"small": {"pod": {"privileged": true}}}));
    bench.wait(5);
    let reset = Namespace { checks_pod_security: true, ..bench.cluster.namespaces["ci"].clone() };
    bench.cluster.put_namespace("ci", Some(reset));
    assert_eq!(only(&bench.settle(), "SetUp").len(), 1);
    let repairs: usize = (0..120).map(|_| only(&bench.wait(1), "SetUp").len()).sum();
    assert!((2..8).contains(&repairs), "{repairs}");
    assert!(problem(&mut bench).contains("keeps resetting the label pod-security.kubernetes.io/enforce"));
}
