//! CI runners that make their own pods.

use nodepool::{api::Pool, catalog::validate_pool, json::Json};
use serde_json::{Value, json};

use super::{
    desk::{Desk, IMAGE, bare, cpu, labelled, pod},
    pods::{hardened, with},
};

const RETRY: &str = "is forbidden: exceeded quota";

fn user(name: &str) -> Value {
    json!({"kind": "User", "name": name})
}

fn developers() -> Value {
    json!([{"kind": "Group", "name": "developers"}])
}

#[test]
fn only_a_denial_that_waiting_mends_has_the_words_that_engines_retry_on() {
    let mut desk = Desk::new(json!({"limits": {"cpu": "4"}}));
    desk.store(&cpu(pod("running"), "3"));
    let full = desk.create("bob", cpu(pod("p"), "2")).verdict;
    let status = serde_json::from_str::<Value>(&full.response("review")).unwrap()["response"]["status"].take();
    assert_eq!((&status["code"], &status["reason"]), (&json!(403), &json!("Forbidden")));
    assert!(status["message"].text().starts_with(&format!("pods \"p\" {RETRY}: pool \"ci\" has no room")), "{status}");

    let hopeless =
        [(cpu(pod("p"), "5"), "can never fit"), (with(cpu(pod("p"), "2"), "/spec/hostPID", true), "hostPID")];
    for (pod, reason) in hopeless {
        let denial = desk.create("bob", pod).denied();
        assert!(denial.contains(reason) && !denial.contains("exceeded quota"), "{denial}");
    }

    let mut desk = Desk::new(json!({"maxQueued": 1, "whenFull": "Queue"}));
    let waiting = desk.create("bob", pod("first")).allowed();
    desk.store(&waiting);
    assert!(desk.create("bob", pod("second")).denied().contains(RETRY));
}

fn service_desk(level: &str, settings: &Value) -> Desk {
    Desk::new(json!({"podSecurity": level, "labels": [{"name": "docker", "users": [user("runner")], "pod": settings}]}))
}

/// A job's pod with one service.
fn job(service: &Value) -> Value {
    let mut job = with(hardened(), "/metadata/name", "job");
    job["spec"]["containers"].as_array_mut().unwrap().push(with(service.clone(), "/image", "docker:dind"));
    labelled(job, "docker")
}

fn privileged(pod: &Value) -> Vec<&str> {
    let containers = ["initContainers", "containers"].into_iter().flat_map(|list| pod["spec"][list].items());
    containers.filter(|it| it["securityContext"]["privileged"] == true).map(|it| it["name"].text()).collect()
}

#[test]
fn a_label_makes_the_containers_that_it_names_privileged_and_no_other() {
    for level in ["baseline", "restricted"] {
        let mut desk = service_desk(level, &json!({"image": IMAGE, "privilegedContainers": ["docker", "svc-?"]}));
        let as_root = json!({"privileged": true, "runAsUser": 0, "runAsNonRoot": false});
        for service in [json!({"name": "docker"}), json!({"name": "svc-0", "securityContext": as_root})] {
            assert_eq!(privileged(&desk.create("runner", job(&service)).allowed()), [service["name"].text()]);
        }
        let other = job(&json!({"name": "db", "securityContext": {"privileged": true}}));
        let broken = desk.create("runner", other).broken();
        assert_eq!(broken[0], "privileged spec.containers[1].securityContext.privileged");
        let with_host = with(job(&json!({"name": "docker"})), "/spec/hostPID", true);
        assert_eq!(desk.create("runner", with_host).broken(), ["host-namespaces spec.hostPID"]);
        assert!(desk.create("bob", job(&json!({"name": "docker"}))).denied().contains("the privileged label"));
    }
}

