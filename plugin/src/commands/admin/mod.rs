//! Commands for whoever runs the product.

mod init;
mod install;
mod version;

use anyhow::Result;

use crate::cluster::Flags;

/// Where the webhook runs, and its Deployment's name.
const NAMESPACE: &str = "nodepool-system";
const DEPLOYMENT: &str = "nodepool-webhook";

#[derive(clap::Subcommand)]
pub enum Command {
    Init(init::Args),
    Install(install::Args),
    Version(version::Args),
}

impl Command {
    pub async fn run(self, flags: &Flags) -> Result<()> {
        match self {
            Self::Init(args) => args.run(),
            Self::Install(args) => args.run(flags).await,
            Self::Version(args) => args.run(flags).await,
        }
    }
}
