//! What a label's VM must look like for KubeVirt and CDI to start it.

use base64::{Engine, prelude::BASE64_STANDARD};
use nodepool::{
    access,
    api::{VmLabel, VmService},
    json::Json,
    kinds::{
        Kind, NodeType,
        pod::DO_NOT_DISRUPT,
        sandbox::cluster::{CONTROL_PLANE, Recipe},
        vm::{disks, service, template},
    },
    names,
    node::Node,
};
use serde_json::{Value, json};

use crate::admission::{
    desk::Desk,
    pods::with,
    vms::{bare, own},
};

/// The VM `n` of a label.
fn requested(label: Value) -> Value {
    Desk::new(json!({"labels": [with(label, "/name", "box")]})).create("bob", bare("n", "box")).allowed()
}

fn cluster() -> Node {
    let (id, uid) = (names::node_id(&"k".repeat(60), 7), "1234".into());
    Node { r#type: NodeType::Cluster, id, uid, namespace: "ci".into(), ..Node::default() }
}

fn member(settings: &Value) -> Value {
    let label = serde_json::from_value(json!({"name": "k8s", "cluster": {"controlPlane": settings}})).unwrap();
    let [_, vm] = Recipe { label, ..Recipe::default() }.member(&cluster(), CONTROL_PLANE, "token");
    vm
}

fn instance(vm: &Value) -> &Value {
    &vm["spec"]["template"]["spec"]
}

#[test]
fn cpus_are_sockets() {
    let vm = requested(json!({"vm": {"image": "disk", "cpu": 2, "preference": {"name": "ubuntu"}}}));
    assert_eq!(instance(&vm)["domain"]["cpu"], json!({"sockets": 2, "cores": 1, "threads": 1}));
    let sizeless = Desk::new(json!({})).create("bob", with(own("a"), "/spec/preference/name", "ubuntu")).allowed();
    assert_eq!(instance(&sizeless)["domain"]["cpu"]["sockets"], 1);
}

#[test]
fn the_root_disk_takes_the_first_free_boot_order() {
    for (order, root) in [(json!(null), json!(null)), (json!(1), json!(2)), (json!(2), json!(1))] {
        let disks = json!([{"name": "other", "image": "tools", "bootOrder": order}]);
        for boots in [json!({"image": "disk"}), json!({"dataSource": {"name": "debian"}})] {
            let vm = requested(json!({"vm": with(boots, "/disks", disks.clone())}));
            let first = &instance(&vm)["domain"]["devices"]["disks"][0];
            assert_eq!((first["name"].text(), &first["bootOrder"]), ("root", &root));
        }
    }
}

#[test]
fn an_access_mode_reaches_the_data_volume() {
    let vm = requested(json!({"vm": {
        "dataSource": {"name": "debian", "accessMode": "ReadWriteMany"},
        "disks": [{"name": "data", "size": "1Gi", "accessMode": "ReadWriteOnce"}],
    }}));
    let modes = vm["spec"]["dataVolumeTemplates"].items().iter().map(|it| it["spec"]["storage"]["accessModes"].clone());
    assert_eq!(modes.collect::<Value>(), json!([["ReadWriteMany"], ["ReadWriteOnce"]]));
}

#[test]
fn a_kept_disk_restores_a_snapshot_of_the_pools_namespace() {
    let disks = json!([{"name": "a", "snapshot": "last", "keep": true}, {"name": "b", "snapshot": "images/last", "keep": true}]);
    let label: VmLabel = serde_json::from_value(json!({"disks": disks})).unwrap();
    let sources = template::kept_disks(&label, "nodepool-vm-n").into_iter().map(|mut disk| {
        disks::default_source(&mut disk, "ci");
        disk["spec"]["source"]["snapshot"]["namespace"].take()
    });
    assert_eq!(sources.collect::<Value>(), json!(["ci", "images"]));
}

#[test]
fn a_clusters_source_is_in_the_pools_namespace_unless_it_names_another() {
    let vm = member(&json!({"dataSource": {"name": "kube"}}));
    assert_eq!(vm["spec"]["dataVolumeTemplates"][0]["spec"]["sourceRef"]["namespace"], "ci");
    assert!(disks::clones_from(&vm, "ci"));
    assert!(!disks::clones_from(&member(&json!({"dataSource": {"name": "kube", "namespace": "images"}})), "ci"));
    let binding = access::clone_grant(&cluster()).binding;
    let asker = json!({"kind": "ServiceAccount", "name": "default", "namespace": vm["metadata"]["namespace"]});
    assert_eq!((binding["metadata"]["namespace"].text(), &binding["subjects"]), ("ci", &json!([asker])));
}

#[test]
fn an_import_gets_the_pull_secrets_login_for_its_registry_alone() {
    let disk = json!({"name": "data", "image": "quay.io/team/data:1", "size": "1Gi"});
    let vm = requested(json!({"vm": {"image": "disk", "imagePullSecret": "registry", "disks": [disk]}}));
    assert_eq!(disks::wants_login(&vm["spec"]["dataVolumeTemplates"][0]), Some("quay.io/team/data:1"));

    let config = json!({"auths": {
        "quay.io": {"username": "all", "password": "1"},
        "quay.io/team": {"auth": BASE64_STANDARD.encode("team:2:3")},
        "https://index.docker.io/v1/": {"username": "hub", "password": "4"},
        "*.example.com": {"username": "wild", "password": "5"},
    }});
    let secret = json!({"data": {".dockerconfigjson": BASE64_STANDARD.encode(config.to_string())}});
    for (image, user, password) in [
        ("quay.io/team/data:1", "team", "2:3"),
        ("quay.io/other/data", "all", "1"),
        ("team/data", "hub", "4"),
        ("eu.example.com/data", "wild", "5"),
        ("quay.io.example.org/team/data", "", ""),
    ] {
        assert_eq!(disks::login(&secret, image), json!({"accessKeyId": user, "secretKey": password}), "{image}");
    }
}

#[test]
fn a_member_blocks_no_drain_and_no_launcher_is_consolidated_away_unless_its_label_says() {
    let member = member(&json!({"image": "disk"}));
    assert_eq!(instance(&member)["evictionStrategy"], "None");
    let label = json!({"vm": {"image": "disk"}});
    let relaxed = requested(with(label.clone(), "/annotations", json!({DO_NOT_DISRUPT: "false"})));
    for (vm, expected) in [(member, "true"), (requested(label), "true"), (relaxed, "false")] {
        assert_eq!(vm["spec"]["template"].annotation(DO_NOT_DISRUPT), Some(expected));
    }
}

#[test]
fn a_service_has_a_legal_name_and_a_short_one_keeps_its_own() {
    let metadata = json!({"name": Kind::Sandbox.furniture(&cluster().id)});
    let long = service::object(&VmService::default(), metadata, &json!({}), 6443)["metadata"]["name"].take();
    assert!(names::is_dns_label(long.text()), "{long}");
    assert!(allows(&access::grants(&cluster())[1].role, "get", "services", &long));
    assert_eq!(service::name("nodepool-sandbox-k8s-2lb6q5ln"), "nodepool-sandbox-k8s-2lb6q5ln");
}

fn allows(role: &Value, verb: &str, resource: &str, name: &Value) -> bool {
    role["rules"].items().iter().any(|rule| {
        let has = |field: &str, item: &Value| rule[field].items().contains(item);
        has("verbs", &verb.into()) && has("resources", &resource.into()) && has("resourceNames", name)
    })
}
