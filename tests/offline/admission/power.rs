//! What a workload may name: Secrets, ServiceAccounts, claims, priority classes and tolerations.

use nodepool::{
    admission::preview,
    catalog::{Offer, validate_pool},
    json::Json,
    keys,
};
use serde_json::{Value, json};

use super::{
    desk::{Desk, IMAGE, KEEPER, KUBEVIRT, REPLICASETS, bare, controlled, labelled, pod, pool},
    pods::with,
    vms,
};

const NONE: [&str; 0] = [];
const NEW_IMAGE: &str = "/spec/containers/0/image";

fn set(object: Value, field: &str, value: impl Into<Value>) -> Value {
    let spec = if object["kind"] == "Pod" { "/spec" } else { "/spec/template/spec" };
    with(object, &format!("{spec}/{field}"), value)
}

fn with_volume(object: Value, source: Value) -> Value {
    set(object, "volumes", json!([with(source, "/name", "v")]))
}

fn reading(secret: &str) -> Value {
    with_volume(pod("p"), json!({"secret": {"secretName": secret}}))
}

fn pulling(secret: &str) -> Value {
    set(pod("p"), "imagePullSecrets", json!([{"name": secret}]))
}

fn rules(desk: &mut Desk, user: &str, object: Value) -> Vec<&'static str> {
    desk.create(user, object).verdict.denials.iter().map(|denial| denial.rule).collect()
}

fn for_alice(label: Value) -> Value {
    with(label, "/users", json!([{"kind": "User", "name": "alice"}]))
}

/// `deploy` is alice's, and names a Secret, an account and two claims, all called `prod`.
fn deploy_desk() -> Desk {
    let volumes = json!([
        {"name": "key", "secret": {"secretName": "prod"}},
        {"name": "data", "persistentVolumeClaim": {"claimName": "prod"}},
    ]);
    let spec = json!({
        "serviceAccountName": "prod", "volumes": volumes, "containers": [{"name": "main", "image": IMAGE}],
        "resourceClaims": [{"name": "gpu", "resourceClaimName": "prod"}],
    });
    let labels = [
        for_alice(json!({"name": "deploy", "pod": {"spec": spec}})),
        json!({"name": "small", "pod": {"image": IMAGE}}),
    ];
    Desk::new(json!({"admins": [{"kind": "User", "name": "root"}], "labels": labels}))
}

fn closed(more: &Value) -> Value {
    let mut spec = json!({"allowedSecrets": [], "allowedServiceAccounts": [], "allowedPriorityClasses": [], "allowedTolerations": []});
    json_patch::merge(&mut spec, more);
    spec
}

/// Each way in which a pod or a VM can name a Secret.
fn naming_a_secret(name: &str) -> Vec<Value> {
    let (named, vm) = (json!({"name": name}), || vms::own("v"));
    let import = |source: Value| with(vm(), "/spec/dataVolumeTemplates", json!([{"spec": {"source": source}}]));
    let variable = json!([{"name": "A", "valueFrom": {"secretKeyRef": {"name": name, "key": "k"}}}]);
    let key = json!([{"sshPublicKey": {"source": {"secret": {"secretName": name}}}}]);
    vec![
        reading(name),
        pulling(name),
        with_volume(pod("p"), json!({"projected": {"sources": [{"secret": named}]}})),
        with_volume(pod("p"), json!({"csi": {"driver": "d", "nodePublishSecretRef": named}})),
        with_volume(pod("p"), json!({"csi": {"driver": "d", "volumeAttributes": {"SECRETNAME": name}}})),
        with_volume(pod("p"), json!({"azureFile": {"secretName": name, "shareName": "s"}})),
        with_volume(pod("p"), json!({"rbd": {"secretRef": named}})),
        set(pod("p"), "containers/0/env", variable.clone()),
        set(pod("p"), "containers/0/envFrom", json!([{"secretRef": named}])),
        set(pod("p"), "initContainers", json!([{"name": "init", "image": IMAGE, "env": variable}])),
        with_volume(vm(), json!({"secret": {"secretName": name}})),
        with_volume(vm(), json!({"sysprep": {"secret": named}})),
        with_volume(vm(), json!({"cloudInitNoCloud": {"secretRef": named}})),
        with_volume(vm(), json!({"cloudInitConfigDrive": {"networkDataSecretRef": named}})),
        with_volume(vm(), json!({"containerDisk": {"image": "d", "imagePullSecret": name}})),
        set(vm(), "accessCredentials", key),
        import(json!({"http": {"url": "https://example.com/d", "secretRef": name}})),
        import(json!({"http": {"url": "https://example.com/d", "secretExtraHeaders": [name]}})),
    ]
}

