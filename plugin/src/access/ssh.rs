//! The system's `ssh`, with a VM's own keys, strict host key checking and no prompts.

use std::{
    path::{Path, PathBuf},
    process::{ExitStatus, Stdio},
};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Secret;
use nodepool::raw::keys;
use tempfile::TempDir;
use tokio::{io, process::Command};

use super::{
    entrance, exchange,
    job::Streams,
    tunnel::{self, Port, Tunnel},
};
use crate::cluster::Url;
use crate::console;
use crate::nodes::{Handle, cache::write_private};

pub const PORT: u16 = 22;
/// The name under which the host key is known, whatever address leads to the VM.
const HOST: &str = "nodepool-node";
const NO_SSH: &str = "cannot run ssh; VMs need an OpenSSH client on PATH";

/// The Secret of a VM or a cluster, which only those who may enter it can read.
pub struct NodeSecret(Secret);

impl NodeSecret {
    pub async fn read(handle: &Handle) -> Result<Self> {
        handle.ensure_started()?;
        let node = &handle.node;
        let url = Url::core("Secret", &node.work_namespace()).join(&node.kind().dependent_name(&node.id));
        let secret = handle.cluster().get(&url).await.map_err(tunnel::refusal)?;
        // The parser's error could quote a key.
        serde_json::from_value(secret).ok().map(Self).context("the node's Secret cannot be read")
    }

    pub fn entry(&self, key: &str) -> Result<String> {
        let text = self.0.data.as_ref().and_then(|data| String::from_utf8(data.get(key)?.0.clone()).ok());
        text.with_context(|| format!("the node's Secret has no {key}"))
    }

    /// Writes the keys into `folder`, with a configuration for `ssh -F` that uses them and has the lines of `route`.
    pub fn write_config(&self, folder: &Path, name: &str, route: &[String]) -> Result<PathBuf> {
        let (key, known_hosts, config) = (folder.join("id"), folder.join("known_hosts"), folder.join(name));
        write_private(&key, &self.entry(keys::SSH_PRIVATE_KEY)?)?;
        write_private(&known_hosts, &format!("{HOST} {}\n", self.entry(keys::SSH_HOST_KEY)?.trim()))?;
        let path = |path: &Path| format!("\"{}\"", path.display()).replace('\\', "/").replace('%', "%%");
        let mut lines = vec![
            format!("User {}", word(self.entry(keys::SSH_USER)?.trim())?),
            format!("IdentityFile {}", path(&key)),
            format!("UserKnownHostsFile {}", path(&known_hosts)),
            format!("HostKeyAlias {HOST}"),
        ];
        let fixed = [
            "StrictHostKeyChecking yes",
            "BatchMode yes",
            "IdentitiesOnly yes",
            "IdentityAgent none",
            "UpdateHostKeys no",
            "CheckHostIP no",
            "ServerAliveInterval 10",
            "LogLevel ERROR",
        ];
        lines.extend(fixed.map(String::from).into_iter().chain(route.iter().cloned()));
        write_private(&config, &(lines.join("\n") + "\n"))?;
        Ok(config)
    }
}

/// What the cluster says goes into a file that can name commands to run, so it must be one plain word.
fn word(text: &str) -> Result<&str> {
    let plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:@".contains(c));
    ensure!(
        plain && !text.is_empty() && !text.starts_with('-'),
        "{text:?} is not a user or host name that ssh can use"
    );
    Ok(text)
}

/// The configuration lines for a VM's Service.
pub fn direct_route(handle: &Handle) -> Result<Vec<String>> {
    let address = handle.node.address.as_deref().filter(|_| !entrance(&handle.node).has_members);
    let (host, port) = address.and_then(|address| address.rsplit_once(':')).with_context(|| {
        format!("{} has no Service for SSH; leave out --direct to go through the API server", handle.node.id)
    })?;
    Ok(vec![format!("HostName {}", word(host.trim_matches(['[', ']']))?), format!("Port {}", word(port)?)])
}

/// The keys on disk and the way to the VM, until this is dropped.
pub struct Session {
    config: PathBuf,
    _folder: TempDir,
    _tunnel: Option<Tunnel>,
}

impl Session {
    /// `complain` is told why a connection through the API server failed.
    pub async fn open(
        handle: &Handle,
        member: Option<&str>,
        direct: bool,
        complain: fn(anyhow::Error),
    ) -> Result<Self> {
        let port = Port::of(handle, member, PORT)?;
        which::which("ssh").context(NO_SSH)?;
        let secret = NodeSecret::read(handle).await?;
        let (route, tunnel) = if direct {
            (direct_route(handle)?, None)
        } else {
            let tunnel = port.listen_on_loopback(complain).await?;
            (vec![format!("HostName {}", tunnel.address.ip()), format!("Port {}", tunnel.address.port())], Some(tunnel))
        };
        let folder = TempDir::with_prefix("nodepool-")?;
        Ok(Self { config: secret.write_config(folder.path(), "config", &route)?, _folder: folder, _tunnel: tunnel })
    }

    fn ssh(&self, options: &[String], words: &[String]) -> Command {
        let mut ssh = Command::new("ssh");
        ssh.arg("-F").arg(&self.config).args(options).args(["--", HOST]).args(words).kill_on_drop(true);
        ssh
    }

    /// Hands the user's own streams to `ssh`. The VM's shell reads `words`, as ever with `ssh`.
    pub async fn interact(&self, options: &[String], words: &[String]) -> Result<u8> {
        Ok(exit_code(self.ssh(options, words).status().await.context(NO_SSH)?))
    }

    pub(super) async fn exec(&self, command: &[String], streams: Streams<'_>) -> Result<u8> {
        let mut ssh = self.ssh(&["-T".into()], &[quoted(command)?]);
        // Out of the terminal's reach, so that Ctrl-C comes to us and is passed on to the command.
        #[cfg(unix)]
        ssh.process_group(0);
        let mut child =
            ssh.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().context(NO_SSH)?;
        let (input, output, errors) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (mut output, mut errors) = output.zip(errors).context(NO_SSH)?;
        let Streams { stdin, stdout, stderr } = streams;
        let send = async {
            if let Some((stdin, mut input)) = stdin.zip(input) {
                let _ = io::copy(stdin, &mut input).await;
            }
        };
        let receive = async {
            tokio::try_join!(io::copy(&mut output, stdout), io::copy(&mut errors, stderr))
                .map_err(console::write_failure)?;
            Ok(exit_code(child.wait().await?))
        };
        exchange(send, receive).await
    }
}

/// A command as one line that a POSIX shell reads back into the same words.
pub fn quoted(command: &[String]) -> Result<String> {
    Ok(shlex::try_join(command.iter().map(String::as_str))?)
}

/// A process's exit code, as a shell reports it.
pub fn exit_code(status: ExitStatus) -> u8 {
    #[cfg(unix)]
    let code = status.code().or(std::os::unix::process::ExitStatusExt::signal(&status).map(|signal| 128 + signal));
    #[cfg(not(unix))]
    let code = status.code();
    code.and_then(|code| u8::try_from(code).ok()).unwrap_or(u8::MAX)
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_plain_word_reaches_the_configuration() {
        assert!(super::word("fd00::1").is_ok() && super::word("ci-user").is_ok());
        for text in ["a\nProxyCommand x", "a b", "-oX", "", "%h"] {
            assert!(super::word(text).is_err(), "{text:?}");
        }
    }
}
