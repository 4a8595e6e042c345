//! A whole job: get nodes, copy in, run, copy out, release.

mod job;
mod notices;
mod variables;

use std::{io::IsTerminal, path::PathBuf};

use anyhow::{Context, Result, bail, ensure};
use job::Job;
use nodepool::node::Hold;
use notices::Notices;
use variables::{prefix, variable};

use super::hold;
use crate::access::{
    Command, Stdin,
    copy::{self, Download, Filter},
};
use crate::cluster::{Flags, key_value};
use crate::console;
use crate::exit::{CutOff, Exit};
use crate::nodes::Handle;
use crate::request::{Attempt, Goal, Options};
use crate::signals::{Signal, Signals};

/// Get a node, run a command on it, and release it
///
/// On a pod or a VM the command runs there. For a namespace or a cluster it runs here, with a KUBECONFIG that reaches
/// the node. A job outlives a broken connection. The exit code is the command's; 121 to 125 are nodepool's own, and 122
/// says that the node could not be launched or was taken away.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl nodepool run small -- uname -a

  # With a database beside it, at $NODEPOOL_DB_HOST
  kubectl nodepool run dind --with db=postgres --gitignore --copy-in .:/workspace --copy-out /workspace/out:out -- make test

  # Against a cluster of its own
  kubectl nodepool run k8s -- kubectl get nodes")]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub struct Args {
    /// The label of the node
    #[arg(value_name = "LABEL")]
    label: String,
    /// The command and its arguments
    #[arg(last = true, required = true)]
    command: Vec<String>,
    /// One more node, whose address the command gets as NODEPOOL_NAME_HOST; may be repeated
    #[arg(long, value_name = "NAME=LABEL", value_parser = key_value)]
    with: Vec<(String, String)>,
    /// Copy a file or a folder's contents to the node first; may be repeated
    #[arg(long, value_name = "LOCAL:REMOTE", value_parser = copy_in)]
    copy_in: Vec<Transfer>,
    #[command(flatten)]
    filter: Filter,
    /// Copy from the node afterwards, also if the command failed; REMOTE may be a pattern. May be repeated
    #[arg(long, value_name = "REMOTE:LOCAL", value_parser = copy_out)]
    copy_out: Vec<Transfer>,
    /// The same, but it is no error if nothing is there
    #[arg(long, value_name = "REMOTE:LOCAL", value_parser = copy_out)]
    copy_out_optional: Vec<Transfer>,
    /// A variable for the command; NAME alone passes on your own value. May be repeated
    #[arg(short, long, value_name = "NAME=VALUE", value_parser = variable)]
    env: Vec<(String, String)>,
    /// A variable from your own environment or from a file, which reaches no URL, object or log. May be repeated
    #[arg(long, value_name = "NAME[=@FILE]")]
    secret: Vec<String>,
    /// Where the command starts. Default: where the first folder was copied to, else the node's own choice
    #[arg(short, long, value_name = "FOLDER")]
    workdir: Option<String>,
    /// Keep the nodes for debugging if the command or a --copy-out fails
    #[arg(long)]
    hold_on_failure: bool,
    /// Who may then enter them, as for `hold --for`
    #[arg(long, value_name = "WHO", requires = "hold_on_failure", value_parser = hold::guests)]
    hold_for: Vec<hold::Guests>,
    /// Pass stdin on even if it is a terminal; any other stdin is, unless --no-stdin is given
    #[arg(short = 'i', long)]
    stdin: bool,
    /// Leave stdin unread, as inside a `while read` loop or a piped script
    #[arg(long, conflicts_with_all = ["stdin", "tty"])]
    no_stdin: bool,
    /// Give the command a terminal
    #[arg(short, long)]
    tty: bool,
    #[command(flatten)]
    options: Options,
}

#[derive(Clone)]
struct Transfer {
    local: PathBuf,
    remote: String,
}

// A local path may have a colon, as on Windows, so each splits at the remote path's end.
fn copy_in(text: &str) -> Result<Transfer, &'static str> {
    transfer(text.rsplit_once(':')).ok_or("write it as LOCAL:REMOTE")
}

fn copy_out(text: &str) -> Result<Transfer, &'static str> {
    transfer(text.split_once(':').map(|(remote, local)| (local, remote))).ok_or("write it as REMOTE:LOCAL")
}

fn transfer(paths: Option<(&str, &str)>) -> Option<Transfer> {
    let (local, remote) = paths.filter(|(local, remote)| !local.is_empty() && !remote.is_empty())?;
    Some(Transfer { local: local.into(), remote: remote.into() })
}

impl Args {
    pub async fn run(self, flags: &Flags) -> Result<()> {
        self.check()?;
        let secrets = self.secret.iter().map(|text| variables::secret(text)).collect::<Result<_>>()?;
        let labels = [&self.label].into_iter().chain(self.with.iter().map(|(_, label)| label)).cloned().collect();
        let mut signals = Signals::catch()?;
        let request = self.options.acquire(flags, labels, Goal::Usable, &mut signals).await?;
        let outcome = request.while_beating(Box::pin(self.work(&request, secrets, &mut signals))).await;
        match signals.unless_stopped(request.release()).await {
            Ok(held) => held.iter().for_each(hold::explain),
            Err(error) => console::warn(format!("cannot release the nodes, which are left to lapse: {error:#}")),
        }
        Exit::quietly(outcome?)
    }

