use nodepool::{json::Json, keys};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{Actor, Applied, Call, IMAGE, Lab, TestPool, eventually, pod_label, unique};
use crate::operating::{
    CHECKOUT, REFUSED, await_replicas,
    certificates::make_pair,
    doctor::{assert_found, findings_of},
    install, plain_pod, refuse,
    viewers::may_view,
};
use crate::policy::selectors::Launcher;

const LEVEL: &str = "pod-security.kubernetes.io/enforce";

/// Puts the lab's install and its standing pools back, however the test ends.
struct Restore {
    admin: Actor,
    pools: Vec<Value>,
}

impl Restore {
    fn note(admin: &Actor) -> Self {
        let mut pools = admin.kubectl("get pools.nodepool.dev,poolquotas.nodepool.dev -o json").items();
        pools.retain(|pool| pool["metadata"]["deletionTimestamp"].is_null());
        for pool in &mut pools {
            pool["metadata"] = json!({"name": pool["metadata"]["name"]});
            pool.as_object_mut().unwrap().remove("status");
        }
        Self { admin: admin.clone(), pools }
    }
}

impl Drop for Restore {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.admin.nodepool("uninstall --yes").outcome();
        }
        let mut outcomes = vec![self.admin.nodepool(install()).outcome()];
        outcomes.extend(self.pools.iter().map(|pool| self.admin.apply(pool).outcome()));
        if !self.pools.is_empty() {
            outcomes
                .push(self.admin.kubectl("wait pools.nodepool.dev --all --for=condition=Ready --timeout=2m").outcome());
        }
        assert!(std::thread::panicking() || outcomes.iter().all(crate::harness::Outcome::succeeded), "{outcomes:?}");
    }
}

/// A pool in an adopted namespace that it relaxed, with a leased pod, a sandbox and a user's own pod at its gate; and
/// a pool in a namespace of its own, which another has joined with a pod at its gate.
struct Scene {
    adopted: TestPool,
    own: TestPool,
    sandbox_namespace: String,
    launcher: Launcher,
    joined: String,
    _namespace: Applied,
}

impl Scene {
    fn set(lab: &Lab) -> Self {
        let name = unique("adopted");
        let metadata = json!({"name": name, "labels": {keys::ADOPT: "true", LEVEL: "baseline"}});
        let namespace = lab.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
        let labels = json!([
            pod_label("small"),
            {"name": "root", "pod": {"image": IMAGE, "privileged": true}},
            {"name": "scratch", "resources": {"requests": {"cpu": "100m", "memory": "64Mi"}}, "namespace": {}},
        ]);
        // No neighbours, which label it: the namespace must come back with exactly its own labels.
        let adopted =
            lab.unready_pool_beside(&[], &name, json!({"limits": {"nodes": 2}, "whenFull": "Queue", "labels": labels}));
        let launcher = Launcher::new(lab);
        let spec = json!({"limits": {"nodes": 1}, "whenFull": "Queue", "sharing": "Fair", "privateWorkloads": true});
        let (own, joined) = (launcher.pool(lab, spec), launcher.make());
        launcher.submit(&joined, "running");
        launcher.await_open(&joined, "running");
        launcher.submit(&joined, "waiting");
        adopted.await_ready();
        let alice = adopted.user("alice");
        let nodes = alice.nodepool("request scratch small -o json").items();
        assert!(alice.create(&plain_pod("waiting")).json()["spec"]["schedulingGates"].is_array());
        assert_eq!(lab.admin().get(format!("namespace {name}")).unwrap().label(LEVEL), Some("privileged"));
        let sandbox_namespace = nodes[0]["namespace"].text().to_owned();
        Self { adopted, own, sandbox_namespace, launcher, joined, _namespace: namespace }
    }

