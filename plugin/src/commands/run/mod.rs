//! A whole job: get nodes, copy in, run, copy out, release.

mod job;

use std::{io::IsTerminal, path::PathBuf};

use anyhow::{Context, Result, bail, ensure};
use job::Job;
use nodepool::node::Hold;

use super::hold;
use crate::access::{Stdin, copy};
use crate::cluster::{Flags, key_value};
use crate::console;
use crate::exit::Exit;
use crate::nodes::Handle;
use crate::request::{Attempt, Goal, Options};
use crate::signals::Signals;

/// Get a node, run a command on it, and release it
///
/// On a pod or a VM the command runs there. For a namespace or a cluster it runs here, with a KUBECONFIG that reaches
/// the node. The exit code is the command's; 121 to 125 are nodepool's own.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl nodepool run small -- uname -a

  # With a database beside it, at $NODEPOOL_DB_HOST
  kubectl nodepool run dind --with db=postgres --copy-in .:/src --copy-out /src/out:out -- make test

  # Against a cluster of its own
  kubectl nodepool run k8s -- kubectl get nodes")]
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
    /// Copy from the node afterwards, also if the command failed; may be repeated
    #[arg(long, value_name = "REMOTE:LOCAL", value_parser = copy_out)]
    copy_out: Vec<Transfer>,
    /// A variable for the command; NAME alone passes on your own value. May be repeated
    #[arg(short, long, value_name = "NAME=VALUE", value_parser = variable)]
    env: Vec<(String, String)>,
    /// Where the command starts. Default: where the first folder was copied to, else the node's own choice
    #[arg(short, long, value_name = "FOLDER")]
    workdir: Option<String>,
    /// Keep the nodes for debugging if the command fails
    #[arg(long)]
    hold_on_failure: bool,
    /// Who may then enter them, as for `hold --for`
    #[arg(long, value_name = "WHO", requires = "hold_on_failure", value_parser = hold::guests)]
    hold_for: Vec<hold::Guests>,
    /// Pass stdin on even if it is a terminal; any other stdin always is
    #[arg(short = 'i', long)]
    stdin: bool,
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

fn variable(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value.to_owned())));
    if !name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
        return Err("a variable's name starts with a letter or an underscore".into());
    }
    let value = value.or_else(|| std::env::var(name).ok());
    Ok((name.to_owned(), value.ok_or(format!("{name} is not set here; write NAME=VALUE"))?))
}

/// `my-db` is `NODEPOOL_MY_DB`.
fn prefix(name: &str) -> String {
    format!("NODEPOOL_{}", name.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_"))
}

impl Args {
    pub async fn run(self, flags: &Flags) -> Result<()> {
        self.check()?;
        let labels = [&self.label].into_iter().chain(self.with.iter().map(|(_, label)| label)).cloned().collect();
        let mut signals = Signals::catch()?;
        let request = self.options.acquire(flags, labels, Goal::Usable, &mut signals).await?;
        let outcome = request.while_beating(Box::pin(self.work(&request, &mut signals))).await;
        match signals.unless_stopped(request.release()).await {
            Ok(held) => held.iter().for_each(hold::explain),
            Err(error) => {
                console::warn(format!("cannot release the nodes, which will lapse in two minutes: {error:#}"));
            }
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

    async fn work(&self, request: &Attempt, signals: &mut Signals) -> Result<u8> {
        let mut nodes = request.nodes();
        if let Some(held) = nodes.iter().find(|it| it.node.hold.is_some()) {
            bail!(
                "this request's node {} is on hold; release it with --held, or use another --request-id",
                held.node.id
            );
        }
        let environment = self.environment(&nodes);
        let main = nodes.first_mut().context("the request has no nodes")?;
        let job = signals.unless_stopped(self.prepare(main)).await?;
        let first_folder = self.copy_in.iter().find(|it| it.local.is_dir()).map(|it| &it.remote);
        let stdin = Stdin::from_flags(self.stdin || !std::io::stdin().is_terminal(), self.tty);
        let ending = job.run(&self.command, &environment, self.workdir.as_ref().or(first_folder), stdin, signals).await;

        let succeeded = matches!(ending.code, Ok(0));
        let copied = signals.unless_stopped(self.collect(&job)).await;
        if self.hold_on_failure && !succeeded && !ending.was_signalled {
            let reason = ending
                .code
                .as_ref()
                .map_or("the command could not finish".into(), |code| format!("the command exited with code {code}"));
            let hold = Hold { reason, guests: self.hold_for.concat(), ttl: None };
            if let Err(error) = signals.unless_stopped(hold::place(&mut nodes, &hold)).await {
                console::warn(format!("cannot hold the nodes: {error:#}"));
            }
        }
        match copied {
            Err(error) if succeeded => return Err(error),
            Err(error) => console::warn(format!("{error:#}")),
            Ok(()) => {}
        }
        ending.code
    }

    async fn prepare(&self, node: &mut Handle) -> Result<Job> {
        let job = Job::on(node).await?;
        if !self.copy_out.is_empty() {
            job.shell()?;
        }
        for Transfer { local, remote } in &self.copy_in {
            copy::upload(job.shell()?, local, remote).await?;
        }
        Ok(job)
    }

    /// One copy that fails does not stop the rest.
    async fn collect(&self, job: &Job) -> Result<()> {
        let mut failures = Vec::new();
        for Transfer { local, remote } in &self.copy_out {
            failures.extend(copy::download(job.shell()?, remote, local).await.err().map(|error| format!("{error:#}")));
        }
        ensure!(failures.is_empty(), failures.join("\n"));
        Ok(())
    }

    fn environment(&self, nodes: &[Handle]) -> Vec<(String, String)> {
        let mut variables: Vec<_> =
            nodes.iter().take(1).map(|main| (job::NODE_VARIABLE.into(), main.node.id.clone())).collect();
        for ((name, _), handle) in self.with.iter().zip(nodes.iter().skip(1)) {
            variables.push((prefix(name) + "_ID", handle.node.id.clone()));
            variables.extend(
                handle.node.address.as_deref().map(|address| (prefix(name) + "_HOST", host_of(address).into())),
            );
        }
        variables.into_iter().chain(self.env.iter().cloned()).collect()
    }
}

/// The host of an IP address, a `host:port` or a URL.
fn host_of(address: &str) -> &str {
    let address = address.trim_start_matches("https://");
    match address.rsplit_once(':') {
        Some((host, _)) if address.parse::<std::net::IpAddr>().is_err() => host.trim_matches(['[', ']']),
        _ => address,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_address_of_any_kind_gives_its_host() {
        let addresses = ["10.0.0.1", "fd00::1", "vm.example.com:22", "[fd00::1]:22", "https://10.0.0.1:6443"];
        assert_eq!(addresses.map(super::host_of), ["10.0.0.1", "fd00::1", "vm.example.com", "fd00::1", "10.0.0.1"]);
    }
}
