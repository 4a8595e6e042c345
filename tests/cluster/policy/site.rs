//! A namespace that a team already works in, and the pool that adopts it.

use nodepool::{json::Json, keys, kinds::pod::is_gated};
use serde_json::{Value, json};

use super::{pods::with, proxy::Proxy};
use crate::harness::{Actor, Applied, IMAGE, Lab, Neighbour, TestPool, eventually, unique, wait_for};

/// The group that has `edit` in every site. It is in no pool.
pub const DEVELOPERS: &str = "policy-developers";

pub struct Site {
    pub name: String,
    /// A user with `edit`.
    pub developer: Actor,
    /// The developer's calls.
    pub api: Proxy,
    /// The path of the namespace's pods.
    pub pods: String,
    _namespace: Applied,
}

impl Site {
    pub fn new(lab: &Lab) -> Self {
        Self::labelled(lab, &json!({}), &[])
    }

    /// With more labels on the namespace, and more objects in it.
    pub fn labelled(lab: &Lab, labels: &Value, contents: &[Value]) -> Self {
        let name = unique("team");
        let labels = with(labels.clone(), "/nodepool.dev~1adopt", "true");
        let namespace =
            lab.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}));
        let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}});
        let binding = json!({
            "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "metadata": {"name": "developers"},
            "roleRef": {"kind": "ClusterRole", "name": "edit"}, "subjects": [{"kind": "Group", "name": DEVELOPERS}],
        });
        let items = [&[account, binding], contents].concat();
        let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
        // To validate a List, kubectl would first download the whole API's schema.
        lab.admin().in_namespace(&name).apply(&list).arg("--validate=false").ok();
        let developer = lab.user("eve", &[DEVELOPERS]).in_namespace(&name);
        let (api, pods) = (Proxy::of(&developer), format!("/api/v1/namespaces/{name}/pods"));
        eventually("the developer has `edit`", || api.get(&pods).succeeded());
        Self { name, developer, api, pods, _namespace: namespace }
    }

    /// A pool named like the namespace.
    pub fn adopt(&self, lab: &Lab, spec: Value) -> TestPool {
        self.adopt_beside(lab, Neighbour::USUAL, spec)
    }

    /// Like [`Site::adopt`], beside just these neighbours.
    pub fn adopt_beside(&self, lab: &Lab, neighbours: &[Neighbour], spec: Value) -> TestPool {
        let pool = lab.unready_pool_beside(neighbours, &self.name, spec);
        pool.await_ready();
        pool
    }

    pub fn path(&self, rest: &str) -> String {
        format!("/api/v1/namespaces/{}/{rest}", self.name)
    }

    pub fn pod_path(&self, rest: &str) -> String {
        format!("{}/{rest}", self.pods)
    }

    pub fn dry_run(&self, pod: &Value) -> super::proxy::Reply {
        self.api.post(&format!("{}?dryRun=All", self.pods), pod)
    }

    pub fn list(&self) -> Vec<Value> {
        self.api.get(&self.pods).ok()["items"].items().to_vec()
    }

    #[track_caller]
    pub fn await_pod(&self, name: &str, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        wait_for(&format!("pod {name} {what}"), || Some(self.api.get(&self.pod_path(name)).body).filter(&holds))
    }

    #[track_caller]
    pub fn await_open(&self, name: &str) -> Value {
        self.await_pod(name, "has an open gate", |pod| pod.label(keys::POOL).is_some() && !is_gated(pod))
    }
}

pub fn is_running(pod: &Value) -> bool {
    pod["status"]["phase"] == "Running"
}

/// A pod that runs until it is deleted.
pub fn sleeper(name: &str) -> Value {
    let container = json!({"name": "app", "image": IMAGE, "command": ["sleep", "3600"]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": {"containers": [container], "terminationGracePeriodSeconds": 1}})
}

/// A pod that no scheduler takes: it is charged, and costs the lab nothing.
pub fn unplaced(name: &str) -> Value {
    with(sleeper(name), "/spec/schedulerName", "nobody")
}

/// A Deployment, a Job or the like, of pods like `pod`.
pub fn workload(kind: &str, name: &str, pod: &Value) -> Value {
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": pod["spec"]});
    let job = json!({"template": with(template.clone(), "/spec/restartPolicy", "Never")});
    let (version, spec) = match kind {
        "Job" => ("batch/v1", job),
        "CronJob" => ("batch/v1", json!({"schedule": "@yearly", "jobTemplate": {"spec": job}})),
        _ => ("apps/v1", json!({"selector": {"matchLabels": {"app": name}}, "template": template})),
    };
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// Where such a workload is created.
pub fn collection(site: &Site, workload: &Value) -> String {
    format!(
        "/apis/{}/namespaces/{}/{}s",
        workload["apiVersion"].text(),
        site.name,
        workload["kind"].text().to_lowercase()
    )
}

/// Requests a namespace node, and returns the name of its namespace.
pub fn request_namespace(holder: &Actor, label: &str) -> String {
    let sandbox = holder.get(format!("nodesandbox {}", holder.request(label))).unwrap();
    sandbox["status"]["namespace"].text().to_owned()
}