fn naming_an_account(name: &str) -> Vec<Value> {
    vec![
        set(pod("p"), "serviceAccount", name),
        set(set(pod("p"), "serviceAccount", name), "serviceAccountName", name),
        with_volume(vms::own("v"), json!({"serviceAccount": {"serviceAccountName": name}})),
    ]
}

fn naming_a_claim(name: &str) -> Vec<Value> {
    let template = |template: Value| with(vms::own("v"), "/spec/dataVolumeTemplates", json!([template]));
    let clone = json!({"spec": {"dataSource": {"kind": "PersistentVolumeClaim", "name": name}}});
    vec![
        with_volume(pod("p"), json!({"persistentVolumeClaim": {"claimName": name}})),
        with_volume(pod("p"), json!({"ephemeral": {"volumeClaimTemplate": clone}})),
        set(pod("p"), "resourceClaims", json!([{"name": "gpu", "resourceClaimName": name}])),
        with_volume(vms::own("v"), json!({"dataVolume": {"name": name}})),
        with_volume(vms::own("v"), json!({"ephemeral": {"persistentVolumeClaim": {"claimName": name}}})),
        with_volume(vms::own("v"), json!({"memoryDump": {"claimName": name}})),
        template(json!({"metadata": {"name": name}})),
        template(json!({"spec": {"source": {"pvc": {"namespace": "ci", "name": name}}}})),
    ]
}

#[test]
fn what_only_a_narrower_label_names_is_for_its_users_however_it_is_named() {
    let mut desk = deploy_desk();
    let ways = |name| [naming_a_secret(name), naming_an_account(name), naming_a_claim(name)].concat();
    for object in ways("prod") {
        assert_eq!(rules(&mut desk, "bob", object.clone()), ["label-owned"], "{object}");
        for user in ["alice", "root"] {
            desk.create(user, object.clone()).allowed();
        }
    }
    for object in ways("other") {
        desk.create("bob", object).allowed();
    }
    for user in ["alice", KEEPER] {
        desk.create(user, bare("p", "deploy")).allowed();
    }
    assert_eq!(rules(&mut desk, REPLICASETS, controlled(reading("prod"))), ["label-owned"]);
    assert_eq!(
        desk.create("bob", labelled(reading("prod"), "small")).denied(),
        "spec.volumes[0].secret.secretName: the Secret \"prod\" belongs to the users of the label \"deploy\"; name \
         another, or ask the pool's admin to add you, or the controller that makes the pod [label-owned]"
    );
}

#[test]
fn the_same_word_for_something_else_is_no_reference() {
    let mut desk = deploy_desk();
    let elsewhere = json!([{"spec": {"source": {"pvc": {"namespace": "images", "name": "prod"}}}}]);
    for object in [
        with_volume(pod("prod"), json!({"configMap": {"name": "prod"}})),
        set(pod("p"), "nodeSelector", json!({"secretName": "prod"})),
        set(pod("p"), "containers/0/env", json!([{"name": "secretName", "value": "prod"}])),
        with(vms::own("v"), "/spec/dataVolumeTemplates", elsewhere),
    ] {
        desk.create("bob", object).allowed();
    }
}

