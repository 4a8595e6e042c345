//! Checks of the install itself.

use std::time::Duration;

use anyhow::Result;
use futures::future::join_all;
use jiff::Timestamp;
use nodepool::raw::{Json, Meta};
use nodepool::values::Span;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::{CheckReport, LOGS, REINSTALL, Status};
use crate::cluster::{Answer, Cluster, Url};
use crate::commands::admin::{
    manifests::{self, NAMESPACE, VERSION, WEBHOOK},
    replicas::{self, Scrape},
    version,
};
use crate::nodes::try_concurrently;

/// Our own certificates and cert-manager's are by default replaced weeks before this.
const EXPIRY_NOTICE: Span = Span::hours(7 * 24);
/// The keeper renews its Lease every two seconds.
const RENEWAL_PATIENCE: u32 = 8;
/// A firewall between the API server and the pods drops packets rather than refuse them.
const SCRAPE_PATIENCE: Duration = Duration::from_secs(15);

/// The manifests that `keep` picks, each with the object that the cluster has for it.
async fn live(cluster: &Cluster, keep: impl Fn(&str) -> bool) -> Result<Vec<(Value, Option<Value>)>> {
    let wanted = manifests::all()?.into_iter().filter(|manifest| keep(manifest["kind"].text()));
    let pair = async |manifest: Value| -> Answer<_> {
        let found = cluster.get_if_any(&Url::object(&manifest)).await?;
        Ok((manifest, found))
    };
    Ok(try_concurrently(wanted.map(pair)).await?)
}

async fn webhooks(cluster: &Cluster) -> Result<Vec<Value>> {
    let configurations = live(cluster, |kind| kind.ends_with("WebhookConfiguration")).await?;
    Ok(configurations
        .into_iter()
        .filter_map(|(_, found)| found)
        .flat_map(|it| it["webhooks"].items().to_vec())
        .collect())
}

/// Whether the webhook is reached by URL, as a process outside the cluster is.
async fn runs_outside(cluster: &Cluster) -> Result<bool> {
    Ok(webhooks(cluster).await?.iter().any(|webhook| webhook["clientConfig"]["url"].is_string()))
}

pub async fn objects(cluster: &Cluster) -> Result<CheckReport> {
    let outside = runs_outside(cluster).await?;
    let objects =
        live(cluster, |kind| !outside || !["Deployment", "Service", "PodDisruptionBudget"].contains(&kind)).await?;
    Ok(compare(&objects))
}

/// Whether an object or a webhook of this name came after 0.1.0.
fn is_recent(name: &str) -> bool {
    let roles = ["nodepool-controller", "nodepool-runners", "nodepool-gates"];
    let webhooks = ["networks.nodepool.dev", "authors.nodepool.dev"];
    roles.contains(&name) || webhooks.contains(&name) || name.starts_with("admin.")
}

/// Takes each manifest with the object that the cluster has for it.
fn compare(objects: &[(Value, Option<Value>)]) -> CheckReport {
    let mut report = CheckReport::default();
    let has_recent_webhook = |object: &Value| object["webhooks"].items().iter().any(|it| is_recent(it["name"].text()));
    // An install that has none of the recent parts is old, and not broken.
    let is_old = !objects
        .iter()
        .filter_map(|(_, found)| found.as_ref())
        .any(|it| is_recent(it.name()) || has_recent_webhook(it));
    if is_old {
        report.warn("the install is older than this plugin, and lacks what was added since", REINSTALL);
    }
    let is_due = |name: &str| !is_old || !is_recent(name);
    for (manifest, found) in objects.iter().filter(|(manifest, _)| is_due(manifest.name())) {
        let what = format!("the {} {}", manifest["kind"].text(), manifest.name());
        let Some(found) = found else {
            report.fail(format!("{what} is missing"), REINSTALL);
            continue;
        };
        for wanted in manifest["webhooks"].items().iter().filter(|it| is_due(it["name"].text())) {
            let (name, policy) = (wanted["name"].text(), &wanted["failurePolicy"]);
            match found["webhooks"].items().iter().find(|webhook| webhook["name"] == name) {
                None => report.fail(format!("{what} lacks the webhook {name}"), REINSTALL),
                Some(webhook) if policy == "Fail" && webhook["failurePolicy"] != *policy => {
                    report.fail(format!("{name} in {what} fails open, so an outage lets anything in"), REINSTALL);
                }
                Some(_) => {}
            }
        }
    }
    report.or_ok(format!("all {} objects are there", objects.len()))
}

