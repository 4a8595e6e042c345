//! Nobody borrows another's power.

use nodepool::{json::Json, keys};
use serde_json::{Value, json};

use crate::harness::{IMAGE, Lab, eventually, pod_label, unique};
use crate::operating::doctor::{assert_found, assert_well, findings_of};
use crate::policy::{
    pods::with,
    proxy::Proxy,
    site::{DEVELOPERS, Site, collection, request_namespace, sleeper, unplaced, workload},
};

fn pods_of(namespace: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/pods")
}

fn reading(secret: &str) -> Value {
    with(unplaced("reader"), "/spec/containers/0/envFrom", json!([{"secretRef": {"name": secret}}]))
}

fn annotation(key: &str, value: impl Into<Value>) -> Value {
    json!({"metadata": {"annotations": {key: value.into()}}})
}

#[test]
fn a_node_gets_no_finalizer_or_guest_that_would_outlast_it() {
    let lab = Lab::shared();
    let pool = lab.pool(json!({"labels": [pod_label("small")]}));
    let (alice, pods) = (pool.user("alice"), pods_of(&pool.namespace));
    let api = Proxy::of(&alice);
    let metadata = json!({"name": "n", "labels": {keys::LABEL: "small"}, "finalizers": ["orphan"]});
    api.post(&format!("{pods}?dryRun=All"), &json!({"metadata": metadata, "spec": {"containers": [{"name": "main"}]}}))
        .fails("the finalizer \"orphan\" is reserved on a node");

    let id = alice.request("small");
    alice
        .nodepool(format!("hold {id} --reason flaky --for system:serviceaccount:ci:My_Runner"))
        .fails("\"My_Runner\" cannot name a ServiceAccount");
    let hold = json!({"reason": "flaky", "for": [{"kind": "User", "name": "bob\u{7f}"}]});
    api.patch(&format!("{pods}/{id}"), &annotation(keys::HOLD, hold.to_string())).fails("has a control character");

    api.delete(&format!("{pods}/{id}?gracePeriodSeconds=61")).fails("grace period is at most 60 seconds");
    api.delete(&format!("{pods}/{id}?gracePeriodSeconds=60&dryRun=All")).ok();
    let (node, at_once) = (format!("{pods}/{id}?dryRun=All"), annotation(keys::FORCED, "now"));
    api.patch(&node, &at_once).fails("only the pool's admins may force");
    Proxy::of(&pool.pool_admin()).patch(&node, &at_once).ok();
}

/// A copy of the shipped entry for updates, for one pool alone and with nothing behind it, refuses all that it is sent.
#[test]
fn a_short_heartbeat_needs_no_webhook_and_is_the_holders_alone() {
    let lab = Lab::shared();
    let pool = lab.pool(json!({"labels": [pod_label("small"), {"name": "scratch", "namespace": {}}]}));
    let (alice, bob) = (pool.user("alice"), pool.user("bob"));
    let nodes = [format!("pod/{}", alice.request("small")), format!("nodesandbox/{}", alice.request("scratch"))];
    let shipped = lab.admin().get("validatingwebhookconfiguration nodepool").unwrap();
    let mut entries = shipped["webhooks"].as_array().unwrap().iter();
    let mut entry = entries.find(|it| it["name"] == "updates.nodepool.dev").unwrap().clone();
    entry["namespaceSelector"] = json!({"matchLabels": {keys::POOL: pool.name}});
    entry["clientConfig"] = json!({"service": {"namespace": pool.namespace, "name": "nothing"}});
    let _unreachable = lab.apply(&json!({
        "apiVersion": shipped["apiVersion"], "kind": shipped["kind"], "metadata": {"name": pool.name}, "webhooks": [entry],
    }));

    let (down, beat) = ("failed calling webhook", keys::HEARTBEAT);
    for node in nodes {
        let annotate = |what: String| alice.kubectl(format!("annotate --overwrite {node} {what}"));
        eventually("admission is unreachable", || {
            !annotate(format!("--dry-run=server {}=1h", keys::TTL)).outcome().succeeded()
        });
        for value in ["1".to_owned(), "x".repeat(128)] {
            annotate(format!("{beat}={value}")).ok();
        }
        annotate(format!("{beat}={}", "x".repeat(129))).fails(down);
        annotate(format!("{beat}=2 {}=1h", keys::TTL)).fails(down);
        bob.kubectl(format!("annotate --overwrite {node} {beat}=2")).fails("is held by");
        annotate(format!("{beat}-")).ok();
    }
}

