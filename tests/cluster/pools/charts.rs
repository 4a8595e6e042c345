//! What a chart may make in a namespace node. `make test-clients` installs whole ones.

use nodepool::json::Json;
use serde_json::{Value, json};

use super::sandboxes::{enter, scratch_pool};
use crate::harness::{Lab, unique};
use crate::operating::doctor::{assert_found, findings_of};

const RBAC: &str = "rbac.authorization.k8s.io";

fn object(version: &str, kind: &str, spec: &Value) -> Value {
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": "shop"}, "spec": spec})
}

#[test]
fn a_holder_makes_what_a_chart_has_and_gains_nothing_by_it() {
    let lab = Lab::shared();
    let pool = scratch_pool(&lab, &json!({"ingressHosts": ["*.{namespace}.ci.test"]}));
    let (sandbox, alice) = enter(&pool, "scratch");
    let namespace = sandbox.work_namespace();
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "shop"});
    let items = [
        object("policy/v1", "PodDisruptionBudget", &json!({"maxUnavailable": 1})),
        object("autoscaling/v2", "HorizontalPodAutoscaler", &json!({"maxReplicas": 2, "scaleTargetRef": target})),
        object(
            "networking.k8s.io/v1",
            "NetworkPolicy",
            &json!({"podSelector": {}, "ingress": [{"from": [{"podSelector": {}}]}]}),
        ),
    ];
    alice.create(&json!({"apiVersion": "v1", "kind": "List", "items": items})).ok();
    assert!(alice.kubectl("get all").ok().contains("horizontalpodautoscaler.autoscaling/shop"));
    alice.kubectl("delete networkpolicy shop").ok();
    alice.kubectl(format!("create ingress own --class=shared --rule=shop.{namespace}.ci.test/*=shop:80")).ok();
    alice.kubectl("create ingress theirs --class=shared --rule=bank.ci.test/*=shop:80").fails("may be another's");
    alice.kubectl("create service externalname db --external-name=db.other.svc").fails("through an ExternalName");

    alice.kubectl("create role shop --verb=get,update --resource=leases,configmaps").ok();
    alice.kubectl(format!("create rolebinding shop --role=shop --serviceaccount={namespace}:shop")).ok();
    alice.kubectl("create role more --verb=delete --resource=resourcequotas").fails("not currently held");
    let keeper = format!("create rolebinding more --clusterrole=nodepool-keeper --serviceaccount={namespace}:shop");
    alice.kubectl(keeper).fails("not currently held");
    alice.kubectl("create rolebinding open --role=shop --group=system:authenticated").fails("only the ServiceAccounts");
    alice
        .kubectl("patch rolebinding shop -p")
        .arg(r#"{"metadata": {"finalizers": ["ci.test/x"]}}"#)
        .fails("no finalizer");
    for binding in ["nodepool-keeper", "nodepool-admins"] {
        alice.kubectl(format!("delete rolebinding {binding}")).fails("are the keeper's");
    }
    alice.kubectl(format!("delete role nodepool-sandbox-{}", sandbox.id)).fails("are reserved");

    pool.user("alice").kubectl(format!("delete nodesandbox {}", sandbox.id)).ok();
    assert!(lab.admin().get(format!("namespace {namespace}")).is_none());
}

#[test]
fn a_label_adds_rules_once_the_keeper_has_them() {
    let lab = Lab::shared();
    let group = format!("{}.test", unique("widgets"));
    let rules = json!([{"apiGroups": [group], "resources": ["widgets"], "verbs": ["create"]}]);
    let pool = scratch_pool(&lab, &json!({"rules": rules}));
    pool.edit(&json!({"launchRetries": 1}));
    pool.user("alice").nodepool("request scratch").fails("the keeper may not grant its label's rules");
    let findings = findings_of(&lab.admin(), &format!("--pool {}", pool.name));
    assert_found(&findings, "labels", "failed", &[&format!("rules that the keeper lacks: create widgets.{group}")]);

    let (version, metadata) = (format!("{RBAC}/v1"), json!({"name": group}));
    let keeper = json!({"kind": "ServiceAccount", "namespace": "nodepool-system", "name": "nodepool-webhook"});
    let role = json!({"apiGroup": RBAC, "kind": "ClusterRole", "name": group});
    let _given = [
        json!({"apiVersion": version, "kind": "ClusterRole", "metadata": metadata, "rules": rules}),
        json!({"apiVersion": version, "kind": "ClusterRoleBinding", "metadata": metadata, "roleRef": role, "subjects": [keeper]}),
    ]
    .map(|manifest| lab.apply(&manifest));
    let (sandbox, alice) = enter(&pool, "scratch");
    let may = |namespace: &str| {
        let right = json!({"namespace": namespace, "group": group, "resource": "widgets", "verb": "create"});
        let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectAccessReview", "spec": {"resourceAttributes": right}});
        alice.create(&review).json()["status"]["allowed"] == true
    };
    assert!(may(&sandbox.work_namespace()) && !may(&pool.namespace));
    assert!(
        alice
            .kubectl("get roles -o json")
            .items()
            .iter()
            .all(|role| role["metadata"]["name"].text().ends_with(&sandbox.id))
    );
}
