//! Every way round the policy or into another's node, tried by a developer with `edit`.

use nodepool::{json::Json, keys};
use serde_json::{Value, json};

use super::{
    pods::with,
    proxy::Proxy,
    site::{Site, collection, sleeper, unplaced, workload},
};
use crate::harness::{IMAGE, Lab, Neighbour, eventually, pod_label};

const NOT_YOURS: &str = "is held by";
const FORCED: &str = "may not be force-deleted";

fn debug_container(security: &Value) -> Value {
    json!({"spec": {"ephemeralContainers": [{"name": "debug", "image": IMAGE, "securityContext": security}]}})
}

fn main_container(fields: Value) -> Value {
    json!({"spec": {"containers": [with(fields, "/name", "app")]}})
}

fn eviction(name: &str, options: &Value) -> Value {
    json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}, "deleteOptions": options})
}

/// A site whose developer may also patch these, which `edit` does not include.
fn site_with(lab: &Lab, labels: &Value, resources: &[&str]) -> Site {
    let rules = json!([{"apiGroups": [""], "resources": resources, "verbs": ["patch"]}]);
    let rbac =
        |kind: &str| json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": {"name": "more"}});
    let binding = with(
        with(rbac("RoleBinding"), "/roleRef", json!({"kind": "Role", "name": "more"})),
        "/subjects",
        json!([{"kind": "User", "name": "eve"}]),
    );
    Site::labelled(lab, labels, &[with(rbac("Role"), "/rules", rules), binding])
}

#[needs(kubernetes_1_33)]
#[test]
fn a_developers_own_pod_may_shrink_but_not_grow() {
    let lab = Lab::shared();
    let site = site_with(&lab, &json!({}), &["pods/resize"]);
    // The denial gives the whole pod's charge.
    let _pool = site.adopt_beside(&lab, Neighbour::WITHOUT_INJECTORS, json!({}));
    site.api.post(&site.pods, &with(unplaced("open"), "/spec/containers/0/resources/requests/cpu", "100m")).ok();
    site.await_open("open");
    let cpu = |amount: &str| main_container(json!({"resources": {"requests": {"cpu": amount}}}));
    site.api.patch(&site.pod_path("open/resize"), &cpu("4")).fails("cpu cannot grow from 100m to 4");
    site.api.patch(&site.pod_path("open/resize"), &cpu("50m")).ok();
}

#[test]
fn a_developers_own_pod_finds_no_way_round_the_policy() {
    let lab = Lab::shared();
    let baseline = json!({"pod-security.kubernetes.io/enforce": "baseline"});
    let site = site_with(&lab, &baseline, &["pods/status", "pods/ephemeralcontainers"]);
    // The privileged label makes the keeper turn the built-in check off, so that only we stand in the way.
    let dind = with(pod_label("dind"), "/pod/privileged", true);
    let _pool = site.adopt(
        &lab,
        json!({"allowedImages": ["localhost"], "limits": {"nodes": 1}, "whenFull": "Queue", "labels": [dind]}),
    );
    let api = &site.api;

    let privileged = json!({"name": "more", "image": IMAGE, "securityContext": {"privileged": true}});
    // Two injectors put their containers before these.
    for (field, value, reason) in [
        ("/spec/containers/-", privileged.clone(), "spec.containers[3].securityContext.privileged"),
        ("/spec/initContainers", json!([privileged]), "spec.initContainers[2].securityContext.privileged"),
        ("/spec/initContainers", json!([with(privileged.clone(), "/restartPolicy", "Always")]), "[privileged]"),
        ("/spec/nodeName", json!("anywhere"), "[node-name]"),
        ("/metadata/labels/nodepool.dev~1label", json!("dind"), "may not use the privileged label"),
        ("/metadata/labels/nodepool.dev~1label", json!("dnid"), "did you mean \"dind\"?"),
    ] {
        eventually("the built-in check is off", || {
            !site.dry_run(&with(sleeper("p"), field, value.clone())).message().contains("PodSecurity")
        });
        api.post(&site.pods, &with(sleeper("p"), field, value)).fails(reason);
    }

    let forged = with(sleeper("p"), "/metadata/annotations/nodepool.dev~1started", "2030-01-01T00:00:00Z");
    assert_eq!(site.dry_run(&forged).ok().annotation(keys::STARTED), None);

    let stored = api.post(&site.pods, &with(unplaced("open"), "/metadata/labels/kubevirt.io", "virt-launcher")).ok();
    assert_eq!(stored.label(keys::POOL), Some(site.name.as_str()), "it may not pass for one of KubeVirt's");
    site.await_open("open");
    api.post(&site.pods, &unplaced("queued")).ok();
    let unlabelled = json!({"metadata": {"labels": {keys::POOL: null}}});
    for (part, patch, reason) in [
        ("open", main_container(json!({"image": "docker.io/library/debian"})), "[allowed-images]"),
        ("open/ephemeralcontainers", debug_container(&json!({"privileged": true})), "[privileged]"),
        ("open", unlabelled.clone(), "[reserved]"),
        ("open/status", unlabelled, "[reserved]"),
        ("open/status", json!({"metadata": {"annotations": {keys::CREATOR: "someone-else"}}}), "[reserved]"),
        ("queued", json!({"spec": {"schedulingGates": null}}), "only the keeper opens the gate"),
    ] {
        api.patch(&site.pod_path(part), &patch).fails(reason);
    }
    for (part, patch) in [
        ("open", main_container(json!({"image": "localhost/other"}))),
        ("open/ephemeralcontainers", debug_container(&json!({}))),
        ("queued", json!({"metadata": {"labels": {"app": "web"}}})),
    ] {
        api.patch(&site.pod_path(part), &patch).ok();
    }
}

