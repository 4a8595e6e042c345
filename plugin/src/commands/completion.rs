//! Shell completion. kubectl asks a program named `kubectl_complete-nodepool`, which calls `__complete`.
//! That speaks Cobra's protocol, and clap's own dynamic completion is unstable and cannot wait for a cluster.

use std::{fs, path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use clap::{Arg, Command, CommandFactory, FromArgMatches};

use super::Cli;
use crate::cluster::{Flags, kubeconfig};
use crate::console;
use crate::nodes::{Fleet, LEASED};
use crate::output::Format;

const SHIM_NAME: &str = "kubectl_complete-nodepool";
const SHIM: &str = "#!/bin/sh\nexec kubectl-nodepool __complete \"$@\"\n";
/// A shell that hangs on Tab is worse than one that offers nothing.
const PATIENCE: Duration = Duration::from_secs(3);
/// Cobra's last line: what the shell does besides offering the candidates.
const OFFER_FILES: &str = ":0";
const NO_FILES: &str = ":4";
const NO_FILES_OR_SPACE: &str = ":6";

/// Set up completion of commands, flags, labels, pools and node IDs
#[derive(clap::Args)]
#[command(after_help = "Examples:
  # For `kubectl nodepool <Tab>`, in any shell where kubectl's own completion works
  kubectl nodepool completion install

  # For `kubectl-nodepool <Tab>`; commands and flags only
  source <(kubectl nodepool completion bash)")]
pub struct Args {
    /// `install` writes the helper that kubectl looks for, and `shim` prints it; a shell's name prints its script
    #[arg(default_value = "shim", value_parser = ["install", "shim", "bash", "zsh", "fish", "powershell"])]
    what: String,
    /// A folder on PATH to install into. Default: the one where PATH has the plugin
    #[arg(long, value_name = "FOLDER")]
    dir: Option<PathBuf>,
}

impl Args {
    pub fn run(self) -> Result<()> {
        if self.what == "install" {
            return install(self.dir);
        }
        let Ok(shell) = self.what.parse::<clap_complete::Shell>() else { return console::print(SHIM) };
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut Cli::command(), "kubectl-nodepool", &mut script);
        console::print(script)
    }
}

fn install(folder: Option<PathBuf>) -> Result<()> {
    let plugin = format!("kubectl-nodepool{}", std::env::consts::EXE_SUFFIX);
    let on_path = || std::env::split_paths(&std::env::var_os("PATH")?).find(|folder| folder.join(&plugin).exists());
    let folder = folder.or_else(on_path).context("the plugin is not on PATH; name a folder that is with --dir")?;
    let (name, script) = if cfg!(windows) {
        (format!("{SHIM_NAME}.cmd"), "@kubectl-nodepool __complete %*\r\n")
    } else {
        (SHIM_NAME.into(), SHIM)
    };
    let path = folder.join(name);
    fs::write(&path, script)
        .with_context(|| format!("cannot write {}; choose another folder with --dir", path.display()))?;
    #[cfg(unix)]
    fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
    console::line(format!("wrote {}", path.display()))
}

/// Prints the candidates for the last of `words`.
pub async fn complete(words: &[String]) -> Result<()> {
    let (typed, before) = words.split_last().map_or(("", &[][..]), |(last, before)| (last.as_str(), before));
    let mut root = Cli::command();
    root.build();
    let (mut candidates, typed) = match wanted(&root, before, typed) {
        Wanted::Words(words) => (Some(words), typed),
        Wanted::Value(argument, typed) => (values(argument, before).await, typed),
    };
    if let Some(all) = &mut candidates {
        all.retain(|candidate| candidate.starts_with(typed));
    }
    let directive = match &candidates {
        None => OFFER_FILES,
        Some(all) if !all.is_empty() && all.iter().all(|candidate| candidate.ends_with('=')) => NO_FILES_OR_SPACE,
        Some(_) => NO_FILES,
    };
    candidates.into_iter().flatten().chain([directive.into()]).try_for_each(console::line)
}

enum Wanted<'a> {
    Words(Vec<String>),
    /// With as much of the value as has been typed.
    Value(&'a Arg, &'a str),
}

