//! Cluster nodes, started by real kubeadm from our own user data. `make test-guests` runs the slow ones.

use std::{fs, path::Path, time::Duration};

use nodepool::json::Json;
use serde_json::{Value, json};

use super::{GUEST, await_nothing_left};
use crate::harness::{Actor, Call, IMAGE, Lab, Neighbour, eventually, wait_for};

/// Two guests and a control plane take their time on two busy cores.
const BOOT: Duration = Duration::from_mins(10);

fn cluster_label(workers: u32, more: &Value) -> Value {
    let mut cluster = json!({
        "controlPlane": {"image": GUEST, "cpu": 2, "memory": "2Gi"},
        "workers": {"count": workers, "cpu": 1},
        "podCidr": "10.32.0.0/16",
        "serviceCidr": "10.33.0.0/16",
    });
    json_patch::merge(&mut cluster, more);
    json!({"name": "kube", "cluster": cluster})
}

fn request(user: &Actor) -> String {
    user.nodepool("request kube -o name").within(BOOT).ok()
}

/// `kubectl` in the cluster, through its Service.
fn inside(user: &Actor, id: &str, folder: &Path) -> impl Fn(&str) -> Call + use<> {
    let file = folder.join(id);
    fs::write(&file, user.nodepool(format!("kubeconfig {id}")).ok()).unwrap();
    move |line| Call::new(format!("kubectl {line}")).env("KUBECONFIG", &file).within(BOOT)
}

fn node_names(kubectl: &impl Fn(&str) -> Call) -> Vec<String> {
    kubectl("get nodes -o json").items().iter().map(|node| node["metadata"]["name"].text().to_owned()).collect()
}

#[needs(guests)]
#[test]
fn a_job_gets_a_whole_cluster_and_leaves_nothing() {
    let lab = Lab::shared();
    // The second fails the launch unless the first has run.
    let commands = json!({"preCommands": ["touch /before"], "postCommands": ["test -e /before"]});
    let pool = lab.pool_beside(Neighbour::CROWD, json!({"labels": [cluster_label(1, &commands)]}));
    let job = format!(
        "kubectl get nodes --no-headers; \
         until kubectl get serviceaccount default; do sleep 1; done >&2; \
         kubectl run probe --image {IMAGE} --image-pull-policy Never >&2; kubectl wait --for=condition=Ready pod/probe --timeout=5m >&2; \
         kubectl get pod probe -o jsonpath={{.spec.nodeName}}"
    );
    let output = pool.user("alice").nodepool("run kube -- sh -ec").arg(job).within(BOOT).ok();

    let lines: Vec<Vec<_>> = output.lines().map(|line| line.split_whitespace().collect()).collect();
    let [leader, worker, ran_on] = &lines[..] else { panic!("{output}") };
    assert_eq!(leader[..3], ["control-plane", "Ready", "control-plane"]);
    assert!(worker[0].starts_with("worker-") && worker[1] == "Ready", "{output}");
    assert_eq!(ran_on[0], worker[0]);
    await_nothing_left(&pool);
}

#[needs(containers)]
#[test]
fn a_range_that_clashes_with_the_host_cluster_is_refused() {
    let lab = Lab::shared();
    let spec = json!({"labels": [cluster_label(0, &json!({"serviceCidr": "10.96.0.0/12"}))]});
    let pool =
        json!({"apiVersion": nodepool::keys::API_VERSION, "kind": "Pool", "metadata": {"name": "clash"}, "spec": spec});
    lab.admin().create(&pool).arg("--dry-run=server").fails("an address of the host cluster");
}