#[test]
fn a_system_priority_class_needs_a_label_that_grants_it() {
    let lab = Lab::shared();
    let urgent = with(pod_label("urgent"), "/pod/priorityClassName", "nodepool-webhook");
    let pool = lab.pool(json!({"labels": [pod_label("small"), urgent]}));
    let (api, pods) = (Proxy::of(&pool.user("alice")), format!("{}?dryRun=All", pods_of(&pool.namespace)));
    let labelled = |pod, label: &str| with(pod, "/metadata/labels/nodepool.dev~1label", label);
    for class in ["nodepool-webhook", "system-node-critical", "system-cluster-critical"] {
        let pod = with(unplaced("p"), "/spec/priorityClassName", class);
        api.post(&pods, &pod).fails("[system-priority]");
        api.post(&pods, &labelled(pod.clone(), "small")).fails("[system-priority]");
        assert_eq!(api.post(&pods, &labelled(pod, "urgent")).ok()["spec"]["priority"], 1_000_000_000);
    }
}

#[test]
fn a_narrower_labels_secret_is_its_users_alone_and_the_pools_admins_manage_it() {
    let lab = Lab::shared();
    let site = Site::new(&lab);
    let variable = json!([{"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "prod", "key": "key"}}}]);
    let users = json!([{"kind": "User", "name": format!("alice-{}", site.name)}]);
    let pool = site
        .adopt(&lab, json!({"labels": [{"name": "deploy", "users": users, "pod": {"image": IMAGE, "env": variable}}]}));
    let (admin, alice, bob) = (pool.pool_admin(), Proxy::of(&pool.user("alice")), Proxy::of(&pool.user("bob")));

    bob.post(&site.pods, &reading("prod")).fails("belongs to the users of the label \"deploy\"");
    site.dry_run(&reading("other")).ok();
    let job = workload("Job", "borrower", &reading("prod"));
    let warnings = site.api.post(&format!("{}?dryRun=All", collection(&site, &job)), &job).warnings;
    assert!(warnings.iter().any(|it| it.contains("[label-owned]")), "{warnings:?}");
    Proxy::of(&lab.user("system:serviceaccount:kube-system:job-controller", &[]))
        .post(&site.pods, &reading("prod"))
        .fails("[label-owned]");
    alice.post(&site.pods, &reading("prod")).ok();
    let new_image = json!({"spec": {"containers": [{"name": "app", "image": "localhost/mine"}]}});
    bob.patch(&site.pod_path("reader"), &new_image).fails("[takeover]");

    admin.kubectl("create secret generic prod --from-literal=key=old").ok();
    admin
        .apply(
            &json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "prod"}, "stringData": {"key": "new"}}),
        )
        .ok();
    assert_eq!(admin.kubectl("get secrets -o json").items()[0]["data"]["key"], "bmV3");
    bob.get(&site.path("secrets/prod")).fails("forbidden");
    admin.kubectl("create secret generic nodepool-sandbox-next").fails("only the keeper writes the Secrets of a node");
    admin.kubectl("delete secret prod").ok();
}