#[test]
fn a_named_container_may_decline_and_a_debug_container_gets_nothing() {
    let mut desk = service_desk("baseline", &json!({"image": IMAGE, "privilegedContainers": ["svc-*"]}));
    for context in [json!({"privileged": false}), json!({"allowPrivilegeEscalation": false})] {
        let stored = desk.create("runner", job(&json!({"name": "svc-0", "securityContext": context}))).allowed();
        assert_eq!(privileged(&stored), [""; 0]);
    }
    let stored = desk.create("runner", job(&json!({"name": "svc-0"}))).allowed();
    let debugger = json!([{"name": "svc-9", "image": IMAGE, "securityContext": {"privileged": true}}]);
    let debugged = with(stored.clone(), "/spec/ephemeralContainers", debugger);
    let broken = desk.update_part("ephemeralcontainers", "runner", &stored, debugged).broken();
    assert_eq!(broken, ["privileged spec.ephemeralContainers[0].securityContext.privileged"]);
}

#[test]
fn a_labels_own_named_sidecar_grants_nothing_to_the_main_container() {
    let containers = json!([{"name": "main", "image": IMAGE}, {"name": "docker", "image": "docker:dind"}]);
    let mut desk =
        service_desk("baseline", &json!({"spec": {"containers": containers}, "privilegedContainers": ["docker"]}));
    assert_eq!(privileged(&desk.create("runner", bare("node", "docker")).allowed()), ["docker"]);
    let greedy = with(labelled(pod("p"), "docker"), "/spec/containers/0/securityContext/privileged", true);
    assert_eq!(desk.create("runner", greedy).broken(), ["privileged spec.containers[0].securityContext.privileged"]);
}

#[test]
fn a_runners_secrets_are_for_its_pods_and_its_own_for_no_others() {
    let runners = json!([{"accounts": [user("runner")], "secrets": ["job-*", "registry"]}]);
    let spec = |allowed| json!({"users": developers(), "admins": [user("root")], "allowedSecrets": allowed, "runners": runners});
    let rules = |desk: &mut Desk, sender: &str, secret: &str| {
        let pod = with(pod("p"), "/spec/imagePullSecrets", json!([{"name": secret}]));
        desk.create(sender, pod).verdict.denials.iter().map(|denial| denial.rule).collect::<Vec<_>>().join(" ")
    };
    let (mut listed, mut open) = (Desk::new(spec(json!([]))), Desk::new(spec(Value::Null)));
    assert_eq!(rules(&mut listed, "runner", "job-1"), "");
    assert_eq!(rules(&mut listed, "runner", "registry"), "");
    assert_eq!(rules(&mut listed, "runner", "jobs-1"), "allowed-secrets");
    assert_eq!(rules(&mut listed, "bob", "registry"), "allowed-secrets");
    assert_eq!(rules(&mut open, "bob", "job-1"), "runner-owned");
    assert_eq!(rules(&mut open, "bob", "registry"), "");
    assert_eq!(rules(&mut open, "root", "job-1"), "");
}

#[test]
fn a_bad_runner_is_refused_with_its_cause() {
    let runner = |secret: &str| json!([{"accounts": [user("runner")], "secrets": [secret]}]);
    let label = |pod| json!([{"name": "small", "pod": pod}]);
    for (spec, cause) in [
        (json!({"runners": [{}]}), "is required"),
        (json!({"runners": runner("job-*"), "users": [user("bob")]}), "add it to spec.users"),
        (json!({"runners": runner("my-job-*")}), "one word"),
        (json!({"runners": runner("nodepool-*")}), "one word"),
        (json!({"runners": runner("job*")}), "one word"),
        (
            json!({"runners": runner("job-*"), "labels": label(json!({"image": IMAGE, "imagePullSecrets": [{"name": "job-key"}]}))}),
            "belongs to the runner",
        ),
        (json!({"labels": label(json!({"image": IMAGE, "privilegedContainers": ["Docker"]}))}), "matches no container"),
    ] {
        let mut pool = json!({"metadata": {"name": "ci"}, "spec": {"users": developers()}});
        json_patch::merge(&mut pool["spec"], &spec);
        let errors = validate_pool(&Pool::read(&pool).unwrap()).errors;
        assert!(errors.len() == 1 && errors[0].message.contains(cause), "{spec}: {errors:?}");
    }
}
