//! Putting a busy namespace under a pool without breaking it.

use nodepool::{json::Json, keys, kinds::pod::is_gated};
use serde_json::{Value, json};

use super::{
    pods::with,
    proxy::Proxy,
    site::{Site, collection, is_running, sleeper, unplaced, workload},
};
use crate::harness::{IMAGE, Lab, Neighbour, container, eventually, pod_label, unique, wait_for};

#[test]
fn older_pods_are_counted_and_left_alone_and_warn_only_warns() {
    let lab = Lab::shared();
    let site = Site::new(&lab);
    let api = &site.api;
    let unruly = |name| with(unplaced(name), "/spec/hostPID", true);
    let older = api.post(&site.pods, &with(unruly("older"), "/metadata/finalizers", json!(["example.com/keep"]))).ok();
    let pool = site
        .adopt(&lab, json!({"enforcement": "Warn", "limits": {"nodes": 1}, "defaults": {"requests": {"cpu": "10m"}}}));

    eventually("the older pod is counted", || pool.object()["status"]["nodes"] == 1);
    let reply = api.post(&site.pods, &unruly("warned"));
    for warning in ["would deny this: spec.hostPID", "no room for 1 node: 1 of 1 in use"] {
        assert!(reply.warnings.iter().any(|line| line.contains(warning)), "{reply:?}");
    }
    let warned = reply.ok();
    assert!(!is_gated(&warned) && container(&warned, "app")["resources"].is_blank(), "{warned}");
    assert_eq!(warned.label(keys::POOL_NAME), Some(site.name.as_str()));

    pool.edit(&json!({"enforcement": "Enforce"}));
    eventually("the pool enforces", || site.dry_run(&unruly("denied")).message().contains("[host-namespaces]"));
    assert_eq!(api.get(&site.pod_path("older")).ok(), older);
    api.patch(&site.pod_path("older"), &json!({"metadata": {"labels": {"app": "web"}}})).ok();
    api.delete(&site.pod_path("older")).ok();
    api.patch(&site.pod_path("older"), &json!({"metadata": {"finalizers": null}})).ok();
    assert_eq!(api.get(&site.pod_path("older")).code, 404);
}

#[test]
fn a_template_whose_pods_would_be_denied_gets_a_warning_and_a_sound_one_none() {
    let lab = Lab::shared();
    let site = Site::new(&lab);
    let _pool = site.adopt(&lab, json!({}));
    for kind in ["Deployment", "StatefulSet", "DaemonSet", "Job", "CronJob"] {
        let warnings = |pod: Value| {
            let workload = workload(kind, "web", &pod);
            let reply = site.api.post(&format!("{}?dryRun=All", collection(&site, &workload)), &workload);
            assert!(reply.succeeded(), "{reply:?}");
            reply.warnings.concat()
        };
        assert_eq!(warnings(sleeper("p")), "");
        // This webhook fails open, so a busy machine may lose one warning.
        let warning = wait_for("a warning", || {
            Some(warnings(with(sleeper("p"), "/spec/hostPID", true))).filter(|text| !text.is_empty())
        });
        assert!(
            warning.contains("its pods would be denied") && warning.contains("spec.template.spec.hostPID"),
            "{warning}"
        );
    }
}

#[test]
fn a_deployments_pod_gets_the_defaults_and_its_developers_keep_their_access() {
    let lab = Lab::shared();
    let site = Site::new(&lab);
    let _pool = site.adopt(&lab, json!({"defaults": {"requests": {"cpu": "10m"}}, "labels": [pod_label("small")]}));
    let deployment = with(
        workload("Deployment", "web", &sleeper("p")),
        "/spec/template/metadata/labels/nodepool.dev~1label",
        "small",
    );
    site.api.post(&collection(&site, &deployment), &deployment).ok();
    let pod = wait_for("the Deployment's pod runs", || site.list().into_iter().find(is_running));
    let name = pod["metadata"]["name"].text();
    assert_eq!(container(&pod, "app")["resources"]["requests"]["cpu"], "10m");
    assert_eq!(
        (pod.label(keys::NODE_ID), pod.label(keys::LEASED), pod["spec"]["restartPolicy"].text()),
        (Some(name), None, "Always")
    );
    if Lab::has_containers() {
        assert_eq!(site.developer.kubectl(format!("exec {name} -c app -- echo hello")).ok(), "hello");
    }
    site.api
        .post(
            &site.pod_path(&format!("{name}/eviction")),
            &json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}),
        )
        .ok();
}

