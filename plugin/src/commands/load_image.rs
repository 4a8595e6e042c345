use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};

use crate::access::{self, Shell, members};
use crate::cluster::Flags;
use crate::console;
use crate::nodes::{CONCURRENCY, Handle, find};

const IMPORT: &str = "exec sudo -n ctr -n k8s.io images import -";

/// Load a local image archive into every member of a cluster
#[derive(clap::Args)]
#[command(after_help = "Examples:
  docker save example.com/app:dev -o app.tar
  kubectl nodepool load-image k8s-b4n8w2zt app.tar")]
pub struct Args {
    /// The cluster
    #[arg(value_name = "ID")]
    id: String,
    /// An archive from `docker save`, or an OCI archive
    #[arg(value_name = "ARCHIVE")]
    archive: PathBuf,
}

impl Args {
    pub async fn run(self, flags: &Flags) -> Result<()> {
        ensure!(self.archive.is_file(), "{} is not a file; it is read once for each member", self.archive.display());
        let handle = find(flags, &self.id).await?;
        let name = handle.node.r#type.name();
        let members = members(&handle.node).with_context(|| format!("{} is a {name}, not a cluster", self.id))?;
        ensure!(!members.is_empty(), "{} has no members yet; see `kubectl nodepool describe`", self.id);
        let loads = stream::iter(members).map(|member| self.load(&handle, &member.name)).buffer_unordered(CONCURRENCY);
        access::unless_stopped(loads.try_collect()).await
    }

    async fn load(&self, handle: &Handle, member: &str) -> Result<()> {
        let context = || format!("cannot load {} into {member}", self.archive.display());
        let mut archive = tokio::fs::File::open(&self.archive).await.with_context(context)?;
        let shell = Shell::open(handle, Some(member)).await?;
        shell.script(IMPORT, &[], Some(&mut archive), &mut tokio::io::sink()).await.with_context(context)?;
        console::line(format!("loaded into {member}"))
    }
}
