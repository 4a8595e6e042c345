//! `--launch`: gets a real node of a label, enters it and releases it, by the same code as any user.
//!
//! A signal ends the launch at any stage, and the node is released first. It has a heartbeat throughout, so the keeper
//! ends it even if this process is killed.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use clap::Parser;
use kube::config::Kubeconfig;
use nodepool::api::{Kind, Label, Pool};
use nodepool::provision::ask;
use nodepool::values::{Span, names};
use tokio::time::{Instant, sleep, timeout};

use super::{
    CheckReport, Finding, LOGS, Status,
    labels::{GRANT_PRIVILEGE, lost_privilege, title},
    policies,
    report::some_of,
    rights,
    survey::mend_label,
};
use crate::access::{Login, Shell, credentials, entrance};
use crate::cluster::{Cluster, Flags};
use crate::exit::{DENIED, Exit, NO_ROOM};
use crate::nodes::{Handle, Source};
use crate::request::{Attempt, Goal, Options};
use crate::signals::Signals;

/// How long a ready node may take to let its holder in.
const ENTRY: Duration = Duration::from_mins(1);
/// Time for the keeper to say why a launch timed out, before we stop waiting for it.
const VERDICT: Span = Span(10);

/// The stages of a launch, as the field `reached` names them.
const NOTHING: &str = "nothing";
const REQUESTED: &str = "requested";
const READY: &str = "ready";
const ENTERED: &str = "entered";
const RELEASED: &str = "released";

/// A request's flags, as a user would type them.
#[derive(Parser)]
struct Request {
    #[command(flatten)]
    options: Options,
}

/// Launches labels, one after another.
pub struct Launcher {
    cluster: Cluster,
    flags: Flags,
    timeout: Option<Span>,
    signals: Signals,
    /// The kinds of node on which the policies have been tried.
    tried: BTreeSet<Kind>,
    /// Set once a signal has come.
    pub interruption: Option<anyhow::Error>,
}

/// One launch, and what it has found.
struct Trial<'a> {
    pool: &'a Arc<Pool>,
    label: &'a Label,
    request_id: String,
    patience: Span,
    reached: &'static str,
    report: CheckReport,
    /// What the policies' check found on its node.
    of_policies: Vec<Finding>,
}

impl Launcher {
    pub fn new(cluster: &Cluster, flags: &Flags, timeout: Option<Span>) -> Result<Self> {
        let flags = Flags { contexts: Vec::new(), namespace: None, ..flags.clone() };
        let (signals, tried) = (Signals::catch()?, BTreeSet::new());
        Ok(Self { cluster: cluster.clone(), flags, timeout, signals, tried, interruption: None })
    }

    /// Says how far a node of the label got.
    pub async fn launch(&mut self, pool: &Arc<Pool>, label: &Label) -> Vec<Finding> {
        let of_pool = pool.launch_timeout(label.node_type());
        let mut trial = Trial {
            pool,
            label,
            request_id: names::node_id("doctor", rand::random()),
            patience: self.timeout.unwrap_or(Span(of_pool.0.saturating_add(VERDICT.0))),
            reached: NOTHING,
            report: CheckReport::default(),
            of_policies: Vec::new(),
        };
        let title = title(pool, label);
        match Box::pin(self.try_out(&mut trial)).await {
            Ok(()) => {}
            Err(error) if is_interruption(&error) => {
                trial.report.add(Status::Skipped, format!("the launch of {title} was interrupted"), "");
                self.interruption = Some(error);
            }
            Err(error) => trial.report.stumble(&error.context(title)),
        }
        let (pool, label, reached) = (Some(pool.name().to_owned()), Some(label.name.clone()), Some(trial.reached));
        let findings = trial.report.named("launch").into_iter();
        findings
            .map(|it| Finding { pool: pool.clone(), label: label.clone(), reached, ..it })
            .chain(trial.of_policies)
            .collect()
    }

    async fn try_out(&mut self, trial: &mut Trial<'_>) -> Result<()> {
        let (pool, label, start) = (trial.pool, trial.label, Instant::now());
        let title = title(pool, label);
        if !pool.is_ready() {
            trial.report.add(Status::Skipped, format!("{title} cannot be requested"), "mend the pool first");
            return Ok(());
        }
        if !self.signals.unless_stopped(async { Ok(rights::may_request(&self.cluster, pool, label).await?) }).await? {
            trial.report.skip(format!("you may not use {title}"));
            return Ok(());
        }
        let attempt = match self.request(trial).await {
            Ok(attempt) => attempt,
            Err(error) if is_interruption(&error) => return Err(error),
            Err(error) => {
                trial.not_started(&error);
                return self.await_gone(trial).await.map(drop);
            }
        };
        trial.reached = READY;
        let (ready_in, nodes) = (start.elapsed(), attempt.nodes());
        let is_first = self.tried.insert(label.node_type().kind());
        let visit = attempt.while_beating(Box::pin(trial.visit(nodes.first(), is_first)));
        let visited = self.signals.unless_stopped(visit).await;
        let released = self.signals.unless_stopped(attempt.release()).await;
        released.context("the node could not be released, and is left to lapse")?;
        visited?;
        if self.await_gone(trial).await? && trial.reached == ENTERED {
            trial.reached = RELEASED;
            let kind = label.node_type().name();
            trial.report.add(
                Status::Ok,
                format!("{title}: a {kind} was ready in {ready_in:.1?}, entered and released"),
                "",
            );
        }
        Ok(())
    }

