//! Ends a connection whose request comes too slowly, whose answer is not read, or that stays idle.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    time::{Instant, Sleep, sleep},
};

/// The API server gives up on a webhook after this long. It runs from a request's first byte to its answer's last.
pub const EXCHANGE: Duration = Duration::from_secs(10);
/// Longer than the 90 s after which the API server drops an idle connection, so that we never close one as it sends.
/// That holds for an unused one too: in a burst it opens spares, and keeps them for later.
const IDLE: Duration = Duration::from_mins(2);

/// A stream that fails once its exchange or its idleness has lasted too long.
pub struct Paced<S> {
    stream: S,
    /// When the exchange or the idleness began.
    since: Instant,
    idle: bool,
    /// Never set further ahead than [`EXCHANGE`], so that a request need not touch it.
    alarm: Pin<Box<Sleep>>,
}

impl<S> Paced<S> {
    /// Wraps a stream, which starts idle.
    pub fn new(stream: S) -> Self {
        Self { stream, since: Instant::now(), idle: true, alarm: Box::pin(sleep(EXCHANGE)) }
    }

    fn turn(&mut self, idle: bool) {
        if self.idle != idle {
            (self.since, self.idle) = (Instant::now(), idle);
        }
    }

    /// What the stream said, or an error if it is still waiting at the deadline.
    fn or_late<T>(&mut self, poll: Poll<io::Result<T>>, context: &mut Context) -> Poll<io::Result<T>> {
        while poll.is_pending() {
            ready!(self.alarm.as_mut().poll(context));
            let (now, deadline) = (Instant::now(), self.since + if self.idle { IDLE } else { EXCHANGE });
            if now >= deadline {
                return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
            }
            self.alarm.as_mut().reset(deadline.min(now + EXCHANGE));
        }
        poll
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Paced<S> {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let poll = Pin::new(&mut self.stream).poll_read(context, buffer);
        if poll.is_ready() {
            self.turn(false);
        }
        self.or_late(poll, context)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Paced<S> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let poll = Pin::new(&mut self.stream).poll_write(context, bytes);
        self.turn(matches!(poll, Poll::Ready(Ok(written)) if written == bytes.len()));
        self.or_late(poll, context)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        let poll = Pin::new(&mut self.stream).poll_flush(context);
        self.or_late(poll, context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        let poll = Pin::new(&mut self.stream).poll_shutdown(context);
        self.or_late(poll, context)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

    use super::*;

    async fn seconds_until_cut(work: impl Future<Output = io::Result<impl std::fmt::Debug>>) -> u64 {
        let began = Instant::now();
        assert_eq!(work.await.unwrap_err().kind(), io::ErrorKind::TimedOut);
        began.elapsed().as_secs()
    }

    #[tokio::test(start_paused = true)]
    async fn a_request_that_trickles_in_is_cut_from_its_first_byte() {
        let (mut client, server) = duplex(64);
        tokio::spawn(async move {
            sleep(Duration::from_secs(35)).await;
            while client.write_all(b"x").await.is_ok() {
                sleep(Duration::from_secs(3)).await;
            }
        });
        assert_eq!(seconds_until_cut(Paced::new(server).read_to_end(&mut Vec::new())).await, 45);
    }

    #[tokio::test(start_paused = true)]
    async fn an_answered_connection_outlasts_the_api_servers_patience_and_no_more() {
        let (mut client, server) = duplex(64);
        let mut server = Paced::new(server);
        client.write_all(b"?").await.unwrap();
        server.read_u8().await.unwrap();
        server.write_all(b"!").await.unwrap();
        assert_eq!(seconds_until_cut(server.read_u8()).await, 120);
    }

    #[tokio::test(start_paused = true)]
    async fn an_answer_that_is_not_read_is_cut() {
        let (_client, server) = duplex(64);
        assert_eq!(seconds_until_cut(Paced::new(server).write_all(&[0; 100])).await, 10);
    }
}
