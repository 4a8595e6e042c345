//! One pool over the namespaces that it selects, which a launcher with no other rights makes.

use nodepool::{
    api::{Pool, SELECTING},
    json::Json,
    keys,
    kinds::pod::is_gated,
};
use serde_json::{Value, json};

use super::{
    pods::with,
    proxy::Proxy,
    site::{Site, unplaced, workload},
};
use crate::harness::{Actor, Applied, Lab, TestPool, container, eventually, pod_label, unique, wait_for};

const TEAM: &str = "lab.test/team";
const NAMESPACES: &str = "/api/v1/namespaces";

/// Deletes the namespaces that it made when it is dropped.
pub struct Launcher {
    team: String,
    pub user: Actor,
    pub api: Proxy,
    admin: Actor,
    _rights: [Applied; 2],
}

impl Launcher {
    pub fn new(lab: &Lab) -> Self {
        let team = unique("launcher");
        let rules = json!([
            {"apiGroups": [""], "resources": ["namespaces", "serviceaccounts", "pods"], "verbs": ["*"]},
            {"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["*"]},
        ]);
        let binding =
            json!({"roleRef": {"kind": "ClusterRole", "name": team}, "subjects": [{"kind": "User", "name": team}]});
        let rights =
            [("ClusterRole", json!({"rules": rules})), ("ClusterRoleBinding", binding)].map(|(kind, fields)| {
                let object = with(with(fields, "/apiVersion", "rbac.authorization.k8s.io/v1"), "/kind", kind);
                lab.apply(&with(object, "/metadata/name", team.as_str()))
            });
        let user = lab.user(&team, &[]);
        let api = Proxy::of(&user);
        eventually("the launcher has its rights", || api.get(NAMESPACES).succeeded());
        Self { team, user, api, admin: lab.admin(), _rights: rights }
    }

    /// No neighbours: they act on the pool's own namespace alone.
    pub fn pool(&self, lab: &Lab, spec: Value) -> TestPool {
        lab.pool_beside(&[], with(spec, "/namespaceSelector/matchLabels", json!({TEAM: self.team})))
    }

    /// A new namespace with the team's label.
    pub fn manifest(&self) -> Value {
        json!({"metadata": {"name": unique("job"), "labels": {TEAM: self.team, "lab.test/made-by": self.team}}})
    }

    /// Makes a namespace and, as Zuul does, the account for its pods. Returns its name.
    pub fn make(&self) -> String {
        let name = self.api.post(NAMESPACES, &self.manifest()).ok()["metadata"]["name"].text().to_owned();
        self.api.post(&format!("{NAMESPACES}/{name}/serviceaccounts"), &json!({"metadata": {"name": "default"}}));
        name
    }

    pub fn submit(&self, namespace: &str, name: &str) -> Value {
        self.api.post(&format!("{NAMESPACES}/{namespace}/pods"), &unplaced(name)).ok()
    }

    pub fn pod(&self, namespace: &str, name: &str) -> Value {
        self.api.get(&format!("{NAMESPACES}/{namespace}/pods/{name}")).ok()
    }

    #[track_caller]
    pub fn await_open(&self, namespace: &str, name: &str) {
        eventually(&format!("the gate of {namespace}/{name} is open"), || !is_gated(&self.pod(namespace, name)));
    }

    #[track_caller]
    pub fn await_queued(&self, namespace: &str, name: &str) {
        eventually(&format!("{namespace}/{name} waits"), || {
            self.pod(namespace, name).annotation(keys::WAITING).is_some()
        });
    }

    /// Waits until nothing of nodepool's is left on a namespace or among its bindings.
    #[track_caller]
    pub fn await_put_back(&self, namespace: &str) {
        eventually(&format!("{namespace} is as it was"), || {
            let stored = self.api.get(&format!("{NAMESPACES}/{namespace}")).ok();
            assert_eq!(stored["status"]["phase"], "Active");
            let ours = |map: &str| {
                stored["metadata"][map].entries().any(|(key, _)| key.starts_with(keys::PREFIX) && key != keys::ADOPT)
            };
            !ours("labels") && !ours("annotations") && !self.bindings(namespace).contains("nodepool")
        });
    }

    fn bindings(&self, namespace: &str) -> String {
        self.admin.kubectl(format!("-n {namespace} get rolebindings -o name")).ok()
    }
}

impl Drop for Launcher {
    fn drop(&mut self) {
        self.admin
            .kubectl(format!("delete namespaces --wait=false --selector lab.test/made-by={}", self.team))
            .outcome();
    }
}

fn selecting(pool: &TestPool) -> String {
    Pool::read(&pool.object()).unwrap().condition(SELECTING).map(|it| it.message.clone()).unwrap_or_default()
}

#[test]
fn new_namespaces_are_governed_from_their_first_pod_and_put_back_when_they_leave() {
    let lab = Lab::shared();
    let launcher = Launcher::new(&lab);
    let spec = json!({"limits": {"nodes": 3}, "whenFull": "Queue", "sharing": "Fair", "labels": [pod_label("small")]});
    let pool = launcher.pool(&lab, with(spec, "/defaults/requests/cpu", "10m"));
    let jobs = [(); 5].map(|()| {
        let namespace = launcher.make();
        let first = launcher.submit(&namespace, "first");
        assert!(is_gated(&first) && container(&first, "app")["resources"]["requests"]["cpu"] == "10m", "{first}");
        namespace
    });
    eventually("three run and two wait", || {
        let status = &pool.object()["status"];
        status["nodes"] == 3 && status["queued"] == 2 && status["joinedNamespaces"] == 5
    });
    let (waiting, running): (Vec<_>, Vec<_>) = jobs.iter().partition(|job| is_gated(&launcher.pod(job, "first")));
    let here = running[0];
    launcher
        .api
        .post(&format!("{NAMESPACES}/{here}/pods"), &with(unplaced("p"), "/spec/hostPID", true))
        .fails("[host-namespaces]");
    assert_eq!(launcher.bindings(here), "rolebinding.rbac.authorization.k8s.io/nodepool-gates");
    pool.user("alice").kubectl(format!("-n {here} get pods")).fails("forbidden");

    // One loses the selected label, and one every label.
    launcher.user.kubectl(format!("label namespace {} {TEAM}-", waiting[0])).ok();
    let bare = with(
        with(launcher.manifest(), "/metadata/name", waiting[1].as_str()),
        "/metadata/labels/lab.test~1team",
        Value::Null,
    );
    launcher
        .user
        .kubectl("replace -f -")
        .stdin(with(with(bare, "/apiVersion", "v1"), "/kind", "Namespace").to_string())
        .ok();
    for job in &waiting {
        launcher.await_put_back(job);
        assert!(!is_gated(&launcher.pod(job, "first")) && !is_gated(&launcher.submit(job, "later")));
    }

    // A Job's pod is its author's, and gets the room of a namespace that is deleted, even if our binding was too.
    launcher.api.post(&format!("/apis/batch/v1/namespaces/{here}/jobs"), &workload("Job", "job", &unplaced("p"))).ok();
    let pod = wait_for("the Job's pod", || {
        launcher.api.get(&format!("{NAMESPACES}/{here}/pods?labelSelector=app")).ok()["items"].items().first().cloned()
    });
    assert_eq!(pod.annotation(keys::CREATOR), Some(launcher.user.name.as_str()));
    launcher.await_queued(here, pod["metadata"]["name"].text());
    lab.admin().kubectl(format!("-n {here} delete rolebinding nodepool-gates")).ok();
    launcher.api.delete(&format!("{NAMESPACES}/{}", running[1])).ok();
    launcher.await_open(here, pod["metadata"]["name"].text());

    launcher.submit(here, "last");
    launcher.await_queued(here, "last");
    lab.admin().kubectl(format!("delete pools.nodepool.dev {}", pool.name)).ok();
    launcher.await_put_back(here);
    assert!(!is_gated(&launcher.pod(here, "last")));
    assert!(!lab.admin().kubectl("get mutatingwebhookconfiguration nodepool -o json").ok().contains(&pool.name));
}

#[test]
fn an_older_namespace_is_audited_joins_with_its_pods_and_is_reported_if_two_pools_select_it() {
    let lab = Lab::shared();
    let launcher = Launcher::new(&lab);
    let site = Site::labelled(&lab, &json!({TEAM: launcher.team}), &[]);
    site.api.post(&site.pods, &with(unplaced("older"), "/spec/hostPID", true)).ok();
    let names = json!([site.name, "kube-system", "kube-public", "nodepool-system"]);
    let by_name =
        json!({"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "In", "values": names}]});
    let spec = json!({"namespaceSelector": by_name, "limits": {"nodes": 1}});
    let file =
        json!({"apiVersion": keys::API_VERSION, "kind": "Pool", "metadata": {"name": unique("planned")}, "spec": spec});
    let audit = lab.admin().nodepool("audit --pools - -o json").stdin(file.to_string()).items();
    let found: Vec<_> =
        audit.iter().map(|it| ["namespace", "workload", "verdict"].map(|field| it[field].text())).collect();
    assert_eq!(found, [[site.name.as_str(), "pod/older", "denied"]]);

    let first = lab.pool_beside(&[], spec);
    eventually("its older pod counts", || first.object()["status"]["nodes"] == 1);
    eventually("the pool is full", || site.dry_run(&unplaced("new")).message().contains("no room for 1 node"));
    assert_eq!(first.object()["status"]["joinedNamespaces"], 1);
    assert!(site.developer.nodepool(format!("audit -n {}", site.name)).ok().contains("[host-namespaces]"));

    let second = launcher.pool(&lab, json!({}));
    let told = format!("also selects the namespace {}, and {:?} governs it", site.name, first.name);
    eventually("both pools say so", || selecting(&first).contains(&told) && selecting(&second).contains(&told));
    let diagnosis = lab.admin().nodepool(format!("doctor --pool {}", second.name)).outcome().stdout;
    assert!(diagnosis.contains(&told), "{diagnosis}");

    first.edit(&json!({"namespaceSelector": null}));
    eventually("it moves with its pod", || {
        second.object()["status"]["nodes"] == 1 && first.object()["status"]["nodes"] == 0
    });
    assert_eq!((selecting(&first).as_str(), &first.object()["status"]["joinedNamespaces"]), ("", &Value::Null));
    second.edit(&json!({"namespaceSelector": {"matchLabels": {TEAM: "nobody"}}}));
    launcher.await_put_back(&site.name);
}
