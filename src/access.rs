//! Who may reach inside a node: its own Role, and the bindings of a pool.

use serde_json::{Value, json};

use crate::{
    api::{Subject, SubjectKind},
    keys,
    kinds::{Kind, NodeType, vm::service},
    node::Node,
};

const RBAC: &str = "rbac.authorization.k8s.io";
const READ: [&str; 3] = ["get", "list", "watch"];
const ALL: [&str; 8] = ["get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"];
const SHELL: [&str; 3] = ["pods/exec", "pods/attach", "pods/portforward"];
const CONSOLE: [&str; 4] = [
    "virtualmachines/portforward",
    "virtualmachineinstances/portforward",
    "virtualmachineinstances/console",
    "virtualmachineinstances/vnc",
];
/// These keep the instance. A stop or a restart would end the node.
const REBOOT: [&str; 2] = ["virtualmachineinstances/reset", "virtualmachineinstances/softreboot"];

/// A RoleBinding that the keeper makes in a pool's namespace, and the fixed ClusterRole that it binds.
#[derive(Clone, Copy)]
pub struct Standing {
    pub name: &'static str,
    cluster_role: &'static str,
}

pub const KEEPER: Standing = Standing { name: "nodepool-keeper", cluster_role: "nodepool-keeper" };
pub const USERS: Standing = Standing { name: "nodepool-users", cluster_role: "nodepool-user" };
pub const ADMINS: Standing = Standing { name: "nodepool-admins", cluster_role: "nodepool-admin" };

impl Standing {
    pub fn binding(self, namespace: &str, subjects: &[Subject]) -> Value {
        binding(&json!({"name": self.name, "namespace": namespace}), "ClusterRole", self.cluster_role, subjects)
    }
}

/// A Role and the binding that gives it to a node's entrants. The binding must be made second.
pub struct Grant {
    pub role: Value,
    pub binding: Value,
}

/// The metadata of something that belongs to a node, in the node's own namespace, and goes when it does.
pub fn owned_metadata(node: &Node) -> Value {
    let kind = node.kind();
    json!({
        "name": kind.furniture(&node.id),
        "namespace": node.namespace,
        "labels": {keys::NODE: node.id},
        "ownerReferences": [{"apiVersion": kind.api_version(), "kind": kind.name(), "name": node.id, "uid": node.uid}],
    })
}

/// The ServiceAccount whose tokens reach this node alone. A pod or a VM gets one only when its holder asks, since
/// anyone with `edit` in an adopted namespace may impersonate an account there.
pub fn account(node: &Node) -> Option<Value> {
    let metadata = match node.kind() {
        Kind::Sandbox => json!({"name": keys::SANDBOX_ACCOUNT, "namespace": node.work_namespace()}),
        _ if node.wants_credentials => owned_metadata(node),
        _ => return None,
    };
    Some(
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata, "automountServiceAccountToken": false}),
    )
}

/// The node's grants: one in the pool's namespace, and for a sandbox another in its own.
pub fn grants(node: &Node) -> Vec<Grant> {
    let kind = node.kind();
    let (id, furniture) = (node.id.as_str(), kind.furniture(&node.id));
    let resource = kind.resource();
    let mut rules = vec![
        // For the guests of a hold, who may not be users of the pool. The ownership policy stops anyone else.
        rule(&resource.group, &[&resource.plural], &["get", "delete"], &[id]),
        // What the admission policies and match conditions ask about.
        rule(keys::GROUP, &["nodes"], &["enter"], &[&format!("{}/{id}", kind.name()), &furniture]),
    ];
    let token = rule("", &["serviceaccounts/token"], &["create"], &[&furniture]);
    match kind {
        Kind::Pod => rules.extend(pod_rules(&[id]).into_iter().chain([token])),
        Kind::Vm => rules.extend(vm_rules(&[id], &furniture).into_iter().chain([token])),
        Kind::Sandbox => {}
    }
    let own_account = account(node).map(|account| Subject {
        kind: SubjectKind::ServiceAccount,
        name: account["metadata"]["name"].as_str().unwrap_or_default().to_owned(),
        namespace: node.work_namespace(),
        ..Subject::default()
    });
    let everyone: Vec<_> = node.entrants().into_iter().chain(own_account).collect();
    if kind != Kind::Sandbox {
        return vec![grant(&owned_metadata(node), &rules, &everyone)];
    }
    let inside = json!({"name": furniture, "namespace": node.work_namespace()});
    vec![
        grant(&owned_metadata(node), &rules, &node.entrants()),
        grant(&inside, &sandbox_rules(node, &furniture), &everyone),
    ]
}

