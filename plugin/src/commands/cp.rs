use std::path::Path;

use anyhow::{Result, bail, ensure};

use crate::access::{
    self, Shell,
    copy::{self, Download, Filter},
};
use crate::cluster::Flags;
use crate::nodes::find;

/// Copy a file, or a folder's contents, to or from a node
///
/// A path on the node may be a pattern, whose matches go into a local folder. The copy goes on after a broken connection.
/// The node needs sh and tar. Nothing that it sends is written outside the destination.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl nodepool cp . small-x7k2p9qd:/workspace --gitignore --exclude .git
  kubectl nodepool cp small-x7k2p9qd:/workspace/report.xml .
  kubectl nodepool cp 'small-x7k2p9qd:/workspace/**/*.log' logs")]
pub struct Args {
    /// A local path, or ID:PATH
    source: String,
    /// ID:PATH, or a local path
    destination: String,
    /// For a cluster: the name of a member, or its number; 0 is the control plane and the default
    #[arg(long)]
    member: Option<String>,
    #[command(flatten)]
    filter: Filter,
}

/// The node and path of `ID:PATH`. `./a:b` and `C:\a` are local.
fn remote(argument: &str) -> Option<(&str, &str)> {
    let (id, path) = argument.split_once(':').filter(|(id, _)| id.len() > 1 && !id.contains(['/', '\\']))?;
    Some((id, if path.is_empty() { "." } else { path }))
}

impl Args {
    pub async fn run(self, flags: &Flags) -> Result<()> {
        let open = async |id| Shell::open(&find(flags, id).await?, self.member.as_deref()).await;
        let work = async {
            match (remote(&self.source), remote(&self.destination)) {
                (None, Some((id, path))) => {
                    copy::upload(&open(id).await?, Path::new(&self.source), path, &self.filter).await
                }
                (Some((id, remote)), None) => {
                    ensure!(!self.filter.gitignore, "--gitignore is for copying to a node; use --exclude");
                    let (shell, local) = (&open(id).await?, Path::new(&self.destination));
                    Download { shell, remote, local, filter: &self.filter, workdir: None, is_optional: false }
                        .run()
                        .await
                }
                _ => bail!(
                    "exactly one side must be on a node, written ID:PATH; write a local name with a colon as ./NAME"
                ),
            }
        };
        access::unless_stopped(work).await
    }
}
