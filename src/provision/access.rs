//! Who may reach inside a node: the Roles of its own, and the bindings of a pool. [`super::user_roles`] has its holder's.

use k8s_openapi::{
    api::{core::v1::ServiceAccount, rbac::v1 as rbac},
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference},
};
use serde_json::Value;

use crate::api::{Kind, Label, NodeType, Subject, SubjectKind};
use crate::kind::{rule, sandbox::rights};
use crate::node::{Node, Tenure};
use crate::raw::{Json, keys, to_value};

pub(super) const RBAC: &str = "rbac.authorization.k8s.io";

/// A RoleBinding that the keeper makes in a pool's namespace, and the fixed ClusterRole that it binds.
#[derive(Clone, Copy)]
pub struct Standing {
    pub name: &'static str,
    cluster_role: &'static str,
}

/// The keeper's own rights in the namespace.
pub const KEEPER: Standing = Standing { name: "nodepool-keeper", cluster_role: "nodepool-keeper" };
/// The keeper's rights in a namespace that has joined a pool.
pub const GATES: Standing = Standing { name: "nodepool-gates", cluster_role: "nodepool-gates" };
/// The rights of the pool's users.
pub const USERS: Standing = Standing { name: "nodepool-users", cluster_role: "nodepool-user" };
/// The rights of the pool's admins.
pub const ADMINS: Standing = Standing { name: "nodepool-admins", cluster_role: "nodepool-admin" };

impl Standing {
    /// The RoleBinding that gives `subjects` this standing in a namespace.
    pub fn binding(self, namespace: &str, subjects: &[Subject]) -> Value {
        binding(named(self.name, namespace), "ClusterRole", self.cluster_role, subjects)
    }
}

/// A Role and the binding that gives it to a node's entrants. The binding must be made second.
pub struct Grant {
    pub role: Value,
    pub binding: Value,
}

/// The metadata of something that belongs to a node, in the node's own namespace, and goes when it does.
pub fn owned(node: &Node) -> ObjectMeta {
    let (kind, name, uid) = (node.kind(), node.id.clone(), node.uid.clone());
    let (api_version, kind_name) = (kind.api_version().into(), kind.name().into());
    ObjectMeta {
        labels: Some([(keys::NODE.into(), name.clone())].into()),
        owner_references: Some(vec![OwnerReference { api_version, kind: kind_name, name, uid, ..Default::default() }]),
        ..named(&kind.dependent_name(&node.id), &node.namespace)
    }
}

/// [`owned`], as JSON.
pub fn owned_metadata(node: &Node) -> Value {
    to_value(&owned(node))
}

/// Metadata with a name and a namespace alone.
pub fn named(name: &str, namespace: &str) -> ObjectMeta {
    ObjectMeta { name: Some(name.into()), namespace: Some(namespace.into()), ..ObjectMeta::default() }
}

/// The ServiceAccount whose tokens reach this node alone. A pod or a VM gets one only when its holder asks, since
/// anyone with `edit` in an adopted namespace may impersonate an account there.
pub fn account(node: &Node) -> Option<Value> {
    let metadata = account_metadata(node)?;
    Some(to_value(&ServiceAccount { metadata, automount_service_account_token: Some(false), ..Default::default() }))
}

fn account_metadata(node: &Node) -> Option<ObjectMeta> {
    let own = node.has_own_namespace().then(|| named(keys::SANDBOX_ACCOUNT, &node.work_namespace()));
    own.or_else(|| node.wants_credentials.then(|| owned(node)))
}

/// Whether it has guests or an account to let in. They get a Role of the node's own in the pool's namespace.
pub fn has_company(node: &Node) -> bool {
    node.hold.as_ref().is_some_and(|hold| !hold.guests.is_empty())
        || (node.wants_credentials && !node.has_own_namespace())
}

/// Whether its own Role in the pool's namespace must be written, even if its holder's Role names it.
pub fn needs_own_role(node: &Node) -> bool {
    let was_nobodys = |access: &String| *access == Node::default().wanted_access();
    // Otherwise there may be guests to take off, or someone has removed the stamp to have the node mended.
    let is_first_entry = node.access.as_ref().map_or(node.ready_at.is_none() && node.held_since.is_none(), was_nobodys);
    node.tenure == Tenure::Leased && (has_company(node) || !is_first_entry)
}

