//! Whose the pods of Kubernetes' own controllers are, in a pool that shares fairly.

use std::collections::BTreeSet;

use nodepool::{json::Json, keys};
use serde_json::{Value, json};

use crate::harness::{Lab, eventually, unique, wait_for};
use crate::policy::{
    pods::with,
    site::{DEVELOPERS, Site, collection, unplaced, workload},
};

/// Who the live pods of an app count for.
fn creators(site: &Site, app: &str) -> Vec<String> {
    let live = |pod: &&Value| pod.label("app") == Some(app) && pod["metadata"]["deletionTimestamp"].is_null();
    site.list().iter().filter(live).map(|pod| pod.annotation(keys::CREATOR).unwrap_or("nobody").to_owned()).collect()
}

#[test]
fn a_controllers_pods_count_for_whoever_last_changed_the_template() {
    let lab = Lab::shared();
    let site = Site::new(&lab);
    let (eve, fay) = (&site.developer, lab.user("fay", &[DEVELOPERS]).in_namespace(&site.name));
    let seal = || lab.admin().get(format!("namespace {}", site.name)).unwrap().label(keys::SEAL).map(str::to_owned);
    let forged = |object: Value, seal: &str| {
        with(object, "/spec/template/metadata/annotations", json!({keys::CREATOR: "victim", keys::SEALED: seal}))
    };
    let older = with(forged(workload("Deployment", "older", &unplaced("p")), "a-guess"), "/spec/replicas", 0);
    eve.create(&older).ok();
    let pool = site.adopt(&lab, json!({"sharing": "Fair", "privateWorkloads": true}));
    let name = unique("each");
    let spec = json!({"pools": [pool.name], "users": [{"kind": "User", "name": "eve"}], "limits": {"nodes": 20}});
    let _quota = lab.apply(
        &json!({"apiVersion": keys::API_VERSION, "kind": "PoolQuota", "metadata": {"name": name}, "spec": spec}),
    );

    let web = with(workload("Deployment", "web", &unplaced("p")), "/spec/strategy/type", "Recreate");
    let job = workload("Job", "job", &unplaced("p"));
    let set = workload("StatefulSet", "set", &unplaced("p"));
    for object in [&web, &job, &set] {
        site.api.post(&collection(&site, object), &forged(object.clone(), &seal().unwrap())).ok();
    }
    eve.kubectl("scale deployment older --replicas=1").ok();
    for (app, who) in [("web", "eve"), ("job", "eve"), ("set", "eve"), ("older", "nobody")] {
        assert_eq!(wait_for(app, || creators(&site, app).pop()), who, "{app}");
    }
    eventually("her quota counts them", || {
        lab.admin().get(format!("poolquota {name}")).unwrap()["status"]["nodes"] == 3
    });

    // Neither a rollout, nor a change to a Job's template, which is immutable.
    fay.kubectl("replace -f -").stdin(web.to_string()).ok();
    fay.apply(&job).ok();
    fay.kubectl("annotate job job seen=yes").ok();
    fay.kubectl("scale deployment web --replicas=2").ok();
    eventually("both pods are eve's", || creators(&site, "web") == ["eve", "eve"]);
    let stored = fay.get("job job").unwrap();
    let bare = with(stored.clone(), "/spec/template/metadata/annotations", Value::Null);
    assert_eq!(fay.kubectl("replace -o json -f -").stdin(bare.to_string()).json()["spec"], stored["spec"]);

    fay.kubectl("rollout restart deployment web").ok();
    eventually("both pods are fay's", || creators(&site, "web") == ["fay", "fay"]);
    let sets = fay.kubectl("get replicasets --selector app=web -o json").items();
    let authors: BTreeSet<_> = sets.iter().map(|set| set["spec"]["template"].annotation(keys::CREATOR)).collect();
    assert_eq!((sets.len(), authors), (2, [Some("eve"), Some("fay")].into()));

    // The pod is private to its author, and a StatefulSet that is made again still adopts it.
    fay.kubectl("delete pod set-0").fails(r#"was created by "eve""#);
    eve.kubectl("delete statefulset set --cascade=orphan").ok();
    let uid = eve.create(&set).json()["metadata"]["uid"].clone();
    site.await_pod("set-0", "is adopted", |pod| pod["metadata"]["ownerReferences"][0]["uid"] == uid);

    pool.edit(&json!({"sharing": "Priority"}));
    assert_eq!(seal(), None);
    eve.kubectl("scale deployment web --replicas=3").ok();
    eventually("a new pod is nobody's", || creators(&site, "web").contains(&"nobody".to_owned()));
}

#[test]
#[ignore = "waits up to a minute for the schedule; run by `make test-guests`"]
fn a_cronjobs_pods_count_for_its_author() {
    let lab = Lab::shared();
    let site = Site::new(&lab);
    let _pool = site.adopt(&lab, json!({"sharing": "Fair"}));
    site.developer.create(&with(workload("CronJob", "cron", &unplaced("p")), "/spec/schedule", "* * * * *")).ok();
    assert_eq!(wait_for("its pod", || creators(&site, "cron").pop()), "eve");
}
