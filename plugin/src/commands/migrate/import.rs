//! `import`

use anyhow::{Result, ensure};
use nodepool::api::Subject;
use nodepool::import::{Options, subject};

use super::input::{Input, counted, pair};
use crate::console;

/// Print Pools and PoolQuotas for a Nodepool configuration or a pair of Senlin profiles
///
/// Works offline. Every key that is dropped or changes meaning gets a line on stderr, and so does every mistake. A label
/// that cannot work is left out.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl nodepool import nodepool.yaml --users developers --tenant web=web-team > pools.yaml
  kubectl nodepool import master.yaml worker.yaml --image ubuntu-16.04=example.com/kubeadm:1.34 --flavor big=4:8Gi")]
pub struct Args {
    #[command(flatten)]
    input: Input,
    /// Who may use the pools: GROUP, user:NAME or system:serviceaccount:NAMESPACE:NAME. Default: cluster admins
    #[arg(long, value_name = "SUBJECT", value_delimiter = ',', value_parser = subject)]
    users: Vec<Subject>,
    /// Whom a tenant's limits cover, written as for --users. Default: the group named like the tenant
    #[arg(long, value_name = "NAME=GROUP", value_delimiter = ',', value_parser = |text: &str| pair(text, subject))]
    tenant: Vec<(String, Subject)>,
    /// Print nothing and fail if the files hold any mistake
    #[arg(long)]
    strict: bool,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let mut options = Options { users: self.users, ..Options::default() };
        for (tenant, member) in self.tenant {
            options.tenants.entry(tenant).or_default().push(member);
        }
        let import = self.input.import(options)?;
        let mistakes = counted(import.mistakes(), "mistake");
        ensure!(!self.strict || import.mistakes() == 0, "{mistakes}; correct the files, or leave out --strict");
        console::print(import.to_yaml())?;
        if import.mistakes() > 0 {
            console::warn(format!("imported in spite of {mistakes}; see above for what was left out"));
        }
        Ok(())
    }
}
