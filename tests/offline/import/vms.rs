//! The `openshiftvms` driver.

use nodepool::{
    catalog::{Catalog, Offer},
    import::{self, Import, Options},
    json::to_value,
};
use serde_json::json;

use super::{Given, assert_finds, file, label, pool};

const MANIFEST: &str = include_str!("fixtures/vm.yaml");
const USER_DATA: &str = r##"userData: "#cloud-config\npackages: [git]""##;
const CONFIG: &str = "labels: [{name: guest}]
providers:
- name: virt
  driver: openshiftvms
  context: virt
  max-resources: 4
  pools:
  - name: one
    labels: &labels
    - {name: guest, type: vm, manifest_from_file: vm.yaml, username: fedora, python-path: /bin/python3}
  - {name: two, max-servers: 1, labels: *labels}
";

fn with_manifest(manifest: &str) -> Import {
    import::import(&[file("n.yaml", CONFIG)], &Options::default(), &Given([("vm.yaml", manifest.into())].into()))
        .unwrap()
}

#[test]
fn the_manifest_becomes_a_template_a_cloud_config_and_a_service() {
    let import = with_manifest(MANIFEST);
    let guest = label(&import, "guest");
    let vm = to_value(&guest.vm);
    assert_eq!((import.mistakes(), guest.labels["team"].as_str(), &vm["user"]), (0, "qa", &json!("fedora")));
    assert_eq!(vm["cloudInit"], json!({"packages": ["git"]}));
    assert_eq!(
        vm["service"],
        json!({"type": "LoadBalancer", "port": 2222, "annotations": {"example.com/range": "lab"}})
    );
    assert_finds(&import, "vm.yaml:27: note", "this port is dropped");

    let offer = Offer::new(pool(&import), guest);
    assert_eq!(offer.charge(&Catalog::default()).unwrap().to_string(), "cpu=2,memory=2Gi,nodes=1");
    let seed = &offer.samples[0]["spec"]["template"]["spec"]["volumes"][1]["cloudInitNoCloud"];
    assert!(
        seed["networkData"] == "version: 2" && seed["secretRef"].is_object() && seed["userData"].is_null(),
        "{seed}"
    );
}

#[test]
fn the_number_of_vms_is_a_limit_over_the_whole_provider() {
    let import = with_manifest(MANIFEST);
    let limits: Vec<_> = import.all_pools().map(|pool| pool.spec.limits.to_string()).collect();
    assert_eq!(limits, ["nodes=4", "nodes=1"]);
    assert_eq!(to_value(&import.quotas[0].spec), json!({"pools": ["virt-one", "virt-two"], "limits": {"nodes": "4"}}));
}

#[test]
fn a_script_in_base64_is_kept_as_a_script() {
    let import = with_manifest(&MANIFEST.replace(USER_DATA, "userDataBase64: IyEvYmluL3NoCmlkCg=="));
    assert_eq!(to_value(&label(&import, "guest").vm)["cloudInit"]["write_files"][0]["content"], "#!/bin/sh\nid\n");
}

#[test]
fn a_manifest_that_cannot_work_is_named_with_its_line() {
    for (manifest, start, reason) in [
        (MANIFEST.replace(USER_DATA, "secretRef: {name: s}"), "vm.yaml:18: ", "user data in a Secret"),
        (MANIFEST.replace("#cloud-config", "hello"), "vm.yaml:18: ", "must start with #cloud-config"),
        (MANIFEST.replace("LoadBalancer", "ExternalName"), "vm.yaml:24: ", "the Service's type must be"),
        ("kind: Service".into(), "n.yaml:10: ", "vm.yaml holds no VirtualMachine"),
        ("a: 1\nb: *c".into(), "n.yaml:10: ", "vm.yaml:2: not valid YAML"),
    ] {
        let import = with_manifest(&manifest);
        assert_finds(&import, &format!("{start}mistake: label \"guest\" is left out"), reason);
        assert!(import.pools.is_empty());
    }
    assert_finds(&super::imported(CONFIG), "n.yaml:10: mistake", "cannot read vm.yaml");
}
