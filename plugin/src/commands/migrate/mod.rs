//! Commands for moving from Zuul Nodepool and Senlin. They need no cluster.

mod config_validate;
mod import;
mod input;

use anyhow::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    Import(import::Args),
    ConfigValidate(config_validate::Args),
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Import(args) => args.run(),
            Self::ConfigValidate(args) => args.run(),
        }
    }
}
