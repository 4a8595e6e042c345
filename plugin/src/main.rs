//! `kubectl nodepool`. It holds no policy and uses only the caller's credentials.
//!
//! | Module | Job |
//! |---|---|
//! | `commands` | one module a command: its flags, and `run` |
//! | `request` | getting nodes: choosing a pool, waiting, retrying, giving up |
//! | `access` | getting into a node: commands, files, ports and credentials |
//! | `nodes` | finding pools and nodes, in one cluster or several |
//! | `cluster` | kubectl's connection flags, and calls to one API server |
//! | `files`, `policy` | objects and pools from the user's files |
//! | `output`, `console`, `exit`, `signals` | `-o`, stdout and stderr, exit codes, Ctrl-C |

mod access;
mod cluster;
mod commands;
mod console;
mod exit;
mod files;
mod nodes;
mod output;
mod policy;
mod request;
mod signals;

use std::{env, process::ExitCode};

use anyhow::Result;
use clap::Parser;

fn main() -> ExitCode {
    // Half-typed words are not for the parser.
    if env::args_os().nth(1).is_some_and(|word| word == "__complete") {
        let words: Vec<_> = env::args_os().skip(2).map(|word| word.to_string_lossy().into_owned()).collect();
        return exit::report(block_on(commands::completion::complete(&words)), false);
    }
    let cli = commands::Cli::parse();
    let runs_a_command = cli.command.runs_a_command();
    exit::report(block_on(Box::pin(cli.command.run(&cli.flags))), runs_a_command)
}

fn block_on(command: impl Future<Output = Result<()>>) -> Result<()> {
    // Every command waits on the network, and one thread starts fastest.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(command);
    // A read of stdin cannot be cancelled, so waiting for the runtime's threads could take for ever.
    runtime.shutdown_background();
    outcome
}
