use anyhow::{Context, Result, bail, ensure};
use nodepool::node::Node;
use nodepool::values::Span;
use serde_json::json;

use crate::access::entrance;
use crate::cluster::Flags;
use crate::console;
use crate::exit::{Exit, LAUNCH_FAILED, TIMED_OUT};
use crate::nodes::find;
use crate::record;

/// Change how many workers a cluster has
///
/// Growth waits for room like any request. Workers that go are drained first.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl nodepool scale k8s-b4n8w2zt --workers 3")]
pub struct Args {
    /// The cluster
    #[arg(value_name = "ID")]
    id: String,
    /// How many workers it should have
    #[arg(long)]
    workers: u32,
    /// Return once the change is asked for
    #[arg(long)]
    no_wait: bool,
    /// Stop waiting after this long; the change stays asked for
    #[arg(long, value_name = "DURATION", default_value = "30m")]
    timeout: Span,
}

impl Args {
    pub async fn run(self, flags: &Flags) -> Result<()> {
        let (id, workers) = (&self.id, self.workers);
        let mut handle = find(flags, id).await?;
        let name = handle.node.r#type.name();
        ensure!(entrance(&handle.node).has_members, "{id} is a {name}, and only a cluster has workers");
        handle.patch(json!({"spec": {"workers": workers}})).await.with_context(|| format!("cannot scale {id}"))?;
        if self.no_wait {
            return console::line(format!("{id} is scaling to {workers} workers"));
        }
        let Ok(is_there) =
            tokio::time::timeout(self.timeout.into(), handle.watch_while(|node| missing(node, workers))).await
        else {
            let status = missing(&handle.node, workers)?.unwrap_or_default();
            bail!(Exit::new(TIMED_OUT, format!("timed out ({status}); {id} goes on scaling unless you scale it back")));
        };
        ensure!(is_there?, "{id} was released meanwhile");
        console::line(format!("{id} has {workers} workers"))
    }
}

fn missing(node: &Node, workers: u32) -> Result<Option<String>> {
    if let Some(cause) = node.failure_message() {
        bail!(Exit::new(LAUNCH_FAILED, format!("{} failed: {cause}", node.id)));
    }
    let sandbox = node.sandbox.as_ref().context("the node is not a cluster")?;
    let wanted = sandbox.workers_wanted;
    ensure!(wanted == workers, "{} was scaled to {wanted} workers meanwhile", node.id);
    let members = &sandbox.status.members;
    let ready = members.iter().skip(1).filter(|member| member.ready).count();
    let is_done = sandbox.status.workers == Some(workers) && ready == workers as usize && members.len() == ready + 1;
    Ok((!is_done).then(|| record::message(node).unwrap_or(format!("{ready} of {workers} workers are ready"))))
}
