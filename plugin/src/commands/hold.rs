use anyhow::{Context, Result};
use nodepool::api::Subject;
use nodepool::import;
use nodepool::node::Hold;
use nodepool::raw::{keys, to_text};
use nodepool::values::Span;
use serde_json::json;

use crate::cluster::Flags;
use crate::console;
use crate::nodes::{Handle, find};

/// Keep a node, and the others of its request, for debugging
///
/// Held nodes outlast their lease, up to the pool's lease.maxHold, and `release` skips them unless given --held.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl nodepool hold dind-x7k2p9qd --reason 'flaky test'
  kubectl nodepool hold dind-x7k2p9qd --reason 'job 42' --for user:alice --for group:developers --ttl 8h")]
pub struct Args {
    /// Any node of the request
    #[arg(value_name = "ID")]
    id: String,
    /// Why, for whoever finds the nodes
    #[arg(long)]
    reason: String,
    /// Who else may enter and release them: user:NAME, group:NAME, or NAME for both. May be repeated
    #[arg(long = "for", value_name = "WHO", value_parser = guests)]
    guests: Vec<Guests>,
    /// How long, from when they were first held. Default: the pool's lease.maxHold
    #[arg(long, value_name = "DURATION")]
    ttl: Option<Span>,
}

/// What one `--for` stands for.
pub type Guests = Vec<Subject>;

/// Kubernetes keeps no list of users or groups, so a bare name could be either.
pub fn guests(text: &str) -> Result<Guests, String> {
    let subject = import::subject(text)?;
    Ok(if subject == Subject::group(text) { vec![Subject::user(text), subject] } else { vec![subject] })
}

impl Args {
    pub async fn run(self, flags: &Flags) -> Result<()> {
        let mut handles = find(flags, &self.id).await?.with_siblings().await?;
        place(&mut handles, &Hold { reason: self.reason, guests: self.guests.concat(), ttl: self.ttl }).await?;
        handles.iter().try_for_each(|handle| console::line(format!("{} is on hold{}", handle.node.id, until(handle))))
    }
}

/// Returns once the guests can enter.
pub async fn place(handles: &mut [Handle], hold: &Hold) -> Result<()> {
    for handle in handles.iter_mut() {
        handle.ensure_started()?;
        let id = handle.node.id.clone();
        let annotations = json!({keys::HOLD: to_text(hold), keys::HEARTBEAT: null});
        handle.annotate(annotations).await.with_context(|| format!("cannot hold {id}"))?;
    }
    for handle in handles {
        handle.await_access().await?;
    }
    Ok(())
}

fn until(handle: &Handle) -> String {
    handle.node.expires(&handle.pool().spec.lease).map(|end| format!(" until {end:.0}")).unwrap_or_default()
}

/// Says why a node was not released, and how to.
pub fn explain(handle: &Handle) {
    let (id, reason) = (&handle.node.id, handle.node.hold.as_ref().map_or("", |hold| &hold.reason));
    console::note(format!(
        "{id} stays on hold{} ({reason}); end it with `kubectl nodepool release --held {id}`",
        until(handle)
    ));
}
