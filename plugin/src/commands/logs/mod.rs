mod follow;

use anyhow::{Context, Result};
use http_body_util::BodyExt;
use nodepool::values::Span;

use crate::access::{self, Command, Shell, Stdin, entrance, tunnel};
use crate::cluster::{Flags, Url};
use crate::console;
use crate::exit::Exit;
use crate::nodes::{Handle, Target, find};

/// Print a pod's log, or a VM's journal
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl nodepool logs dind-x7k2p9qd
  kubectl nodepool logs dind-x7k2p9qd --follow --tail 20")]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// Go on to print new lines, also after a broken connection
    #[arg(short, long)]
    follow: bool,
    /// Only the last lines; -1 is all
    #[arg(long, value_name = "LINES", allow_negative_numbers = true)]
    tail: Option<i64>,
    /// Only lines newer than this
    #[arg(long, value_name = "DURATION")]
    since: Option<Span>,
    /// Begin each line with its time, as a journal's lines always do
    #[arg(long)]
    timestamps: bool,
    /// For a pod: another container than the first
    #[arg(short, long)]
    container: Option<String>,
}

impl Args {
    pub async fn run(mut self, flags: &Flags) -> Result<()> {
        self.tail = self.tail.filter(|lines| *lines >= 0);
        let handle = find(flags, &self.target.id).await?;
        match entrance(&handle.node).log {
            Some(log) => self.stream(&handle, log(&handle, self.container.clone())).await,
            None => access::unless_stopped(self.journal(&handle)).await,
        }
    }

    async fn stream(&self, handle: &Handle, url: Url) -> Result<()> {
        handle.ensure_started()?;
        let part = self.tail.into_iter().fold(url.clone(), |url, lines| url.with("tailLines", lines));
        let part = self.since.into_iter().fold(part, |url, since| url.with("sinceSeconds", since.0));
        if self.follow {
            let is_whole = self.tail.is_none() && self.since.is_none();
            return follow::print(handle, &url, part, is_whole, self.timestamps).await;
        }
        let mut body =
            handle.cluster().stream(&part.with("timestamps", self.timestamps)).await.map_err(tunnel::refusal)?;
        while let Some(frame) = body.frame().await {
            frame.context("the log broke off")?.data_ref().map_or(Ok(()), console::print)?;
        }
        Ok(())
    }

    async fn journal(self, handle: &Handle) -> Result<()> {
        let mut command = ["sudo", "-n", "journalctl", "--boot", "--no-pager"].map(String::from).to_vec();
        command.push(self.tail.map_or("--no-tail".into(), |lines| format!("--lines={lines}")));
        command.extend(self.since.map(|since| format!("--since=-{}s", since.0)));
        command.extend(self.follow.then(|| "--follow".into()));
        let shell = Shell::open(handle, self.target.member.as_deref()).await?;
        Exit::quietly(shell.in_container(self.container)?.attach(&Command::of(command), Stdin::Closed).await?)
    }
}