fn flag<'a>(command: &'a Command, word: &str) -> Option<&'a Arg> {
    let is_named = |it: &&Arg| {
        it.get_long().is_some_and(|long| word.strip_prefix("--") == Some(long))
            || it.get_short().is_some_and(|short| word == format!("-{short}"))
    };
    command.get_arguments().find(is_named)
}

fn wanted<'a>(mut command: &'a Command, before: &[String], typed: &'a str) -> Wanted<'a> {
    let (mut open_flag, mut positionals) = (None, 0);
    for word in before {
        if open_flag.take().is_some() {
        } else if word == "--" {
            return Wanted::Words(Vec::new());
        } else if word.starts_with('-') {
            open_flag = flag(command, word).filter(|it| it.get_action().takes_values() && !it.is_require_equals_set());
        } else if let Some(subcommand) = command.find_subcommand(word) {
            command = subcommand;
        } else {
            positionals += 1;
        }
    }
    let described = |name: String, about: Option<&clap::builder::StyledStr>| {
        about.map_or(name.clone(), |about| format!("{name}\t{about}"))
    };
    let with_equals = typed.split_once('=').and_then(|(name, value)| Some((flag(command, name)?, value)));
    if let Some((argument, typed)) = open_flag.map(|it| (it, typed)).or(with_equals) {
        return Wanted::Value(argument, typed);
    }
    if typed.starts_with('-') {
        let flags =
            command.get_arguments().filter_map(|it| Some(described(format!("--{}", it.get_long()?), it.get_help())));
        return Wanted::Words(flags.collect());
    }
    let last_repeats =
        || command.get_positionals().find(|it| !it.is_last_set() && matches!(it.get_action(), clap::ArgAction::Append));
    match command.get_positionals().filter(|it| !it.is_last_set()).nth(positionals).or_else(last_repeats) {
        Some(argument) => Wanted::Value(argument, typed),
        None => {
            Wanted::Words(command.get_subcommands().map(|it| described(it.get_name().into(), it.get_about())).collect())
        }
    }
}

/// `None` leaves it to the shell's completion of files.
async fn values(argument: &Arg, before: &[String]) -> Option<Vec<String>> {
    let fixed: Vec<_> = argument.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect();
    let name = argument.get_value_names().and_then(<[_]>::first).map_or("", |name| name.as_str());
    match (argument.get_id().as_str(), name) {
        _ if !fixed.is_empty() => Some(fixed),
        (_, "FORMAT") => Some(Format::WORDS.map(String::from).into()),
        (_, "FORM") => Some(["csv", "json", "yaml", "jsonpath=", "custom-columns="].map(String::from).into()),
        (_, "FILE" | "FOLDER" | "ARCHIVE" | "SOURCE" | "DESTINATION" | "LOCAL:REMOTE") => None,
        ("context" | "contexts", _) => {
            Some(kubeconfig::read(&flags(before)).ok()?.contexts.into_iter().map(|it| it.name).collect())
        }
        (_, "ID" | "LABEL" | "POOL" | "NAMESPACE") => {
            let names = tokio::time::timeout(PATIENCE, from_cluster(name, &flags(before))).await;
            Some(names.ok().and_then(Result::ok).unwrap_or_default())
        }
        _ => Some(Vec::new()),
    }
}

/// The connection flags among words that are not a whole command yet.
fn flags(words: &[String]) -> Flags {
    let line = ["kubectl-nodepool"].into_iter().chain(words.iter().map(String::as_str));
    let matches = Cli::command().ignore_errors(true).try_get_matches_from(line);
    matches.and_then(|matches| Flags::from_arg_matches(&matches)).unwrap_or_default()
}

async fn from_cluster(what: &str, flags: &Flags) -> Result<Vec<String>> {
    let fleet = Fleet::open(flags, None).await?;
    let pools = fleet.pools().map(|(_, pool)| pool);
    let mut names: Vec<String> = match what {
        "POOL" => pools.map(|pool| pool.name().into()).collect(),
        "NAMESPACE" => pools.map(|pool| pool.namespace().into()).collect(),
        "LABEL" => pools.flat_map(|pool| &pool.spec.labels).map(|label| label.name.clone()).collect(),
        _ => fleet.list(LEASED).await?.handles.into_iter().map(|it| it.node.id).collect(),
    };
    names.sort();
    names.dedup();
    Ok(names)
}
