//! Asking the API server who may do what, so that every authorizer and aggregated role counts.

use nodepool::api::{Label, Pool, Subject, SubjectKind, User};
use nodepool::raw::keys;
use serde_json::{Value, json};

use crate::cluster::{Answer, Cluster};
use crate::nodes::may_use;

/// The user name of a user or a ServiceAccount.
pub fn username(subject: &Subject) -> Option<String> {
    match subject.kind {
        SubjectKind::User => Some(subject.name.clone()),
        SubjectKind::ServiceAccount => Some(format!("system:serviceaccount:{}:{}", subject.namespace, subject.name)),
        SubjectKind::Group => None,
    }
}

/// The right that makes an admin of a pool's nodes.
pub fn administer(pool: &Pool) -> Value {
    json!({"namespace": pool.namespace(), "verb": "administer", "group": keys::GROUP, "resource": "nodes"})
}

/// Whether `subjects` has `subject`, or a group that it is sure to be in.
pub fn is_among(subject: &Subject, subjects: &[Subject]) -> bool {
    User { username: username(subject).unwrap_or_default(), groups: groups(subject) }.is_among(subjects)
}

fn groups(subject: &Subject) -> Vec<String> {
    let mut groups = match subject.kind {
        SubjectKind::User => Vec::new(),
        SubjectKind::Group => vec![subject.name.clone()],
        SubjectKind::ServiceAccount => {
            vec!["system:serviceaccounts".into(), format!("system:serviceaccounts:{}", subject.namespace)]
        }
    };
    groups.push("system:authenticated".into());
    groups
}

/// Whether `subject` has a right, given as the attributes of an access review.
pub async fn may(cluster: &Cluster, subject: &Subject, right: &Value) -> Answer<bool> {
    cluster.allows(json!({"user": username(subject), "groups": groups(subject), "resourceAttributes": right})).await
}

/// Whether the caller may act as anyone, and is not doing so already.
pub async fn may_impersonate(cluster: &Cluster) -> Answer<bool> {
    let may = |resource| cluster.allows(json!({"resourceAttributes": {"verb": "impersonate", "resource": resource}}));
    let answers = futures::future::try_join_all(["users", "groups", "serviceaccounts"].map(may)).await?;
    Ok(!answers.contains(&false) && cluster.config().auth_info.impersonate.is_none())
}

/// Whether the label is meant for the caller, so that a refusal is a fault.
pub async fn may_request(cluster: &Cluster, pool: &Pool, label: &Label) -> Answer<bool> {
    Ok(may_use(cluster.whoami().await?, pool, label)
        || cluster.allows(json!({"resourceAttributes": administer(pool)})).await?)
}
