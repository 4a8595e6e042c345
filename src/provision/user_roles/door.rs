//! Which workloads are open to which user, and the rules that open them.

use std::{cmp::Reverse, collections::BTreeMap, fmt};

use k8s_openapi::api::rbac::v1::PolicyRule;

use crate::api::{Enforcement, Kind, NodeType, Pool, Subject, User};
use crate::kind::rule;
use crate::node::{Node, Tenure};
use crate::provision::access;
use crate::state::{Entry, Snapshot};

/// The most unleased pods that are open to one creator. Nothing else bounds the pods that have finished.
pub const MAX_PODS: usize = 2000;
/// CDI's pods pass no gate, and the names of these can be foreseen.
const OF_CDI: [&str; 2] = ["importer-", "cdi-upload-"];
/// Stands for the kind in the text of an unleased pod's door.
const UNLEASED: &str = "Own";

/// A workload as a Role knows it: by name, so that it cannot tell it from a later one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Door {
    pub kind: Kind,
    pub id: String,
    is_leased: bool,
}

impl Door {
    pub fn of(node: &Node) -> Self {
        Self { kind: node.kind(), id: node.id.clone(), is_leased: node.tenure == Tenure::Leased }
    }

    /// The reverse of its `Display`.
    pub fn read(text: &str) -> Option<Self> {
        let (word, id) = text.split_once('/').filter(|(_, id)| !id.is_empty())?;
        let leased = Kind::ALL.into_iter().find(|kind| kind.name() == word);
        let kind = leased.or((word == UNLEASED).then_some(Kind::Pod))?;
        Some(Self { kind, id: id.into(), is_leased: leased.is_some() })
    }

    pub fn leads_to(&self, node: &Node) -> bool {
        self.kind == node.kind() && self.id == node.id
    }

    fn rules(&self) -> Vec<PolicyRule> {
        if !self.is_leased {
            let ways_in = ["pods/exec", "pods/attach", "pods/portforward"];
            return vec![
                rule("", &ways_in, &["get", "create"], &[&self.id]),
                rule("", &["pods/log"], &["get"], &[&self.id]),
            ];
        }
        let r#type = match self.kind {
            Kind::Pod => NodeType::Pod,
            Kind::Vm => NodeType::Vm,
            // What tells one sandbox from another is in its own namespace.
            Kind::Sandbox => NodeType::Namespace,
        };
        access::holders_rules(&Node { r#type, id: self.id.clone(), ..Node::default() })
    }
}

impl fmt::Display for Door {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", if self.is_leased { self.kind.name() } else { UNLEASED }, self.id)
    }
}

/// The rules that open these doors. With none there is no rule, since one that names nothing would open everything.
pub fn rules<'a>(doors: impl IntoIterator<Item = &'a Door>) -> Vec<PolicyRule> {
    let mut merged: Vec<PolicyRule> = Vec::new();
    for rule in doors.into_iter().flat_map(Door::rules) {
        let is_alike = |it: &&mut PolicyRule| {
            (&it.api_groups, &it.resources, &it.verbs) == (&rule.api_groups, &rule.resources, &rule.verbs)
        };
        match merged.iter_mut().find(is_alike) {
            Some(alike) => alike.resource_names.get_or_insert_default().extend(rule.resource_names.unwrap_or_default()),
            None => merged.push(rule),
        }
    }
    merged
}

/// The user to whom a workload is open: a node's holder, or the user of the pool who made an unleased pod.
pub fn user_of<'a>(snapshot: &Snapshot, pool: &Pool, entry: &'a Entry) -> Option<&'a str> {
    let (node, spec) = (&entry.node, &pool.spec);
    let user = node.user.as_ref()?;
    let is_creator = || {
        let groups = entry.all_groups.as_deref().and_then(|list| serde_json::from_str(list).ok());
        let whole = groups.map(|groups| User { username: user.username.clone(), groups });
        let is_among = |subjects| whole.as_ref().unwrap_or(user).is_among(subjects);
        // An admin needs no Role.
        is_among(&spec.users) && !is_among(&spec.admins) && Subject::user(&user.username).problem().is_none()
    };
    let is_theirs = match node.tenure {
        Tenure::Leased => node.pool_uid.as_deref() == Some(pool.uid()),
        Tenure::Plain => node.kind() == Kind::Pod && is_guarded(snapshot, pool, node) && is_creator(),
        Tenure::Warm => false,
    };
    is_theirs.then_some(&user.username)
}

/// Whether a later workload that is given this one's name will wait at a gate. If not, no door to it is made.
pub fn is_guarded(snapshot: &Snapshot, pool: &Pool, node: &Node) -> bool {
    pool.spec.enforcement == Enforcement::Enforce
        && !pool.is_deleting()
        && !(snapshot.has_kubevirt && OF_CDI.iter().any(|start| node.id.starts_with(start)))
}

/// The workloads that are open to each user. Of too many pods, those that run come first, then those that wait, then
/// the newest that have finished.
pub fn by_user<'a>(snapshot: &'a Snapshot, pool: &Pool) -> BTreeMap<&'a str, Vec<&'a Node>> {
    let mut found = BTreeMap::<_, Vec<_>>::new();
    for entry in snapshot.entries_in(pool.namespace()) {
        if let Some(user) = user_of(snapshot, pool, entry) {
            found.entry(user).or_default().push(&entry.node);
        }
    }
    for nodes in found.values_mut().filter(|nodes| nodes.len() > MAX_PODS) {
        nodes.sort_by_key(|it| (it.tenure == Tenure::Plain, !it.is_charged(), !it.gated, Reverse(it.created)));
        nodes.truncate(nodes.partition_point(|it| it.tenure != Tenure::Plain) + MAX_PODS);
    }
    found
}
