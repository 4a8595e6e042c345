//! The stock stays quiet, and is handed over, whatever else writes to pods.

use std::{thread::sleep, time::Duration};

use lab_needs::needs;
use nodepool::json::Json;
use serde_json::json;

use super::{await_warm, pods, privileged_label, problems, warm_label};
use crate::harness::{Lab, Neighbour, TestPool, eventually, wait_for};

/// The version of everything that the keeper could write for a pool.
fn versions(pool: &TestPool) -> Vec<String> {
    let admin = pool.cluster_admin();
    let mut objects = admin.kubectl("get pods,nodesandboxes,roles,rolebindings,serviceaccounts -o json").items();
    // The kubelet counts up its own Events for as long as a pod runs.
    objects.extend(admin.kubectl("get events --field-selector source=nodepool -o json").items());
    objects.extend([pool.object(), admin.get(format!("namespace {}", pool.namespace)).unwrap()]);
    objects.iter().map(|it| format!("{} {}", it["metadata"]["name"], it["metadata"]["resourceVersion"])).collect()
}

#[needs(neighbours, containers)]
#[test]
fn jobs_get_a_warm_pod_a_privileged_pod_and_a_namespace() {
    let lab = Lab::shared();
    let labels = json!([warm_label("small"), privileged_label("dind"), {"name": "scratch", "namespace": {}}]);
    let pool = lab.pool_beside(Neighbour::CROWD, json!({"labels": labels}));
    let (alice, warm) = (pool.user("alice"), await_warm(&pool, &[]));
    assert_eq!(alice.nodepool("run small -- sh -c 'hostname; ls /etc/istio 2>/dev/null || true'").ok(), warm);
    assert_eq!(alice.nodepool("run dind -- sh -c 'mount -t tmpfs none /tmp && echo mounted'").ok(), "mounted");
    assert_eq!(alice.nodepool("run scratch -- kubectl create configmap made -o name").ok(), "configmap/made");
}

#[needs(neighbours)]
#[test]
fn an_idle_pool_makes_no_write_for_a_minute() {
    let lab = Lab::shared();
    let pool = lab.pool_beside(Neighbour::CROWD, json!({"labels": [warm_label("small")]}));
    let warm = await_warm(&pool, &[]);
    let settled = wait_for("the neighbours have had their say", || {
        let before = versions(&pool);
        sleep(Duration::from_secs(10));
        Some(before).filter(|before| *before == versions(&pool))
    });
    sleep(Duration::from_mins(1));
    assert_eq!(versions(&pool), settled);
    assert_eq!(pool.user("alice").request("small"), warm);
}

#[needs(neighbours)]
#[test]
fn a_warm_pod_is_handed_over_on_openshift() {
    let lab = Lab::shared();
    let pool = lab.pool_beside(&[Neighbour::OpenShift], json!({"labels": [warm_label("small")]}));
    let warm = await_warm(&pool, &[]);
    assert_eq!(pool.user("alice").request("small"), warm);
}

#[test]
fn the_stock_follows_a_limit_range_that_is_added_later() {
    let lab = Lab::shared();
    let pool = lab.pool_beside(&[], json!({"labels": [warm_label("small")]}));
    let (alice, stale) = (pool.user("alice"), await_warm(&pool, &[]));
    pool.set_limit_range(&json!({"type": "Container", "default": {"memory": "48Mi"}}));
    let limit = |pod: &serde_json::Value| pod["spec"]["containers"][0]["resources"]["limits"]["memory"].clone();
    eventually("the LimitRange is in force", || {
        limit(&alice.kubectl("run trial --image=any --dry-run=server -o json").json()) == "48Mi"
    });

    let first = alice.request("small");
    assert_eq!(limit(&alice.get(format!("pod {first}")).unwrap()), "48Mi");
    let fresh = await_warm(&pool, &[&stale]);
    assert_eq!(alice.request("small"), fresh);
    eventually("the stale pod's Event says why it went", || {
        let events = alice.kubectl(format!("get events --field-selector involvedObject.name={stale} -o json")).items();
        events.iter().any(|event| event["message"].text().contains("a LimitRange or another webhook has changed"))
    });
}

#[test]
fn a_resource_quota_that_warm_pods_fill_is_explained() {
    let lab = Lab::shared();
    let pool = lab.pool_beside(&[], json!({"labels": [warm_label("small")]}));
    await_warm(&pool, &[]);
    pool.set_resource_quota(&json!({"pods": "1"}));
    pool.user("alice")
        .nodepool("request small")
        .fails("exceeded quota")
        .fails("Ask an admin to raise it, or to lower minReady");
}

#[test]
fn warm_pods_that_something_keeps_deleting_are_reported() {
    let lab = Lab::shared();
    let pool = lab.pool_beside(&[], json!({"labels": [warm_label("small")]}));
    eventually("the pool says why", || {
        for pod in pods(&pool).iter().filter(|pod| !pod.deleting) {
            pool.cluster_admin().kubectl(format!("delete pod {} --wait=false --ignore-not-found", pod.id)).ok();
        }
        problems(&pool).contains("something other than nodepool deletes them")
    });
}
