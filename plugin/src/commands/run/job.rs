//! The command of a `run`: on the node, or here with the node's credentials. Signals reach it either way.

use std::{
    io::{self, IsTerminal},
    pin::pin,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use tempfile::TempDir;
use tokio::{process, time::timeout};

use crate::access::{Command, Shell, Stdin, credentials, entrance, ssh::exit_code, tunnel::Tunnel};
use crate::console;
use crate::exit::{Exit, NOT_FOUND};
use crate::nodes::{Handle, Vigil, cache::write_private};
use crate::signals::{Signal, Signals};

pub const NODE_VARIABLE: &str = "NODEPOOL_NODE_ID";
/// How long a command may take to end after a signal. CI systems kill a cancelled job soon after.
const GRACE: Duration = Duration::from_secs(10);
/// Exec has no way to send a signal, so this finds the command and its children by a variable that they inherit.
const SEND_SIGNAL: &str = r#"found=
for process in /proc/[0-9]*; do
  if tr '\0' '\n' 2>/dev/null <"$process/environ" | grep -qx "$2=.*"; then found="$found ${process#/proc/}"; fi
done
[ -z "$found" ] || kill "-$1" $(printf '%s\n' $found | sort -n) 2>/dev/null || true"#;

/// Where a command runs.
pub enum Job {
    There(Box<Shell>),
    Here { folder: TempDir, vigil: Vigil, _tunnel: Option<Tunnel> },
}

/// How a command ended.
pub struct Ending {
    pub code: Result<u8>,
    pub was_signalled: bool,
}

impl Job {
    pub async fn on(handle: &mut Handle) -> Result<Self> {
        let Some(api) = &entrance(&handle.node).api else {
            return Ok(Self::There(Shell::open(handle, None).await?.into()));
        };
        let (kubeconfig, tunnel) = credentials::local_kubeconfig(handle, api.port).await?;
        let folder = TempDir::with_prefix("nodepool-")?;
        write_private(&folder.path().join("kubeconfig"), &kubeconfig)?;
        Ok(Self::Here { folder, vigil: Vigil::over(handle), _tunnel: tunnel })
    }

    pub fn vigil(&self) -> &Vigil {
        match self {
            Self::There(shell) => shell.vigil(),
            Self::Here { vigil, .. } => vigil,
        }
    }

    pub fn shell(&self) -> Result<&Shell> {
        match self {
            Self::There(shell) => Ok(shell),
            Self::Here { .. } => {
                bail!("for a namespace or a cluster the command runs here; leave out --copy-in and --copy-out")
            }
        }
    }

    pub async fn run(&self, command: &Command, stdin: Stdin, signals: &mut Signals) -> Ending {
        match self {
            Self::There(shell) => {
                let pass_on = async |signal: Signal| {
                    let number = (signal as u8).to_string();
                    shell.script(SEND_SIGNAL, &[&number, NODE_VARIABLE], None, &mut tokio::io::sink()).await
                };
                supervise(Box::pin(shell.attach(command, stdin)), pass_on, signals).await
            }
            Self::Here { folder, vigil, .. } => {
                let Command { words, variables, secrets, folder: workdir } = command;
                let mut local = process::Command::new(&words[0]);
                local
                    .args(&words[1..])
                    .env("KUBECONFIG", folder.path().join("kubeconfig"))
                    .env_remove("NODEPOOL_CONTEXTS");
                local.envs(variables.iter().chain(secrets).cloned()).kill_on_drop(true);
                local.current_dir(workdir.as_deref().unwrap_or("."));
                if stdin == Stdin::Closed {
                    local.stdin(std::process::Stdio::null());
                }
                let mut child = match local.spawn() {
                    Ok(child) => child,
                    Err(error) => {
                        let code = Err(Exit::new(NOT_FOUND, format!("cannot run {:?}: {error}", words[0])).into());
                        return Ending { code, was_signalled: false };
                    }
                };
                let id = child.id();
                let wait = async {
                    let code = exit_code(child.wait().await?);
                    if code != 0 {
                        vigil.ensure_alive().await?;
                    }
                    Ok(code)
                };
                supervise(wait, async |signal| signal_child(id, signal), signals).await
            }
        }
    }
}

/// The first signal is passed on, and the command gets a while to end. A second one ends the wait.
async fn supervise(
    command: impl Future<Output = Result<u8>>,
    pass_on: impl AsyncFn(Signal) -> Result<()>,
    signals: &mut Signals,
) -> Ending {
    let mut command = pin!(command);
    let signal = tokio::select! {
        code = &mut command => return Ending { code, was_signalled: false },
        signal = signals.next() => signal,
    };
    let passing = async {
        if let Err(error) = pass_on(signal).await {
            console::warn(format!("cannot pass the signal on: {error:#}"));
        }
        std::future::pending().await
    };
    let code = tokio::select! {
        code = timeout(GRACE, command) => code.ok(),
        _ = signals.next() => None,
        never = passing => never,
    };
    Ending { code: code.unwrap_or(Ok(signal.exit_code())), was_signalled: true }
}

fn signal_child(id: Option<u32>, signal: Signal) -> Result<()> {
    // A terminal's Ctrl-C has reached the child already, and many programs take a second as an order to abort.
    if signal == Signal::Interrupt && (cfg!(windows) || io::stderr().is_terminal()) {
        return Ok(());
    }
    let id = i32::try_from(id.context("the command has ended")?)?;
    #[cfg(unix)]
    if let Some((pid, signal)) =
        rustix::process::Pid::from_raw(id).zip(rustix::process::Signal::from_named_raw(signal as i32))
    {
        rustix::process::kill_process(pid, signal)?;
    }
    #[cfg(not(unix))]
    let _ = id;
    Ok(())
}