#[test]
fn a_developer_cannot_enter_change_or_end_anothers_node() {
    let lab = Lab::shared();
    let site = Site::new(&lab);
    let pool = site.adopt(&lab, json!({"labels": [with(pod_label("small"), "/labels/app", "bait")]}));
    let (alice, api) = (pool.user("alice"), &site.api);
    let id = alice.request("small");
    let node = site.pod_path(&id);

    for command in [format!("exec {id} -- true"), format!("attach {id}"), format!("port-forward {id} :80")] {
        site.developer.kubectl(command).fails(NOT_YOURS);
    }
    api.get(&format!("{node}:80/proxy/")).fails(NOT_YOURS);
    api.patch(&node, &json!({"spec": {"containers": [{"name": "small", "image": "localhost/mine"}]}})).fails(NOT_YOURS);
    api.patch(&node, &json!({"metadata": {"annotations": {keys::HOLDER: "eve"}}})).fails(NOT_YOURS);
    api.patch(&node, &json!({"spec": {"activeDeadlineSeconds": 1}})).fails(NOT_YOURS);
    api.post(&format!("{node}/eviction"), &eviction(&id, &json!({}))).fails(NOT_YOURS);
    api.delete(&node).fails(NOT_YOURS);
    api.delete(&site.pods).fails(NOT_YOURS);

    // With no replicas, a ReplicaSet would delete whatever it adopted.
    let set = with(workload("ReplicaSet", "bait", &unplaced("p")), "/spec/replicas", 0);
    api.post(&site.pods, &with(unplaced("stray"), "/metadata/labels/app", "bait")).ok();
    api.post(&collection(&site, &set), &set).ok();
    site.await_pod("stray", "is adopted, as the node would have been", |pod| {
        pod["code"] == 404 || !pod["metadata"]["ownerReferences"].is_null()
    });
    let controller = Proxy::of(&lab.user("system:serviceaccount:kube-system:replicaset-controller", &[]));
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "bait", "uid": "1", "controller": true});
    controller
        .patch(&node, &json!({"metadata": {"ownerReferences": [owner]}}))
        .fails("a leased node cannot be adopted");
    let stored = api.get(&node).ok();
    assert!(
        stored["metadata"]["ownerReferences"].is_null() && stored["metadata"]["deletionTimestamp"].is_null(),
        "{stored}"
    );

    // Not even the holder may leave the node's belongings behind, or its containers uncounted.
    let holder = Proxy::of(&alice);
    holder.delete(&format!("{node}?gracePeriodSeconds=0")).fails(FORCED);
    holder.delete(&format!("{node}?propagationPolicy=Orphan")).fails(FORCED);
    holder.patch(&node, &json!({"metadata": {"finalizers": ["orphan"]}})).fails("are reserved on a node");
    holder
        .patch(&format!("{node}/ephemeralcontainers"), &debug_container(&json!({"privileged": true})))
        .fails("[privileged]");
    let editing_holder = Proxy::of(&alice.clone().in_group(super::site::DEVELOPERS));
    editing_holder.post(&format!("{node}/eviction"), &eviction(&id, &json!({"gracePeriodSeconds": 0}))).fails(FORCED);

    Proxy::of(&pool.pool_admin()).delete(&format!("{node}?dryRun=All")).ok();
    Proxy::of(&lab.admin()).post(&format!("{node}/eviction"), &eviction(&id, &json!({}))).ok();
    site.await_pod(&id, "is drained away", |pod| pod["code"] == 404);
}

