//! The command line. Each command is a module with its own flags and `run`.

mod admin;
mod audit;
mod check;
pub mod completion;
mod cp;
mod describe;
mod exec;
mod extend;
mod hold;
mod inventory;
mod kubeconfig;
mod labels;
mod list;
mod load_image;
mod logs;
mod migrate;
mod port_forward;
mod quota;
#[cfg(test)]
mod reference;
mod release;
mod request;
mod request_list;
mod run;
mod scale;
mod ssh;
#[cfg(test)]
#[path = "../../tests/text/mod.rs"]
mod text;
mod usage;
mod zuul;

use anyhow::Result;

use crate::cluster::{Flags, Stamina};

/// Disposable pods, namespaces, VMs and clusters, by label
#[derive(clap::Parser)]
#[command(name = "kubectl-nodepool", bin_name = "kubectl nodepool", version, max_term_width = 120)]
#[command(after_help = "Examples:
  kubectl nodepool labels
  kubectl nodepool run small -- uname -a
  kubectl nodepool request small")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub flags: Flags,
}

#[derive(clap::Subcommand)]
pub enum Command {
    Labels(labels::Args),
    Request(request::Args),
    Run(Box<run::Args>),
    List(list::Args),
    Describe(describe::Args),
    Exec(exec::Args),
    Ssh(ssh::Args),
    Logs(logs::Args),
    Cp(cp::Args),
    PortForward(port_forward::Args),
    Kubeconfig(kubeconfig::Args),
    Inventory(inventory::Args),
    Scale(scale::Args),
    LoadImage(load_image::Args),
    Extend(extend::Args),
    Hold(hold::Args),
    #[command(visible_alias = "delete")]
    Release(release::Args),
    RequestList(request_list::Args),
    Quota(quota::Args),
    Usage(usage::Args),
    Check(check::Args),
    Audit(audit::Args),
    Zuul(zuul::Args),
    #[command(flatten)]
    Migrate(migrate::Command),
    #[command(flatten)]
    Admin(admin::Command),
    Completion(completion::Args),
}

impl Command {
    /// Whether the exit code is that of a command of the user's.
    pub fn runs_a_command(&self) -> bool {
        matches!(self, Self::Run(_) | Self::Exec(_) | Self::Ssh(_))
    }

    fn stamina(&self) -> Stamina {
        match self {
            Self::Run(_) => Stamina::Run,
            Self::Exec(_) | Self::Cp(_) | Self::Logs(_) | Self::LoadImage(_) | Self::Zuul(_) => Stamina::Visit,
            Self::Request(_) => Stamina::Request,
            _ => Stamina::None,
        }
    }

    pub async fn run(self, flags: &Flags) -> Result<()> {
        let flags = &Flags { stamina: self.stamina(), ..flags.clone() };
        match self {
            Self::Labels(args) => args.run(flags).await,
            Self::Request(args) => Box::pin(args.run(flags)).await,
            Self::Run(args) => Box::pin(args.run(flags)).await,
            Self::List(args) => args.run(flags).await,
            Self::Describe(args) => args.run(flags).await,
            Self::Exec(args) => args.run(flags).await,
            Self::Ssh(args) => args.run(flags).await,
            Self::Logs(args) => args.run(flags).await,
            Self::Cp(args) => args.run(flags).await,
            Self::PortForward(args) => args.run(flags).await,
            Self::Kubeconfig(args) => args.run(flags).await,
            Self::Inventory(args) => args.run(flags).await,
            Self::Scale(args) => args.run(flags).await,
            Self::LoadImage(args) => args.run(flags).await,
            Self::Extend(args) => args.run(flags).await,
            Self::Hold(args) => args.run(flags).await,
            Self::Release(args) => args.run(flags).await,
            Self::RequestList(args) => args.run(flags).await,
            Self::Quota(args) => args.run(flags).await,
            Self::Usage(args) => args.run(flags).await,
            Self::Check(args) => args.run(flags).await,
            Self::Audit(args) => args.run(flags).await,
            Self::Zuul(args) => Box::pin(args.run(flags)).await,
            Self::Migrate(command) => command.run(),
            Self::Admin(command) => command.run(flags).await,
            Self::Completion(args) => args.run(),
        }
    }
}
