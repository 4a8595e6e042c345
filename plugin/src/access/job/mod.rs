//! A command that lives on the node, and outlives the connection that started it.
//!
//! ```text
//!  client                     one session after another                      node (node.sh)
//!  Input  --pieces, acks-->   sh, which reads a call a line    -->  i.* -> command -> o.*, e.*, code
//!  Output <--pieces, state--  its sender                       <--  rings of files, of a fixed size
//! ```
//!
//! The end of a stream, and what the API server says of it, mean nothing. A job has ended only once the node has told
//! its code and the ends of its output. Pieces are numbered, so a new session goes on where the last one stopped.

mod command;
mod input;
mod output;
mod pace;
mod session;
#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests;
mod wire;

use std::{pin::pin, sync::LazyLock, time::Duration};

use anyhow::{Result, anyhow};
pub use command::{Command, LINE_BREAK, is_exportable};
use input::Input;
use output::Output;
use session::{Close, Job};
use tokio::{
    io::{AsyncRead, AsyncWrite, duplex},
    time::Instant,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::cluster::ApiError;
use crate::console;
use crate::exit::{Exit, NOT_FOUND};
use crate::signals::Signals;

/// Of each pipe between a session and its connection.
const PIPE: usize = 256 << 10;

/// Tells every job of this process to remove itself from its node.
static ABANDONED: LazyLock<CancellationToken> = LazyLock::new(CancellationToken::new);
/// The sessions that could.
static TALKING: LazyLock<TaskTracker> = LazyLock::new(TaskTracker::new);

/// Where a command reads and writes.
pub struct Streams<'a> {
    pub stdin: Option<&'a mut (dyn AsyncRead + Unpin)>,
    pub stdout: &'a mut (dyn AsyncWrite + Unpin),
    pub stderr: &'a mut (dyn AsyncWrite + Unpin),
}

/// What a job's streams carry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    /// Every write is passed on at once.
    Live,
    /// Files, in large pieces that may be compressed.
    Bulk,
}

/// What differs between machines.
pub struct Place {
    /// Where a job's folder may go, the best first.
    pub folders: &'static str,
    /// The files in which the kernel may count the machine's own processes that it killed for want of memory.
    pub oom_counters: &'static str,
}

/// A machine on which shells can be started.
pub trait Machine {
    fn place(&self) -> &Place;

    /// How long a job waits for its client.
    fn patience(&self) -> Duration;

    /// Runs a command for as long as one connection lasts.
    async fn connect(&self, command: &[String], streams: Streams<'_>) -> Result<u8>;

    /// The machine answers.
    fn is_back(&self);

    /// The connection that was tried at this moment broke. Returns once another should be, unless none should.
    async fn recover(&self, cause: anyhow::Error, tried: Instant, has_answered: bool) -> Result<()>;
}

/// What became of a job.
#[derive(Debug, PartialEq, Eq)]
pub enum Ending {
    /// All of its output has been written.
    Exited {
        code: u8,
        ran_out_of_memory: bool,
        /// Something that it left in the background still has its stdout or stderr.
        left_running: bool,
    },
    /// It did not start, since the machine cannot keep a job, for this reason. Its streams are untouched.
    Unable(String),
    /// The machine no longer has all of it.
    Lost,
}

/// Runs a command exactly once, over as many connections as it takes.
pub async fn run(machine: &impl Machine, command: &Command, streams: &mut Streams<'_>, flow: Flow) -> Result<Ending> {
    let Streams { stdin, stdout, stderr } = streams;
    let definition = command.definition(stdin.is_some());
    let input = Input::new(stdin.as_mut().map(|stdin| &mut **stdin as _), flow == Flow::Bulk);
    let mut job = Job::new(definition, input, [Output::new(*stdout), Output::new(*stderr)], flow);
    let ending = attend(machine, &mut job).await;
    // Whatever did arrive is written, also if the rest never will.
    let flushed = job.flush().await.map_err(console::write_failure);
    ending.and_then(|ending| flushed.map(|()| ending))
}

/// Runs `work`, unless a signal comes first. Its jobs then see their streams close, as they would with `ssh`.
pub async fn unless_stopped<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let (mut signals, mut work) = (Signals::catch()?, Box::pin(work));
    let signal = tokio::select! {
        signal = signals.next() => signal,
        outcome = &mut work => return outcome,
    };
    ABANDONED.cancel();
    TALKING.close();
    tokio::select! {
        _ = work => {}
        () = TALKING.wait() => {}
    }
    Err(signal.into_error())
}

