//! Looks an install over. It changes nothing: what it creates are dry runs and access reviews.

mod access;
mod install;
mod pools;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use crate::{
    cluster::{ApiError, Cluster, Flags},
    console,
    exit::{Exit, FAILURE},
    nodes::Site,
};

const LOGS: &str = "kubectl -n nodepool-system logs -l app.kubernetes.io/name=nodepool-webhook --tail=50";

/// Check the install, its pools and who can reach into them, and say how to mend what is wrong
#[derive(clap::Args)]
#[command(after_help = "Exits 1 if a check fails; warnings alone exit 0. Most checks take a cluster admin.

Examples:
  kubectl nodepool doctor
  kubectl nodepool doctor -o json")]
pub struct Args {
    /// The output format
    #[arg(short, long, value_parser = ["json"])]
    output: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    Skipped,
    Warning,
    Failed,
}

#[derive(Serialize)]
struct Finding {
    check: &'static str,
    status: Status,
    message: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    mend: String,
}

/// What one check found.
#[derive(Default)]
struct Report(Vec<Finding>);

impl Report {
    fn add(&mut self, status: Status, message: impl Into<String>, mend: impl Into<String>) {
        self.0.push(Finding { check: "", status, message: message.into(), mend: mend.into() });
    }

    fn fail(&mut self, message: impl Into<String>, mend: impl Into<String>) {
        self.add(Status::Failed, message, mend);
    }

    fn warn(&mut self, message: impl Into<String>, mend: impl Into<String>) {
        self.add(Status::Warning, message, mend);
    }

    /// Says that all is well, unless something else has been said.
    fn or_ok(mut self, message: impl Into<String>) -> Self {
        if self.0.is_empty() {
            self.add(Status::Ok, message, "");
        }
        self
    }
}

impl Args {
    pub async fn run(self, flags: &Flags) -> Result<()> {
        let site = Site::open(Cluster::connect(flags)?).await?;
        let cluster = &site.cluster;
        let reports = tokio::join!(
            named("install", install::objects(cluster)),
            named("version", install::version(cluster)),
            named("replicas", install::replicas(cluster)),
            named("certificates", install::certificates(cluster)),
            named("keeper", install::keeper(cluster)),
            named("admission", pools::admission(&site)),
            named("pools", pools::health(&site)),
            named("kubevirt", pools::kubevirt(&site)),
            named("rbac", access::risks(&site)),
        );
        let findings: Vec<_> = <[Vec<Finding>; 9]>::from(reports).into_iter().flatten().collect();
        match self.output {
            Some(_) => console::print(format!("{:#}\n", json!({"items": findings})))?,
            None => findings.iter().try_for_each(print)?,
        }
        Exit::quietly(if findings.iter().any(|finding| finding.status == Status::Failed) { FAILURE } else { 0 })
    }
}

async fn named(check: &'static str, look: impl Future<Output = Result<Report>>) -> Vec<Finding> {
    let report = look.await.unwrap_or_else(|error| {
        let mut report = Report::default();
        if error.downcast_ref().is_some_and(ApiError::is_forbidden) {
            report.add(Status::Skipped, "you may not read what this needs", "run doctor as a cluster admin");
        } else {
            report.fail(format!("could not be checked: {error:#}"), "see that the API server is well, and try again");
        }
        report
    });
    report.0.into_iter().map(|finding| Finding { check, ..finding }).collect()
}

fn print(finding: &Finding) -> Result<()> {
    let word = match finding.status {
        Status::Ok => "ok",
        Status::Skipped => "skip",
        Status::Warning => "WARN",
        Status::Failed => "FAIL",
    };
    console::line(format!("{word:<4}  {:<12}  {}", finding.check, finding.message.replace('\n', " ")))?;
    if finding.mend.is_empty() { Ok(()) } else { console::line(format!("{:20}To mend: {}", "", finding.mend)) }
}