#[test]
fn an_open_label_shares_what_it_names_but_pulling_with_a_secret_is_not_reading_it() {
    let volumes = |secret: &str| json!([{"name": "v", "secret": {"secretName": secret}}]);
    let label = |name: &str, field: &str, value: Value| json!({"name": name, "pod": {"image": IMAGE, field: value}});
    let pulls = |secret: &str| json!([{"name": secret}]);
    let mut desk = Desk::new(json!({"labels": [
        for_alice(label("a", "volumes", volumes("shared"))),
        label("b", "volumes", volumes("shared")),
        for_alice(label("c", "volumes", volumes("registry"))),
        label("d", "imagePullSecrets", pulls("registry")),
        for_alice(json!({"name": "e", "namespace": {"imagePullSecrets": pulls("copied")}})),
        for_alice(json!({"name": "f", "vm": {"image": "d", "imagePullSecret": "disks"}})),
        for_alice(with(label("g", "volumes", volumes("inside")), "/pod/ownNamespace", true)),
    ]}));
    for (secret, may_read, may_pull) in [
        ("shared", true, true),
        ("registry", false, true),
        ("copied", false, false),
        ("disks", false, false),
        ("inside", true, true),
    ] {
        let found = [reading(secret), pulling(secret)].map(|pod| rules(&mut desk, "bob", pod).is_empty());
        assert_eq!(found, [may_read, may_pull], "{secret}");
    }
}

#[test]
fn nobody_puts_code_under_what_is_anothers() {
    let mut desk = deploy_desk();
    let debugged = |pod: &Value, from: Value| {
        set(pod.clone(), "ephemeralContainers", json!([{"name": "debug", "image": IMAGE, "envFrom": from}]))
    };
    let old = desk.create("alice", reading("prod")).allowed();
    for (new, path) in [
        (with(old.clone(), NEW_IMAGE, "mine"), "spec.containers[0].image"),
        (debugged(&old, json!([])), "spec.ephemeralContainers"),
    ] {
        assert_eq!(desk.update("bob", &old, new.clone()).broken(), [format!("takeover {path}")]);
        desk.update("alice", &old, new).allowed();
    }
    desk.update("bob", &old, with(old.clone(), "/metadata/labels/app", "web")).allowed();

    let own = desk.create("bob", bare("p", "small")).allowed();
    assert_eq!(
        desk.update("bob", &own, debugged(&own, json!([{"secretRef": {"name": "prod"}}]))).broken(),
        ["label-owned spec.ephemeralContainers[0].envFrom[0].secretRef.name"]
    );
    let held = desk.create("alice", bare("p", "deploy")).allowed();
    desk.update("guest", &held, debugged(&held, json!([]))).allowed();

    let source = json!({"secret": {"secretName": "prod"}});
    let vm = desk.create("alice", with_volume(vms::own("v"), source.clone())).allowed();
    let disk = json!([{"metadata": {"name": "root"}, "spec": {"source": {"http": {"url": "https://example.com/d"}}}}]);
    let replaced = with(vm.clone(), "/spec/dataVolumeTemplates", disk);
    assert_eq!(desk.update("bob", &vm, replaced).broken(), ["takeover spec.dataVolumeTemplates"]);
    let vm = desk.create("bob", vms::own("v")).allowed();
    for user in ["bob", KUBEVIRT] {
        let broken = desk.update(user, &vm, with_volume(vm.clone(), source.clone())).broken();
        assert_eq!(broken, ["label-owned spec.template.spec.volumes[0].secret.secretName"]);
    }

    let importer = desk.create(KUBEVIRT, reading("nodepool-vm-theirs.root")).allowed();
    let reimaged = with(importer.clone(), NEW_IMAGE, "mine");
    assert_eq!(desk.update("bob", &importer, reimaged).broken(), ["takeover spec.containers[0].image"]);
}

#[test]
fn a_system_priority_class_needs_a_label_that_grants_it_whatever_the_pool_lists() {
    let label = json!({"name": "urgent", "pod": {"image": IMAGE, "priorityClassName": "system-cluster-critical"}});
    let spec = json!({"users": [{"kind": "User", "name": "bob"}], "allowedPriorityClasses": ["*"], "labels": [label]});
    let mut desk = Desk::new(spec.clone());
    for class in ["system-node-critical", "system-cluster-critical", "nodepool-webhook", "kubevirt-cluster-critical"] {
        for object in [pod("p"), vms::own("v")] {
            assert_eq!(rules(&mut desk, "bob", set(object, "priorityClassName", class)), ["system-priority"]);
        }
        let importing =
            with(vms::own("v"), "/spec/dataVolumeTemplates", json!([{"spec": {"priorityClassName": class}}]));
        assert_eq!(rules(&mut desk, "bob", importing), ["system-priority"]);
    }
    desk.create("bob", set(pod("p"), "priorityClassName", "high")).allowed();
    desk.create("bob", bare("p", "urgent")).allowed();
    assert_eq!(rules(&mut desk, "eve", bare("p", "urgent")), ["label"]);
    let pool = pool(&spec);
    assert!(!Offer::new(&pool, &pool.spec.labels[0]).is_privileged(), "Pod Security need not be relaxed for it");
}

