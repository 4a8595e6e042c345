//! `config-validate`

use anyhow::{Result, ensure};
use nodepool::import::Options;

use super::input::{Input, counted};
use crate::console;

/// Check that a Nodepool configuration imports whole
///
/// Works offline, and exits 1 on any mistake. For a file of Pools, see `check --pools`.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl nodepool config-validate /etc/nodepool/nodepool.yaml")]
pub struct Args {
    #[command(flatten)]
    input: Input,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let import = self.input.import(Options::default())?;
        ensure!(import.mistakes() == 0, "{}; see above", counted(import.mistakes(), "mistake"));
        let pools = counted(import.all_pools().count(), "pool");
        let labels = counted(import.all_pools().map(|pool| pool.spec.labels.len()).sum(), "label");
        console::line(format!("valid: {pools} with {labels}"))
    }
}
