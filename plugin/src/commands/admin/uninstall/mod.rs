//! Removes nodepool by itself, since the keeper may be the very thing that is broken.
//!
//! It looks at what is left, does the steps of the earliest stage that has any, and looks again. So it may be stopped
//! anywhere and run again, and what a living keeper does meanwhile only leaves it less to do.

mod steps;
mod survey;

use std::{
    io::{self, IsTerminal, Write},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use nodepool::values::Span;
use steps::{Stage, Step};
use survey::Remains;
use tokio::time::{Instant, sleep};

use super::manifests;
use crate::cluster::{Cluster, Flags};
use crate::console::{self, Progress};
use crate::nodes::concurrently;

/// Time for every API server to see that admission is off, and for the last pod that it gated to be stored.
const SETTLE: Duration = Duration::from_secs(1);
/// A refusal may come from a policy that has only just been deleted. One that lasts this many rounds does not.
const MAX_REFUSALS: u32 = 5;

/// Remove nodepool, its pools and its leased nodes from the cluster
#[derive(clap::Args)]
#[command(after_help = "Examples:
  # See what would go
  kubectl nodepool uninstall --dry-run

  # Keep the pools for later, and uninstall with no question
  kubectl get pools.nodepool.dev,poolquotas.nodepool.dev -o yaml > pools.yaml
  kubectl nodepool uninstall --yes")]
pub struct Args {
    /// Print the steps and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
    /// How long to wait for everything to go
    #[arg(long, default_value = "5m", value_name = "DURATION")]
    timeout: Span,
    /// Leave to Helm what it can delete by itself
    #[arg(long, hide = true)]
    helm_hook: bool,
}

impl Args {
    pub async fn run(self, flags: &Flags) -> Result<()> {
        let cluster = Cluster::connect(flags)?;
        let survey = Remains::take(&cluster, self.helm_hook).await.context("cannot see what is installed")?;
        let steps = steps::of(&survey);
        if steps.is_empty() {
            return console::line(format!("nodepool is not installed at {}", cluster.server()));
        }
        if self.dry_run {
            return steps.iter().try_for_each(|step| console::line(&step.text));
        }
        if !self.yes {
            confirm(&cluster, &steps)?;
        }
        self.remove(&cluster).await?;
        let release = survey.installed.iter().find_map(manifests::helm_release);
        if let Some(release) = release.filter(|_| !self.helm_hook) {
            console::note(format!("If Helm still lists the release, run `helm uninstall {release} --no-hooks`."));
        }
        console::line("nodepool is uninstalled")
    }

    async fn remove(&self, cluster: &Cluster) -> Result<()> {
        const AGAIN: &str = "nodepool is partly removed; mend this and run `kubectl nodepool uninstall` again";
        let deadline = Instant::now() + self.timeout.into();
        let (mut progress, mut refusals) = (Progress::default(), 0);
        loop {
            let mut steps = match Remains::take(cluster, self.helm_hook).await {
                Ok(survey) => steps::of(&survey),
                Err(error) if Instant::now() > deadline => return Err(error.context(AGAIN)),
                Err(error) => {
                    progress.log(&format!("{error:#}"));
                    sleep(SETTLE).await;
                    continue;
                }
            };
            let Some(first) = steps.first() else { return Ok(()) };
            ensure!(Instant::now() < deadline, "gave up after {}, still to {}. {AGAIN}", self.timeout, first.text);
            progress.show(&first.text);
            let stage = first.stage;
            steps.retain(|step| step.stage == stage);
            let outcomes = concurrently(steps.iter().map(|step| step.carry_out(cluster))).await;
            match outcomes.into_iter().find_map(Result::err) {
                Some(error) if refusals == MAX_REFUSALS => return Err(error.context(AGAIN)),
                Some(_) => refusals += 1,
                None => refusals = 0,
            }
            if refusals > 0 || matches!(stage, Stage::Stop | Stage::Wait) {
                sleep(SETTLE).await;
            }
        }
    }
}

fn confirm(cluster: &Cluster, steps: &[Step]) -> Result<()> {
    if !io::stdin().is_terminal() {
        bail!("there is no terminal to ask on; see what would go with --dry-run, then add --yes");
    }
    for step in steps {
        console::note(&step.text);
    }
    write!(io::stderr(), "\nDo all this at {}? [y/N] ", console::printable(&cluster.server()))?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    ensure!(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"), "nothing was changed");
    Ok(())
}