#[test]
fn a_list_allows_what_it_matches_and_a_label_what_it_names() {
    let own = json!({"image": IMAGE, "imagePullSecrets": [{"name": "registry"}], "priorityClassName": "high",
        "tolerations": [{"key": "dedicated", "value": "gpu"}], "volumes": [{"name": "k", "secret": {"secretName": "key"}}]});
    let guest =
        json!({"image": "d", "imagePullSecret": "registry", "disks": [{"name": "data", "image": "e", "size": "1Gi"}]});
    let mut desk = Desk::new(closed(&json!({
        "allowedSecrets": ["ci-*"], "allowedServiceAccounts": ["builder"], "allowedPriorityClasses": ["low"],
        "labels": [{"name": "own", "pod": own}, {"name": "guest", "vm": guest}],
    })));
    for (rule, listed, unlisted) in [
        ("allowed-secrets", naming_a_secret("ci-cache"), naming_a_secret("key")),
        ("allowed-service-accounts", naming_an_account("builder"), naming_an_account("deployer")),
    ] {
        for (listed, unlisted) in listed.into_iter().zip(unlisted) {
            desk.create("bob", listed).allowed();
            assert_eq!(rules(&mut desk, "bob", unlisted.clone()), [rule], "{unlisted}");
        }
    }
    desk.create("bob", set(pod("p"), "priorityClassName", "low")).allowed();
    assert_eq!(
        desk.create("bob", set(pod("p"), "priorityClassName", "high")).denied(),
        "spec.priorityClassName: the priority class \"high\" is not allowed; use one of low, or use a label that grants \
         it [allowed-priority-classes]"
    );
    for object in [bare("p", "own"), vms::bare("v", "guest"), labelled(reading("key"), "own")] {
        desk.create("bob", object).allowed();
    }
    assert_eq!(rules(&mut desk, "bob", labelled(reading("registry"), "own")), ["allowed-secrets"]);
}

#[test]
fn a_toleration_is_listed_by_its_key_or_with_its_value() {
    let mut desk = Desk::new(closed(&json!({"allowedTolerations": ["spot", "dedicated=ci"]})));
    let builtin = |taint: &str, effect: &str| json!({"key": format!("node.kubernetes.io/{taint}"), "operator": "Exists", "effect": effect});
    let tolerating = |toleration: &Value| set(pod("p"), "tolerations", json!([toleration]));
    let for_gpus = json!({"key": "nvidia.com/gpu", "operator": "Exists"});
    for (toleration, is_allowed) in [
        (json!({"key": "spot", "operator": "Exists"}), true),
        (json!({"key": "spot", "value": "yes"}), true),
        (json!({"key": "dedicated", "operator": "Equal", "value": "ci"}), true),
        (json!({"key": "dedicated", "value": "prod"}), false),
        (json!({"key": "dedicated", "operator": "Exists", "value": "ci"}), false),
        (json!({"operator": "Exists"}), false),
        (builtin("unreachable", "NoExecute"), true),
        (builtin("not-ready", "NoSchedule"), false),
        (builtin("unschedulable", "NoSchedule"), false),
        (for_gpus.clone(), false),
    ] {
        assert_eq!(rules(&mut desk, "bob", tolerating(&toleration)).is_empty(), is_allowed, "{toleration}");
    }
    desk.create("bob", set(tolerating(&for_gpus), "containers/0/resources/limits/nvidia.com~1gpu", 1)).allowed();
    let owners = json!([{"kind": "DaemonSet", "name": "agent", "uid": "ds", "controller": true}]);
    let daemon = with(tolerating(&builtin("unschedulable", "NoSchedule")), "/metadata/ownerReferences", owners);
    assert_eq!(rules(&mut desk, "system:serviceaccount:kube-system:daemon-set-controller", daemon.clone()), NONE);
    assert_eq!(rules(&mut desk, "bob", daemon), ["allowed-tolerations"]);

    let old = desk.create("bob", pod("p")).allowed();
    let new = set(old.clone(), "tolerations", json!([{"operator": "Exists"}]));
    assert_eq!(desk.update("bob", &old, new).broken(), ["allowed-tolerations spec.tolerations[0]"]);
}

