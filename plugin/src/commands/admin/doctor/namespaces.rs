//! What others have done to a pool's namespace: its Pod Security label, and its ResourceQuotas.

use anyhow::Result;
use nodepool::api::{Enforcement, Kind};
use nodepool::kind::pod;
use nodepool::node::Tenure;
use nodepool::policy::Offer;
use nodepool::raw::{
    Json, Meta,
    keys::{self, POD_SECURITY_LABEL},
};
use nodepool::values::{Amounts, Quantity};
use serde_json::Value;

use super::{
    CheckReport, Status,
    survey::{Survey, Surveyed, edit_command},
};
use crate::cluster::Url;
use crate::commands::admin::manifests;

pub async fn check(survey: &Survey) -> CheckReport {
    let look = async |it: &Surveyed, report: &mut CheckReport| {
        // A user may have one of the two rights without the other.
        let first = pod_security(it, report).await;
        quotas(it, report).await.and(first)
    };
    survey
        .each("each has the Pod Security label that its pool needs, and no ResourceQuota is full of warm pods", look)
        .await
}

async fn pod_security(it: &Surveyed, report: &mut CheckReport) -> Result<()> {
    let (pool, name) = (&it.pool, it.pool.namespace());
    let namespace = it.cluster.get_if_any(&manifests::namespaces().join(name)).await?.unwrap_or_default();
    let level = namespace.label(POD_SECURITY_LABEL).unwrap_or("unset");
    if level == "privileged"
        || namespace.label(keys::POOL) != Some(pool.name())
        || pool.spec.enforcement != Enforcement::Enforce
    {
        return Ok(());
    }
    let privileged = pool.spec.labels.iter().find(|label| Offer::new(pool, label).is_privileged());
    let (status, effect) = match privileged {
        Some(label) if level != "unset" => (Status::Failed, format!("refuses the pods of label {:?}", label.name)),
        _ if namespace.annotation(keys::POD_SECURITY_WAS).is_some() => {
            (Status::Warning, "may refuse what the pool allows".into())
        }
        _ => return Ok(()),
    };
    report.add(
        status,
        format!("the Pod Security label of the namespace {name} was reset to {level}, so Kubernetes {effect}"),
        format!(
            "`kubectl label namespace {name} --overwrite {POD_SECURITY_LABEL}=privileged`, and have whatever manages \
             the namespace leave that label alone; the pool's own podSecurity is enforced there instead"
        ),
    );
    Ok(())
}

async fn quotas(it: &Surveyed, report: &mut CheckReport) -> Result<()> {
    let warm = it.nodes()?.filter(|handle| handle.node.tenure == Tenure::Warm && handle.node.kind() == Kind::Pod);
    let warm: Vec<_> = warm.map(|handle| counted(&handle.object["spec"])).collect();
    if warm.is_empty() {
        return Ok(());
    }
    let namespace = it.pool.namespace();
    for quota in it.cluster.list(&Url::core("ResourceQuota", namespace)).await? {
        if let Some(how) = filled(&quota["status"], &warm) {
            report.warn(
                format!(
                    "idle warm pods fill the ResourceQuota {namespace}/{} ({how}), and a request must create a pod \
                     even to get a warm one",
                    quota.name()
                ),
                format!("raise the quota, or lower minReady with `{}`", edit_command(&it.pool)),
            );
        }
    }
    Ok(())
}

/// What a pod counts for, under each name that a ResourceQuota may use.
fn counted(spec: &Value) -> Amounts {
    let (mut amounts, limits) = (pod::requests(spec), pod::limits(spec));
    for (prefix, list) in [("requests", amounts.clone()), ("limits", limits)] {
        list.positive().for_each(|(resource, amount)| amounts.set(&format!("{prefix}.{resource}"), amount));
    }
    for name in ["pods", "count/pods"] {
        amounts.set(name, Quantity::whole(1));
    }
    amounts
}

/// The resource of which there is too little left for one more pod like the `warm` ones.
fn filled(status: &Value, warm: &[Amounts]) -> Option<String> {
    let (hard, used) = (Amounts::from_json(&status["hard"]), Amounts::from_json(&status["used"]));
    let (mut idle, mut largest) = (Amounts::default(), Amounts::default());
    for pod in warm {
        idle.add(pod);
        largest.raise_to(pod);
    }
    // A quota that shows less in use than the warm pods take has a scope that leaves them out.
    let (resource, idle) = idle.positive().find(|(resource, idle)| {
        let used = used.of(resource);
        used >= *idle && hard.get(*resource).is_some_and(|hard| used + largest.of(resource) > *hard)
    })?;
    Some(format!("{resource}: {} of {} used, {idle} by warm pods", used.of(resource), hard.of(resource)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_quota_is_full_once_no_further_pod_fits() {
        let pod = counted(&json!({"containers": [{"resources": {"requests": {"cpu": "1"}, "limits": {"cpu": "2"}}}]}));
        let judged = |resource: &str, used: &str, hard: &str| {
            filled(&json!({"used": {resource: used}, "hard": {resource: hard}}), &[pod.clone(), pod.clone()])
        };
        assert_eq!(judged("limits.cpu", "4", "5").unwrap(), "limits.cpu: 4 of 5 used, 4 by warm pods");
        assert!(judged("cpu", "3", "3").is_some() && judged("count/pods", "2", "2").is_some());
        assert_eq!(
            [judged("cpu", "2", "3"), judged("secrets", "9", "9"), judged("pods", "0", "0")],
            [None, None, None]
        );
    }
}