/// Whether nothing is left to do for it once its holder's Role names it, so that its gate can open with the stamp.
pub fn is_self_contained(node: &Node) -> bool {
    node.kind() == Kind::Pod && node.tenure != Tenure::Plain && !has_company(node)
}

/// What a holder may do in the pool's namespace.
pub(super) fn holders_rules(node: &Node) -> Vec<rbac::PolicyRule> {
    let (kind, id, resource) = (node.kind(), node.id.as_str(), node.kind().resource());
    let mut rules = vec![
        // For those who may not be users of the pool, such as guests. The ownership policy stops anyone else.
        rule(&resource.group, &[&resource.plural], &["get", "delete"], &[id]),
        // What the admission policies and match conditions ask about.
        rule(keys::GROUP, &["nodes"], &["enter"], &[&format!("{}/{id}", kind.name())]),
    ];
    if !node.has_own_namespace() {
        rules.extend(kind.behaviour().entry_rules(node));
    }
    rules
}

/// The node's own grants: one in the pool's namespace, and for a sandbox another in its own.
pub fn grants(node: &Node) -> Vec<Grant> {
    grants_under(None, node)
}

/// [`grants`], with the rules that the node's label adds.
pub fn grants_under(label: Option<&Label>, node: &Node) -> Vec<Grant> {
    let (name, mut rules) = (node.kind().dependent_name(&node.id), holders_rules(node));
    rules.push(rule(keys::GROUP, &["nodes"], &["enter"], &[&name]));
    let own_account = account_metadata(node).and_then(|account| Some(account_in(node, account.name?)));
    let everyone: Vec<_> = node.entrants().into_iter().chain(own_account).collect();
    if node.has_own_namespace() {
        let inside = named(&name, &node.work_namespace());
        let namespace = label.and_then(|label| label.namespace.as_ref()).filter(|_| node.r#type == NodeType::Namespace);
        let entry = node.kind().behaviour().entry_rules(node);
        let entry = [entry, namespace.map(rights::of_label).unwrap_or_default()].concat();
        return vec![grant(owned(node), rules, &node.entrants()), grant(inside, entry, &everyone)];
    }
    rules.push(rule("", &["serviceaccounts/token"], &["create"], &[&name]));
    vec![grant(owned(node), rules, &everyone)]
}

/// Lets a cluster's members clone from the pool's namespace. CDI asks that of their namespace's default account.
pub fn clone_grant(node: &Node) -> Grant {
    let metadata = ObjectMeta { name: Some(format!("{}.disks", node.kind().dependent_name(&node.id))), ..owned(node) };
    let rules = vec![rule("cdi.kubevirt.io", &["datavolumes/source"], &["create"], &[])];
    grant(metadata, rules, &[account_in(node, "default".into())])
}

fn account_in(node: &Node, name: String) -> Subject {
    Subject { kind: SubjectKind::ServiceAccount, name, namespace: node.work_namespace(), ..Subject::default() }
}

pub(super) fn grant(metadata: ObjectMeta, rules: Vec<rbac::PolicyRule>, subjects: &[Subject]) -> Grant {
    let binding = binding(metadata.clone(), "Role", metadata.name.as_deref().unwrap_or_default(), subjects);
    Grant { role: to_value(&rbac::Role { metadata, rules: Some(rules) }), binding }
}

pub(super) fn binding(metadata: ObjectMeta, role_kind: &str, role: &str, subjects: &[Subject]) -> Value {
    let subjects = subjects.iter().map(|subject| {
        let is_account = subject.kind == SubjectKind::ServiceAccount;
        rbac::Subject {
            api_group: (!is_account).then(|| RBAC.into()),
            kind: to_value(&subject.kind).text().into(),
            name: subject.name.clone(),
            namespace: is_account.then(|| subject.namespace.clone()),
        }
    });
    let role_ref = rbac::RoleRef { api_group: RBAC.into(), kind: role_kind.into(), name: role.into() };
    to_value(&rbac::RoleBinding { metadata, role_ref, subjects: Some(subjects.collect()) })
}
