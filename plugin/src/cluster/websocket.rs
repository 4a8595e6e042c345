//! WebSockets through the API server. `kube` offers only Kubernetes' own subprotocols, and KubeVirt has another.

use std::{
    io,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use bytes::Bytes;
use futures::{
    SinkExt, StreamExt,
    stream::{SplitSink, SplitStream},
};
use http::{Request, header};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio::{
    sync::{Mutex, Notify},
    time::sleep,
};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{self, Message, error::ProtocolError, handshake::client::generate_key, protocol::Role},
};

use super::{Answer, Cluster, Url};

/// Well under what any load balancer allows an idle connection.
pub const PING_EVERY: Duration = Duration::from_secs(4);
/// A peer that answers pings, and has said nothing for this long, is out of reach.
pub const SILENCE: Duration = Duration::from_secs(15);
/// A ping waits behind what was sent before it. With more than this ahead of it, a silence may last ten times as long.
const BACKLOG: usize = 64 << 10;

type Inner = WebSocketStream<TokioIo<Upgraded>>;

/// A connection that keeps itself alive, and notices when it is not.
pub struct Socket {
    sink: Mutex<SplitSink<Inner, Message>>,
    messages: Mutex<SplitStream<Inner>>,
    answers_pings: AtomicBool,
    ponged: Notify,
    /// Bytes sent since the last pong.
    ahead_of_ping: AtomicUsize,
}

/// What a socket gives next.
pub enum Received {
    Data(Bytes),
    /// The peer said that this is the end.
    Closed,
    /// The connection ended in good order, but with no word. KubeVirt ends every connection so.
    Dropped,
}

impl Cluster {
    pub async fn websocket(&self, url: &Url, subprotocol: &str) -> Answer<Socket> {
        let request = Request::get(url.to_string())
            .header(header::CONNECTION, "Upgrade")
            .header(header::UPGRADE, "websocket")
            .header(header::SEC_WEBSOCKET_VERSION, "13")
            .header(header::SEC_WEBSOCKET_KEY, generate_key())
            .header(header::SEC_WEBSOCKET_PROTOCOL, subprotocol);
        let response = self.send(request, Vec::new()).await?;
        let upgraded = self.in_time(hyper::upgrade::on(response)).await?;
        let (sink, messages) =
            WebSocketStream::from_raw_socket(TokioIo::new(upgraded), Role::Client, None).await.split();
        Ok(Socket {
            sink: sink.into(),
            messages: messages.into(),
            answers_pings: false.into(),
            ponged: Notify::new(),
            ahead_of_ping: 0.into(),
        })
    }
}

impl Socket {
    pub async fn send(&self, data: Vec<u8>) -> io::Result<()> {
        self.ahead_of_ping.fetch_add(data.len(), Relaxed);
        self.sink.lock().await.send(Message::binary(data)).await.map_err(io::Error::other)
    }

    /// Finds out at once whether the peer answers pings, so that even an early silence is noticed.
    pub async fn ping(&self) {
        let _ = self.sink.lock().await.send(Message::Ping(Bytes::new())).await;
    }

    /// Returns once the link has shown that it works, if the peer can show that. Something must be receiving.
    pub async fn await_pong(&self) {
        if self.answers_pings.load(Relaxed) {
            let ponged = self.ponged.notified();
            self.ping().await;
            ponged.await;
        }
    }

    /// It pings only while it waits. A ping to a peer that has closed would reset the connection, and lose what is unread.
    pub async fn receive(&self) -> io::Result<Received> {
        let mut messages = self.messages.lock().await;
        let mut quiet = Duration::ZERO;
        loop {
            let pinging = async {
                sleep(PING_EVERY).await;
                let _ = tokio::time::timeout(PING_EVERY, self.ping()).await;
            };
            let message = tokio::select! {
                biased;
                message = messages.next() => message,
                () = pinging => {
                    quiet += PING_EVERY;
                    let limit = SILENCE * if self.ahead_of_ping.load(Relaxed) > BACKLOG { 10 } else { 1 };
                    if quiet > limit && self.answers_pings.load(Relaxed) {
                        return Err(io::Error::new(io::ErrorKind::TimedOut, format!("no answer in {limit:?}")));
                    }
                    continue;
                }
            };
            quiet = Duration::ZERO;
            match message {
                Some(Ok(Message::Binary(bytes))) => return Ok(Received::Data(bytes)),
                Some(Ok(Message::Pong(_) | Message::Ping(_))) => {
                    self.answers_pings.store(true, Relaxed);
                    self.ahead_of_ping.store(0, Relaxed);
                    self.ponged.notify_waiters();
                }
                Some(Ok(Message::Close(_))) => return Ok(Received::Closed),
                Some(Ok(_)) => {}
                None | Some(Err(tungstenite::Error::Protocol(ProtocolError::ResetWithoutClosingHandshake))) => {
                    return Ok(Received::Dropped);
                }
                Some(Err(tungstenite::Error::Io(error))) => return Err(error),
                Some(Err(error)) => return Err(io::Error::other(error)),
            }
        }
    }
}
