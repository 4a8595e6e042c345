//! The process's own streams. A parent may hand them down non-blocking, as Node.js does, and shares that setting with us.

use std::{
    io::{self, BufReader, Read, Write},
    pin::Pin,
    task::{Context, Poll, ready},
};

use tokio::{
    io::{AsyncRead, DuplexStream, ReadBuf, duplex},
    task::{JoinHandle, spawn_blocking},
};
use tokio_util::io::SyncIoBridge;

/// Of each pipe to or from a thread.
pub const PIPE: usize = 256 << 10;

/// A stream that waits where it would say that it would block. Each write is flushed.
pub struct Blocking<T>(pub T);

#[cfg(unix)]
use std::os::fd::AsFd as Stream;
#[cfg(windows)]
use std::os::windows::io::AsHandle as Stream;

impl<T: Stream> Blocking<T> {
    fn insist<V>(&mut self, is_write: bool, mut call: impl FnMut(&mut T) -> io::Result<V>) -> io::Result<V> {
        loop {
            match call(&mut self.0) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => await_ready(&self.0, is_write),
                outcome => return outcome,
            }
        }
    }
}

#[cfg(unix)]
fn await_ready(stream: &impl Stream, is_write: bool) {
    use rustix::event::{PollFd, PollFlags, poll};
    let _ = poll(&mut [PollFd::new(stream, if is_write { PollFlags::OUT } else { PollFlags::IN })], None);
}

#[cfg(windows)]
fn await_ready(_: &impl Stream, _: bool) {
    std::thread::sleep(std::time::Duration::from_millis(5));
}

impl<T: Stream + Read> Read for Blocking<T> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.insist(false, |stream| stream.read(buffer))
    }
}

impl<T: Stream + Write> Write for Blocking<T> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.insist(true, |stream| stream.write(bytes))?;
        self.flush().map(|()| count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.insist(true, Write::flush)
    }
}

/// What `produce` writes, on a thread of its own, as a stream.
pub fn from_thread<T: Send + 'static>(
    produce: impl FnOnce(SyncIoBridge<DuplexStream>) -> T + Send + 'static,
) -> (DuplexStream, JoinHandle<T>) {
    let (ours, theirs) = duplex(PIPE);
    let theirs = SyncIoBridge::new(theirs);
    (ours, spawn_blocking(move || produce(theirs)))
}

/// A stream that `consume` reads, on a thread of its own.
pub fn to_thread<T: Send + 'static>(
    consume: impl FnOnce(BufReader<SyncIoBridge<DuplexStream>>) -> T + Send + 'static,
) -> (DuplexStream, JoinHandle<T>) {
    from_thread(|pipe| consume(BufReader::with_capacity(PIPE, pipe)))
}

/// Stdin. Nothing is read before it is asked for, since a terminal must first be made raw.
#[derive(Default)]
pub struct Input {
    reading: Option<(DuplexStream, JoinHandle<io::Result<u64>>)>,
    has_given: bool,
    has_ended: bool,
}

impl AsyncRead for Input {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let Self { reading, has_given, has_ended } = &mut *self;
        let copy =
            |mut pipe: SyncIoBridge<_>| io::copy(&mut BufReader::with_capacity(PIPE, Blocking(io::stdin())), &mut pipe);
        let ((pipe, copying), before) = (reading.get_or_insert_with(|| from_thread(copy)), buffer.filled().len());
        ready!(Pin::new(pipe).poll_read(context, buffer))?;
        if buffer.filled().len() > before || *has_ended {
            *has_given = true;
            return Poll::Ready(Ok(()));
        }
        let copied = ready!(Pin::new(copying).poll(context));
        *has_ended = true;
        // A stdin that cannot be read at all, as some services have, is an empty one.
        Poll::Ready(copied?.map(drop).or_else(|error| if *has_given { Err(error) } else { Ok(()) }))
    }
}

/// Runs `work` with stdout and stderr, and returns once all that it wrote is out. The error is stdout's own.
pub async fn with_output<T>(work: impl AsyncFnOnce(&mut DuplexStream, &mut DuplexStream) -> T) -> io::Result<T> {
    let (mut stdout, printing) = to_thread(|mut pipe| io::copy(&mut pipe, &mut Blocking(io::stdout())));
    let (mut stderr, complaining) = to_thread(|mut pipe| {
        io::copy(&mut pipe, &mut Blocking(io::stderr())).or_else(|_| io::copy(&mut pipe, &mut io::sink()))
    });
    let outcome = work(&mut stdout, &mut stderr).await;
    drop((stdout, stderr));
    complaining.await??;
    printing.await?.map(|_| outcome)
}