async fn attend(machine: &impl Machine, job: &mut Job<'_>) -> Result<Ending> {
    loop {
        let tried = Instant::now();
        let cause = match attach(machine, job).await? {
            Close::Ended(ending) => return Ok(ending),
            Close::Broken(cause) => cause,
        };
        let has_answered = job.has_answered;
        let mut recovering = pin!(machine.recover(cause, tried, has_answered));
        loop {
            tokio::select! {
                recovered = &mut recovering => break recovered?,
                written = job.write() => written?,
            }
        }
    }
}

/// One session: a shell on the machine, and our talk with it.
async fn attach(machine: &impl Machine, job: &mut Job<'_>) -> Result<Close> {
    let ((calls, mut stdin), (answers, mut stdout)) = (duplex(PIPE), duplex(PIPE));
    let shell = format!(r#"{LINE_BREAK}; while IFS= read -r np_line; do eval "$np_line"; done; np_left"#);
    let (shell, mut complaint, mut outcome) = (["sh", "-c", &shell].map(String::from), Complaint::default(), None);
    let connection = async {
        let streams = Streams { stdin: Some(&mut stdin), stdout: &mut stdout, stderr: &mut complaint };
        outcome = Some(machine.connect(&shell, streams).await);
        drop(stdout);
        std::future::pending().await
    };
    let close = tokio::select! {
        close = job.converse(machine, calls, answers) => close?,
        never = connection => never,
    };
    let is_no_shell = |outcome: &Result<u8>| match outcome {
        // As container runtimes and login shells say it.
        Ok(code) => [1, 126, 127].contains(code),
        Err(error) => error.downcast_ref::<Exit>().is_some_and(|exit| exit.code == NOT_FOUND),
    };
    // A session that broke may have started the job without a word, unless the API server never let it through.
    let may_have_started = job.may_have_started || job.has_answered;
    job.may_have_started |= !matches!(&outcome, Some(Err(error)) if error.is::<ApiError>());
    Ok(match (close, outcome) {
        (Close::Broken(_), Some(outcome)) if !may_have_started && is_no_shell(&outcome) => {
            Close::Ended(Ending::Unable("it has no sh".into()))
        }
        (Close::Broken(_), Some(Err(error))) => Close::Broken(error),
        (Close::Broken(_), Some(Ok(_))) if !job.has_answered && !complaint.text().is_empty() => {
            Close::Broken(anyhow!(complaint.text()))
        }
        (close, _) => close,
    })
}

/// The beginning of what a script wrote to stderr.
#[derive(Default)]
pub struct Complaint(Vec<u8>);

impl Complaint {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.0).trim().to_owned()
    }
}

impl AsyncWrite for Complaint {
    fn poll_write(mut self: std::pin::Pin<&mut Self>, _: &mut std::task::Context, bytes: &[u8]) -> Ready<usize> {
        let room = 2000_usize.saturating_sub(self.0.len());
        self.0.extend(bytes.iter().take(room));
        Ok(bytes.len()).into()
    }

    fn poll_flush(self: std::pin::Pin<&mut Self>, _: &mut std::task::Context) -> Ready<()> {
        Ok(()).into()
    }

    fn poll_shutdown(self: std::pin::Pin<&mut Self>, _: &mut std::task::Context) -> Ready<()> {
        Ok(()).into()
    }
}

type Ready<T> = std::task::Poll<std::io::Result<T>>;
