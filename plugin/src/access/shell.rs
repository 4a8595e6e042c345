//! Runs commands on a node, whether it is a pod or a VM.

use std::io::IsTerminal;

use anyhow::{Result, bail, ensure};
use nodepool::{
    json::Json,
    kinds::{NodeType, pod},
};
use tokio::io::{self, AsyncRead, AsyncWrite};

use super::{pod_exec::Container, ssh};
use crate::{console, nodes::Handle};

/// containerd never reports the end of a command that leaves much of its input unread, unless something reads on.
const READ_ON: &str = r#""$@"; code=$?; exec 3<&0; cat <&3 >/dev/null 2>&1 & exit $code"#;

pub enum Shell {
    Pod(Container),
    Vm(ssh::Session),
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
        let id = &handle.node.id;
        match handle.node.r#type {
            NodeType::Pod | NodeType::IsolatedPod => {
                ensure!(member.is_none(), "{id} is a pod, and only a cluster has members; leave out --member");
                Ok(Self::Pod(Container {
                    cluster: handle.cluster().clone(),
                    pod: handle.pod_url(),
                    name: Self::main_container(handle),
                }))
            }
            NodeType::Vm | NodeType::Cluster => Ok(Self::Vm(ssh::Session::open(handle, member, false).await?)),
            NodeType::Namespace => {
                bail!("{id} is a namespace, with nothing to enter; use `kubectl nodepool kubeconfig {id}`")
            }
        }
    }

    /// The container that a pod node's commands run in. `None` for a sandbox's pod whose label has gone.
    pub fn main_container(handle: &Handle) -> Option<String> {
        let of_label = || {
            let label = handle.label()?;
            let spec = pod::template::spec(&label.name, label.pod.as_ref()?, handle.pool().spec.pod_security);
            spec["containers"][0]["name"].some_text().map(str::to_owned)
        };
        let own = pod::main_container(&handle.object)
            .and_then(|at| handle.object["spec"]["containers"][at]["name"].some_text());
        own.map(str::to_owned).or_else(of_label)
    }

    pub fn choose_container(&mut self, name: String) -> Result<()> {
        let Self::Pod(container) = self else { bail!("only a pod has containers; leave out --container") };
        container.name = Some(name);
        Ok(())
    }

    /// `command`, made safe to give more input than it reads. It then needs `sh`.
    pub fn tolerating_unread_input(&self, command: Vec<String>) -> Vec<String> {
        match self {
            Self::Pod(_) => ["sh", "-c", READ_ON, "sh"].map(String::from).into_iter().chain(command).collect(),
            Self::Vm(_) => command,
        }
    }

    /// Runs a command on the user's own streams, and returns its exit code.
    pub async fn attach(&self, command: &[String], stdin: Stdin) -> Result<u8> {
        let (mut input, mut stdout, mut stderr) = (io::stdin(), io::stdout(), io::stderr());
        let input = (stdin != Stdin::Closed).then_some(&mut input as _);
        let streams = Streams { stdin: input, stdout: &mut stdout, stderr: &mut stderr };
        match (self, stdin) {
            (Self::Pod(container), _) => container.exec(command, streams, stdin == Stdin::Terminal).await,
            (Self::Vm(session), Stdin::Terminal) => session.interact(&["-t".into()], &[ssh::quoted(command)?]).await,
            (Self::Vm(session), _) => session.exec(command, streams).await,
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
            Self::Pod(container) => container.exec(&command, streams, false).await?,
            Self::Vm(session) => session.exec(&command, streams).await?,
        };
        let complaint: String = String::from_utf8_lossy(&complaint).trim().chars().take(2000).collect();
        ensure!(code == 0, "{complaint} (exit code {code} on the node)");
        Ok(())
    }
}
