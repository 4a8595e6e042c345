//! Whether the admission policies let the cluster's machinery do its work on nodes. Each account that RBAC lets change
//! or delete them everywhere is impersonated, and tries that on a real node by dry run.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use http::Method;
use nodepool::api::{Kind, Subject};
use nodepool::raw::{Json, Meta};
use serde_json::{Value, json};

use super::{CheckReport, REINSTALL, Status, report::some_of, rights, survey::Survey};
use crate::cluster::{Cluster, Url};
use crate::commands::admin::manifests::RBAC;
use crate::nodes::{Handle, concurrently};

/// How the names of the platform's own accounts begin, as the policies have it.
const PLATFORM: [&str; 2] = ["system:", "eks:"];
/// The ClusterRole that names any other.
const CONTROLLER_ROLE: &str = "nodepool-controller";
const INSTANCE: &str = "VirtualMachineInstance";

/// Something that the ownership policy guards.
struct Target {
    group: &'static str,
    resource: &'static str,
    url: Url,
    object: Value,
}

/// An account of the platform, with the rules that it has in every namespace.
struct Account {
    username: String,
    rules: Vec<Value>,
}

pub async fn check(cluster: &Cluster, survey: &Survey) -> Result<CheckReport> {
    let nodes = || survey.0.iter().flat_map(|pool| pool.marked().unwrap_or_default());
    let one_of = |kind| nodes().filter(|it| it.node.kind() == kind).min_by_key(|it| (it.node.gated, it.node.created));
    try_on(cluster, &[Kind::Pod, Kind::Vm].into_iter().filter_map(one_of).collect::<Vec<_>>()).await
}

/// Tries each account on these pods and VMs, and changes none of them.
pub async fn try_on(cluster: &Cluster, nodes: &[&Handle]) -> Result<CheckReport> {
    let mut report = CheckReport::default();
    if !rights::may_impersonate(cluster).await? {
        report.add(
            Status::Skipped,
            "you may not impersonate the cluster's controllers",
            "run doctor as a cluster admin, without --as",
        );
        return Ok(report);
    }
    let targets = targets(cluster, nodes).await?;
    if targets.is_empty() {
        report.add(
            Status::Skipped,
            "there is no pod or VM node to try them on",
            "run `kubectl nodepool doctor --launch`",
        );
        return Ok(report);
    }
    let accounts = accounts(cluster).await?;
    let trials = accounts.iter().flat_map(|account| targets.iter().map(move |target| (account, target)));
    let trials: Vec<_> =
        trials.flat_map(|(account, target)| account.verbs(target).map(move |verb| (account, target, verb))).collect();
    let answers = trials.iter().map(|(account, target, verb)| denial(cluster, account, target, verb));
    let mut denied = BTreeMap::<_, BTreeSet<_>>::new();
    for ((account, target, verb), denial) in trials.iter().zip(concurrently(answers).await) {
        if let Some(denial) = denial {
            denied.entry(denial).or_default().insert(format!("{} to {verb} {}", account.username, target.resource));
        }
    }
    for (denial, who) in denied {
        let who = some_of(&Vec::from_iter(who));
        report.fail(format!("a node's policy must allow {who}, and does not: {denial}"), REINSTALL);
    }
    let tried: BTreeSet<_> = trials.iter().map(|(account, ..)| &account.username).collect();
    Ok(report.or_ok(format!("dry runs on a node pass for {} accounts of the cluster's controllers", tried.len())))
}

async fn targets(cluster: &Cluster, nodes: &[&Handle]) -> Result<Vec<Target>> {
    let mut places = Vec::new();
    for handle in nodes {
        match handle.node.kind() {
            Kind::Pod => places.extend([("", "pods", handle.url()), ("", "pods/status", handle.url().join("status"))]),
            Kind::Vm => {
                let instances = Url::of(Kind::Vm.api_version(), INSTANCE, Some(&handle.node.namespace));
                places.push(("kubevirt.io", "virtualmachines", handle.url()));
                places.push(("kubevirt.io", "virtualmachineinstances", instances.join(&handle.node.id)));
            }
            Kind::Sandbox => {}
        }
    }
    let mut targets = Vec::new();
    for (group, resource, url) in places {
        let Some(mut object) = cluster.get_if_any(&url).await? else { continue };
        // A pod may be written with no version, which spares a conflict with its kubelet.
        if group.is_empty() {
            object["metadata"]["resourceVersion"].take();
        }
        targets.push(Target { group, resource, url, object });
    }
    Ok(targets)
}

async fn accounts(cluster: &Cluster) -> Result<Vec<Account>> {
    let list = async |kind| cluster.list(&Url::of(RBAC, kind, None)).await;
    let (roles, bindings) = tokio::try_join!(list("ClusterRole"), list("ClusterRoleBinding"))?;
    let mut held = BTreeMap::<_, BTreeSet<_>>::new();
    for binding in &bindings {
        let subjects =
            binding["subjects"].items().iter().filter_map(|it| serde_json::from_value::<Subject>(it.clone()).ok());
        for username in subjects.filter_map(|subject| rights::username(&subject)) {
            held.entry(username).or_default().insert(binding["roleRef"]["name"].text());
        }
    }
    held.retain(|username, held| held.contains(CONTROLLER_ROLE) || PLATFORM.iter().any(|it| username.starts_with(it)));
    let account = |(username, held): (_, BTreeSet<_>)| {
        let own = roles.iter().filter(|role| held.contains(role.name()));
        Account { username, rules: own.flat_map(|role| role["rules"].items()).cloned().collect() }
    };
    Ok(held.into_iter().map(account).collect())
}

impl Account {
    /// One way in which it may change the target, and whether it may delete it. The policy treats a patch as an update.
    fn verbs(&self, target: &Target) -> impl Iterator<Item = &'static str> + use<> {
        let may = |verb: &&str| {
            self.rules.iter().any(|rule| {
                let has = |field: &str, wanted: &str| rule[field].items().iter().any(|it| it == wanted || it == "*");
                has("apiGroups", target.group)
                    && has("resources", target.resource)
                    && has("verbs", verb)
                    && rule["resourceNames"].is_blank()
            })
        };
        let delete = Some("delete").filter(|verb| may(verb) && !target.resource.contains('/'));
        ["patch", "update"].into_iter().find(may).into_iter().chain(delete)
    }
}

/// What one of our policies said against the write. Any other refusal is not ours to judge.
async fn denial(cluster: &Cluster, account: &Account, target: &Target, verb: &str) -> Option<String> {
    let (method, body) = match verb {
        "update" => (Method::PUT, &target.object),
        "patch" => (Method::PATCH, &json!({})),
        _ => (Method::DELETE, &Value::Null),
    };
    let refusal = cluster.dry_run_as(&account.username, method, &target.url, body).await.err()?.to_string();
    // Only the message says which policy denied.
    refusal.find("ValidatingAdmissionPolicy 'nodepool-").map(|at| refusal[at..].to_owned())
}
