//! `import` and `config-validate`, and what an imported configuration does in a cluster.

use std::fs;

use nodepool::{api::Pool, documents, keys};
use tempfile::TempDir;

use crate::harness::{Call, IMAGE, Lab, eventually, unique};

const CONFIG: &str = include_str!("nodepool.yaml");

/// `kubectl nodepool LINE`, given the variables that the configuration needs, and no cluster.
fn offline(line: &str, site: &str) -> Call {
    let call = Call::new(format!("kubectl-nodepool {line}")).env("KUBECONFIG", "/dev/null");
    call.env("NODEPOOL_SITE", site).env("NODEPOOL_IMAGE", IMAGE)
}

#[needs(containers)]
#[test]
fn an_imported_config_serves_pods_and_a_namespace_to_an_ordinary_user() {
    let lab = Lab::shared();
    let site = unique("site");
    let yaml = offline(&format!("import --strict - --users {site} --tenant {site}={site}"), &site).stdin(CONFIG).ok();
    lab.admin().kubectl("apply --dry-run=server --validate=strict -f -").stdin(yaml.clone()).ok();
    let objects = documents::read("pools.yaml", yaml.as_bytes()).unwrap();
    let _applied: Vec<_> = objects.iter().map(|object| lab.apply(&object.value)).collect();
    for pool in [format!("{site}-default"), format!("{site}-shared-ci")] {
        eventually("the pool is ready", || {
            Pool::read(&lab.admin().get(format!("pools.nodepool.dev {pool}")).unwrap()).unwrap().is_ready()
        });
    }
    assert!(lab.admin().get("namespace default").unwrap()["metadata"]["labels"][keys::POOL].is_null());

    let alice = lab.user(&format!("alice-{site}"), &[&site]);
    let isolated = alice.request("isolated --tag job_name=lint");
    assert_eq!(alice.nodepool(format!("exec {isolated} -- sh -c 'echo $GREETING'")).ok(), "hello");
    let pods = lab.admin().kubectl(format!("get pods -A -o json -l {}={isolated}", keys::NODE_ID)).items();
    let (labels, resources) = (&pods[0]["metadata"]["labels"], &pods[0]["spec"]["containers"][0]["resources"]);
    for (key, value) in
        [(keys::PROVIDER_NAME, &*site), (keys::POOL_NAME, "default"), ("tenant", &site), ("job", "lint")]
    {
        assert_eq!(labels[key], value, "{key}");
    }
    assert_eq!([&resources["requests"]["memory"], &resources["limits"]["memory"]], ["32Mi", "32Mi"]);

    let scratch = alice.request("scratch");
    let folder = TempDir::new().unwrap();
    let kubeconfig = folder.path().join("kubeconfig");
    fs::write(&kubeconfig, alice.nodepool(format!("kubeconfig {scratch}")).ok()).unwrap();
    let inside = |line: &str| Call::new(format!("kubectl {line}")).env("KUBECONFIG", &kubeconfig);
    assert_eq!(inside("create configmap mine").ok(), "configmap/mine created");
    inside("get pods -n default").fails("forbidden");

    let shared = alice.request("shared");
    assert_eq!(alice.node(&shared).unwrap()["namespace"], format!("nodepool-{site}-shared-ci"));
    alice.nodepool("request shared --no-queue").fails(&format!("quota \"tenant-{site}\" has no room"));
    alice.nodepool(format!("release {isolated} {scratch} {shared}")).ok();
}

#[test]
fn a_mistake_leaves_a_label_out_and_fails_strict_and_config_validate() {
    let broken = CONFIG.replace("type: namespace", "type: namspace");
    let line = CONFIG.lines().position(|line| line.contains("type: namespace")).unwrap() + 1;
    let finding = format!("stdin:{line}: mistake: label \"scratch\" is left out");

    let lenient = offline("import -", "east").stdin(broken.clone()).outcome();
    assert!(lenient.stderr.contains(&finding), "{}", lenient.stderr);
    let yaml = lenient.ok();
    assert!(yaml.contains("name: isolated") && !yaml.contains("scratch"), "{yaml}");
    for command in ["import --strict -", "config-validate -"] {
        let outcome = offline(command, "east").stdin(broken.clone()).fails(&finding);
        assert_eq!((outcome.code, outcome.stdout.as_str()), (Some(1), ""));
    }
    assert_eq!(offline("config-validate -", "east").stdin(CONFIG).ok(), "valid: 2 pools with 3 labels");
    offline("import -", "east").stdin("labels: []").fails("there is no pool to import");
    offline("import missing.yaml", "east").fails("cannot read missing.yaml");
}

#[test]
fn a_folder_is_read_as_fragments_and_a_manifest_is_found_beside_its_config() {
    let folder = TempDir::new().unwrap();
    let provider = "providers: [{name: virt, driver: openshiftvms, context: virt, pools: [{name: ci, labels: \
                    [{name: guest, type: vm, manifest_from_file: vms/guest.yaml}]}]}]";
    fs::create_dir(folder.path().join("vms")).unwrap();
    for (name, text) in [
        ("labels.yaml", "labels: [{name: guest, min-ready: 2}]"),
        ("virt.yml", provider),
        ("README", "not: [yaml"),
        ("vms/guest.yaml", include_str!("../../offline/import/fixtures/vm.yaml")),
    ] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let yaml = offline("import --strict", "east").arg(folder.path()).ok();
    assert!(
        yaml.starts_with("# context: virt\n") && yaml.contains("minReady: 2") && yaml.contains("fedora:41"),
        "{yaml}"
    );
}