#[test]
fn the_starters_lists_spare_what_the_cluster_adds_and_doctor_recommends_them() {
    let lab = Lab::shared();
    let pool = lab.pool(json!({"labels": [pod_label("small")]}));
    let examine = || findings_of(&pool.cluster_admin(), &format!("--pool {}", pool.name));
    assert_found(&examine(), "sharing", "warning", &["any Secret", "allowedSecrets: []", "privateWorkloads: true"]);
    let starter = lab.admin().nodepool("init").ok();
    let mut choices = nodepool::documents::read("init", starter.as_bytes()).unwrap().remove(0).value["spec"].take();
    choices.as_object_mut().unwrap().retain(|field, _| field.starts_with("allowed") || field == "privateWorkloads");
    pool.edit(&choices);
    assert_well(&examine(), &["sharing"]);

    // As on OpenShift, every pod gets its account's pull secret. A RuntimeClass brings a toleration.
    let pulls = json!([{"name": "dockercfg"}]);
    pool.cluster_admin()
        .kubectl("patch serviceaccount default -p")
        .arg(json!({"imagePullSecrets": pulls}).to_string())
        .ok();
    let (class, tolerations) = (unique("sandboxed"), json!([{"key": "sandboxed", "operator": "Exists"}]));
    let _class = lab.apply(&json!({
        "apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": class}, "handler": "runc",
        "scheduling": {"tolerations": tolerations},
    }));
    let (api, pods) = (Proxy::of(&pool.user("alice")), format!("{}?dryRun=All", pods_of(&pool.namespace)));
    let plain = with(unplaced("p"), "/spec/runtimeClassName", class);
    eventually("every replica has the lists", || (0..4).all(|_| !api.post(&pods, &reading("any")).succeeded()));
    eventually("both are added", || {
        let spec = api.post(&pods, &plain).ok()["spec"].take();
        spec["imagePullSecrets"] == pulls && spec["tolerations"].items().contains(&tolerations[0])
    });

    // A sender who writes the same cannot pass it off as the cluster's, by a record of their own or by spoiling it.
    let fields = json!({"f:spec": {"f:containers": {}}});
    let forged = json!({"manager": "kubectl", "operation": "Update", "apiVersion": "v1", "fieldsType": "FieldsV1", "fieldsV1": fields});
    let twice = json!([{"name": "dockercfg"}, {"name": "dockercfg"}]);
    for record in [Value::Null, json!([{}]), json!([forged]), json!([with(forged.clone(), "/apiVersion", "v2")])] {
        let pod = with(unplaced("p"), "/metadata/managedFields", record);
        for pulls in [&pulls, &twice] {
            api.post(&pods, &with(pod.clone(), "/spec/imagePullSecrets", pulls.clone())).fails("[allowed-secrets]");
        }
        api.post(&pods, &with(pod, "/spec/tolerations", tolerations.clone())).fails("[allowed-tolerations]");
    }
}

#[test]
fn a_pool_can_keep_users_from_each_others_unleased_pods() {
    let lab = Lab::shared();
    let site = Site::new(&lab);
    let pool = site.adopt(&lab, json!({}));
    let (alice, bob) = (Proxy::of(&pool.user("alice").in_group(DEVELOPERS)), Proxy::of(&pool.user("bob")));
    let controller = Proxy::of(&lab.user("system:serviceaccount:kube-system:replicaset-controller", &[]));
    let kubevirt = Proxy::of(&lab.user("system:serviceaccount:kubevirt:kubevirt-controller", &["system:masters"]));
    for (creator, name) in [(&bob, "bobs"), (&controller, "nobodys"), (&kubevirt, "launcher")] {
        creator.post(&site.pods, &unplaced(name)).ok();
    }
    site.await_open("bobs");
    let dry = |name: &str| site.pod_path(&format!("{name}?dryRun=All"));
    let new_image = json!({"spec": {"containers": [{"name": "app", "image": "localhost/mine"}]}});
    alice.delete(&dry("bobs")).ok();

    pool.edit(&json!({"privateWorkloads": true}));
    let not_yours = "was created by \"bob-";
    eventually("it is private", || alice.delete(&dry("bobs")).message().contains(not_yours));
    alice.patch(&dry("bobs"), &new_image).fails(not_yours);
    alice.delete(&format!("{}?fieldSelector=metadata.name%3Dbobs", site.pods)).fails(not_yours);
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "bobs"}});
    eventually("no replica lets her evict it", || {
        alice.post(&dry("bobs/eviction"), &eviction).message().contains(not_yours)
    });
    alice.get(&site.pod_path("bobs/proxy/")).fails(not_yours);
    alice.delete(&dry("launcher")).fails("is part of a VM");
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "bait", "uid": "1", "controller": true});
    controller
        .patch(&dry("bobs"), &json!({"metadata": {"ownerReferences": [owner]}}))
        .fails("only its creator may give");

    alice.delete(&dry("nobodys")).ok();
    bob.patch(&dry("bobs"), &new_image).ok();
    for allowed in [&bob, &Proxy::of(&pool.pool_admin()), &Proxy::of(&lab.eks_node_manager())] {
        allowed.delete(&dry("bobs")).ok();
    }
    pool.edit(&json!({"privateWorkloads": false}));
    eventually("it is shared again", || alice.delete(&dry("bobs")).succeeded());
}

