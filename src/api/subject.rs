//! Who someone is, and whom a list of RBAC subjects names.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::values::{Problem, names};

/// With a tenant's name after it, the group of whoever acts for that tenant. No identity provider can put anyone in it.
pub const TENANT_GROUP: &str = "nodepool.dev/tenant:";

api_enum! { pub enum SubjectKind { User, Group, ServiceAccount } }

/// A user, group or ServiceAccount, as in a RoleBinding.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Subject {
    /// What the name names.
    pub kind: SubjectKind,
    /// The name, as the API server authenticates it.
    pub name: String,
    /// A ServiceAccount's namespace.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// Ignored; accepted so that subjects can be copied from a RoleBinding.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub api_group: String,
}

/// An authenticated user.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct User {
    pub username: String,
    pub groups: Vec<String>,
}

impl Subject {
    /// The subject that a user name stands for; `system:serviceaccount:NS:NAME` is a ServiceAccount.
    pub fn user(username: &str) -> Self {
        match service_account(username) {
            Some((namespace, name)) => Self {
                kind: SubjectKind::ServiceAccount,
                name: name.into(),
                namespace: namespace.into(),
                ..Self::default()
            },
            None => Self { name: username.into(), ..Self::default() },
        }
    }

    /// The group of this name.
    pub fn group(name: &str) -> Self {
        Self { kind: SubjectKind::Group, name: name.into(), ..Self::default() }
    }

    /// Why no RoleBinding could name it, if none could. The path is `name` or `namespace`.
    pub fn problem(&self) -> Option<Problem> {
        let Self { name, namespace, .. } = self;
        let is_account = self.kind == SubjectKind::ServiceAccount;
        // The API server reads what is applied as YAML, which has no room for these.
        let is_unprintable = |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{fffe}' | '\u{ffff}');
        let (field, message) = if name.is_empty() {
            ("name", "is required".into())
        } else if name.contains(is_unprintable) {
            ("name", format!("{name:?} has a control character; remove it"))
        } else if is_account == namespace.is_empty() {
            ("namespace", "is required for a ServiceAccount, and not allowed for a user or a group".into())
        } else if is_account && !names::is_dns_subdomain(name) {
            ("name", format!("{name:?} cannot name a ServiceAccount; use lower-case letters, digits, '-' or '.'"))
        } else if is_account && !names::is_dns_label(namespace) {
            ("namespace", format!("{namespace:?} cannot name a namespace; use lower-case letters, digits or '-'"))
        } else {
            return None;
        };
        Some(Problem::new(field, message))
    }

    /// Whether it is this user, or one of their groups.
    pub fn names(&self, user: &User) -> bool {
        match self.kind {
            SubjectKind::User => self.name == user.username,
            SubjectKind::Group => user.groups.contains(&self.name),
            SubjectKind::ServiceAccount => service_account(&user.username) == Some((&self.namespace, &self.name)),
        }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            SubjectKind::User => write!(f, "user {}", self.name),
            SubjectKind::Group => write!(f, "group {}", self.name),
            SubjectKind::ServiceAccount => write!(f, "ServiceAccount {}/{}", self.namespace, self.name),
        }
    }
}

impl User {
    /// This user as the owner of a workload that is for `tenant`, or else their own. The tenant's group comes last.
    pub fn acting_for(mut self, tenant: Option<&str>) -> Self {
        self.groups.retain(|group| !group.starts_with(TENANT_GROUP));
        self.groups.extend(tenant.map(|tenant| format!("{TENANT_GROUP}{tenant}")));
        self
    }

    /// The tenant that [`User::acting_for`] was given.
    pub fn acts_for(&self) -> Option<&str> {
        self.groups.last()?.strip_prefix(TENANT_GROUP)
    }

    /// Whether any of `subjects` names this user.
    pub fn is_among(&self, subjects: &[Subject]) -> bool {
        subjects.iter().any(|subject| subject.names(self))
    }

    /// Whether this is one of Kubernetes' own controllers, which make pods on others' behalf.
    pub fn is_built_in_controller(&self) -> bool {
        self.username == "system:kube-controller-manager"
            || service_account(&self.username)
                .is_some_and(|(namespace, name)| namespace == "kube-system" && name.ends_with("-controller"))
    }

    /// Whether the user is in one of the groups that Kubernetes and kubeadm make cluster admins.
    pub fn is_in_admin_group(&self) -> bool {
        self.groups.iter().any(|group| group == "system:masters" || group == "kubeadm:cluster-admins")
    }
}

fn service_account(username: &str) -> Option<(&str, &str)> {
    username.strip_prefix("system:serviceaccount:")?.split_once(':')
}
