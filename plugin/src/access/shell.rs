//! Runs commands on a node, whether it is a pod or a VM: as a job where it can keep one, else on one plain stream.

use std::{cell::Cell, io::IsTerminal};

use anyhow::{Context, Result, bail};
use nodepool::values::names;
use tokio::io::{self, AsyncRead, AsyncWrite};

use super::{
    Login, entrance,
    job::{self, Command, Complaint, Ending, Flow, LINE_BREAK, Machine as _, Streams},
    machine::{Machine, Route},
    pod_exec::Container,
    ssh,
};
use crate::console;
use crate::exit::KILLED;
use crate::nodes::{Handle, Vigil};
use crate::stdio;

/// containerd never reports the end of a command that leaves much of its input unread, unless something reads on.
const READ_ON: &str = r#""$@"; code=$?; exec 3<&0; cat <&3 >/dev/null 2>&1 & exit $code"#;
/// Writes stdin to a private file in the first of the folders `$2` that takes it, and prints its path.
const STASH: &str = r#"umask 077
for folder in $2; do cat 2>/dev/null >"$folder/$1" && exec printf %s "$folder/$1"; done; exit 1"#;

/// An open way to run commands on one machine.
pub struct Shell {
    machine: Machine,
    /// Whether the machine has turned out to be unable to keep a job.
    is_plain: Cell<bool>,
}

/// What a command gets of the user's own input.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stdin {
    Closed,
    Piped,
    Terminal,
}

/// A script of ours that did not exit with 0.
#[derive(Debug, thiserror::Error)]
#[error("{complaint} (exit code {code} on the node)")]
pub struct Failed {
    pub code: u8,
    pub complaint: String,
}

impl Stdin {
    /// From kubectl's `-i` and `-t`.
    pub fn from_flags(stdin: bool, tty: bool) -> Self {
        if tty && std::io::stdin().is_terminal() {
            return Self::Terminal;
        }
        if tty {
            console::warn("no terminal is given to the command, because stdin is not one");
        }
        if stdin { Self::Piped } else { Self::Closed }
    }
}

