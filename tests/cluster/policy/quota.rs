//! Limits under bursts, dry runs and failed creates.

use std::{collections::HashSet, thread};

use nodepool::{json::Json, keys, kinds::pod::is_gated};
use serde_json::{Value, json};

use super::{
    pods::with,
    proxy::Reply,
    site::{Site, is_running, sleeper, unplaced},
};
use crate::harness::{Lab, eventually, wait_for};

/// Calls `create` with each number below `count`, 50 at a time.
fn burst(count: usize, create: impl Fn(usize) -> Reply + Sync) -> Vec<Reply> {
    thread::scope(|scope| {
        let create = &create;
        let threads: Vec<_> = (0..50)
            .map(|first| scope.spawn(move || (first..count).step_by(50).map(create).collect::<Vec<_>>()))
            .collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    })
}

/// Adds the events since the last one. One long watch would not do: the API server drops a watcher that falls behind.
fn catch_up(site: &Site, start: &str, history: &mut Vec<Value>) {
    let version = history.last().map_or(start, |event| event["object"]["metadata"]["resourceVersion"].text());
    let watch = format!("get --raw {}?watch=1&timeoutSeconds=1&resourceVersion={version}", site.pods);
    for line in site.developer.kubectl(watch).ok().lines() {
        let event: Value = serde_json::from_str(line).unwrap();
        assert_ne!(event["type"], "ERROR", "{event}");
        history.push(event);
    }
}

/// From a watch's whole history: the most gates that were open at once, and how many opened in all.
fn openings(history: &[Value]) -> (usize, usize) {
    let (mut open, mut ever, mut most) = (HashSet::new(), HashSet::new(), 0);
    for event in history {
        let (pod, name) = (&event["object"], event["object"]["metadata"]["name"].to_string());
        if event["type"] == "DELETED"
            || is_gated(pod)
            || matches!(pod["status"]["phase"].text(), "Failed" | "Succeeded")
        {
            open.remove(&name);
        } else {
            open.insert(name.clone());
            ever.insert(name);
        }
        most = most.max(open.len());
    }
    (most, ever.len())
}

#[test]
fn fifty_pods_at_once_against_a_limit_of_ten_never_have_more_than_ten_running() {
    let lab = Lab::shared();
    let site = Site::new(&lab);
    let _pool = site.adopt(&lab, json!({"limits": {"nodes": 10}, "whenFull": "Queue"}));
    let version = site.api.get(&site.pods).ok()["metadata"]["resourceVersion"].text().to_owned();
    for reply in burst(50, |index| site.api.post(&site.pods, &sleeper(&format!("p{index}")))) {
        reply.ok();
    }
    let mut history = Vec::new();
    let running = wait_for("ten pods run", || {
        catch_up(&site, &version, &mut history);
        Some(site.list().into_iter().filter(is_running).collect::<Vec<_>>()).filter(|pods| pods.len() >= 10)
    });
    for pod in &running[..3] {
        site.api.delete(&site.pod_path(pod["metadata"]["name"].text())).ok();
    }
    eventually("three more gates open", || {
        catch_up(&site, &version, &mut history);
        site.list().into_iter().filter(is_gated).count() <= 37
    });
    eventually("the history shows them", || {
        catch_up(&site, &version, &mut history);
        openings(&history).1 >= 13
    });
    assert_eq!(openings(&history), (10, 13));
    // The waiting ones first, or they would start as the others go.
    site.api.delete(&format!("{}?fieldSelector=spec.nodeName%3D", site.pods)).ok();
}

#[test]
fn a_burst_over_two_namespaces_opens_just_what_their_shared_quota_allows() {
    let lab = Lab::shared();
    let sites = [Site::new(&lab), Site::new(&lab)];
    let spec = json!({"pools": [sites[0].name, sites[1].name], "limits": {"nodes": 10}});
    let _quota = lab.apply(&json!({"apiVersion": keys::API_VERSION, "kind": "PoolQuota", "metadata": {"name": sites[0].name}, "spec": spec}));
    let _pools = sites.each_ref().map(|site| site.adopt(&lab, json!({})));
    let replies = burst(50, |index| sites[index % 2].api.post(&sites[index % 2].pods, &unplaced(&format!("p{index}"))));
    for denied in replies.into_iter().filter(|reply| !reply.succeeded()) {
        denied.fails("has no room for 1 node");
    }
    // What slipped past one replica while the other let its own in waits at its gate.
    let is_settled = |pod: &Value| !is_gated(pod) || pod.annotation(keys::WAITING).is_some();
    let pods = wait_for("every pod is open or told to wait", || {
        Some([sites[0].list(), sites[1].list()].concat()).filter(|pods| pods.iter().all(is_settled))
    });
    assert_eq!(pods.iter().filter(|pod| !is_gated(pod)).count(), 10);
}

#[test]
fn two_hundred_creates_that_all_fit_all_pass() {
    let lab = Lab::shared();
    let site = Site::new(&lab);
    let _pool = site.adopt(&lab, json!({"limits": {"nodes": 200}}));
    let nameless = with(unplaced(""), "/metadata", json!({"generateName": "job-"}));
    for reply in burst(200, |_| site.api.post(&site.pods, &nameless)) {
        reply.ok();
    }
    eventually("every gate is open", || !site.list().iter().any(is_gated));
}

#[test]
fn dry_runs_and_a_failed_create_leave_the_last_place_free() {
    let lab = Lab::shared();
    let site = Site::new(&lab);
    let _pool = site.adopt(&lab, json!({"limits": {"nodes": 2}}));
    site.api.post(&site.pods, &unplaced("first")).ok();
    site.await_open("first");
    site.api.post(&site.pods, &unplaced("first")).fails("already exists");
    for index in 0..100 {
        site.dry_run(&unplaced(&format!("dry-{index}"))).ok();
    }
    site.api.post(&site.pods, &unplaced("second")).ok();
    site.await_open("second");
    eventually("the pool is full", || {
        site.dry_run(&unplaced("third")).message().contains("no room for 1 node: 2 of 2 in use")
    });
}