    fn assert_cleared(&self, admin: &Actor) {
        let kinds = "crds,clusterroles,clusterrolebindings,mutatingwebhookconfigurations,validatingwebhookconfigurations,\
                     validatingadmissionpolicies,validatingadmissionpolicybindings,priorityclasses,flowschemas";
        eventually("no object of nodepool's is left", || {
            // The stand-in for OpenShift's SCC is named after the namespace that it guards.
            let names = admin.kubectl(format!("get {kinds} -o name")).ok();
            !names.lines().any(|name| name.contains("nodepool") && !name.contains("/0-scc-"))
        });
        assert_eq!(admin.get(format!("namespace {} {}", self.own.namespace, self.sandbox_namespace)), None);
        self.launcher.await_put_back(&self.joined);
        assert_eq!(self.launcher.pod(&self.joined, "waiting")["spec"]["schedulingGates"], Value::Null);

        let name = &self.adopted.namespace;
        let metadata = &admin.get(format!("namespace {name}")).unwrap()["metadata"];
        assert_eq!(
            metadata["labels"],
            json!({keys::ADOPT: "true", LEVEL: "baseline", "kubernetes.io/metadata.name": name})
        );
        assert_eq!(metadata["annotations"], Value::Null);
        let here = self.adopted.cluster_admin();
        eventually("only the user's own pod is left", || {
            here.kubectl("get pods,roles,rolebindings -o name").ok() == "pod/waiting"
        });
        assert_eq!(here.get("pod waiting").unwrap()["spec"]["schedulingGates"], Value::Null);
        here.create(&plain_pod("afterwards")).ok();
    }
}

fn with_the_keeper_down(lab: &Lab) {
    let (admin, scene) = (lab.admin(), Scene::set(lab));
    let plan = admin.nodepool("uninstall --dry-run").ok();
    let name = &scene.adopted.name;
    for step in [
        format!("delete Pool {name}"),
        format!("open the gate of Pod {name}/waiting"),
        format!("keep and give back Namespace {name}"),
    ] {
        assert!(plan.lines().any(|line| line == step), "no {step:?} in {plan}");
    }
    admin.nodepool("uninstall").fails("add --yes");
    scene.adopted.user("alice").nodepool("uninstall --yes").fails("forbidden");
    let asked = Call::new("script -qec 'kubectl-nodepool uninstall' /dev/null").stdin("n\n").outcome();
    assert!(asked.stdout.contains("[y/N]") && asked.stdout.contains("nothing was changed"), "{asked:?}");
    assert!(scene.adopted.object()["metadata"]["deletionTimestamp"].is_null());

    admin.kubectl("-n nodepool-system scale deployment nodepool-webhook --replicas=0").ok();
    await_replicas(&admin, 0);
    let diagnosis = admin.nodepool("doctor").outcome();
    assert_eq!(diagnosis.code, Some(1));
    for words in ["FAIL  replicas", "--replicas=2", "FAIL  keeper", "FAIL  admission"] {
        assert!(diagnosis.stdout.contains(words), "no {words:?} in {}", diagnosis.stdout);
    }

    admin.nodepool("uninstall --yes").ok();
    scene.assert_cleared(&admin);
    assert_eq!(admin.get("namespace nodepool-system"), None);
    assert!(admin.nodepool("uninstall").ok().contains("not installed"));
    assert!(lab.user("nobody", &[]).nodepool("version").outcome().stderr.contains("not installed"));
}

/// A new install on a cluster that, like GKE, allows no binding to everyone, and that refuses the webhook's pods.
fn where_the_cluster_refuses(lab: &Lab) {
    let admin = lab.admin();
    let everyone = "object.?subjects.orValue([]).exists(it, it.name == 'system:authenticated')";
    // Rules come into force in the order in which they were made, so the trial of the second is one of both.
    let pods = refuse(lab, "", &["pods"], "request.namespace == 'nodepool-system'");
    let bindings = refuse(lab, "rbac.authorization.k8s.io", &["clusterrolebindings", "rolebindings"], everyone);
    let trial = "create clusterrolebinding trial --clusterrole=view --group=system:authenticated --dry-run=server";
    eventually("the rule is in force", || !admin.kubectl(trial).outcome().succeeded());
    admin.nodepool(install()).fails("name the pools' users with --viewers");

    let mut waiting = admin.nodepool(format!("{} --viewers staff", install())).start();
    waiting.await_output("ReplicaFailure");
    assert!(waiting.stderr().contains(REFUSED), "{}", waiting.stderr());
    let diagnosis = admin.nodepool("doctor").outcome().stdout;
    assert!(diagnosis.contains("FAIL  replicas      the webhook's pods cannot be created"), "{diagnosis}");
    drop(pods);
    waiting.finish().ok();

    // An upgrade that widened the viewers would be refused here.
    admin.nodepool(install()).ok();
    let (ann, stranger) = (lab.user("ann", &["staff"]), lab.user("stranger", &[]));
    assert!(may_view(&ann) && !may_view(&stranger));
    assert!(ann.nodepool("version").ok().contains("Server:"));
    let pool = lab.pool(json!({"labels": [pod_label("small")]}));
    assert_found(&findings_of(&admin, ""), "rbac", "warning", &[&pool.name, "is no viewer", "--viewers"]);
    drop(bindings);
    admin.kubectl("delete clusterrolebinding nodepool-viewer").ok();
    let upgrade = admin.nodepool(install()).outcome();
    assert!(upgrade.succeeded() && upgrade.stderr.contains("--viewers") && !may_view(&stranger), "{upgrade:?}");
    admin.nodepool("uninstall --yes").ok();
}

