//! Rights that reach past admission. The API server is asked, so that every authorizer and aggregated role counts.

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use nodepool::api::{Pool, Subject, SubjectKind};
use nodepool::policy::Offer;
use nodepool::provision::access;
use nodepool::raw::{Json, Meta, keys};
use serde_json::{Value, json};

use super::{
    CheckReport,
    rights::{administer, may},
};
use crate::cluster::{Answer, Cluster, Url};
use crate::commands::admin::manifests::{NAMESPACE, RBAC, WEBHOOK};
use crate::nodes::ClusterPools;

const EVERYONE: [&str; 3] = ["system:authenticated", "system:unauthenticated", "system:serviceaccounts"];

/// Each right, as the attributes of an access review, with what it lets one do.
fn risky_rights(namespace: &str) -> [(Value, &'static str); 8] {
    let here = |verb, resource: &str, subresource| {
        let (resource, group) = resource.split_once('.').unwrap_or((resource, ""));
        json!({"namespace": namespace, "verb": verb, "group": group, "resource": resource, "subresource": subresource})
    };
    let token = json!({"namespace": NAMESPACE, "verb": "create", "resource": "serviceaccounts", "subresource": "token", "name": WEBHOOK});
    [
        (here("get", "secrets", ""), "read other nodes' keys in Secrets"),
        (here("list", "secrets", ""), "read other nodes' keys in Secrets"),
        (here("get", "pods", "log"), "read other nodes' logs"),
        (here("get", "virtualmachineinstances.subresources.kubevirt.io", "console"), "open other VMs' consoles"),
        (here("impersonate", "serviceaccounts", ""), "act as a node's ServiceAccount"),
        (
            json!({"namespace": namespace, "verb": "patch", "resource": "namespaces", "name": namespace}),
            "turn the webhook off by relabelling the namespace",
        ),
        (json!({"namespace": NAMESPACE, "verb": "create", "resource": "pods"}), "act as the keeper"),
        (token, "act as the keeper"),
    ]
}

pub async fn risks(here: &ClusterPools) -> Result<CheckReport> {
    let mut report = CheckReport::default();
    // With no labels a pool has no nodes to keep apart, and its namespace is under plain RBAC by design.
    for pool in here.pools.iter().filter(|pool| !pool.spec.labels.is_empty() && !pool.is_deleting()) {
        open_privilege(pool, &mut report);
        blind_users(&here.cluster, pool, &mut report).await?;
        let subjects = subjects(&here.cluster, pool).await?;
        let found = stream::iter(&subjects).map(|subject| abilities(&here.cluster, pool, subject));
        for (subject, abilities) in subjects.iter().zip(found.buffered(2).try_collect::<Vec<_>>().await?) {
            if !abilities.is_empty() {
                report.warn(
                    format!("in pool {:?}, {subject} is no admin and yet can {}", pool.name(), abilities.join(", ")),
                    format!(
                        "take the right away (see `kubectl get rolebindings,clusterrolebindings -n {} -o wide`), or list them in spec.admins",
                        pool.namespace()
                    ),
                );
            }
        }
    }
    Ok(report.or_ok("nobody who uses a pool, or is bound in its namespace, can reach past admission"))
}

/// Recommends the settings that keep a pool's users from each other, which are off unless a pool asks for them.
pub fn sharing(here: &ClusterPools) -> CheckReport {
    let mut report = CheckReport::default();
    for pool in here.pools.iter().filter(|pool| !pool.spec.users.is_empty() && !pool.is_deleting()) {
        let spec = &pool.spec;
        let choices = [
            (spec.allowed_secrets.is_some(), "read any Secret of its namespace", "`allowedSecrets: []`"),
            (
                spec.allowed_service_accounts.is_some(),
                "run as any ServiceAccount there",
                "`allowedServiceAccounts: []`",
            ),
            (spec.allowed_priority_classes.is_some(), "preempt by a priority class", "`allowedPriorityClasses: []`"),
            (spec.allowed_tolerations.is_some(), "tolerate any taint", "`allowedTolerations: []`"),
            (spec.private_workloads, "change or delete each other's own pods", "`privateWorkloads: true`"),
        ];
        let open = choices.into_iter().filter(|(is_made, ..)| !is_made);
        let (abilities, settings): (Vec<_>, Vec<_>) = open.map(|(_, ability, setting)| (ability, setting)).unzip();
        if !abilities.is_empty() {
            report.warn(
                format!("the users of pool {:?} can {}", pool.name(), abilities.join(", ")),
                format!(
                    "set {} in its spec, and list what workloads need; `kubectl nodepool audit --pools FILE` shows what that is",
                    settings.join(", ")
                ),
            );
        }
    }
    report.or_ok("each pool lists what workloads may name, and keeps its users' own pods apart")
}

/// The plugin starts by reading the Pools, so it works only for the install's viewers.
async fn blind_users(cluster: &Cluster, pool: &Pool, report: &mut CheckReport) -> Answer<()> {
    let right = json!({"verb": "list", "group": keys::GROUP, "resource": "pools"});
    for subject in pool.spec.users.iter().chain(&pool.spec.admins) {
        if !may(cluster, subject, &right).await? {
            report.warn(
                format!("pool {:?} names {subject}, who is no viewer and so cannot use the plugin", pool.name()),
                "unless a group of theirs is one, add them with `kubectl nodepool install --viewers` or the chart's `viewers`",
            );
        }
    }
    Ok(())
}

fn open_privilege(pool: &Pool, report: &mut CheckReport) {
    let everyone = |subjects: &[Subject]| {
        subjects.iter().any(|it| it.kind == SubjectKind::Group && EVERYONE.contains(&it.name.as_str()))
    };
    for label in pool.spec.labels.iter().filter(|label| Offer::new(pool, label).is_privileged()) {
        if everyone(&pool.spec.users) && (label.users.is_empty() || everyone(&label.users)) {
            report.warn(
                format!(
                    "the privileged label {:?} of pool {:?} makes everyone root on a host",
                    label.name,
                    pool.name()
                ),
                "give the label `users` of its own",
            );
        }
    }
}

/// The pool's users, and whoever has a binding in its namespace that the keeper did not make.
async fn subjects(cluster: &Cluster, pool: &Pool) -> Answer<Vec<Subject>> {
    let bindings = cluster.list(&Url::of(RBAC, "RoleBinding", Some(pool.namespace()))).await?;
    let standing = [access::KEEPER, access::USERS, access::ADMINS].map(|standing| standing.name);
    let foreign = bindings.iter().filter(|it| it.label(keys::NODE).is_none() && !standing.contains(&it.name()));
    let bound = foreign.flat_map(|binding| binding["subjects"].items());
    let mut subjects = pool.spec.users.clone();
    subjects.extend(bound.filter_map(|subject| serde_json::from_value(subject.clone()).ok()));
    subjects.sort_by_cached_key(Subject::to_string);
    subjects.dedup_by_key(|subject| subject.to_string());
    Ok(subjects)
}

async fn abilities(cluster: &Cluster, pool: &Pool, subject: &Subject) -> Answer<Vec<&'static str>> {
    if may(cluster, subject, &administer(pool)).await? {
        return Ok(Vec::new());
    }
    let rights = risky_rights(pool.namespace());
    let answers = try_join_all(rights.iter().map(|(right, _)| may(cluster, subject, right))).await?;
    let mut abilities: Vec<_> =
        rights.iter().zip(answers).filter(|(_, allowed)| *allowed).map(|(it, _)| it.1).collect();
    abilities.dedup();
    Ok(abilities)
}