pub async fn version(cluster: &Cluster) -> Result<CheckReport> {
    let mut report = CheckReport::default();
    match version::installed(cluster).await {
        Ok(installed) if installed == VERSION => {}
        Ok(installed) => {
            report.warn(format!("the plugin is {VERSION} and the install is {installed}"), version::MEND_SKEW);
        }
        Err(error) => report.warn(format!("{error:#}"), REINSTALL),
    }
    Ok(report.or_ok(format!("the plugin and the install are {VERSION}")))
}

/// Each running replica's name, and its metrics if they can be had.
async fn scrapes(cluster: &Cluster, pods: &[Value]) -> Vec<(String, Result<Scrape>)> {
    let running = pods.iter().filter(|pod| pod["status"]["containerStatuses"][0]["state"]["running"].is_object());
    let scrape = async |pod| timeout(SCRAPE_PATIENCE, Scrape::of(cluster, pod)).await?;
    join_all(running.map(async |pod| (pod.name().to_owned(), scrape(pod).await))).await
}

pub async fn replicas(cluster: &Cluster) -> Result<CheckReport> {
    let mut report = CheckReport::default();
    if runs_outside(cluster).await? {
        return Ok(report.or_ok("the webhook runs outside the cluster"));
    }
    let pods = replicas::list(cluster).await?;
    let obstacles: Vec<_> = pods.iter().filter_map(replicas::obstacle).collect();
    let ready = pods.len() - obstacles.len();
    let scale = format!("kubectl -n {NAMESPACE} scale deployment {WEBHOOK} --replicas=2");
    let refused = cluster.get_if_any(&manifests::deployment()).await?.as_ref().and_then(replicas::refusal);
    let status = if ready == 0 { Status::Failed } else { Status::Warning };
    match pods.len() {
        _ if let Some(refused) = refused => {
            report.add(status, refused.to_string(), format!("exempt the namespace {NAMESPACE} from that rule"));
        }
        0 => report.fail(
            "the webhook has no pod, so nothing can start in any pool",
            format!("`{scale}`; if it wants two already, see `kubectl -n {NAMESPACE} get events`"),
        ),
        1 => report.warn("with one replica, nothing can start in any pool while it restarts", scale),
        _ => {}
    }
    for obstacle in obstacles {
        report.add(status, obstacle, format!("see `kubectl -n {NAMESPACE} describe pods` and `{LOGS}`"));
    }
    let installed = version::installed(cluster).await.ok();
    for (pod, scrape) in scrapes(cluster, &pods).await {
        let Ok(scrape) = scrape else { continue };
        if let Some((runs, installed)) = scrape.version().zip(installed.as_deref()).filter(|(a, b)| a != b) {
            let message = format!("{pod} runs {runs} under the manifests of {installed}");
            report.warn(message, format!("build the image of {installed}, and {REINSTALL}"));
        }
        if let Some(age) = scrape.value::<f64>("nodepool_cache_age_seconds").filter(|age| *age > 10.0) {
            report.warn(format!("a watch of {pod} has been broken for {age:.0}s"), format!("see why in `{LOGS}`"));
        }
    }
    Ok(report.or_ok(format!("{ready} are ready")))
}