impl Shell {
    pub async fn open(handle: &Handle, member: Option<&str>) -> Result<Self> {
        handle.ensure_started()?;
        let (id, name) = (&handle.node.id, handle.node.r#type.name());
        let route = match entrance(&handle.node).login {
            Login::Exec(container) => Route::Exec(container(handle, member)?),
            // A job says once that it has lost its connection, and not at every try.
            Login::Ssh => Route::Ssh(ssh::Session::open(handle, member, false, drop).await?),
            Login::None => bail!("{id} is a {name}, with nothing to enter; use `kubectl nodepool kubeconfig {id}`"),
        };
        Ok(Self { machine: Machine::new(route, handle), is_plain: false.into() })
    }

    /// The same, in the container that `--container` names, if it names one.
    pub fn in_container(mut self, container: Option<String>) -> Result<Self> {
        match &mut self.machine.route {
            _ if container.is_none() => {}
            Route::Exec(Container { name, .. }) => *name = container,
            Route::Ssh(_) => bail!("only a pod has containers; leave out --container"),
        }
        Ok(self)
    }

    pub fn vigil(&self) -> &Vigil {
        &self.machine.vigil
    }

    /// Runs a command on the user's own streams, and returns its exit code once all of its output is written.
    pub async fn attach(&self, command: &Command, stdin: Stdin) -> Result<u8> {
        let has_terminal = stdin == Stdin::Terminal;
        if let (Route::Ssh(session), true) = (&self.machine.route, has_terminal) {
            let words = ssh::quoted(&self.as_words(command).await?)?;
            return self.confirmed(session.interact(&["-t".into()], &[words]).await).await;
        }
        let mut input = (stdin != Stdin::Closed).then(stdio::Input::default);
        let work = stdio::with_output(async |stdout, stderr| {
            let streams = Streams { stdin: input.as_mut().map(|input| input as _), stdout, stderr };
            match &self.machine.route {
                Route::Exec(container) if has_terminal => {
                    self.confirmed(container.exec(&self.as_words(command).await?, streams, true).await).await
                }
                _ => self.run(command, streams, Flow::Live).await,
            }
        });
        work.await.map_err(console::write_failure)?
    }

    /// Runs a shell script of ours, with `arguments` as `$1` and on. If it fails, the error is a [`Failed`].
    pub async fn script(
        &self,
        script: &str,
        arguments: &[&str],
        stdin: Option<&mut (dyn AsyncRead + Unpin)>,
        stdout: &mut (dyn AsyncWrite + Unpin),
    ) -> Result<()> {
        let mut complaint = Complaint::default();
        let streams = Streams { stdin: stdin.map(|stdin| stdin as _), stdout, stderr: &mut complaint };
        match Box::pin(self.run(&Command::script(script, arguments), streams, Flow::Bulk)).await? {
            0 => Ok(()),
            code => Err(Failed { code, complaint: complaint.text() }.into()),
        }
    }

    /// Runs a script on one plain stream, which may end anywhere and say anything of how it ended.
    pub(super) async fn unchecked(
        &self,
        script: &str,
        arguments: &[&str],
        stdin: Option<&mut (dyn AsyncRead + Unpin)>,
        stdout: &mut (dyn AsyncWrite + Unpin),
    ) -> Result<u8> {
        let streams = Streams { stdin: stdin.map(|stdin| stdin as _), stdout, stderr: &mut io::sink() };
        self.machine.connect(&Command::script(script, arguments).words, streams).await
    }

    async fn run(&self, command: &Command, mut streams: Streams<'_>, flow: Flow) -> Result<u8> {
        let id = self.vigil().last_seen().node.id;
        if !self.is_plain.get() {
            match Box::pin(job::run(&self.machine, command, &mut streams, flow)).await? {
                Ending::Exited { code, ran_out_of_memory, left_running } => {
                    let code = self.confirmed(Ok(code)).await?;
                    if ran_out_of_memory {
                        console::warn(self.vigil().last_seen().out_of_memory());
                    }
                    if left_running {
                        console::note("the command left something running, whose further output is not shown");
                    }
                    return Ok(code);
                }
                Ending::Lost => {
                    self.machine.ensure_alive().await?;
                    let folders = self.machine.place().folders;
                    bail!(
                        "{id} has lost the command or its output. Its container restarted, nodepool's processes there \
                         were killed, or the first of {folders} that can be written is full or was emptied"
                    );
                }
                Ending::Unable(why) => {
                    self.is_plain.set(true);
                    console::warn(format!(
                        "{id} cannot keep a job, since {why}; as with `kubectl exec`, a broken connection ends the \
                         command, and may not be noticed"
                    ));
                }
            }
        }
        let mut words = self.as_words(command).await?;
        // Whatever has variables or is a script of ours has needed `sh` all along.
        let has_sh = flow == Flow::Bulk || !command.variables.is_empty();
        if has_sh && streams.stdin.is_some() && matches!(self.machine.route, Route::Exec(_)) {
            words = [Command::script(READ_ON, &[]).words, words].concat();
        }
        self.confirmed(self.machine.connect(&words, streams).await).await
    }

    /// The outcome of a command, unless it was the end of its node that caused it.
    async fn confirmed(&self, outcome: Result<u8>) -> Result<u8> {
        if !matches!(outcome, Ok(..=128)) {
            self.machine.ensure_alive().await?;
        }
        if matches!(outcome, Ok(KILLED)) && !self.is_plain.get() {
            // A container that is being killed takes a moment to say why, and no longer answers meanwhile.
            let mut streams = Streams { stdin: None, stdout: &mut io::sink(), stderr: &mut io::sink() };
            Box::pin(job::run(&self.machine, &Command::script(":", &[]), &mut streams, Flow::Bulk)).await?;
        }
        outcome
    }

    /// A command for one plain stream, whose words are in a URL. Its variables go ahead of it in a file, if they can.
    async fn as_words(&self, command: &Command) -> Result<Vec<String>> {
        if command.variables.is_empty() && command.secrets.is_empty() {
            return Ok(command.in_the_open());
        }
        let (text, mut path) = (format!("{LINE_BREAK}\n{}", command.definition(true)), Vec::new());
        let name = format!(".nodepool-command-{}", names::hex(&rand::random::<[u8; 12]>()));
        let arguments = [name.as_str(), self.machine.place().folders];
        match Box::pin(self.script(STASH, &arguments, Some(&mut text.as_bytes()), &mut path)).await {
            Ok(()) => Ok(Command::script(r#". "$1"; rm -f -- "$1"; np_command"#, &[str::from_utf8(&path)?]).words),
            Err(_) if command.secrets.is_empty() => Ok(command.in_the_open()),
            Err(error) => Err(error).context("--secret needs sh and a folder that can be written on the node"),
        }
    }
}