/// Lets a cluster's members clone from the pool's namespace. CDI asks that of their namespace's default account.
pub fn clone_grant(node: &Node) -> Grant {
    let mut metadata = owned_metadata(node);
    metadata["name"] = format!("{}.disks", node.kind().furniture(&node.id)).into();
    let account = Subject {
        kind: SubjectKind::ServiceAccount,
        name: "default".into(),
        namespace: node.work_namespace(),
        ..Subject::default()
    };
    grant(&metadata, &[rule("cdi.kubevirt.io", &["datavolumes/source"], &["create"], &[])], &[account])
}

fn pod_rules(names: &[&str]) -> [Value; 3] {
    [
        rule("", &SHELL, &["get", "create"], names),
        rule("", &["pods/log"], &["get"], names),
        rule("", &["pods/ephemeralcontainers"], &["patch"], names),
    ]
}

fn vm_rules(names: &[&str], furniture: &str) -> [Value; 5] {
    [
        rule("subresources.kubevirt.io", &CONSOLE, &["get"], names),
        rule("subresources.kubevirt.io", &REBOOT, &["update"], names),
        rule("kubevirt.io", &["virtualmachines", "virtualmachineinstances"], &["get"], names),
        rule("", &["secrets"], &["get"], &[furniture]),
        rule("", &["services"], &["get"], &[&service::name(furniture)]),
    ]
}

fn sandbox_rules(node: &Node, furniture: &str) -> Vec<Value> {
    let mut rules = vec![
        rule("", &["serviceaccounts/token"], &["create"], &[keys::SANDBOX_ACCOUNT]),
        rule("", &["pods", "events"], &READ, &[]),
        rule(keys::GROUP, &["nodes"], &["enter"], &[]),
    ];
    match node.r#type {
        NodeType::Cluster => rules.extend(vm_rules(&[], furniture)),
        NodeType::Namespace => {
            let core = ["pods", "services", "configmaps", "secrets", "persistentvolumeclaims", "serviceaccounts"];
            let apps = [
                "deployments",
                "deployments/scale",
                "replicasets",
                "replicasets/scale",
                "statefulsets",
                "statefulsets/scale",
            ];
            rules.extend(pod_rules(&[]));
            rules.extend([
                rule("", &core, &ALL, &[]),
                // Not writable: an Endpoints object could point a Service past the NetworkPolicy.
                rule("", &["endpoints", "resourcequotas", "limitranges"], &READ, &[]),
                rule("networking.k8s.io", &["networkpolicies"], &READ, &[]),
                rule("apps", &apps, &ALL, &[]),
                rule("batch", &["jobs", "cronjobs"], &ALL, &[]),
            ]);
        }
        _ => rules.extend(pod_rules(&[]).into_iter().take(2)),
    }
    rules
}

fn rule(group: &str, resources: &[&str], verbs: &[&str], names: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": resources, "verbs": verbs, "resourceNames": names})
}

fn grant(metadata: &Value, rules: &[Value], subjects: &[Subject]) -> Grant {
    let role = json!({"apiVersion": format!("{RBAC}/v1"), "kind": "Role", "metadata": metadata, "rules": rules});
    Grant { role, binding: binding(metadata, "Role", metadata["name"].as_str().unwrap_or_default(), subjects) }
}

fn binding(metadata: &Value, role_kind: &str, role: &str, subjects: &[Subject]) -> Value {
    let subject = |subject: &Subject| match subject.kind {
        SubjectKind::ServiceAccount => {
            json!({"kind": subject.kind, "name": subject.name, "namespace": subject.namespace})
        }
        _ => json!({"apiGroup": RBAC, "kind": subject.kind, "name": subject.name}),
    };
    json!({
        "apiVersion": format!("{RBAC}/v1"),
        "kind": "RoleBinding",
        "metadata": metadata,
        "roleRef": {"apiGroup": RBAC, "kind": role_kind, "name": role},
        "subjects": subjects.iter().map(subject).collect::<Vec<_>>(),
    })
}
