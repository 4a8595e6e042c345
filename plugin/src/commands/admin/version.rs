use anyhow::{Context, Result, bail};
use nodepool::raw::{Json, keys};
use serde_json::json;

use super::manifests::{NAMESPACE, VERSION};
use crate::cluster::{Cluster, Flags, Url};
use crate::console;
use crate::output;

pub const MEND_SKEW: &str = "use the matching plugin, or upgrade with `kubectl nodepool install`";

/// Print the versions of the plugin and of the install
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl nodepool version
  kubectl nodepool version --client -o json")]
pub struct Args {
    /// Only the plugin's; needs no cluster
    #[arg(long)]
    client: bool,
    /// The output format
    #[arg(short, long, value_parser = ["json", "yaml"])]
    output: Option<String>,
}

impl Args {
    pub async fn run(self, flags: &Flags) -> Result<()> {
        let server = if self.client {
            None
        } else {
            let read = async { installed(&Cluster::connect(flags)?).await };
            read.await.inspect_err(|error| console::warn(format!("{error:#}"))).ok()
        };
        if let Some(format) = &self.output {
            output::document(&json!({"client": VERSION, "server": server}), format)?;
        } else {
            console::line(format!("Client: {VERSION}"))?;
            server.iter().try_for_each(|server| console::line(format!("Server: {server}")))?;
        }
        if let Some(server) = server.filter(|server| server != VERSION) {
            console::warn(format!("the plugin is {VERSION} and the install is {server}; {MEND_SKEW}"));
        }
        Ok(())
    }
}

/// The version of the install.
pub async fn installed(cluster: &Cluster) -> Result<String> {
    match cluster.get(&Url::core("ConfigMap", NAMESPACE).join("nodepool-version")).await {
        Ok(stamp) => Ok(stamp["data"]["version"].some_text().unwrap_or("unknown").to_owned()),
        // Without the install's RBAC rules an ordinary user is forbidden, so the answer alone does not tell.
        Err(error)
            if error.code().is_some()
                && matches!(cluster.get_if_any(&Url::raw("/apis").join(keys::GROUP)).await, Ok(None)) =>
        {
            bail!("nodepool is not installed here; see `kubectl nodepool install --help`")
        }
        Err(error) => Err(error).context("cannot read the install's version"),
    }
}
