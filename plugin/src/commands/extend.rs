use anyhow::{Context, Result, ensure};
use nodepool::raw::keys;
use nodepool::values::Span;
use serde_json::json;

use crate::cluster::Flags;
use crate::console;
use crate::nodes::{Handle, find_all};

/// Lengthen the leases of nodes, up to the pool's lease.max
#[derive(clap::Args)]
#[command(after_help = "Examples:
  # Until two hours from now
  kubectl nodepool extend small-x7k2p9qd --ttl 2h

  # By half an hour
  kubectl nodepool extend small-x7k2p9qd --by 30m")]
pub struct Args {
    /// The nodes
    #[arg(required = true, value_name = "ID")]
    ids: Vec<String>,
    /// End the lease this long from now, unless it ends later already. Default: the pool's default lease
    #[arg(long, value_name = "DURATION")]
    ttl: Option<Span>,
    /// Add this much to the lease instead
    #[arg(long, value_name = "DURATION", conflicts_with = "ttl")]
    by: Option<Span>,
}

impl Args {
    pub async fn run(self, flags: &Flags) -> Result<()> {
        for mut handle in find_all(flags, &self.ids).await? {
            let id = handle.node.id.clone();
            ensure!(
                handle.node.hold.is_none(),
                "{id} is on hold, which has its own end; use `kubectl nodepool hold --ttl`"
            );
            let ttl = self.new_ttl(&handle);
            handle.annotate(json!({keys::TTL: ttl})).await.with_context(|| format!("cannot extend {id}"))?;
            match handle.node.expires(&handle.pool().spec.lease) {
                Some(end) => console::line(format!("{id} is leased until {end:.0}"))?,
                None => console::line(format!("{id} will be leased for {ttl} once it starts"))?,
            }
        }
        Ok(())
    }

    /// A lease's length is counted from its start.
    fn new_ttl(&self, handle: &Handle) -> Span {
        let lease = &handle.pool().spec.lease;
        let current = handle.node.ttl.unwrap_or(lease.default_ttl());
        let used =
            handle.node.lease_start().map(|start| Span::between(start, handle.cluster().now())).unwrap_or_default();
        let sum = |a: Span, b: Span| Span(a.0.saturating_add(b.0));
        match (self.by, self.ttl) {
            (Some(more), _) => sum(current, more),
            (None, Some(left)) => sum(used, left).max(current),
            (None, None) => sum(used, lease.default_ttl()).min(lease.max_ttl()).max(current),
        }
    }
}
