//! A launcher for Zuul: it serves the node requests that Zuul leaves in ZooKeeper, by Nodepool's protocol.
//!
//! | Module | Job |
//! |---|---|
//! | `session` | one ZooKeeper session: follows the records and the pools, and starts what is due |
//! | `work` | what is done about one request or node, under its lock |
//! | `store` | ZooKeeper: the connection, paths and locks |
//! | `decide`, `records` | the protocol's decisions and its JSON, as pure functions |
//!
//! Nothing is kept in memory alone, so a new session or process starts from the records. Two rules keep running jobs
//! safe. Each try at a request has nodes of its own, named after the version of the request that it wrote. And a node
//! gets into a record only in the transaction that fulfils that version, so a node in no record was never Zuul's.

mod decide;
mod records;
mod session;
mod store;
#[cfg(test)]
mod tests;
mod work;

use std::time::Duration;

use anyhow::{Result, ensure};
use session::Session;

use super::hold::{self, Guests};
use crate::cluster::Flags;
use crate::console;
use crate::signals::Signals;

/// Between a session's end and the next.
const PAUSE: Duration = Duration::from_secs(2);
/// Lets the client tell ZooKeeper that the session is over, which frees its locks at once.
const FAREWELL: Duration = Duration::from_millis(500);

/// Serve Zuul's node requests from the pools that you may use, until stopped
///
/// It takes the place of Nodepool's launcher, or runs beside it. Stopping it ends no job, and several may run at once.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl nodepool zuul --zookeeper zk1:2281,zk2:2281 --zookeeper-ca ca.pem --zookeeper-cert client.pem --zookeeper-key key.pem")]
pub struct Args {
    #[command(flatten)]
    zookeeper: store::Address,
    /// Only this pool. Default: every pool that names you
    #[arg(long, value_name = "POOL")]
    pool: Option<String>,
    /// Who may enter the nodes that an autohold keeps: user:NAME, group:NAME, or NAME for both. May be repeated
    #[arg(long, value_name = "WHO", value_parser = hold::guests)]
    hold_for: Vec<Guests>,
}

impl Args {
    pub async fn run(self, flags: &Flags) -> Result<()> {
        ensure!(!flags.is_spread(), "a launcher serves one cluster; choose it with --context, and run one for each");
        let mut signals = Signals::catch()?;
        tokio::select! {
            outcome = Box::pin(self.serve(flags)) => return outcome,
            _ = signals.next() => {}
        }
        tokio::time::sleep(FAREWELL).await;
        Ok(())
    }

    /// Only the first session must open: a mistake in the flags shows then.
    async fn serve(&self, flags: &Flags) -> Result<()> {
        let mut session = Ok(Session::open(self, flags).await?);
        loop {
            let Err(error) = async { session?.run().await }.await;
            console::warn(format!("starting again, since {error:#}"));
            tokio::time::sleep(PAUSE).await;
            session = Session::open(self, flags).await;
        }
    }
}