#[test]
fn a_namespace_node_is_bounded_by_default_and_charged_what_its_label_states() {
    let lab = Lab::shared();
    let resources = json!({"requests": {"cpu": "200m", "memory": "128Mi"}});
    let labels = json!([
        {"name": "scratch", "resources": resources, "namespace": {}},
        {"name": "stored", "resources": resources, "namespace": {"maxStorage": "50Gi"}},
    ]);
    let pool = lab.pool(json!({"limits": {"requests.storage": "80Gi"}, "labels": labels}));
    let alice = pool.user("alice");
    let (api, namespace) = (Proxy::of(&alice), request_namespace(&alice, "scratch"));
    let post = |plural: &str, spec: Value| {
        api.post(
            &format!("/api/v1/namespaces/{namespace}/{plural}"),
            &json!({"metadata": {"generateName": "x-"}, "spec": spec}),
        )
    };
    let ports =
        |count| (1..=count).map(|port: u16| json!({"name": format!("p{port}"), "port": port})).collect::<Vec<_>>();
    let claim = |size: &str| json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}});
    post("persistentvolumeclaims", claim("100Ti")).fails("limited: requests.storage=1Ti");
    post("persistentvolumeclaims", claim("100Gi")).ok();
    post("services?dryRun=All", json!({"type": "NodePort", "ports": ports(33)}))
        .fails("limited: services.nodeports=32");
    let balancer = json!({"type": "LoadBalancer", "ports": ports(1)});
    let made: Vec<_> = (0..4).map(|_| post("services", balancer.clone()).ok()).collect();
    post("services", balancer).fails("limited: services.loadbalancers=4");
    let external = json!({"externalIPs": ["192.0.2.1"], "ports": ports(1)});
    post("services", external.clone()).fails("may not have externalIPs");
    let service = format!("/api/v1/namespaces/{namespace}/services/{}", made[0]["metadata"]["name"].text());
    api.patch(&service, &json!({"spec": external})).fails("may not have externalIPs");
    let pod = format!("{}/p", pods_of(&namespace));
    api.post(&pods_of(&namespace), &sleeper("p")).ok();
    eventually("the pod is placed", || api.get(&pod).body["spec"]["nodeName"].is_string());
    api.delete(&format!("{pod}?gracePeriodSeconds=9999")).fails("grace period is at most 60 seconds");

    alice.request("stored");
    alice.nodepool("request stored --no-queue").fails("requests.storage");
}

#[needs(kubernetes_1_34)]
#[test]
fn a_pods_own_limit_stays_within_its_namespace_nodes() {
    let lab = Lab::shared();
    let resources = json!({"requests": {"cpu": "200m", "memory": "128Mi"}});
    let pool = lab.pool(json!({"labels": [{"name": "scratch", "resources": resources, "namespace": {}}]}));
    let alice = pool.user("alice");
    let (api, namespace) = (Proxy::of(&alice), request_namespace(&alice, "scratch"));
    let limited = |cpu: &str| {
        with(
            unplaced("p"),
            "/spec/resources",
            json!({"requests": {"cpu": "100m", "memory": "64Mi"}, "limits": {"cpu": cpu}}),
        )
    };
    let pods = format!("{}?dryRun=All", pods_of(&namespace));
    api.post(&pods, &limited("100")).fails("100 is more than this node's label allows; ask for 200m or less");
    api.post(&pods, &limited("200m")).ok();
}
