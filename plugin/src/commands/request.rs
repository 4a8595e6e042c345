use anyhow::{Context, Result};
use nodepool::provision::ask::MAX_REQUEST_SIZE;

use crate::cluster::Flags;
use crate::output::Output;
use crate::record::{self, NodeRecord};
use crate::request::{Goal, Options};
use crate::signals::Signals;

/// Get nodes by label, all or none, and wait until they can be used
#[derive(clap::Args)]
#[command(after_help = "Examples:
  # One node
  kubectl nodepool request small

  # Three together, printing only their IDs, in this order
  kubectl nodepool request dind small small -o name

  # In a job that may be retried
  kubectl nodepool request small --request-id \"$JOB_ID\" --ttl 1h --timeout 10m")]
pub struct Args {
    /// A label for each node; see `kubectl nodepool labels`
    #[arg(required = true, value_name = "LABEL")]
    labels: Vec<String>,
    /// This many nodes of each label
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_REQUEST_SIZE)))]
    count: u32,
    /// Return once the request is made. The IDs change if warm nodes take their place
    #[arg(long)]
    no_wait: bool,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    output: Output,
}

impl Args {
    pub async fn run(self, flags: &Flags) -> Result<()> {
        let labels = self.labels.iter().flat_map(|label| std::iter::repeat_n(label.clone(), self.count as usize));
        let goal = if self.no_wait { Goal::Created } else { Goal::Usable };
        let mut signals = Signals::catch()?;
        let request = self.options.acquire(flags, labels.collect(), goal, &mut signals).await?;
        let deliver = async {
            request.stop_heartbeat().await.context("cannot make the lease outlast this command")?;
            let records: Vec<_> = request.nodes().iter().map(NodeRecord::of).collect();
            self.output.printer(record::COLUMNS, flags.is_spread()).list(&records, "nodes")
        };
        let delivered = signals.unless_stopped(deliver).await;
        if delivered.is_err() {
            signals.unless_stopped(request.withdraw()).await?;
        }
        delivered
    }
}
