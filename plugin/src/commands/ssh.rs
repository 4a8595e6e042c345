use anyhow::{Result, ensure};

use crate::access::{Login, entrance, ssh::Session, tunnel};
use crate::cluster::Flags;
use crate::exit::Exit;
use crate::nodes::{Target, find};
use crate::signals::Signals;

/// Log in to a VM or a cluster's member, with its own key and a checked host key
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl nodepool ssh ubuntu-vm-x7k2p9qd
  kubectl nodepool ssh ubuntu-vm-x7k2p9qd -- 'dmesg | tail'
  kubectl nodepool ssh k8s-b4n8w2zt --member 1")]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// A command for the VM's shell. Default: log in
    #[arg(last = true)]
    command: Vec<String>,
    /// Connect to the VM's Service, and not through the API server
    #[arg(long)]
    direct: bool,
    /// Give the command a terminal
    #[arg(short, long)]
    tty: bool,
    /// An option for ssh, such as 'LocalForward=8080 localhost:80'; may be repeated
    #[arg(short, long, value_name = "NAME=VALUE")]
    option: Vec<String>,
}

impl Args {
    pub async fn run(self, flags: &Flags) -> Result<()> {
        let id = &self.target.id;
        let work = async {
            let handle = find(flags, id).await?;
            let has_ssh = matches!(entrance(&handle.node).login, Login::Ssh);
            ensure!(has_ssh, "{id} is a {}, and has no SSH; use `kubectl nodepool exec`", handle.node.r#type.name());
            let options: Vec<_> =
                self.option.iter().map(|it| format!("-o{it}")).chain(self.tty.then(|| "-t".into())).collect();
            let session = Session::open(&handle, self.target.member.as_deref(), self.direct, tunnel::warn).await?;
            session.interact(&options, &self.command).await
        };
        Exit::quietly(Signals::catch()?.unless_stopped(work).await?)
    }
}
