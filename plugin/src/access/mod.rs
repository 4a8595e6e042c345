//! Getting into a node: commands, files, ports and credentials.

pub mod copy;
pub mod credentials;
mod job;
mod kinds;
mod machine;
mod pod_exec;
mod shell;
pub mod ssh;
pub mod tunnel;

pub use job::{Command, is_exportable, unless_stopped};
pub use kinds::{Login, entrance, members};
pub use shell::{Failed, Shell, Stdin};

/// Runs both directions of a connection. The far end may stop reading, so only the receiving side says how it went.
async fn exchange<T>(send: impl Future, receive: impl Future<Output = T>) -> T {
    use futures::FutureExt;
    tokio::select! {
        outcome = receive => outcome,
        never = send.then(|_| std::future::pending()) => never,
    }
}
