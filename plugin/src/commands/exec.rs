use std::io::IsTerminal;

use anyhow::Result;

use crate::access::{self, Command, Shell, Stdin};
use crate::cluster::Flags;
use crate::exit::Exit;
use crate::nodes::{Target, find};

/// Run a command on a node, and exit with its code
///
/// Without `--` it works as ssh does: the words are one line for the node's sh, which gets stdin. So it can be the remote
/// shell of rsync and git.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl nodepool exec small-x7k2p9qd -- uname -a

  # A shell
  kubectl nodepool exec -it small-x7k2p9qd -- sh

  # On a cluster's first worker
  kubectl nodepool exec k8s-b4n8w2zt --member 1 -- sudo crictl ps

  rsync -a -e 'kubectl nodepool exec' . small-x7k2p9qd:/workspace
  GIT_SSH_COMMAND='kubectl nodepool exec' git push small-x7k2p9qd:/workspace/repo main")]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// The command and its arguments. Default: an interactive sh
    #[arg(trailing_var_arg = true)]
    command: Vec<String>,
    /// Pass stdin on
    #[arg(short = 'i', long)]
    stdin: bool,
    /// Give the command a terminal
    #[arg(short, long)]
    tty: bool,
    /// For a pod: another container than the first
    #[arg(short, long)]
    container: Option<String>,
}

impl Args {
    pub async fn run(mut self, flags: &Flags) -> Result<()> {
        if self.command.is_empty() {
            (self.command, self.stdin, self.tty) = (vec!["sh".into()], true, std::io::stdin().is_terminal());
        } else if std::env::args_os().rev().nth(self.command.len()).is_none_or(|before| before != "--") {
            (self.command, self.stdin) = (vec!["sh".into(), "-c".into(), self.command.join(" ")], true);
        }
        let work = async {
            let shell = Shell::open(&find(flags, &self.target.id).await?, self.target.member.as_deref()).await?;
            shell
                .in_container(self.container)?
                .attach(&Command::of(self.command), Stdin::from_flags(self.stdin, self.tty))
                .await
        };
        Exit::quietly(access::unless_stopped(work).await?)
    }
}
