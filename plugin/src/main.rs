//! `kubectl nodepool`. It holds no policy and uses only the caller's credentials.
//!
//! Each module uses only those in the rows below it.
//!
//! | Module | Job |
//! |---|---|
//! | `commands` | one module a command: its flags, and `run` |
//! | `request`, `policy` | getting nodes: choosing a pool, waiting, retrying; the pools that `check` judges by |
//! | `record`, `tenants`, `usage` | a node as the commands print it; how tenants stand; the stored daily totals |
//! | `access` | entering a node: commands, files, ports and credentials, and how each type of node does those |
//! | `nodes` | finding pools and nodes, in one cluster or several |
//! | `cluster` | kubectl's connection flags, and calls to one API server |
//! | `files`, `output` | objects from the user's files; `-o` |
//! | `console`, `signals` | messages and progress; Ctrl-C |
//! | `exit`, `stdio` | exit codes; the process's own streams |

mod access;
mod cluster;
mod commands;
mod console;
mod exit;
mod files;
mod nodes;
mod output;
mod policy;
mod record;
mod request;
mod signals;
mod stdio;
mod tenants;
mod usage;

use std::{env, process::ExitCode};

use anyhow::Result;
use clap::Parser;
use cluster::ApiError;
use exit::{CutOff, DENIED, Exit, FAILURE, OUR_FAILURE};

fn main() -> ExitCode {
    // The ZooKeeper client builds a second provider into rustls, which then has no default.
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but it is what the rest uses")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    // Half-typed words are not for the parser.
    if env::args_os().nth(1).is_some_and(|word| word == "__complete") {
        let words: Vec<_> = env::args_os().skip(2).map(|word| word.to_string_lossy().into_owned()).collect();
        return finish(block_on(commands::completion::complete(&words)), false);
    }
    let cli = commands::Cli::parse();
    let runs_a_command = cli.command.runs_a_command();
    finish(block_on(Box::pin(cli.command.run(&cli.flags))), runs_a_command)
}

fn block_on(command: impl Future<Output = Result<()>>) -> Result<()> {
    // Every command waits on the network, and one thread starts fastest.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(command);
    // A read of stdin cannot be cancelled, so waiting for the runtime's threads could take for ever.
    runtime.shutdown_background();
    outcome
}

/// Prints the error, if any, and chooses the exit code.
fn finish(outcome: Result<()>, runs_a_command: bool) -> ExitCode {
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    let exit = error.downcast_ref::<Exit>();
    if exit.is_none_or(|exit| !exit.message.is_empty()) {
        console::error(format!("{error:#}"));
    }
    ExitCode::from(match exit {
        Some(exit) => exit.code,
        None if error.downcast_ref().is_some_and(ApiError::is_forbidden) => DENIED,
        None if runs_a_command => error.downcast_ref::<CutOff>().map_or(OUR_FAILURE, |it| it.code),
        None => FAILURE,
    })
}
