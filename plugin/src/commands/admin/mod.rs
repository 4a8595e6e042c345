//! Commands for whoever runs the product.

mod dashboard;
mod doctor;
mod init;
mod install;
mod manifests;
mod replicas;
mod uninstall;
mod version;
mod viewers;

use anyhow::Result;

use crate::cluster::Flags;

#[derive(clap::Subcommand)]
pub enum Command {
    Dashboard(dashboard::Args),
    Init(init::Args),
    Install(install::Args),
    Uninstall(uninstall::Args),
    Doctor(doctor::Args),
    Version(version::Args),
}

impl Command {
    pub async fn run(self, flags: &Flags) -> Result<()> {
        match self {
            Self::Dashboard(args) => args.run(flags).await,
            Self::Init(args) => args.run(),
            Self::Install(args) => args.run(flags).await,
            Self::Uninstall(args) => args.run(flags).await,
            Self::Doctor(args) => Box::pin(args.run(flags)).await,
            Self::Version(args) => args.run(flags).await,
        }
    }
}