pub async fn certificates(cluster: &Cluster) -> Result<CheckReport> {
    let mut report = CheckReport::default();
    let bare = webhooks(cluster).await?.iter().filter(|webhook| webhook["clientConfig"]["caBundle"].is_blank()).count();
    if bare > 0 {
        report.fail(
            format!("{bare} webhooks have no caBundle"),
            format!("a running replica writes it, from ca.crt if the certificate is mounted; see `{LOGS}`"),
        );
    }
    let renew = format!("renew a mounted one; nodepool's own is replaced by a running replica, so see `{LOGS}`");
    let (now, mut soonest) = (Timestamp::now(), None);
    for (pod, scrape) in scrapes(cluster, &replicas::list(cluster).await?).await {
        let seconds = scrape.map(|it| it.value("nodepool_certificate_expiry_timestamp_seconds").filter(|at| *at > 0));
        match seconds.map(|seconds| Timestamp::from_second(seconds?).ok()) {
            Err(error) => report.add(
                Status::Skipped,
                format!("cannot ask {pod} about its certificate: {error:#}"),
                "let the API server reach the metrics port of the webhook's pods, 8080 by default",
            ),
            Ok(None) => report.fail(format!("{pod} has no usable certificate"), &renew),
            Ok(Some(at)) if at <= now => report.fail(format!("the certificate of {pod} expired at {at}"), &renew),
            Ok(Some(at)) if at < EXPIRY_NOTICE.after(now) => {
                report.warn(format!("the certificate of {pod} expires at {at}"), &renew);
            }
            Ok(Some(at)) => soonest = Some(at.min(soonest.unwrap_or(at))),
        }
    }
    Ok(report.or_ok(match soonest {
        Some(at) => format!("the CA is published, and the certificate lasts until {at}"),
        None => "the CA is published; there is no pod to ask about its certificate".into(),
    }))
}

/// Watches for a renewal instead of reading its time, which would take two clocks to agree.
pub async fn keeper(cluster: &Cluster) -> Result<CheckReport> {
    let (mut report, url) = (CheckReport::default(), manifests::lease());
    let first = cluster.get_if_any(&url).await?.unwrap_or_default();
    for _ in 0..RENEWAL_PATIENCE * 2 {
        sleep(Duration::from_millis(500)).await;
        let lease = cluster.get_if_any(&url).await?.unwrap_or_default();
        if let Some(holder) = lease["spec"]["holderIdentity"].some_text().filter(|_| lease["spec"] != first["spec"]) {
            return Ok(report.or_ok(format!("{} holds the Lease", holder.split('_').next().unwrap_or(holder))));
        }
    }
    report.fail(
        format!("nobody renewed the Lease in {RENEWAL_PATIENCE}s, so no gate opens and no lease ends"),
        format!("a ready replica takes it over within 20s; if none does, see `{LOGS}`"),
    );
    Ok(report)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is said of an install that lacks the objects and webhooks that `lacks` picks by name.
    fn statuses(lacks: fn(&str) -> bool) -> Vec<Status> {
        let pair = |manifest: Value| {
            let mut live = manifest.clone();
            if let Some(Value::Array(webhooks)) = live.get_mut("webhooks") {
                webhooks.retain(|webhook| !lacks(webhook["name"].text()));
            }
            (manifest, Some(live).filter(|live| !lacks(live.name())))
        };
        let objects: Vec<_> = manifests::all().unwrap().into_iter().map(pair).collect();
        compare(&objects).0.iter().map(|finding| finding.status).collect()
    }

    #[test]
    fn an_old_install_is_a_warning_and_a_missing_part_a_failure() {
        assert_eq!(statuses(|_| false), [Status::Ok]);
        assert_eq!(statuses(is_recent), [Status::Warning]);
        assert_eq!(statuses(|name| name == "nodepool-controller"), [Status::Failed]);
        assert_eq!(
            statuses(|name| is_recent(name) || name == "entries.nodepool.dev"),
            [Status::Warning, Status::Failed]
        );
    }
}
