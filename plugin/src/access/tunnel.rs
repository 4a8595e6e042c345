//! TCP to a node's port, through the API server.
//!
//! `kube`'s `Portforwarder` sends no pings, and cannot speak to KubeVirt, for which all of this is needed anyway.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpListener,
    task::{JoinHandle, JoinSet},
    time::sleep,
};

use super::{entrance, exchange};
use crate::cluster::{ApiError, Cluster, Received, Socket, Url};
use crate::console;
use crate::exit::{DENIED, Exit};
use crate::nodes::Handle;

pub(super) const CHUNK: usize = 32 * 1024;
/// Neither protocol can pass on that one direction has ended, so after that a silence this long ends the other.
const LINGER: Duration = Duration::from_secs(5);
/// The streams of a pod's port-forward. The first message of each only repeats the port.
const DATA: u8 = 0;
const ERROR: u8 = 1;
const BROKEN: &str = "the connection to the node broke";

/// A port of a node.
#[derive(Clone)]
pub struct Port {
    pub(super) cluster: Cluster,
    pub(super) url: Url,
    /// The kubelet numbers its streams, while KubeVirt sends the bytes alone.
    pub(super) is_kubelet: bool,
}

/// A local port that leads to a node's, until this is dropped.
pub struct Tunnel {
    pub address: SocketAddr,
    task: JoinHandle<()>,
}

impl Drop for Tunnel {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Port {
    pub fn of(handle: &Handle, member: Option<&str>, port: u16) -> Result<Self> {
        handle.ensure_started()?;
        (entrance(&handle.node).port)(handle, member, port)
    }

    async fn connect(&self) -> Result<Socket> {
        let protocol = if self.is_kubelet { "v4.channel.k8s.io" } else { "plain.kubevirt.io" };
        self.cluster.websocket(&self.url, protocol).await.map_err(refusal)
    }

    /// Finds out now what would otherwise show only at the first connection. A closed port may yet open.
    pub async fn ensure_allowed(&self) -> Result<()> {
        match self.connect().await {
            Err(error) if error.is::<Exit>() => Err(error),
            _ => Ok(()),
        }
    }

    /// Carries one connection. It is an error if the node's side did not end it, or the caller's.
    pub async fn carry(&self, mut input: impl AsyncRead + Unpin, mut output: impl AsyncWrite + Unpin) -> Result<()> {
        let socket = self.connect().await?;
        let (ended, has_ended) = tokio::sync::watch::channel(false);
        let send = async {
            let mut buffer = vec![0; CHUNK];
            socket.ping().await;
            while let Ok(count @ 1..) = input.read(&mut buffer).await {
                let data = if self.is_kubelet { framed(DATA, &buffer[..count]) } else { buffer[..count].to_vec() };
                if socket.send(data).await.is_err() {
                    return;
                }
            }
            ended.send_replace(true);
        };
        let receive = async {
            let mut greetings = if self.is_kubelet { 2 } else { 0 };
            loop {
                let lingered = async {
                    let _ = has_ended.clone().wait_for(|has_ended| *has_ended).await;
                    sleep(LINGER).await;
                    // Only a silence of the node's is an end, and not one of the link.
                    socket.await_pong().await;
                };
                let bytes = tokio::select! {
                    received = socket.receive() => match received.context(BROKEN)? {
                        Received::Data(bytes) => bytes,
                        Received::Dropped if self.is_kubelet => bail!(BROKEN),
                        Received::Closed | Received::Dropped => return Ok(()),
                    },
                    () = lingered => return Ok(()),
                };
                let data = match bytes.split_first() {
                    _ if greetings > 0 => {
                        greetings -= 1;
                        continue;
                    }
                    Some((&ERROR, cause)) if self.is_kubelet => bail!("{}", String::from_utf8_lossy(cause)),
                    Some((_, data)) if self.is_kubelet => data,
                    _ => &bytes,
                };
                if output.write_all(data).await.is_err() {
                    return Ok(());
                }
            }
        };
        exchange(send, receive).await
    }

    /// Port 0 takes any that is free. `complain` is told of each connection that fails.
    pub async fn listen(self, address: SocketAddr, complain: fn(anyhow::Error)) -> Result<Tunnel> {
        let listener = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
        let address = listener.local_addr()?;
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                let Ok((mut stream, _)) = listener.accept().await else {
                    // Out of file descriptors, most likely, until another connection ends.
                    connections.join_next().await;
                    continue;
                };
                while connections.try_join_next().is_some() {}
                let port = self.clone();
                connections.spawn(async move {
                    let _ = stream.set_nodelay(true);
                    let (input, output) = stream.split();
                    if let Err(error) = port.carry(input, output).await {
                        complain(error);
                        // A reset, so that the other program does not take what it has for the whole.
                        let _ = stream.set_zero_linger();
                    }
                });
            }
        });
        Ok(Tunnel { address, task })
    }

    pub async fn listen_on_loopback(self, complain: fn(anyhow::Error)) -> Result<Tunnel> {
        self.listen(([127, 0, 0, 1], 0).into(), complain).await
    }
}

/// Tells the user of a connection that failed.
#[expect(clippy::needless_pass_by_value, reason = "it is given to `listen`")]
pub fn warn(error: anyhow::Error) {
    console::warn(format!("cannot reach the node's port: {error:#}"));
}

pub(super) fn framed(stream: u8, data: &[u8]) -> Vec<u8> {
    [&[stream], data].concat()
}

/// The error of a call that enters a node. RBAC's own words do not say that the node is someone else's.
pub fn refusal(error: ApiError) -> anyhow::Error {
    if !error.is_forbidden() {
        return anyhow!(error);
    }
    let way_out = "only a node's holder, those it is held for and admins may enter it, once it is in use";
    anyhow!(error).context(Exit::new(DENIED, format!("{way_out}; see `kubectl nodepool list`")))
}
