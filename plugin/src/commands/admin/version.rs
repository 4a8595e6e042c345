use anyhow::Result;
use nodepool::{json::Json, object};
use serde_json::json;

use crate::{
    cluster::{Cluster, Flags, Url},
    console,
};

const VERSION: &str = env!("CARGO_PKG_VERSION");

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
            installed(flags).await.inspect_err(|error| console::warn(format!("{error:#}"))).ok()
        };
        let versions = json!({"client": VERSION, "server": server});
        match self.output.as_deref() {
            Some("json") => console::print(format!("{versions:#}\n"))?,
            Some(_) => console::print(nodepool::documents::to_yaml(&versions))?,
            None => {
                console::line(format!("Client: {VERSION}"))?;
                server.iter().try_for_each(|server| console::line(format!("Server: {server}")))?;
            }
        }
        if server.is_some_and(|server| server != VERSION) {
            console::warn(
                "the plugin and the install differ; use the matching plugin, or upgrade with `kubectl nodepool install`",
            );
        }
        Ok(())
    }
}

async fn installed(flags: &Flags) -> Result<String> {
    let url = Url::of(&object::resource("apps/v1", "Deployment"), Some(super::NAMESPACE)).join(super::DEPLOYMENT);
    match Cluster::connect(flags)?.get(&url).await {
        Ok(deployment) => Ok(deployment.label("app.kubernetes.io/version").unwrap_or("unknown").to_owned()),
        Err(error) if error.is_not_found() => {
            anyhow::bail!("nodepool is not installed here; see `kubectl nodepool install --help`")
        }
        Err(error) => Err(anyhow::Error::new(error).context("cannot read the install's version")),
    }
}
