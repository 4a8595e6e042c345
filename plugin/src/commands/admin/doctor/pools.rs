//! Checks of the pools, and of what they rely on.

use anyhow::Result;
use nodepool::admission;
use nodepool::api::{NodeType, Pool, SELECTING};
use nodepool::policy::Accounts;
use nodepool::provision::ask;
use nodepool::raw::{
    Json, Meta,
    keys::{self, POD_SECURITY_LABEL},
};

use super::{CheckReport, LOGS, survey::mend_label};
use crate::cluster::Url;
use crate::commands::admin::{
    install,
    manifests::{self},
};
use crate::nodes::{ClusterPools, concurrently};

pub async fn admission(here: &ClusterPools) -> Result<CheckReport> {
    let mut report = CheckReport::default();
    match install::serves(&here.cluster).await {
        // Any error fails this check; the wording chooses only the advice.
        Err(error) if error.to_string().contains("failed calling webhook") => {
            let text = error.to_string();
            report.fail(
                format!("a dry run failed: {}", text.rsplit("The API server said: ").next().unwrap_or_default()),
                "mend the replicas and certificates first; then let the API server reach port 8443 of the webhook's pods",
            );
            return Ok(report);
        }
        outcome => outcome?,
    }
    let ready: Vec<_> = here.pools.iter().filter(|pool| pool.is_ready() && !pool.is_deleting()).collect();
    let tries = ready.iter().map(async |pool| (pool, here.cluster.dry_run(&ask::probe(pool.namespace())).await));
    for (pool, answer) in concurrently(tries).await {
        if !answer.as_ref().is_err_and(|error| error.is_denied(admission::LABEL, None)) {
            let answer = answer.map_or_else(|error| error.to_string(), |_| "it was let in".into());
            report.fail(
                format!("the webhook did not judge a trial pod in pool {:?}: {answer}", pool.name()),
                format!("see that the namespace {} has the label {}, and `{LOGS}`", pool.namespace(), keys::POOL),
            );
        }
    }
    Ok(report.or_ok("dry runs are answered, for a Pool and in each ready pool"))
}

/// Unless it is narrowed to one pool, this also looks for what deleted pools have left.
pub async fn health(here: &ClusterPools, is_narrowed: bool) -> Result<CheckReport> {
    let mut report = CheckReport::default();
    for pool in &here.pools {
        let (name, describe) = (pool.name(), format!("kubectl describe pools.{} {}", keys::GROUP, pool.name()));
        match pool.ready_condition() {
            _ if pool.is_deleting() => report.warn(
                format!("pool {name:?} is being deleted"),
                format!("with a keeper this ends within two minutes; else see `{LOGS}`"),
            ),
            None => report.fail(format!("the keeper has not set pool {name:?} up"), format!("see `{LOGS}`")),
            Some(ready) if !pool.is_ready() => report.fail(
                format!("pool {name:?} is not ready: {}", ready.message),
                format!("remove that cause, and the keeper tries again; follow it with `{describe}`"),
            ),
            Some(_) => {}
        }
        if let Some(selecting) = pool.condition(SELECTING).filter(|it| it.status != "True") {
            report.warn(format!("in pool {name:?}, {}", selecting.message), format!("follow it with `{describe}`"));
        }
        for label in pool.status.labels.iter().filter(|label| !label.problem.is_empty()) {
            report.warn(
                format!("label {:?} of pool {name:?} cannot start: {}", label.name, label.problem),
                mend_label(pool),
            );
        }
    }
    let well = match here.pools.len() {
        0 => "there is none yet; start with `kubectl nodepool init`".into(),
        count => format!("{count} of {count} are ready"),
    };
    if is_narrowed {
        return Ok(report.or_ok(well));
    }
    let is_pool = |name: &str| here.pools.iter().any(|pool| pool.name() == name);
    for quota in here.quotas().await? {
        for pool in quota.spec.pools.iter().filter(|pool| !is_pool(pool)) {
            report.warn(
                format!("PoolQuota {:?} names the pool {pool:?}, which does not exist", quota.name()),
                format!("kubectl edit poolquotas.{} {}", keys::GROUP, quota.name()),
            );
        }
    }
    match here.cluster.list(&manifests::namespaces()).await {
        // An ordinary user still learns of the pools themselves.
        Err(error) if error.is_forbidden() => {}
        namespaces => namespaces?.iter().filter(|it| !it.is_deleting()).for_each(|it| stray(it, is_pool, &mut report)),
    }
    Ok(report.or_ok(well))
}

fn stray(namespace: &serde_json::Value, is_pool: impl Fn(&str) -> bool, report: &mut CheckReport) {
    let name = namespace.name();
    match (namespace.label(keys::POOL), namespace.annotation(keys::POD_SECURITY_WAS)) {
        (Some(pool), _) if !is_pool(pool) => report.fail(
            format!(
                "the namespace {name} is marked for the pool {pool:?}, which does not exist, so it denies every pod"
            ),
            format!(
                "create that pool again, or check its Pod Security level and `kubectl label namespace {name} {}-`",
                keys::POOL
            ),
        ),
        (None, Some(was)) if namespace.label(POD_SECURITY_LABEL) == Some("privileged") => report.fail(
            format!("the namespace {name} has Pod Security relaxed for a pool, and the webhook is off there"),
            format!(
                "kubectl label namespace {name} --overwrite {POD_SECURITY_LABEL}={}",
                Some(was).filter(|was| *was == "restricted").unwrap_or("baseline")
            ),
        ),
        _ => {}
    }
}

pub async fn kubevirt(here: &ClusterPools) -> Result<CheckReport> {
    let (mut report, cluster) = (CheckReport::default(), &here.cluster);
    let needs_it =
        |pool: &Pool| pool.spec.labels.iter().any(|it| matches!(it.node_type(), NodeType::Vm | NodeType::Cluster));
    let needy: Vec<_> =
        here.pools.iter().filter(|pool| needs_it(pool)).map(|pool| format!("{:?}", pool.name())).collect();
    if needy.is_empty() {
        return Ok(report.or_ok("no label needs it"));
    }
    if cluster.get_if_any(&Url::raw("/apis/kubevirt.io/v1")).await?.is_none() {
        report.fail(
            format!("KubeVirt is not installed, and pool {} offers VMs or clusters", needy.join(", ")),
            "install KubeVirt, and nodepool notices it with no restart; or remove those labels",
        );
        return Ok(report);
    }
    if let Err(error) = cluster.get(&Url::raw("/apis/subresources.kubevirt.io/v1")).await {
        report.fail(
            format!("KubeVirt's virt-api does not answer, so nobody can enter a VM: {error}"),
            "see `kubectl get apiservice v1.subresources.kubevirt.io`, and virt-api's pods",
        );
    }
    for operator in cluster.list_if_served(&Url::of("kubevirt.io/v1", "KubeVirt", None)).await? {
        let account = format!("system:serviceaccount:{}:kubevirt-controller", operator.namespace());
        let deployment = cluster.get_if_any(&manifests::deployment()).await?.unwrap_or_default();
        let configured = deployment["spec"]["template"]["spec"]["containers"].to_string().contains(&account);
        if !configured && !Accounts::default().kubevirt.contains(&account) {
            report.fail(
                format!(
                    "the webhook does not know KubeVirt's account {account}, and takes launcher pods for users' own"
                ),
                "name that account, and CDI's, in NODEPOOL_KUBEVIRT_ACCOUNTS on the webhook's Deployment",
            );
        }
    }
    Ok(report.or_ok("its APIs answer"))
}