/// Loads the image that `make dist` would make, since the lab's has no plugin for the chart's hook to run.
fn load_full_image() -> String {
    let (folder, image) = (TempDir::new().unwrap(), format!("localhost/{}:test", unique("nodepool")));
    let pack = r#"ln -s "$NODEPOOL_LAB_DIR"/{nodepool-webhook,bin/kubectl-nodepool} . && "$0"/packaging/image . "$1" | ctr images import -"#;
    Call::new("bash -o pipefail -c").arg(pack).arg(CHECKOUT).arg(&image).dir(&folder).ok();
    image
}

/// On the host's network, with a mounted certificate, and the release in nodepool's own namespace, which Helm does not delete.
fn with_helm(lab: &Lab, image: &str) {
    let (admin, folder) = (lab.admin().in_namespace("nodepool-system"), TempDir::new().unwrap());
    make_pair(folder.path(), "tls");
    admin.kubectl("create namespace nodepool-system").ok();
    admin
        .kubectl("create secret generic issued --from-file=tls.crt --from-file=tls.key --from-file=ca.crt=tls.crt")
        .dir(&folder)
        .ok();
    let helm = |line: &str| Call::new(format!("helm -n nodepool-system {line}")).dir(CHECKOUT);
    // The lab has one machine, so a rollout that needed a spare one would never end.
    let release = format!(
        "upgrade --install nodepool manifests --wait --set image={image},tls.secretName=issued \
         --set hostNetwork=true,replicas=1,ports.https=10260,ports.metrics=10261"
    );
    let level = |level| admin.kubectl(format!("label namespace nodepool-system --overwrite {LEVEL}={level}")).ok();
    level("baseline");
    helm(&release).fails("Pod Security baseline forbids hostNetwork");
    level("privileged");
    // The stand-in for OpenShift's SCC guards this namespace, and by default allows no host network.
    let account = "--serviceaccount=nodepool-system:nodepool-webhook";
    admin.kubectl(format!("create rolebinding scc --clusterrole=system:openshift:scc:privileged {account}")).ok();
    helm(&format!("{release} --set viewers[0].kind=Group,viewers[0].name=staff")).ok();
    helm(&format!("{release} --set podLabels.upgraded=yes")).ok();
    assert!(may_view(&lab.user("ann", &["staff"])) && !may_view(&lab.user("stranger", &[])));
    helm(&format!("{release} --set podLabels.upgraded=yes,viewers[0].kind=Group,viewers[0].name=system:authenticated"))
        .ok();
    eventually("doctor finds nothing wrong", || admin.nodepool("doctor").outcome().succeeded());
    assert!(admin.nodepool("doctor").ok().contains("the certificate lasts until"), "it is asked on its own port");
    admin.nodepool(install()).fails("helm upgrade");

    let scene = Scene::set(lab);
    helm("uninstall nodepool").ok();
    admin.kubectl("delete rolebinding scc").ok();
    scene.assert_cleared(&lab.admin());
    let left = admin.kubectl("get secrets,leases,deployments,services,jobs,roles,rolebindings -o name").ok();
    assert_eq!(left, "secret/issued");
}

/// One test, since each way needs the other's end to start from, and the lab is then restored only once.
#[needs(containers)]
#[test]
fn uninstall_and_helms_leave_no_gate_finalizer_webhook_or_relaxed_namespace() {
    // Before the lock, so that no other test waits for it.
    let image = load_full_image();
    let lab = Lab::exclusive();
    let _restore = Restore::note(&lab.admin());
    with_the_keeper_down(&lab);
    where_the_cluster_refuses(&lab);
    with_helm(&lab, &image);
}
