//! `kubeconfig`, `inventory`, and `run` on a namespace.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{kubeconfig::Kubeconfigs, live_nodes};
use crate::harness::{Call, IMAGE, Lab, eventually, pod_label};

fn scratch_label() -> Value {
    json!({"name": "scratch", "namespace": {}, "resources": {"requests": {"cpu": "100m", "memory": "64Mi"}}})
}

#[needs(containers)]
#[test]
fn a_kubeconfig_reaches_its_nodes_alone_and_dies_with_them() {
    let lab = Lab::shared();
    let pool = lab.pool(json!({"labels": [pod_label("small"), scratch_label()]}));
    let alice = pool.user("alice");
    let ids = alice.request("small scratch small");
    let [pod, scratch, other] = ids.lines().collect::<Vec<_>>()[..] else { panic!("{ids}") };
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("kubeconfig");
    fs::write(&file, alice.nodepool(format!("kubeconfig {pod} {scratch}")).ok()).unwrap();
    let kubectl = |line: String| Call::new(format!("kubectl {line}")).env("KUBECONFIG", &file);

    assert_eq!(kubectl(format!("exec {pod} -- hostname")).ok(), pod);
    kubectl(format!("exec {other} -- true")).fails("Forbidden");
    kubectl("get secrets".into()).fails("Forbidden");
    kubectl(format!("--context {scratch} create configmap note")).ok();
    kubectl(format!("--context {scratch} get pods -n {}", pool.namespace)).fails("Forbidden");

    let record = alice.nodepool(format!("kubeconfig {pod} -o json")).json();
    let mut fields: Vec<_> = record.as_object().unwrap().keys().collect();
    fields.sort();
    assert_eq!(fields, ["ca_crt", "host", "name", "namespace", "pod", "skiptls", "token", "user"]);
    assert_eq!((&record["pod"], &record["namespace"]), (&json!(pod), &json!(pool.namespace)));
    // Every token begins with the same header.
    let header = record["token"].as_str().unwrap().split('.').next().unwrap();
    for shown in [format!("describe {pod} {scratch} -o json"), "list -o yaml".into()] {
        assert!(!alice.nodepool(&shown).ok().contains(header), "{shown}");
    }

    alice.nodepool("release --all").ok();
    for context in [pod, scratch] {
        let whoami = || kubectl(format!("--context {context} get --raw /api")).outcome();
        eventually("the token is refused", || whoami().stderr.contains("logged in"));
    }
}

#[test]
fn a_job_on_a_namespace_runs_here_with_its_kubeconfig() {
    let lab = Lab::shared();
    let pool = lab.pool(json!({"labels": [scratch_label()]}));
    let ci = pool.user("ci");
    let script = r#"kubectl create configmap note -o 'jsonpath={.metadata.namespace}{"\n"}'; echo "$KUBECONFIG"; kubectl get nodes"#;
    let outcome = ci.nodepool("run scratch -- sh -c").arg(script).fails("Forbidden");
    let (namespace, file) = outcome.stdout.trim().split_once('\n').unwrap();
    assert!(outcome.code == Some(1) && namespace.starts_with("scratch-") && !Path::new(file).exists(), "{outcome:?}");

    let script = "trap 'exit 42' TERM; echo started; while :; do sleep 0.1; done";
    let mut job = ci.nodepool("run scratch -- sh -c").arg(script).start();
    job.await_output("started");
    job.signal("TERM");
    assert_eq!(job.finish().code, Some(42));
    assert!(live_nodes(&pool).is_empty());
}