#[needs(guests)]
#[test]
#[ignore = "boots five guests; run by `make test-guests`"]
fn a_cluster_scales_within_its_quota_and_replaces_a_dead_worker() {
    let lab = Lab::shared();
    let pool = lab.pool(json!({"limits": {"cpu": 4}, "labels": [cluster_label(1, &json!({"postCommands": ["echo \"it's $(id -un)\" >/post"]}))]}));
    let (alice, bob, folder) = (pool.user("alice"), pool.user("bob"), tempfile::tempdir().unwrap());
    let id = request(&alice);
    let kubectl = inside(&alice, &id, folder.path());
    let charged =
        |cpu: &str| eventually(&format!("{cpu} cpu are charged"), || pool.object()["status"]["used"]["cpu"] == cpu);
    charged("3");
    assert_eq!(alice.nodepool(format!("exec {id} --member 1 -- cat /post")).ok(), "it's root");
    let namespace = alice.node(&id).unwrap()["namespace"].text().to_owned();
    alice.kubectl(format!("delete virtualmachine control-plane -n {namespace}")).fails("cannot delete resource");
    bob.nodepool(format!("kubeconfig {id}")).fails("only a node's holder");
    bob.nodepool(format!("scale {id} --workers 0")).fails("alice");

    let archive = folder.path().join("image.tar");
    let renamed = "localhost/loaded:1";
    Call::new(format!("ctr images tag --force {IMAGE} {renamed}")).ok();
    Call::new("ctr images export").arg(&archive).arg(renamed).ok();
    alice.nodepool(format!("load-image {id}")).arg(&archive).ok();
    for member in 0..2 {
        assert!(
            alice
                .nodepool(format!("ssh {id} --member {member} -- sudo ctr -n k8s.io images ls -q"))
                .ok()
                .contains(renamed)
        );
    }

    alice.nodepool(format!("scale {id} --workers 2")).within(BOOT).ok();
    let grown = node_names(&kubectl);
    assert_eq!(grown.len(), 3);
    charged("4");
    alice.nodepool(format!("scale {id} --workers 3 --timeout 15s")).fails("has no room for 5 cpu (limit 4)");
    assert_eq!(node_names(&kubectl), grown);

    kubectl(&format!("create deployment web --replicas 4 --image {IMAGE}")).ok();
    kubectl("rollout status deployment web").ok();
    alice.nodepool(format!("scale {id} --workers 1")).within(BOOT).ok();
    let shrunk = node_names(&kubectl);
    assert_eq!(shrunk.len(), 2);
    charged("3");
    kubectl("rollout status deployment web").ok();
    assert_eq!(kubectl("get pods -o jsonpath={..nodeName}").ok(), [shrunk[1].as_str(); 4].join(" "));

    pool.cluster_admin().kubectl(format!("delete pod -n {namespace} -l nodepool.dev/member={}", shrunk[1])).ok();
    eventually("another worker takes its place", || {
        let members = alice.node(&id).unwrap()["members"].clone();
        members[1]["ready"] == true && members[1]["name"] != shrunk[1].as_str()
    });
    assert!(!node_names(&kubectl).contains(&shrunk[1]));

    // With a worker that cannot go, the control plane stays too, until the release is forced.
    let admin = pool.cluster_admin().in_namespace(&namespace);
    let worker = alice.node(&id).unwrap()["members"][1]["name"].text().to_owned();
    let pin = |finalizers: Value| {
        let patch = json!({"metadata": {"finalizers": finalizers}}).to_string();
        admin.kubectl(format!("patch virtualmachine {worker} --type=merge -p")).arg(patch).ok();
    };
    let is_going = |name: &str| {
        admin.get(format!("virtualmachine {name}")).is_none_or(|vm| vm["metadata"]["deletionTimestamp"].is_string())
    };
    pin(json!(["example.com/stuck"]));
    alice.nodepool(format!("release {id}")).ok();
    eventually("the worker is deleted", || is_going(&worker));
    assert!(!is_going("control-plane"));
    alice.nodepool(format!("release {id} --force")).ok();
    let forced = alice.get(format!("nodesandbox {id}")).unwrap();
    assert_eq!(forced.annotation(nodepool::keys::FORCED), Some("true"));
    eventually("the control plane is deleted", || is_going("control-plane"));
    pin(Value::Null);
    await_nothing_left(&pool);
}

#[needs(guests)]
#[test]
#[ignore = "boots two guests; run by `make test-guests`"]
fn a_join_with_the_wrong_ca_fails_with_its_cause() {
    let lab = Lab::shared();
    let spoil = format!("sed -i 's/sha256:[0-9a-f]*/sha256:{}/' /etc/nodepool/kubeadm.yaml", "0".repeat(64));
    let pool = lab.pool(json!({"launchRetries": 1, "labels": [cluster_label(1, &json!({"preCommands": [spoil]}))]}));
    let request = pool.user("alice").nodepool("request kube").within(BOOT);
    request.fails("are pinned").fails("worker-");
    await_nothing_left(&pool);
}

#[needs(guests)]
#[test]
#[ignore = "boots two control planes; run by `make test-guests`"]
fn a_warm_cluster_is_handed_over_and_two_clusters_do_not_open_each_other() {
    let lab = Lab::shared();
    let manifest = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: cni, namespace: default}\n";
    let mut label = cluster_label(0, &json!({"cni": manifest, "service": {"type": "NodePort", "host": "10.200.0.1"}}));
    label["minReady"] = 1.into();
    let pool = lab.pool(json!({"limits": {"nodes": 2}, "labels": [label]}));
    let (alice, bob, folder) = (pool.user("alice"), pool.user("bob"), tempfile::tempdir().unwrap());
    let warm = wait_for("a warm cluster", || alice.nodes().into_iter().find(|node| node["state"] == "ready"));
    let (hers, his) = (request(&alice), request(&bob));
    assert_eq!(warm["id"], hers);

    let kubectl = inside(&alice, &hers, folder.path());
    assert_eq!(kubectl("get configmap cni -o name").ok(), "configmap/cni");
    assert_eq!(kubectl("get nodes -o jsonpath={..taints}").ok(), "");
    let server = bob.node(&his).unwrap()["address"].text().to_owned();
    assert!(server.starts_with("https://10.200.0.1:3"), "{server}");
    kubectl(&format!("get --raw /api --server {server}")).fails("unknown authority");
    kubectl(&format!("get --raw /api --server {server} --insecure-skip-tls-verify")).fails("logged in");
}
