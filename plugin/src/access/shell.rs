//! Runs commands on a node, whether it is a pod or a VM.

use std::io::IsTerminal;

use anyhow::{Result, bail, ensure};
use tokio::io::{self, AsyncRead, AsyncWrite};

use super::{Login, entrance, pod_exec::Container, ssh};
use crate::console;
use crate::nodes::Handle;

/// containerd never reports the end of a command that leaves much of its input unread, unless something reads on.
const READ_ON: &str = r#""$@"; code=$?; exec 3<&0; cat <&3 >/dev/null 2>&1 & exit $code"#;

/// An open way to run commands on one machine.
pub enum Shell {
    Exec(Container),
    Ssh(ssh::Session),
}

/// What a command gets of the user's own input.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stdin {
    Closed,
    Piped,
    Terminal,
}

pub(super) struct Streams<'a> {
    pub stdin: Option<&'a mut (dyn AsyncRead + Unpin)>,
    pub stdout: &'a mut (dyn AsyncWrite + Unpin),
    pub stderr: &'a mut (dyn AsyncWrite + Unpin),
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
        match entrance(&handle.node).login {
            Login::Exec(container) => container(handle, member).map(Self::Exec),
            Login::Ssh => ssh::Session::open(handle, member, false).await.map(Self::Ssh),
            Login::None => bail!("{id} is a {name}, with nothing to enter; use `kubectl nodepool kubeconfig {id}`"),
        }
    }

    /// The same, in the container that `--container` names, if it names one.
    pub fn in_container(self, name: Option<String>) -> Result<Self> {
        match self {
            _ if name.is_none() => Ok(self),
            Self::Exec(container) => Ok(Self::Exec(Container { name, ..container })),
            Self::Ssh(_) => bail!("only a pod has containers; leave out --container"),
        }
    }

    /// `command`, made safe to give more input than it reads. It then needs `sh`.
    pub fn tolerating_unread_input(&self, command: Vec<String>) -> Vec<String> {
        match self {
            Self::Exec(_) => ["sh", "-c", READ_ON, "sh"].map(String::from).into_iter().chain(command).collect(),
            Self::Ssh(_) => command,
        }
    }

    /// Runs a command on the user's own streams, and returns its exit code.
    pub async fn attach(&self, command: &[String], stdin: Stdin) -> Result<u8> {
        let (mut input, mut stdout, mut stderr) = (io::stdin(), io::stdout(), io::stderr());
        let input = (stdin != Stdin::Closed).then_some(&mut input as _);
        let streams = Streams { stdin: input, stdout: &mut stdout, stderr: &mut stderr };
        match (self, stdin) {
            (Self::Exec(container), _) => container.exec(command, streams, stdin == Stdin::Terminal).await,
            (Self::Ssh(session), Stdin::Terminal) => session.interact(&["-t".into()], &[ssh::quoted(command)?]).await,
            (Self::Ssh(session), _) => session.exec(command, streams).await,
        }
    }

    /// Runs a shell script of ours, with `arguments` as `$1` and on. If it fails, the error holds its stderr.
    pub async fn script(
        &self,
        script: &str,
        arguments: &[&str],
        stdin: Option<&mut (dyn AsyncRead + Unpin)>,
        stdout: &mut (dyn AsyncWrite + Unpin),
    ) -> Result<()> {
        let command: Vec<_> =
            ["sh", "-c", script, "sh"].iter().chain(arguments).map(|word| (*word).to_owned()).collect();
        let command = if stdin.is_some() { self.tolerating_unread_input(command) } else { command };
        let mut complaint = Vec::new();
        let streams = Streams { stdin: stdin.map(|stdin| stdin as _), stdout, stderr: &mut complaint };
        let code = match self {
            Self::Exec(container) => container.exec(&command, streams, false).await?,
            Self::Ssh(session) => session.exec(&command, streams).await?,
        };
        let complaint: String = String::from_utf8_lossy(&complaint).trim().chars().take(2000).collect();
        ensure!(code == 0, "{complaint} (exit code {code} on the node)");
        Ok(())
    }
}
