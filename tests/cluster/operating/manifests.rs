use nodepool::json::Json;
use serde_json::{Value, json};

use super::{CHECKOUT, objects};
use crate::harness::{Call, Lab};

fn helm_template(arguments: &str) -> Call {
    Call::new(format!("helm template nodepool manifests --no-hooks {arguments}")).dir(CHECKOUT)
}

fn sorted(yaml: &str) -> Vec<Value> {
    let mut all = objects(yaml);
    all.sort_by_key(|object| (object["kind"].to_string(), object["metadata"]["name"].to_string()));
    all
}

#[test]
fn install_kustomize_and_helm_give_the_same_objects() {
    let lab = Lab::shared();
    let ours = sorted(&lab.admin().nodepool("install --dry-run --image nodepool-webhook").ok());
    let kustomize = lab.admin().kubectl("kustomize manifests/base").dir(CHECKOUT);
    for theirs in [kustomize, helm_template("--set image=nodepool-webhook")] {
        let theirs = sorted(&theirs.ok());
        assert_eq!(theirs.len(), ours.len());
        theirs.iter().zip(&ours).for_each(|(theirs, ours)| assert_eq!(theirs, ours));
    }
    assert!(ours.iter().any(|object| object["kind"] == "Deployment"));
    assert!(!json!(ours).to_string().contains("caBundle"), "Argo CD would fight the webhook over it");
}

#[test]
fn the_charts_values_reach_the_deployment() {
    let _lab = Lab::shared();
    let values = json!({
        "image": "example.com/webhook:1",
        "replicas": 3,
        "resources": {"limits": {"memory": "1Gi"}},
        "nodeSelector": {"role": "infra"},
        "tolerations": [{"operator": "Exists"}],
        "podLabels": {"team": "platform"},
        "env": [{"name": "NODEPOOL_LOG_FORMAT", "value": "json"}],
        "tls": {"secretName": "issued"},
        "monitoring": {"prometheus": true, "grafana": true},
    });
    let all = objects(&helm_template("-f -").stdin(values.to_string()).ok());
    let of_kind = |kind: &str| &all.iter().find(|object| object["kind"] == kind).unwrap()["spec"];
    let template = &of_kind("Deployment")["template"];
    let (pod, container) = (&template["spec"], &template["spec"]["containers"][0]);
    assert_eq!((&of_kind("Deployment")["replicas"], &container["image"]), (&values["replicas"], &values["image"]));
    assert_eq!(container["resources"]["limits"], values["resources"]["limits"]);
    assert!(container["resources"]["requests"]["cpu"].is_string());
    assert_eq!((&pod["nodeSelector"], &pod["tolerations"]), (&values["nodeSelector"], &values["tolerations"]));
    assert_eq!(
        template["metadata"]["labels"],
        json!({"app.kubernetes.io/name": "nodepool-webhook", "team": "platform"})
    );
    assert_eq!(pod["volumes"][0]["secret"]["secretName"], "issued");
    let names: Vec<_> = container["env"].items().iter().map(|it| it["name"].text()).collect();
    assert_eq!(names, ["NODEPOOL_NAMESPACE", "MIMALLOC_PURGE_DELAY", "NODEPOOL_LOG_FORMAT", "NODEPOOL_TLS_DIR"]);
    assert_eq!(of_kind("PrometheusRule")["groups"][0]["name"], "nodepool");

    helm_template("").fails("no image is published");
    helm_template("--set image=a,replicaCount=3").fails("replicaCount");
}

#[test]
fn on_the_hosts_network_the_chart_minds_ports_dns_the_rollout_and_pod_security() {
    let _lab = Lab::shared();
    let all = objects(&helm_template("--set image=a,hostNetwork=true,ports.https=10260").ok());
    let of_kind = |kind: &str| all.iter().find(|object| object["kind"] == kind).unwrap();
    let spec = &of_kind("Deployment")["spec"];
    let (pod, container) = (&spec["template"]["spec"], &spec["template"]["spec"]["containers"][0]);
    assert_eq!((&pod["hostNetwork"], pod["dnsPolicy"].text()), (&json!(true), "ClusterFirstWithHostNet"));
    assert_eq!(spec["strategy"]["rollingUpdate"], json!({"maxUnavailable": 1, "maxSurge": 0}));
    let ports = json!([{"name": "https", "containerPort": 10260}, {"name": "metrics", "containerPort": 8080}]);
    assert_eq!(container["ports"], ports);
    for (name, value) in [("NODEPOOL_LISTEN", "[::]:10260"), ("NODEPOOL_KEEPER_RANGES", "0.0.0.0/0")] {
        assert!(container["env"].items().contains(&json!({"name": name, "value": value})), "{container}");
    }
    assert_eq!(of_kind("Namespace").label("pod-security.kubernetes.io/enforce"), Some("privileged"));
}

#[test]
fn no_pod_of_ours_asks_for_a_user_id() {
    let _lab = Lab::shared();
    let all = objects(&Call::new("helm template nodepool manifests --set image=a").dir(CHECKOUT).ok());
    let pods: Vec<_> = all.iter().map(|it| &it["spec"]["template"]["spec"]).filter(|it| it.is_object()).collect();
    assert_eq!(pods.len(), 2, "the webhook and the uninstall hook");
    for pod in pods {
        assert_eq!(pod["securityContext"]["runAsNonRoot"], true);
        assert!(!pod.to_string().contains("runAsUser"), "OpenShift refuses {pod}");
    }
}

#[test]
fn the_workflows_pass_actionlint() {
    let _lab = Lab::shared();
    Call::new("actionlint .github/workflows/ci.yaml .github/workflows/release.yaml").dir(CHECKOUT).ok();
}
