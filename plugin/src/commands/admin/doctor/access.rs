//! Rights that reach past admission. The API server is asked, so that every authorizer and aggregated role counts.

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use nodepool::api::{Pool, Runner, Subject, SubjectKind};
use nodepool::policy::Offer;
use nodepool::provision::{access, user_roles};
use nodepool::raw::{Json, Meta, keys};
use serde_json::{Value, json};

use super::{
    CheckReport,
    rights::{administer, is_among, may},
};
use crate::cluster::{Answer, Cluster, Url};
use crate::commands::admin::manifests::{NAMESPACE, RBAC, WEBHOOK};
use crate::nodes::ClusterPools;

const EVERYONE: [&str; 3] = ["system:authenticated", "system:unauthenticated", "system:serviceaccounts"];
const KEYS: &str = "read other nodes' keys in Secrets";
const LOGS: &str = "read other nodes' logs";

/// Each right, as the attributes of an access review, with what it lets one do.
fn risky_rights(namespace: &str) -> [(Value, &'static str); 8] {
    let here = |verb, resource: &str, subresource| {
        let (resource, group) = resource.split_once('.').unwrap_or((resource, ""));
        json!({"namespace": namespace, "verb": verb, "group": group, "resource": resource, "subresource": subresource})
    };
    let token = json!({"namespace": NAMESPACE, "verb": "create", "resource": "serviceaccounts", "subresource": "token", "name": WEBHOOK});
    [
        (here("get", "secrets", ""), KEYS),
        (here("list", "secrets", ""), KEYS),
        (here("get", "pods", "log"), LOGS),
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
            advise(pool, subject, abilities, &mut report);
        }
    }
    Ok(report.or_ok("nobody who uses a pool, or is bound in its namespace, can reach past admission"))
}

/// Tells of what `subject` can do and should not, with a way out that leaves a CI runner working.
fn advise(pool: &Pool, subject: &Subject, abilities: Vec<&str>, report: &mut CheckReport) {
    let (name, spec) = (pool.name(), &pool.spec);
    let runners: Vec<_> = spec.runners.iter().filter(|runner| is_among(subject, &runner.accounts)).collect();
    let gives = |runner: &Runner, ability: &str| {
        (ability == KEYS && runner.secrets.iter().any(|entry| entry == "*")) || (ability == LOGS && runner.all_pods)
    };
    let (given, stray): (Vec<_>, Vec<_>) =
        abilities.into_iter().partition(|ability| runners.iter().any(|runner| gives(runner, ability)));
    let is_alone = spec.users.iter().all(|user| runners.iter().any(|runner| is_among(user, &runner.accounts)));
    if !given.is_empty() && !is_alone {
        report.warn(
            format!("pool {name:?} has other users than its runner {subject}, which can {}", given.join(", ")),
            "in spec.runners, give it `WORD-*` in place of `*`, and no allPods; if it needs those, give it a pool of its own",
        );
    }
    if !stray.is_empty() {
        let for_runners = if stray.iter().any(|ability| [KEYS, LOGS].contains(ability)) {
            ". A user needs no Role for the logs of their own pods, and spec.runners gives a CI runner its Secrets"
        } else {
            ""
        };
        report.warn(
            format!("in pool {name:?}, {subject} is no admin and yet can {}", stray.join(", ")),
            format!(
                "take the right away (see `kubectl get rolebindings,clusterrolebindings -n {} -o wide`), or list them in spec.admins{for_runners}",
                pool.namespace()
            ),
        );
    }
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
    let is_ours = |it: &Value| it.label(keys::NODE).is_some() || it.name().starts_with(user_roles::PREFIX);
    let foreign = bindings.iter().filter(|it| !is_ours(it) && !standing.contains(&it.name()));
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