#[test]
fn a_developer_cannot_use_or_replace_what_belongs_to_a_node() {
    let lab = Lab::shared();
    let site = Site::new(&lab);
    let pool = site.adopt(&lab, json!({"labels": [pod_label("small")]}));
    let (holder, api) = (Proxy::of(&pool.user("alice")), &site.api);
    let metadata = json!({"name": "n", "labels": {keys::LABEL: "small"}, "annotations": {keys::CREDENTIALS: "true"}});
    holder.post(&site.pods, &json!({"metadata": metadata, "spec": {"containers": [{"name": "main"}]}})).ok();
    site.await_pod("n", "is furnished", |pod| pod.annotation(keys::ACCESS).is_some());

    let (name, reserved) = ("nodepool-pod-n", "are reserved for what belongs to a node");
    let (account, token) = (site.path(&format!("serviceaccounts/{name}")), json!({"spec": {"expirationSeconds": 600}}));
    eventually("the holder gets a token", || holder.post(&format!("{account}/token"), &token).succeeded());
    api.post(&format!("{account}/token"), &token).fails("only the holder of a node");
    api.delete(&account).fails(reserved);
    api.patch(&account, &json!({"secrets": [{"name": "mine"}]})).fails(reserved);
    let old_style = json!({"type": "kubernetes.io/service-account-token", "metadata": {"name": "mine", "annotations": {"kubernetes.io/service-account.name": name}}});
    api.post(&site.path("secrets"), &old_style).fails(reserved);
    api.post(&site.path("secrets"), &json!({"metadata": {"name": "nodepool-vm-next"}})).fails(reserved);
    let source = json!({"kind": "PersistentVolumeClaim", "name": "nodepool-vm-next.root"});
    let spec =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, "dataSource": source});
    let clone = json!({"metadata": {"name": "copy"}, "spec": spec});
    api.post(&site.path("persistentvolumeclaims"), &clone).fails(reserved);
    let controller = Proxy::of(&lab.user("system:serviceaccount:kube-system:statefulset-controller", &[]));
    controller.post(&site.path("persistentvolumeclaims"), &clone).fails(reserved);
    eventually("admission knows the account", || {
        site.dry_run(&with(sleeper("p"), "/spec/serviceAccountName", name)).message().contains("[foreign-furniture]")
    });

    api.post(&site.path("secrets"), &json!({"metadata": {"generateName": "mine-"}})).ok();
    api.post(&site.path("serviceaccounts/default/token"), &token).ok();
    api.post(&site.path("services"), &json!({"metadata": {"name": "web"}, "spec": {"ports": [{"port": 80}]}})).ok();
    holder.delete(&site.pod_path("n")).ok();
    eventually("the account goes with its node", || api.get(&account).code == 404);
}

#[test]
fn a_holder_may_release_a_node_that_the_api_server_gives_no_grace_period() {
    let lab = Lab::shared();
    let site = Site::new(&lab);
    let pool = site.adopt(&lab, json!({"limits": {"nodes": 1}, "whenFull": "Queue", "labels": [pod_label("small")]}));
    let holder = Proxy::of(&pool.user("alice"));
    let node = |name| with(sleeper(name), "/metadata/labels/nodepool.dev~1label", "small");
    holder.post(&site.pods, &with(node("hasty"), "/spec/terminationGracePeriodSeconds", 0)).ok();
    site.await_pod("hasty", "is placed", |pod| pod["spec"]["nodeName"].is_string());
    holder.post(&site.pods, &node("queued")).ok();
    for name in ["queued", "hasty"] {
        site.api.delete(&site.pod_path(name)).fails(NOT_YOURS);
        holder.delete(&site.pod_path(name)).ok();
    }
}
