//! The command of a `run`: on the node, or here with the node's credentials. Signals reach it either way.

use std::{
    io::{self, IsTerminal},
    pin::pin,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use tempfile::TempDir;
use tokio::{process::Command, time::timeout};

use crate::access::{Shell, Stdin, credentials, entrance, ssh::exit_code, tunnel::Tunnel};
use crate::console;
use crate::exit::{Exit, NOT_FOUND};
use crate::nodes::{Handle, cache::write_private};
use crate::signals::{Signal, Signals};

pub const NODE_VARIABLE: &str = "NODEPOOL_NODE_ID";
/// How long a command may take to end after a signal. CI systems kill a cancelled job soon after.
const GRACE: Duration = Duration::from_secs(10);
/// Exec has no way to send a signal, so this finds the command and its children by a variable that they inherit. It
/// needs no file, which a read-only node would refuse.
const SEND_SIGNAL: &str = r#"found=
for process in /proc/[0-9]*; do
  if tr '\0' '\n' 2>/dev/null <"$process/environ" | grep -qx "$2=.*"; then found="$found ${process#/proc/}"; fi
done
[ -z "$found" ] || kill "-$1" $(printf '%s\n' $found | sort -n) 2>/dev/null || true"#;

/// Where a command runs.
pub enum Job {
    There(Shell),
    Here { folder: TempDir, _tunnel: Option<Tunnel> },
}

/// How a command ended.
pub struct Ending {
    pub code: Result<u8>,
    pub was_signalled: bool,
}

impl Job {
    pub async fn on(handle: &mut Handle) -> Result<Self> {
        let Some(api) = &entrance(&handle.node).api else { return Shell::open(handle, None).await.map(Self::There) };
        let (kubeconfig, tunnel) = credentials::local_kubeconfig(handle, api.port).await?;
        let folder = TempDir::with_prefix("nodepool-")?;
        write_private(&folder.path().join("kubeconfig"), &kubeconfig)?;
        Ok(Self::Here { folder, _tunnel: tunnel })
    }

    pub fn shell(&self) -> Result<&Shell> {
        match self {
            Self::There(shell) => Ok(shell),
            Self::Here { .. } => {
                bail!("for a namespace or a cluster the command runs here; leave out --copy-in and --copy-out")
            }
        }
    }

    pub async fn run(
        &self,
        command: &[String],
        environment: &[(String, String)],
        workdir: Option<&String>,
        stdin: Stdin,
        signals: &mut Signals,
    ) -> Ending {
        match self {
            Self::There(shell) => {
                let command = wrapped(command, environment, workdir);
                let command = if stdin == Stdin::Piped { shell.tolerating_unread_input(command) } else { command };
                let pass_on = async |signal: Signal| {
                    let number = (signal as u8).to_string();
                    shell.script(SEND_SIGNAL, &[&number, NODE_VARIABLE], None, &mut tokio::io::sink()).await
                };
                supervise(shell.attach(&command, stdin), pass_on, signals).await
            }
            Self::Here { folder, .. } => {
                let mut local = Command::new(&command[0]);
                local
                    .args(&command[1..])
                    .env("KUBECONFIG", folder.path().join("kubeconfig"))
                    .env_remove("NODEPOOL_CONTEXTS");
                local.envs(environment.iter().cloned()).kill_on_drop(true);
                local.current_dir(workdir.map_or(".", String::as_str));
                match local.spawn() {
                    Ok(mut child) => {
                        let id = child.id();
                        let wait = async { Ok(exit_code(child.wait().await?)) };
                        supervise(wait, async |signal| signal_child(id, signal), signals).await
                    }
                    Err(error) => {
                        let code = Err(Exit::new(NOT_FOUND, format!("cannot run {:?}: {error}", command[0])).into());
                        Ending { code, was_signalled: false }
                    }
                }
            }
        }
    }
}

/// Variables go on the command and not on the pod, so that a warm node can serve.
fn wrapped(command: &[String], environment: &[(String, String)], workdir: Option<&String>) -> Vec<String> {
    let mut words = vec!["env".to_owned()];
    words.extend(environment.iter().map(|(name, value)| format!("{name}={value}")));
    // `env` would take a program whose name has `=` for one more variable.
    if workdir.is_some() || command[0].contains('=') {
        let script = r#"cd -- "$1" && shift && exec "$@""#;
        words.extend(["sh", "-c", script, "sh", workdir.map_or(".", String::as_str)].map(String::from));
    }
    words.extend_from_slice(command);
    words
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
