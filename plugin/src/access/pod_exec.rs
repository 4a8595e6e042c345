//! Kubernetes' exec protocol: each WebSocket message begins with the number of its stream.
//!
//! `kube`'s `AttachedProcess` stops reading while a write waits, so it hangs on a command that ends with its input
//! unread. It also pings only once a minute, which is when load balancers hang up.

use std::{future::pending, io, time::Duration};

use anyhow::{Result, bail};
use crossterm::terminal;
use nodepool::raw::Json;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    time::interval,
};

use super::{exchange, job::Streams, tunnel};
use crate::cluster::{Cluster, Received, Socket, Url, wording};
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
        let socket = self.cluster.websocket(&url, PROTOCOL).await.map_err(tunnel::refusal)?;
        let _raw = tty.then(|| terminal::enable_raw_mode().map(|()| RawMode)).transpose()?;

        let Streams { stdin, stdout, stderr } = streams;
        let receive = async {
            while let Received::Data(bytes) = socket.receive().await? {
                match bytes.split_first() {
                    Some((_, [])) | None => {}
                    Some((&STDOUT, data)) => stdout.write_all(data).await.map_err(console::write_failure)?,
                    Some((&STDERR, data)) => drop(stderr.write_all(data).await),
                    Some((&STATUS, data)) => return exit_code(&serde_json::from_slice(data)?),
                    Some(_) => {}
                }
            }
            bail!("the connection to the node ended before the command did")
        };
        exchange(send(&socket, stdin, tty), receive).await
    }
}

async fn send(socket: &Socket, mut stdin: Option<&mut (dyn AsyncRead + Unpin)>, tty: bool) -> io::Result<()> {
    let (mut buffer, mut resizes, mut size) = (vec![0; tunnel::CHUNK], interval(RESIZE_CHECK), None);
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
            count = read => if count == 0 {
                stdin = None;
                tunnel::framed(CLOSE, &[STDIN])
            } else {
                tunnel::framed(STDIN, &buffer[..count])
            },
        };
        socket.send(message).await?;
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