#[test]
fn what_the_cluster_adds_to_a_pod_is_not_held_against_its_sender() {
    let spec = closed(&json!({}));
    let mut desk = Desk::new(spec.clone());
    let added = set(set(pulling("dockercfg"), "priorityClassName", "usual"), "serviceAccountName", "default");
    let added = set(added, "tolerations", json!([{"key": "sandboxed", "operator": "Exists"}]));
    let sent =
        |fields: Value| with(added.clone(), "/metadata/managedFields", json!([{"fieldsV1": {"f:spec": fields}}]));
    let all = ["allowed-secrets", "allowed-priority-classes", "allowed-tolerations"];
    for (pod, broken) in [
        (sent(json!({"f:containers": {}})), &NONE[..]),
        (sent(json!({"f:containers": {}, "f:tolerations": {}})), &all[2..]),
        (sent(json!({})), &all),
        (added.clone(), &all),
    ] {
        assert_eq!(rules(&mut desk, "bob", pod.clone()), broken);
        let audited = preview::audit(&desk.index, &pool(&spec), &pod).unwrap().denials;
        assert_eq!(audited.iter().map(|denial| denial.rule).collect::<Vec<_>>(), broken);
    }
}

#[test]
fn a_namespace_node_is_charged_the_bounds_that_its_label_states_and_names_its_own_secrets() {
    let resources = json!({"requests": {"cpu": "1"}, "limits": {"cpu": "2"}});
    let bounds = json!({"maxStorage": "50Gi", "maxLoadBalancers": 1});
    let label = json!({"name": "scratch", "resources": resources, "namespace": bounds});
    let spec = closed(&json!({"limits": {"requests.storage": "80Gi", "services.nodeports": 9}, "labels": [label]}));
    let warnings = validate_pool(&pool(&spec)).warnings;
    assert_eq!(warnings.iter().map(|it| &it.path).collect::<Vec<_>>(), ["spec.labels[0].namespace.maxNodePorts"]);

    let mut desk = Desk::new(spec);
    let metadata = |name: &str| json!({"name": name, "uid": "12345678", "labels": {keys::LABEL: "scratch"}});
    let sandbox = |name| json!({"apiVersion": keys::API_VERSION, "kind": "NodeSandbox", "metadata": metadata(name)});
    let first = desk.create("bob", sandbox("s")).allowed();
    let charge = r#"{"cpu":"1","requests.storage":"50Gi","services.loadbalancers":"1"}"#;
    assert_eq!(first.annotation(keys::EXTRA_CHARGE), Some(charge));
    assert!(desk.create("bob", sandbox("t")).denied().contains("50Gi requests.storage"));

    desk.store(&first);
    let inside = |pod: Value| with(pod, "/metadata/namespace", nodepool::node::namespace_of("s", "12345678"));
    for (pod, broken) in [
        (set(reading("mine"), "serviceAccountName", "mine"), &NONE[..]),
        (set(pod("p"), "resources/limits/cpu", "2"), &NONE),
        (set(pod("p"), "resources/limits/cpu", "100"), &["envelope"]),
        (set(pod("p"), "priorityClassName", "system-node-critical"), &["system-priority"]),
        (set(pod("p"), "tolerations", json!([{"operator": "Exists"}])), &["allowed-tolerations"]),
    ] {
        assert_eq!(rules(&mut desk, "bob", inside(pod)), broken);
    }
}
