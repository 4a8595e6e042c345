//! The signals that ask a process to stop. From the moment they are caught, none is lost and none ends the process.

use std::io;

use crate::exit::Exit;

/// A signal, with its number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    #[cfg_attr(not(unix), allow(dead_code, reason = "only Unix sends it"))]
    Hangup = 1,
    Interrupt = 2,
    #[cfg_attr(not(unix), allow(dead_code, reason = "only Unix sends it"))]
    Terminate = 15,
}

impl Signal {
    /// The exit code that a shell gives a process that this signal ended.
    pub fn exit_code(self) -> u8 {
        128 + self as u8
    }

    /// Whether an error is one of [`Signal::into_error`]'s.
    pub fn caused(error: &anyhow::Error) -> bool {
        let codes = [Self::Hangup, Self::Interrupt, Self::Terminate].map(Self::exit_code);
        error.downcast_ref::<Exit>().is_some_and(|exit| codes.contains(&exit.code))
    }

    pub fn into_error(self) -> anyhow::Error {
        Exit::new(self.exit_code(), "interrupted").into()
    }
}

/// The signals that have come since they were caught. The default catches none, for work that is stopped by being dropped.
#[derive(Default)]
pub struct Signals {
    #[cfg(unix)]
    streams: Vec<(Signal, tokio::signal::unix::Signal)>,
    #[cfg(windows)]
    ctrl_c: Option<tokio::signal::windows::CtrlC>,
}

impl Signals {
    /// Runs `work`, unless a signal comes first.
    pub async fn unless_stopped<T>(&mut self, work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
        tokio::select! {
            biased;
            signal = self.next() => Err(signal.into_error()),
            outcome = work => outcome,
        }
    }
}

#[cfg(unix)]
impl Signals {
    pub fn catch() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        let wanted =
            [Signal::Interrupt, Signal::Terminate].into_iter().chain(hangups_matter().then_some(Signal::Hangup));
        let streams = wanted.map(|which| Ok((which, signal(SignalKind::from_raw(which as i32))?)));
        Ok(Self { streams: streams.collect::<io::Result<_>>()? })
    }

    pub async fn next(&mut self) -> Signal {
        use std::task::Poll;
        std::future::poll_fn(|context| {
            let mut arrived = self
                .streams
                .iter_mut()
                .filter_map(|(which, stream)| stream.poll_recv(context).is_ready().then_some(*which));
            arrived.next().map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}

/// False under `nohup`, which catching the signal would undo. A child inherits the choice to ignore a signal, so a
/// shell that outlives its own hangup shows it, on any Unix and with no unsafe call.
#[cfg(unix)]
fn hangups_matter() -> bool {
    !std::process::Command::new("/bin/sh").args(["-c", "kill -HUP $$"]).output().is_ok_and(|it| it.status.success())
}

#[cfg(windows)]
impl Signals {
    pub fn catch() -> io::Result<Self> {
        Ok(Self { ctrl_c: Some(tokio::signal::windows::ctrl_c()?) })
    }

    pub async fn next(&mut self) -> Signal {
        let Some(ctrl_c) = &mut self.ctrl_c else { return std::future::pending().await };
        ctrl_c.recv().await;
        Signal::Interrupt
    }
}