#[needs(containers, ansible)]
#[test]
fn ansible_runs_a_task_from_the_inventory() {
    let lab = Lab::shared();
    let label = json!({"name": "my-pod", "pythonPath": "/opt/python", "shellType": "sh", "pod": {"image": IMAGE}});
    let pool = lab.pool(json!({"nodeAttributes": {"zone": "a"}, "labels": [label]}));
    let (alice, home) = (pool.user("alice"), TempDir::new().unwrap());
    let id = alice.request("my-pod");
    let plugin = |line: &str| alice.nodepool(line).env("KUBECACHEDIR", home.path());

    let host = plugin("inventory -o json").json()["all"]["hosts"][&id].take();
    assert_eq!(
        (&host["ansible_python_interpreter"], &host["ansible_shell_type"]),
        (&json!("/opt/python"), &json!("sh"))
    );
    assert_eq!(host["nodepool"]["attributes"], json!({"zone": "a"}));
    let kubeconfig = Path::new(host["ansible_kubectl_kubeconfig"].as_str().unwrap());
    assert_eq!(fs::metadata(kubeconfig).unwrap().permissions().mode() & 0o077, 0);

    fs::write(home.path().join("hosts.yaml"), plugin(&format!("inventory {id}")).ok()).unwrap();
    // BusyBox has no Python, which every module but `raw` needs.
    let task = Call::new("ansible -i hosts.yaml label_my_pod -m raw -a 'hostname >/tmp/by-ansible'").dir(&home);
    task.env("KUBECONFIG", "/dev/null").env("HOME", home.path()).env("LC_ALL", "C.UTF-8").ok();
    assert_eq!(plugin(&format!("exec {id} -- cat /tmp/by-ansible")).ok(), id);
    plugin("release --all").ok();
    assert!(!kubeconfig.exists());
}

#[test]
fn credentials_can_name_another_address_than_the_callers() {
    let lab = Lab::shared();
    let (pool, files) = (lab.pool(json!({"labels": [scratch_label()]})), Kubeconfigs::new(&lab));
    let (alice, direct) = (pool.user("alice"), files.cluster["server"].as_str().unwrap());
    let id = alice.request("scratch");
    let (ca, file) = (files.folder.path().join("ca.crt"), files.folder.path().join("issued"));
    fs::write(&ca, BASE64_STANDARD.decode(files.cluster["certificate-authority-data"].as_str().unwrap()).unwrap())
        .unwrap();
    let issue = |flags: &str| alice.nodepool(format!("kubeconfig {id} --insecure-skip-tls-verify {flags}"));

    let record = issue("-o json").env("NODEPOOL_CREDENTIALS_SERVER", "https://direct.test:6443").json();
    assert_eq!((&record["host"], &record["skiptls"]), (&json!("https://direct.test:6443"), &json!(true)));
    let flags = format!("--tls-server-name proxy.test --credentials-server {direct} --credentials-ca {}", ca.display());
    let issued = issue(&flags).ok();
    assert!(!issued.contains("insecure-skip"));
    fs::write(&file, issued).unwrap();
    Call::new("kubectl create configmap note").env("KUBECONFIG", &file).ok();
    issue("--credentials-server direct.test").fails("write it as https://HOST:PORT");
    issue("--credentials-ca /dev/null").fails("holds no PEM certificate");
}

#[test]
fn a_token_that_the_server_cut_short_is_shown_with_its_true_expiry() {
    let lab = Lab::shared();
    let pool = lab.pool(json!({"labels": [scratch_label()]}));
    let alice = pool.user("alice");
    let id = alice.request("scratch");
    assert_eq!(alice.nodepool(format!("kubeconfig {id}")).outcome().stderr, "");

    let outcome = alice.nodepool(format!("kubeconfig {id} --duration 100h -o json")).outcome();
    let record: Value = serde_json::from_str(&outcome.stdout).unwrap();
    let claims = BASE64_URL_SAFE_NO_PAD.decode(record["token"].as_str().unwrap().split('.').nth(1).unwrap()).unwrap();
    let end = jiff::Timestamp::from_second(serde_json::from_slice::<Value>(&claims).unwrap()["exp"].as_i64().unwrap());
    let said = outcome.stderr.split_once(" expires at ").and_then(|(_, rest)| rest.split(',').next()?.parse().ok());
    assert!(said.is_some_and(|said| end.unwrap().duration_since(said).as_secs().abs() <= 1), "{}", outcome.stderr);
}