    /// Whatever ends it without a node withdraws the request.
    async fn request(&mut self, trial: &Trial<'_>) -> Result<Attempt> {
        let (pool, id, patience) = (trial.pool.name(), &trial.request_id, trial.patience.to_string());
        let words = ["request", "--no-queue", "--pool", pool, "--request-id", id, "--timeout", &patience];
        let options = Request::try_parse_from(words)?.options;
        options.acquire(&self.flags, vec![trial.label.name.clone()], Goal::Usable, &mut self.signals).await
    }

    /// Waits until nothing of the request is left, so that the next label has the room. False if something stays.
    async fn await_gone(&mut self, trial: &mut Trial<'_>) -> Result<bool> {
        let source =
            Source { cluster: self.cluster.clone(), pool: trial.pool.clone(), kind: trial.label.node_type().kind() };
        let selector = ask::selector(&trial.request_id);
        let deadline = Instant::now() + ENTRY.max(trial.patience.into());
        let wait = async {
            loop {
                let left = source.list(&selector).await?;
                if left.is_empty() || Instant::now() > deadline {
                    return Ok(left.into_iter().map(|it| it.node.id).collect::<Vec<_>>());
                }
                sleep(Duration::from_millis(250)).await;
            }
        };
        let left = self.signals.unless_stopped(wait).await?;
        if let Some(id) = left.first() {
            trial.report.fail(
                format!("{}: {} was released, but does not go", title(trial.pool, trial.label), some_of(&left)),
                format!("see what it waits for with `kubectl nodepool describe {id}`"),
            );
        }
        Ok(left.is_empty())
    }
}

impl Trial<'_> {
    fn not_started(&mut self, error: &anyhow::Error) {
        let (title, mend) = (title(self.pool, self.label), mend_label(self.pool));
        match error.downcast_ref::<Exit>().map(|exit| exit.code) {
            Some(NO_ROOM) => {
                self.report.warn(format!("{title} has no room for a node: {error:#}"), "try again when it has");
            }
            Some(DENIED) | None => self.report.fail(format!("{title} could not be requested: {error:#}"), mend),
            Some(_) => {
                self.reached = REQUESTED;
                self.report.fail(format!("{title} was requested, but did not become ready: {error:#}"), mend);
            }
        }
    }

    /// Enters the node and looks it over.
    async fn visit(&mut self, node: Option<&Handle>, tries_policies: bool) -> Result<()> {
        let (node, title) = (node.context("the request has no node")?, title(self.pool, self.label));
        match timeout(ENTRY, enter(node.clone())).await.unwrap_or_else(|_| Err(anyhow!("no answer in {ENTRY:?}"))) {
            Ok(()) => self.reached = ENTERED,
            Err(error) => self.report.fail(
                format!("{title} became ready, but could not be entered: {error:#}"),
                format!("entering takes `sh` in the image, and for a VM `ssh` on this machine; else see `{LOGS}`"),
            ),
        }
        if self.label.pod.is_some()
            && let Some(lost) = lost_privilege(self.pool, self.label, &node.cluster().get(&node.pod_url()).await?)
        {
            self.report.fail(format!("{title} is privileged, but {lost}"), GRANT_PRIVILEGE);
        }
        if tries_policies && let Ok(mut report) = policies::try_on(node.cluster(), &[node]).await {
            report.0.retain(|finding| finding.status != Status::Skipped);
            self.of_policies = report.named("policies");
        }
        Ok(())
    }
}

/// Does what a holder would do first: runs a command, or calls the API with the node's own credentials.
async fn enter(mut node: Handle) -> Result<()> {
    let entrance = entrance(&node.node);
    if !matches!(entrance.login, Login::None) {
        let mut output = Vec::new();
        Shell::open(&node, None).await?.script("echo entered", &[], None, &mut output).await?;
        ensure!(output.ends_with(b"entered\n"), "a command ran, but its output did not arrive");
    }
    let Some(api) = &entrance.api else { return Ok(()) };
    let (kubeconfig, _tunnel) = credentials::local_kubeconfig(&mut node, api.port).await?;
    // The parser's error could quote a key.
    let file = Kubeconfig::from_yaml(&kubeconfig).ok().context("its kubeconfig cannot be read")?;
    let cluster = Cluster::in_context(&file, None, &Flags::default())?;
    cluster.get(&(api.probe)(&node.node)).await.context("its kubeconfig does not work")?;
    Ok(())
}

/// A signal's exit code is above 128.
fn is_interruption(error: &anyhow::Error) -> bool {
    error.downcast_ref::<Exit>().is_some_and(|exit| exit.code > 128)
}
