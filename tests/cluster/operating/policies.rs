//! Whom the admission policies let pass, and what their expressions cost.

use std::fs;

use nodepool::json::Json;
use serde_json::{Value, json};

use super::{CHECKOUT, objects};
use crate::harness::{Actor, Applied, Lab, eventually, pod_label, unique};

const RBAC: &str = "rbac.authorization.k8s.io";

// What the API server charges for one authorizer check, and what it allows.
const CHECK_COST: usize = 350_000;
const EXPRESSION_LIMIT: usize = 1_000_000;
const MATCH_CONDITIONS_BUDGET: usize = 2_500_000;
const POLICY_BUDGET: usize = 10_000_000;

/// The most that an expression's authorizer checks can cost. One in a loop has no bound.
fn cost(expression: &str) -> usize {
    let mut open = Vec::new();
    for (at, bracket) in expression.match_indices(['(', ')']) {
        if bracket == ")" {
            open.pop();
            continue;
        }
        let function = expression[..at].rsplit(|it: char| !it.is_alphanumeric() && it != '_').next().unwrap();
        let is_loop = |name: &&str| ["all", "exists", "exists_one", "existsOne", "map", "filter"].contains(name);
        assert!(function != "check" || !open.iter().any(is_loop), "a check in a loop: {expression}");
        open.push(function);
    }
    expression.matches(".check(").count() * CHECK_COST
}

/// The cost of a list of expressions, each of which must be within its own limit.
fn total(entries: &Value) -> usize {
    let expressions = entries.items().iter().flat_map(|it| [it["expression"].text(), it["messageExpression"].text()]);
    expressions.inspect(|it| assert!(cost(it) < EXPRESSION_LIMIT, "more than two checks: {it}")).map(cost).sum()
}

#[test]
fn no_expression_can_make_more_authorizer_checks_than_it_can_afford() {
    let read = |file| objects(&fs::read_to_string(format!("{CHECKOUT}/manifests/base/{file}.yaml")).unwrap());
    let (policies, configurations) = (read("policies"), read("webhooks"));
    let specs = policies.iter().map(|policy| &policy["spec"]);
    let costs: Vec<_> = specs.clone().map(|it| total(&it["variables"]) + total(&it["validations"])).collect();
    assert!((1..POLICY_BUDGET).contains(costs.iter().max().unwrap()), "{costs:?}");
    let matchers = specs.chain(configurations.iter().flat_map(|it| it["webhooks"].items()));
    let costs: Vec<_> = matchers.map(|it| total(&it["matchConditions"])).collect();
    assert!((1..MATCH_CONDITIONS_BUDGET).contains(costs.iter().max().unwrap()), "{costs:?}");
}

/// Binds a ClusterRole to a user in every namespace.
fn bind(lab: &Lab, user: &Actor, role: &str) -> Applied {
    lab.apply(&json!({
        "apiVersion": format!("{RBAC}/v1"), "kind": "ClusterRoleBinding", "metadata": {"name": unique("bound")},
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": role},
        "subjects": [{"apiGroup": RBAC, "kind": "User", "name": user.name}],
    }))
}

/// Lets a user read pods, and use one more verb on `resource`, in every namespace.
pub fn grant(lab: &Lab, user: &Actor, verb: &str, resource: &str) -> [Applied; 2] {
    let name = unique("granted");
    let rules = json!([
        {"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]},
        {"apiGroups": [""], "resources": [resource], "verbs": ["get", verb]},
    ]);
    let role =
        json!({"apiVersion": format!("{RBAC}/v1"), "kind": "ClusterRole", "metadata": {"name": name}, "rules": rules});
    let granted = [lab.apply(&role), bind(lab, user, &name)];
    let question = format!("auth can-i {verb} {}", resource.replace('/', " --subresource="));
    eventually("the right is in force", || user.kubectl(&question).outcome().succeeded());
    granted
}

#[test]
fn an_account_that_may_update_but_not_patch_can_write_a_nodes_status() {
    let lab = Lab::shared();
    let pool = lab.pool(json!({"labels": [pod_label("small")]}));
    let id = pool.user("alice").request("small");
    let network = lab.user(&format!("system:serviceaccount:{}:multus", unique("network")), &[]);
    let _granted = grant(&lab, &network, "update", "pods/status");

    let mut pod = pool.cluster_admin().get(format!("pod {id}")).unwrap();
    pod["metadata"]["annotations"]["k8s.v1.cni.cncf.io/network-status"] = "[]".into();
    pod["metadata"]["resourceVersion"].take();
    let status = format!("/api/v1/namespaces/{}/pods/{id}/status", pool.namespace);
    let stored = network.kubectl(format!("replace --raw {status} -f -")).stdin(pod.to_string()).json();
    assert_eq!(stored.annotation("k8s.v1.cni.cncf.io/network-status"), Some("[]"));
}

#[test]
fn the_platforms_controllers_pass_and_an_admin_can_name_more() {
    let lab = Lab::shared();
    let pool = lab.pool(json!({"labels": [pod_label("small")]}));
    let id = pool.user("alice").request("small");
    let user = |stem| lab.user(&unique(stem), &[]).in_namespace(&pool.namespace);
    let eks = |stem| lab.user(&format!("eks:{}", unique(stem)), &[]).in_namespace(&pool.namespace);
    let annotate = |who: &Actor| who.kubectl(format!("annotate pod {id} --overwrite example.com/by={}", who.name));

    let network = eks("vpc-resource-controller");
    let _granted = grant(&lab, &network, "patch", "pods");
    annotate(&network).ok();

    // Neither the name nor the right is enough alone.
    let (local, editor) = (eks("local"), user("editor"));
    pool.cluster_admin().kubectl(format!("create rolebinding local --clusterrole=edit --user={}", local.name)).ok();
    let _edit = bind(&lab, &editor, "edit");
    for stranger in [&local, &editor] {
        eventually("it has edit", || stranger.kubectl("auth can-i patch pods").outcome().succeeded());
        annotate(stranger).fails("is held by");
    }

    let _named = bind(&lab, &editor, "nodepool-controller");
    eventually("a named controller passes", || annotate(&editor).outcome().succeeded());
    editor.kubectl(format!("exec {id} -- true")).fails("held by");

    let manager = eks("node-manager");
    let _granted = grant(&lab, &manager, "delete", "pods");
    manager.kubectl(format!("delete pod {id} --wait=false")).ok();
}