    /// What can be known to fail before any node is taken.
    fn check(&self) -> Result<()> {
        for Transfer { local, .. } in &self.copy_in {
            local.metadata().with_context(|| format!("cannot copy {}", local.display()))?;
        }
        for (at, (name, _)) in self.with.iter().enumerate() {
            let is_new = self.with[..at].iter().all(|(earlier, _)| prefix(earlier) != prefix(name));
            ensure!(is_new, "two --with would both set {}_HOST; give them different names", prefix(name));
        }
        Ok(())
    }

    async fn work(&self, request: &Attempt, secrets: Vec<(String, String)>, signals: &mut Signals) -> Result<u8> {
        let mut nodes = request.nodes();
        if let Some(held) = nodes.iter().find(|it| it.node.hold.is_some()) {
            bail!(
                "this request's node {} is on hold; release it with --held, or use another --request-id",
                held.node.id
            );
        }
        let (main, others) = nodes.split_first_mut().context("the request has no nodes")?;
        let neighbours = || self.with.iter().map(|(name, _)| name.as_str()).zip(others.iter());
        let variables = [variables::of_nodes(main, neighbours()), self.env.clone()].concat();
        let command =
            Command { words: self.command.clone(), variables, secrets, folder: self.folder().map(Into::into) };
        let job = signals.unless_stopped(Job::on(main)).await?;
        let notices = Notices::new(job.vigil(), neighbours());
        let steps = async {
            signals.unless_stopped(self.deliver(&job)).await?;
            let ending = job.run(&command, self.stdin(&job), signals).await;
            let is_node_lost = ending.code.as_ref().is_err_and(anyhow::Error::is::<CutOff>);
            let copied = if is_node_lost { Ok(()) } else { signals.unless_stopped(self.collect(&job)).await };
            anyhow::Ok((ending, copied))
        };
        let (ending, copied) = notices.during(Box::pin(steps)).await?;

        let failure = match (&ending.code, &copied) {
            (Ok(0), Ok(())) => return Ok(0),
            (Ok(0), Err(_)) => "the results could not be copied".into(),
            (Ok(code), _) => format!("the command exited with code {code}"),
            (Err(_), _) => "the command could not finish".into(),
        };
        let is_cancelled = ending.was_signalled || copied.as_ref().is_err_and(Signal::caused);
        let is_taken = ending.code.as_ref().is_err() && job.vigil().is_released();
        if !is_cancelled {
            let _ = signals.unless_stopped(self.mourn(&notices, &mut nodes, failure, is_taken)).await;
        }
        match (ending.code, copied) {
            (Ok(0), Err(error)) => Err(error),
            (code, copied) => {
                copied.unwrap_or_else(|error| console::warn(format!("{error:#}")));
                code
            }
        }
    }

    /// Tells of the neighbours that died, and holds the nodes if that was asked for and there is one to debug.
    async fn mourn(&self, notices: &Notices, nodes: &mut [Handle], reason: String, is_taken: bool) -> Result<()> {
        notices.look_again().await;
        if self.hold_on_failure && !is_taken {
            let hold = Hold { reason, guests: self.hold_for.concat(), ttl: None };
            hold::place(nodes, &hold)
                .await
                .unwrap_or_else(|error| console::warn(format!("cannot hold the nodes: {error:#}")));
        }
        Ok(())
    }

    fn folder(&self) -> Option<&str> {
        let first_folder = || self.copy_in.iter().find(|it| it.local.is_dir()).map(|it| it.remote.as_str());
        self.workdir.as_deref().or_else(first_folder)
    }

    fn stdin(&self, job: &Job) -> Stdin {
        match job {
            _ if self.no_stdin => Stdin::Closed,
            // It has our own, whatever that is.
            Job::Here { .. } => Stdin::Piped,
            Job::There(_) => Stdin::from_flags(self.stdin || !std::io::stdin().is_terminal(), self.tty),
        }
    }

    async fn deliver(&self, job: &Job) -> Result<()> {
        if !self.copy_out.is_empty() || !self.copy_out_optional.is_empty() {
            job.shell()?;
        }
        for Transfer { local, remote } in &self.copy_in {
            copy::upload(job.shell()?, local, remote, &self.filter).await?;
        }
        Ok(())
    }

    /// One copy that fails does not stop the rest. The last failure is the error, and the others are told.
    async fn collect(&self, job: &Job) -> Result<()> {
        let mut outcome = Ok(());
        let (required, optional) =
            (self.copy_out.iter().map(|it| (it, false)), self.copy_out_optional.iter().map(|it| (it, true)));
        for (Transfer { local, remote }, is_optional) in required.chain(optional) {
            let (shell, filter, workdir) = (job.shell()?, &Filter::default(), self.folder());
            if let Err(error) = (Download { shell, remote, local, filter, workdir, is_optional }).run().await
                && let Err(earlier) = std::mem::replace(&mut outcome, Err(error))
            {
                console::error(format!("{earlier:#}"));
            }
        }
        outcome
    }
}
