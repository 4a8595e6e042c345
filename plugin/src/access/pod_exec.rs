//! Kubernetes' exec protocol: each WebSocket message begins with the number of its stream.
//!
//! `kube`'s `AttachedProcess` stops reading while a write waits, so it hangs on a command that ends with its input
//! unread. It also pings only once a minute, which is when load balancers hang up.

use std::{future::pending, time::Duration};

use anyhow::{Result, bail};
use crossterm::terminal;
use futures::{Sink, SinkExt, StreamExt};
use nodepool::raw::Json;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    time::interval,
};
use tokio_tungstenite::tungstenite::Message;

use super::{exchange, shell::Streams, tunnel};
use crate::cluster::{Cluster, Url, wording};
use crate::console;
use crate::exit::{Exit, NOT_FOUND};

/// The first version that can say that stdin has ended.
const PROTOCOL: &str = "v5.channel.k8s.io";
const STDIN: u8 = 0;
const STDOUT: u8 = 1;
const STDERR: u8 = 2;
const STATUS: u8 = 3;
const RESIZE: u8 = 4;
const CLOSE: u8 = 255;
/// Asking for the terminal's size works on every system, which waiting for SIGWINCH does not.
const RESIZE_CHECK: Duration = Duration::from_millis(200);

/// A pod's container; with no name, its only one.
pub struct Container {
    pub cluster: Cluster,
    pub pod: Url,
    pub name: Option<String>,
}

struct RawMode;

impl Drop for RawMode {
    fn drop(&mut self) {
        let _ = terminal::disable_raw_mode();
    }
}

impl Container {
    pub(super) async fn exec(&self, command: &[String], streams: Streams<'_>, tty: bool) -> Result<u8> {
        let url = self.pod.clone().join("exec").with("container", self.name.as_deref().unwrap_or_default());
        let url = url.with("stdin", streams.stdin.is_some()).with("stdout", true).with("stderr", !tty).with("tty", tty);
        let url = command.iter().fold(url, |url, word| url.with("command", word));
        let (sink, mut messages) = self.cluster.websocket(&url, PROTOCOL).await.map_err(tunnel::refusal)?.split();
        let _raw = tty.then(|| terminal::enable_raw_mode().map(|()| RawMode)).transpose()?;

        let Streams { stdin, stdout, stderr } = streams;
        let receive = async {
            while let Some(Ok(message)) = messages.next().await {
                let Message::Binary(bytes) = message else { continue };
                match bytes.split_first() {
                    Some((_, [])) | None => {}
                    Some((&STDOUT, data)) => async { stdout.write_all(data).await.and(stdout.flush().await) }
                        .await
                        .map_err(console::write_failure)?,
                    Some((&STDERR, data)) => drop(stderr.write_all(data).await.and(stderr.flush().await)),
                    Some((&STATUS, data)) => return exit_code(&serde_json::from_slice(data)?),
                    Some(_) => {}
                }
            }
            bail!("the connection to the node broke before the command ended; the node may have been released")
        };
        exchange(send(sink, stdin, tty), receive).await
    }
}

async fn send<S: Sink<Message> + Unpin>(
    mut sink: S,
    mut stdin: Option<&mut (dyn AsyncRead + Unpin)>,
    tty: bool,
) -> Result<(), S::Error> {
    let (mut pings, mut resizes) = (tunnel::pings(), interval(RESIZE_CHECK));
    let (mut buffer, mut size) = (vec![0; tunnel::CHUNK], None);
    loop {
        let read = async {
            match &mut stdin {
                Some(stdin) => stdin.read(&mut buffer).await.unwrap_or(0),
                None => pending().await,
            }
        };
        let message = tokio::select! {
            biased;
            _ = resizes.tick(), if tty => match terminal::size().ok().filter(|now| size.replace(*now) != Some(*now)) {
                Some((width, height)) => tunnel::framed(RESIZE, json!({"Width": width, "Height": height}).to_string().as_bytes()),
                None => continue,
            },
            _ = pings.tick() => Message::Ping(Vec::new().into()),
            count = read => if count == 0 {
                stdin = None;
                tunnel::framed(CLOSE, &[STDIN])
            } else {
                tunnel::framed(STDIN, &buffer[..count])
            },
        };
        sink.send(message).await?;
    }
}

fn exit_code(status: &Value) -> Result<u8> {
    let exit = status["details"]["causes"].items().iter().find(|cause| cause["reason"] == "ExitCode");
    let message = status["message"].text();
    match exit {
        _ if status["status"] == "Success" => Ok(0),
        Some(cause) => Ok(cause["message"].text().parse().unwrap_or(u8::MAX)),
        None if wording::is_missing_program(message) => {
            bail!(Exit::new(NOT_FOUND, message))
        }
        None => bail!("cannot run the command: {message}"),
    }
}
