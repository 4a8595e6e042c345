//! Getting into a node: commands, files, ports and credentials.

pub mod copy;
pub mod credentials;
mod pod_exec;
mod shell;
pub mod ssh;
pub mod tunnel;

pub use shell::{Shell, Stdin};
