//! `check` and `audit`, held against what the real webhook does.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::column;
use crate::harness::{Call, IMAGE, Lab, Neighbour, unique};

/// The plugin, with no cluster to turn to.
fn offline(lab: &Lab, folder: &TempDir, line: &str) -> Call {
    lab.admin().nodepool(line).dir(folder).env("KUBECONFIG", "/no/such/file")
}

fn pod(name: &str, spec: &Value) -> Value {
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec});
    pod["spec"]["containers"] = json!([{"name": "main", "image": IMAGE}]);
    pod
}

#[test]
fn check_agrees_with_the_webhook() {
    let lab = Lab::shared();
    let label =
        json!({"name": "root", "resources": {"requests": {"cpu": "20m"}}, "pod": {"image": IMAGE, "privileged": true}});
    // An offline check knows nothing of other webhooks.
    let pool = lab.pool_beside(
        Neighbour::WITHOUT_INJECTORS,
        json!({"defaults": {"limits": {"memory": "64Mi"}}, "labels": [label]}),
    );
    let (alice, folder) = (pool.user("alice"), TempDir::new().unwrap());
    fs::write(folder.path().join("pools.json"), pool.object().to_string()).unwrap();

    let checked = offline(&lab, &folder, "check --pools pools.json --label root -o json").json();
    let stored = alice.get(format!("pod {}", alice.request("root --no-wait"))).unwrap();
    for field in ["image", "command", "resources", "securityContext"] {
        assert_eq!(checked["spec"]["containers"][0][field], stored["spec"]["containers"][0][field], "{field}");
    }

    let nosy = pod("nosy", &json!({"hostPID": true}));
    let outcome = alice
        .nodepool(format!("check --pool {} -f - -o json", pool.name))
        .stdin(nosy.to_string())
        .fails("spec.hostPID");
    assert_eq!((outcome.code, outcome.stdout.as_str()), (Some(1), ""));
    alice.create(&nosy).fails(outcome.stderr.trim().split_once("stdin:1: ").unwrap().1);
}

#[test]
fn check_reads_folders_lists_and_templates_and_names_the_line() {
    let lab = Lab::shared();
    let folder = TempDir::new().unwrap();
    let write = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
    let check = |arguments: &str| offline(&lab, &folder, &format!("check {arguments}"));
    let pools = offline(&lab, &folder, "init").ok();
    write("pools.yaml", &pools);
    fs::create_dir_all(folder.path().join("deploy/jobs")).unwrap();
    write(
        "deploy/list.json",
        &json!({"kind": "List", "items": [pod("a", &json!({})), {"kind": "Service"}, pod("b", &json!({}))]})
            .to_string(),
    );

    assert_eq!(check("--pools pools.yaml -f deploy -o json").items().len(), 2);
    assert!(
        check("--pools pools.yaml -f deploy")
            .ok()
            .contains("sets spec.containers[0].resources.requests.cpu to \"250m\"")
    );

    write(
        "deploy/jobs/job.yml",
        "---\n---\nkind: Job\nspec:\n  template:\n    spec:\n      hostNetwork: true\n      containers: [{name: a, image: b}]\n",
    );
    check("--pools pools.yaml -f deploy").fails("deploy/jobs/job.yml:7: spec.template.spec.hostNetwork");
    check("--pools pools.yaml --label dnd").fails("did you mean \"dind\"");
    check("--pools pools.yaml -f pools.yaml").fails("nothing was checked");
    check("--pools pools.yaml -f -").stdin("kind: POD").fails("stdin:1: there is no kind \"POD\"");
    let line = pools.lines().position(|line| line.contains("minReady")).unwrap() + 1;
    check("--pools -")
        .stdin(pools.replace("minReady", "minRedy"))
        .fails(&format!("stdin:{line}: spec.labels[0].minRedy: unknown field"));
}

#[test]
fn audit_previews_a_policy_on_a_namespace_that_has_no_pool_yet() {
    let lab = Lab::shared();
    let name = unique("busy");
    let metadata = json!({"name": name, "labels": {nodepool::keys::ADOPT: "true"}});
    let _namespace = lab.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
    let admin = lab.admin().in_namespace(&name);
    admin.apply(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}})).ok();
    // Gated, so that they are never started.
    let gate = json!([{"name": "example.com/never"}]);
    let mut sized = pod("sized", &json!({"schedulingGates": gate}));
    sized["spec"]["containers"][0]["resources"] = json!({"requests": {"cpu": "5m"}, "limits": {"cpu": "1"}});
    for object in [
        pod("nosy", &json!({"hostPID": true, "schedulingGates": gate})),
        pod("plain", &json!({"schedulingGates": gate})),
        sized,
    ] {
        admin.create(&object).ok();
    }
    let spec = json!({"enforcement": "Warn", "defaults": {"requests": {"cpu": "10m"}}});
    let manifest =
        json!({"apiVersion": nodepool::keys::API_VERSION, "kind": "Pool", "metadata": {"name": name}, "spec": spec});

    let preview = admin.nodepool("audit --pools - -o json").stdin(manifest.to_string()).items();
    assert_eq!(column(&preview, "name"), ["nosy", "plain"]);
    assert_eq!(column(&preview, "verdict"), ["denied", "changed"]);
    assert_eq!(preview[0]["denials"][0]["path"], "spec.hostPID");

    let pool = lab.unready_pool(&name, spec);
    pool.await_ready();
    assert_eq!(admin.nodepool(format!("audit --pool {name} -o json")).items(), preview);
}

#[test]
fn check_takes_unknown_fields_and_repeated_keys_as_kubectl_does() {
    let lab = Lab::shared();
    // The first container is compared with an offline check's.
    let pool = lab.pool_beside(Neighbour::WITHOUT_INJECTORS, json!({}));
    let alice = pool.user("alice").in_namespace(&pool.namespace);
    let pod = |more: &str| {
        format!(
            "apiVersion: v1\nkind: Pod\nmetadata: {{name: a}}\nspec:\n  containers:\n  - name: a\n    image: {IMAGE}\n    {more}\n"
        )
    };
    let check = |flags: &str| alice.nodepool(format!("check --pool {} -f - -o json {flags}", pool.name));
    let create = || alice.kubectl("create --dry-run=server -f - -o json");

    let misspelt = pod("resource: {limits: {cpu: 1}}");
    create().stdin(misspelt.clone()).fails("unknown field \"spec.containers[0].resource\"");
    check("").stdin(misspelt.clone()).fails("stdin:8: spec.containers[0].resource: Kubernetes 1.34 has no such field");
    let warned = check("--validate warn").stdin(misspelt).outcome();
    assert!(warned.succeeded() && warned.stderr.contains("has no such field"), "{warned:?}");

    let repeated = pod("name: b");
    assert_eq!(create().stdin(repeated.clone()).json()["spec"]["containers"][0]["name"], "b");
    let noted = check("").stdin(repeated).outcome();
    assert!(noted.stderr.contains("stdin:8: \"name\" is given twice, and this one wins"), "{noted:?}");
    assert_eq!(serde_json::from_str::<Value>(&noted.ok()).unwrap()["spec"]["containers"][0]["name"], "b");
}
