//! Looks an install over. Without `--launch` it changes nothing: what it creates are dry runs and access reviews.
//!
//! ```text
//! install, pools, access      the install and the Pools, as they are stored
//! labels, policies, clones    what the API server answers when something is tried
//! warm, nodes, namespaces     what has become of each pool's nodes and namespace, read from a survey
//! endings                     the nodes that should have gone, from the same survey
//! launch                      real nodes
//! ```

mod access;
mod clones;
mod endings;
mod history;
mod install;
mod labels;
mod launch;
mod namespaces;
mod nodes;
mod policies;
mod pools;
mod report;
mod rights;
mod survey;
mod warm;

use anyhow::{Result, ensure};
use nodepool::values::{Span, names};
use report::{CheckReport, Finding, Status};
use serde_json::json;
use survey::Survey;

use crate::cluster::{Cluster, Flags};
use crate::exit::{Exit, FAILURE};
use crate::nodes::ClusterPools;
use crate::output;

const LOGS: &str = "kubectl -n nodepool-system logs -l app.kubernetes.io/name=nodepool-webhook --tail=50";
const REINSTALL: &str = "run `kubectl nodepool install --image IMAGE` again, or `helm upgrade` if Helm installed it";

/// Check the install, its pools and who can reach into them, and say how to mend what is wrong
#[derive(clap::Args)]
#[command(after_help = "Exits 1 if a check fails; warnings alone exit 0. Most checks take a cluster admin.

Examples:
  kubectl nodepool doctor
  kubectl nodepool doctor -o json

  # Also get a real node of each label of one pool, enter it and release it
  kubectl nodepool doctor --launch --pool ci")]
pub struct Args {
    /// The output format
    #[arg(short, long, value_parser = ["json"])]
    output: Option<String>,
    /// Check only this pool, beside the install
    #[arg(long, value_name = "POOL")]
    pool: Option<String>,
    /// Also request, enter and release a node of each label that you may use, one at a time
    #[arg(long)]
    launch: bool,
    /// With --launch: only this label; may be repeated
    #[arg(long, value_name = "LABEL", requires = "launch")]
    label: Vec<String>,
    /// With --launch: how long each node may take to start, and to go. Default: the pool's launchTimeout
    #[arg(long, value_name = "DURATION", requires = "launch")]
    timeout: Option<Span>,
}

impl Args {
    pub async fn run(self, flags: &Flags) -> Result<()> {
        let here = self.narrow(ClusterPools::open(Cluster::connect(flags)?).await?)?;
        let mut findings = Box::pin(examine(&here, flags, self.pool.is_some())).await;
        // Launches take a while, so the text is printed as it comes.
        let show = |found: &[Finding]| found.iter().filter(|_| self.output.is_none()).try_for_each(Finding::print);
        show(&findings)?;
        let mut ending = Ok(());
        if self.launch {
            let mut launcher = launch::Launcher::new(&here.cluster, flags, self.timeout)?;
            let offers = here.pools.iter().flat_map(|pool| pool.spec.labels.iter().map(move |label| (pool, label)));
            for (pool, label) in offers.filter(|(_, label)| self.label.is_empty() || self.label.contains(&label.name)) {
                let found = Box::pin(launcher.launch(pool, label)).await;
                show(&found)?;
                findings.extend(found);
                if let Some(interruption) = launcher.interruption.take() {
                    ending = Err(interruption);
                    break;
                }
            }
        }
        if self.output.is_some() {
            output::document(&json!({"items": findings}), "json")?;
        }
        ending?;
        Exit::quietly(if findings.iter().any(|finding| finding.status == Status::Failed) { FAILURE } else { 0 })
    }

    /// The pools that were asked about.
    fn narrow(&self, whole: ClusterPools) -> Result<ClusterPools> {
        let mut pools = whole.pools.clone();
        if let Some(wanted) = &self.pool {
            pools.retain(|pool| pool.name() == wanted);
            let known = whole.pools.iter().map(|pool| pool.name());
            ensure!(!pools.is_empty(), "there is no pool {wanted:?}{}", names::suggestion(wanted, known));
        }
        for wanted in &self.label {
            let known = pools.iter().flat_map(|pool| &pool.spec.labels).map(|label| label.name.as_str());
            let is_offered = pools.iter().any(|pool| pool.label(wanted).is_some());
            ensure!(is_offered, "no pool offers the label {wanted:?}{}", names::suggestion(wanted, known));
        }
        Ok(ClusterPools { cluster: whole.cluster, pools })
    }
}

async fn examine(here: &ClusterPools, flags: &Flags, is_narrowed: bool) -> Vec<Finding> {
    let cluster = &here.cluster;
    let stored = async {
        tokio::join!(
            named("install", install::objects(cluster)),
            named("version", install::version(cluster)),
            named("replicas", install::replicas(cluster)),
            named("certificates", install::certificates(cluster)),
            named("keeper", install::keeper(cluster)),
            named("admission", pools::admission(here)),
            named("pools", pools::health(here, is_narrowed)),
            named("kubevirt", pools::kubevirt(here)),
            named("rbac", access::risks(here)),
            named("sharing", async { Ok(access::sharing(here)) }),
        )
    };
    let tried = async {
        let survey = Survey::take(here).await;
        let (policies, labels, clones, warm, nodes, endings, namespaces) = tokio::join!(
            named("policies", policies::check(cluster, &survey)),
            labels::check(&survey, flags),
            clones::check(&survey),
            warm::check(&survey),
            nodes::check(&survey),
            endings::check(&survey),
            namespaces::check(&survey),
        );
        let of_pools = [
            ("labels", labels),
            ("clones", clones),
            ("warm", warm),
            ("nodes", nodes),
            ("endings", endings),
            ("namespaces", namespaces),
        ];
        policies.into_iter().chain(of_pools.into_iter().flat_map(|(check, report)| report.named(check)))
    };
    let (stored, tried) = tokio::join!(Box::pin(stored), Box::pin(tried));
    <[Vec<Finding>; 10]>::from(stored).into_iter().flatten().chain(tried).collect()
}

async fn named(check: &'static str, look: impl Future<Output = Result<CheckReport>>) -> Vec<Finding> {
    let report = look.await.unwrap_or_else(|error| {
        let mut report = CheckReport::default();
        report.stumble(&error);
        report
    });
    report.named(check)
}
