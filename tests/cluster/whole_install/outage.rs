//! What holds with every webhook pod gone.

use nodepool::json::Json;
use serde_json::json;

use crate::harness::{Actor, Lab, eventually, pod_label};
use crate::policy::{
    pods::with,
    selectors::Launcher,
    site::{Site, collection, sleeper, unplaced, workload},
};

const REPLICAS: &str = "--namespace=nodepool-system --selector=app.kubernetes.io/name=nodepool-webhook";
const DOWN: &str = "failed calling webhook";

/// Keeps new pods off every node until it is dropped, so that the outage lasts as long as the test needs.
struct Cordon(Actor);

impl Cordon {
    fn new(admin: Actor) -> Self {
        admin.kubectl("cordon --selector=kubernetes.io/hostname").ok();
        Self(admin)
    }
}

impl Drop for Cordon {
    fn drop(&mut self) {
        self.0.kubectl("uncordon --selector=kubernetes.io/hostname").outcome();
    }
}

#[needs(containers)]
#[test]
fn with_the_webhook_down_holders_carry_on_and_it_comes_back_by_itself() {
    let lab = Lab::exclusive();
    let (site, other) = (Site::new(&lab), Site::new(&lab));
    let pool = site.adopt(&lab, json!({"labels": [pod_label("small")]}));
    let alice = pool.user("alice");
    let id = alice.request("small");
    site.api.post(&site.pods, &with(unplaced("job"), "/metadata/finalizers", json!(["example.com/keep"]))).ok();

    let launcher = Launcher::new(&lab);
    let _fair = launcher.pool(&lab, json!({"sharing": "Fair"}));
    let jobs = format!("/apis/batch/v1/namespaces/{}/jobs", launcher.make());
    launcher.api.post(&jobs, &workload("Job", "job", &unplaced("p"))).ok();

    let cordon = Cordon::new(lab.admin());
    lab.admin().kubectl(format!("delete pods {REPLICAS}")).ok();
    site.dry_run(&unplaced("new")).fails(DOWN);
    other.api.post(&other.pods, &unplaced("new")).ok();

    let (selected, trial) = (launcher.manifest(), "/api/v1/namespaces?dryRun=All");
    launcher.api.post(trial, &selected).fails(DOWN);
    launcher.api.post(trial, &with(selected.clone(), "/metadata/labels", json!({}))).ok();
    launcher.api.post(trial, &with(selected, "/metadata/name", "kube-addon")).ok();
    launcher.api.post(&jobs, &workload("Job", "new", &unplaced("p"))).fails(DOWN);
    launcher.api.patch(&format!("{jobs}/job"), &json!({"spec": {"suspend": true}})).ok();

    site.developer.kubectl(format!("exec {id} -- true")).fails(DOWN);
    site.api.delete(&site.pod_path(&id)).fails("is held by");
    site.api.patch(&site.pod_path("job"), &json!({"metadata": {"finalizers": null}})).ok();
    site.api.delete(&site.pod_path("job")).ok();
    let deployment = workload("Deployment", "web", &sleeper("p"));
    site.api.post(&format!("{}?dryRun=All", collection(&site, &deployment)), &deployment).ok();
    assert_eq!(alice.nodepool(format!("exec {id} -- echo here")).ok(), "here");
    alice.nodepool(format!("release {id}")).ok();
    site.await_pod(&id, "is gone", |pod| pod["code"] == 404);
    site.dry_run(&unplaced("new")).fails(DOWN);

    drop(cordon);
    eventually("both replicas are back", || {
        let replicas = lab.admin().kubectl(format!("get pods {REPLICAS} -o json")).items();
        replicas
            .iter()
            .filter(|pod| pod["status"]["containerStatuses"].items().iter().any(|it| it["ready"] == true))
            .count()
            == 2
    });
    eventually("pods are admitted again", || site.api.post(&site.pods, &unplaced("after")).succeeded());
    site.await_open("after");
}