#[test]
fn a_jobs_pod_waits_in_a_full_pool_with_an_event_and_then_finishes() {
    let lab = Lab::shared();
    let site = Site::new(&lab);
    // A Job never finishes beside such a sidecar.
    let _pool =
        site.adopt_beside(&lab, Neighbour::WITHOUT_INJECTORS, json!({"limits": {"nodes": 1}, "whenFull": "Queue"}));
    site.api.post(&site.pods, &unplaced("first")).ok();
    site.await_open("first");
    let job = workload("Job", "job", &with(sleeper("p"), "/spec/containers/0/command", json!(["true"])));
    site.api.post(&collection(&site, &job), &job).ok();

    let event = wait_for("an Event says why the pod waits", || {
        let events = site.api.get(&site.path("events")).ok();
        events["items"].items().iter().find(|event| event["message"].text().contains("no room for 1 node")).cloned()
    });
    let name = event["involvedObject"]["name"].text();
    assert!(name.starts_with("job-") && is_gated(&site.api.get(&site.pod_path(name)).ok()), "{event}");
    site.api.delete(&site.pod_path("first")).ok();
    site.await_open(name);
    if Lab::has_containers() {
        eventually("the Job finishes", || {
            site.api.get(&format!("{}/job", collection(&site, &job))).ok()["status"]["succeeded"] == 1
        });
    }
}

#[test]
fn a_labels_class_account_and_image_take_the_place_of_the_api_servers_defaults() {
    let lab = Lab::shared();
    let class = unique("class");
    let _class = lab.apply(&json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": class}, "value": 7, "preemptionPolicy": "Never"}));
    let range = json!({"limits": [{"type": "Container", "default": {"cpu": "5m", "memory": "9Mi"}}]});
    let site = Site::labelled(
        &lab,
        &json!({}),
        &[
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "runner"}}),
            json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "small"}, "spec": range}),
        ],
    );
    let main = json!({"name": "main", "image": "localhost/tools:latest", "resources": {"limits": {"cpu": "20m"}}});
    let spec = json!({"containers": [main, {"name": "helper", "image": IMAGE}], "priorityClassName": class, "serviceAccountName": "runner", "automountServiceAccountToken": false});
    let _pool = site.adopt(&lab, json!({"labels": [{"name": "whole", "pod": {"spec": spec}}]}));

    let metadata =
        json!({"generateName": "job-", "labels": {keys::LABEL: "whole"}, "annotations": {keys::BARE: "true"}});
    let bare = json!({"metadata": metadata, "spec": {"containers": [{"name": "any"}]}});
    let pod = site.dry_run(&bare).ok();
    let (spec, main) = (&pod["spec"], container(&pod, "main"));
    assert_eq!(
        (&spec["priority"], spec["preemptionPolicy"].text(), spec["serviceAccountName"].text()),
        (&json!(7), "Never", "runner")
    );
    assert_eq!(
        (main["imagePullPolicy"].text(), &main["resources"]["limits"]),
        ("Always", &json!({"cpu": "20m", "memory": "9Mi"}))
    );
    let has_token = spec["volumes"].items().iter().any(|volume| volume["projected"].is_object());
    assert!(!has_token && pod.annotation(keys::FINGERPRINT).is_some(), "{pod}");
    assert_eq!(pod.label(keys::NODE_ID), pod["metadata"]["name"].as_str());
}

#[test]
fn an_invalid_pool_is_refused_with_every_field_path() {
    let lab = Lab::shared();
    let labels = json!([{"name": "a", "pod": {}}, {"name": "b", "resources": {"requests": {"cpu": 2}, "limits": {"cpu": 1}}, "namespace": {}}]);
    let pool = json!({"apiVersion": keys::API_VERSION, "kind": "Pool", "metadata": {"name": unique("bad")}, "spec": {"namespace": "kube-system", "labels": labels}});
    let refusal = lab.admin().kubectl("apply -f -").stdin(pool.to_string()).fails("3 reasons").stderr;
    for path in [
        "spec.namespace: ",
        "spec.labels[0].pod.image: ",
        "spec.labels[1].resources.requests.cpu: 2 is above its limit",
    ] {
        assert!(refusal.contains(path), "{refusal}");
    }
    let unreadable = with(pool, "/spec", json!({"limits": {"cpu": "2 cores"}}));
    Proxy::of(&lab.admin())
        .post(&format!("/apis/{}/pools", keys::API_VERSION), &unreadable)
        .fails("spec.limits.cpu: \"2 cores\" is not a quantity");
}
