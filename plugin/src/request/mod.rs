//! Getting nodes, for `request`, `run` and `zuul`.
//!
//! ```text
//! candidates (which pools, in what order) -> attempt (create, then watch) -> verdict (what the nodes say)
//! ```
//!
//! Whatever ends an attempt without its nodes withdraws them first.

mod attempt;
mod candidates;
mod pulse;
mod verdict;

use std::{collections::VecDeque, rc::Rc, sync::Arc, time::Duration};

use anyhow::{Result, ensure};
pub use attempt::Attempt;
use attempt::Setback;
use candidates::Candidate;
use nodepool::api::Pool;
use nodepool::node::FailureKind;
use nodepool::provision::ask::{Ask, Changes, MAX_REQUEST_SIZE};
use nodepool::values::{Quantity, Span, names};
use pulse::Pulse;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};
pub use verdict::Goal;

use crate::cluster::{Cluster, Flags, Stamina, key_value};
use crate::console;
use crate::exit::{Exit, LAUNCH_FAILED, NO_ROOM};
use crate::nodes::{ClusterPools, Fleet, cache};
use crate::signals::Signals;

/// Gives what made a launch fail, such as a registry, a moment to recover.
const RETRY_PAUSE: Duration = Duration::from_millis(250);

/// The flags that `request` and `run` share.
#[derive(clap::Args)]
pub struct Options {
    /// Only this pool. Default: the first pool with the labels that has room, by priority
    #[arg(long, value_name = "POOL")]
    pool: Option<String>,
    /// The length of the lease. Default: the pool's
    #[arg(long, value_name = "DURATION")]
    ttl: Option<Span>,
    /// Give up after waiting this long for the nodes. Default: never
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Span>,
    /// Fail at once if there is no room
    #[arg(long)]
    no_queue: bool,
    /// Higher is served first, up to the pool's maxPriority; in a fair pool, among your tenant's requests
    #[arg(long, default_value_t = 0, allow_negative_numbers = true)]
    priority: i32,
    /// Act for this tenant, if the pool delegates it to you
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    tenant: Option<String>,
    /// Let the pool end the nodes, with notice, when another tenant needs its guarantee back
    #[arg(long)]
    preemptible: bool,
    /// A tag to find the nodes by; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_value)]
    tag: Vec<(String, String)>,
    /// A name for this request. Asking again with the same one returns the same nodes
    #[arg(long, value_name = "TEXT", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    request_id: Option<String>,
    /// For a pod: this image in place of the label's, if the pool allows it
    #[arg(long, value_name = "IMAGE", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    image: Option<String>,
    /// For a pod: this much CPU as its request and its limit, such as 500m or 4
    #[arg(long, value_name = "QUANTITY", value_parser = amount)]
    cpu: Option<Quantity>,
    /// For a pod: this much memory as its request and its limit, such as 8Gi
    #[arg(long, value_name = "QUANTITY", value_parser = memory)]
    memory: Option<Quantity>,
}

fn amount(text: &str) -> Result<Quantity, String> {
    let amount = text.parse::<Quantity>().map_err(|error| error.to_string())?;
    if amount.is_positive() { Ok(amount) } else { Err("it must be more than nothing".into()) }
}

fn memory(text: &str) -> Result<Quantity, String> {
    let too_little = || "that is less than a mebibyte; write it with a unit, such as 512Mi or 8Gi".to_owned();
    Some(amount(text)?).filter(|bytes| *bytes >= Quantity::whole(1 << 20)).ok_or_else(too_little)
}

/// What is asked for, in whichever pool.
#[derive(Clone)]
pub struct Order {
    labels: Vec<String>,
    ask: Ask,
    changes: Changes,
    /// How many of the nodes, from the first on, `changes` is for.
    changed_nodes: u32,
    goal: Goal,
    deadline: Option<Instant>,
    pulse: Rc<Pulse>,
    follower: Rc<Follower>,
}

/// For a caller that has many requests under way.
#[derive(Default)]
pub struct Follower {
    /// Goes before what is said of this request's wait.
    pub preface: String,
    /// Told when the nodes have been created, and so have their place in the queue.
    pub placed: Notify,
}

impl Options {
    /// Returns once the nodes have reached `goal`. They still carry a heartbeat, unless the goal is [`Goal::Created`].
    pub async fn acquire(
        &self,
        flags: &Flags,
        labels: Vec<String>,
        goal: Goal,
        signals: &mut Signals,
    ) -> Result<Attempt> {
        let order = self.order(flags, labels, goal)?;
        let choose = async {
            let fleet = Fleet::open(flags, self.pool.as_deref()).await?;
            Ok((candidates::choose(&fleet, &order, self.request_id.is_some()).await?, fleet.is_spread))
        };
        let (candidates, is_spread) = signals.unless_stopped(attempt::by(order.deadline, choose)).await?;
        for candidate in candidates.iter().filter(|it| self.priority > it.pool.max_priority().max(0)) {
            let most = candidate.pool.max_priority();
            console::warn(format!("priority {} counts as {most}, the maxPriority of {candidate}", self.priority));
        }
        let attempt = first_that_serves(candidates, &order, signals).await?;
        if is_spread && let Err(error) = cache::remember(&attempt.nodes()) {
            console::warn(format!("later commands will need --contexts to find these nodes: {error:#}"));
        }
        Ok(attempt)
    }

    fn order(&self, flags: &Flags, labels: Vec<String>, goal: Goal) -> Result<Order> {
        let size = checked_size(&labels)?;
        let ask = Ask {
            request_id: self.request_id.clone().unwrap_or_else(|| names::node_id("req", rand::random())),
            size,
            priority: self.priority,
            no_queue: self.no_queue,
            preemptible: self.preemptible,
            tenant: self.tenant.clone(),
            ttl: self.ttl,
            tags: self.tag.iter().cloned().collect(),
            ..Ask::default()
        };
        let deadline = self.timeout.filter(|timeout| timeout.0 > 0).map(|timeout| Instant::now() + timeout.into());
        let resources =
            [("cpu", self.cpu), ("memory", self.memory)].into_iter().filter_map(|(name, it)| Some((name, it?)));
        let changes = Changes { image: self.image.clone(), resources: resources.collect() };
        // A job's other nodes are its services.
        let changed_nodes = if flags.stamina == Stamina::Run { 1 } else { size };
        Ok(Order {
            labels,
            ask,
            changes,
            changed_nodes,
            goal,
            deadline,
            pulse: Pulse::new(flags).into(),
            follower: Rc::default(),
        })
    }
}

fn checked_size(labels: &[String]) -> Result<u32> {
    let size = u32::try_from(labels.len()).unwrap_or(u32::MAX);
    ensure!(size <= MAX_REQUEST_SIZE, "a request may have {MAX_REQUEST_SIZE} nodes at most, not {size}; split it");
    Ok(size)
}

/// As [`Options::acquire`], for a new request in a pool that has been read. If it is dropped, the nodes are left to lapse.
pub async fn acquire_in(
    cluster: &Cluster,
    pool: &Arc<Pool>,
    labels: Vec<String>,
    ask: Ask,
    follower: Rc<Follower>,
) -> Result<Attempt> {
    let (ask, pulse) = (Ask { size: checked_size(&labels)?, ..ask }, Pulse::new(cluster.flags()).into());
    let (changes, goal) = (Changes::default(), Goal::Usable);
    let order = Order { labels, ask, changes, changed_nodes: 0, goal, deadline: None, pulse, follower };
    let clusters = vec![ClusterPools { cluster: cluster.clone(), pools: vec![pool.clone()] }];
    let candidates = candidates::choose(&Fleet { clusters, is_spread: false }, &order, false).await?;
    first_that_serves(candidates, &order, &mut Signals::default()).await
}

/// With a choice of pools, each is first asked whether it has room now, which only its keeper knows. If none has, the
/// request queues at the first.
async fn first_that_serves(candidates: Vec<Candidate>, order: &Order, signals: &mut Signals) -> Result<Attempt> {
    let has_choice = candidates.len() > 1 && !order.ask.no_queue;
    let mut turns: VecDeque<_> = candidates.into_iter().map(|it| (has_choice && it.adopted.is_empty(), it)).collect();
    let mut setbacks: Vec<(String, Exit)> = Vec::new();
    while let Some((probing, mut candidate)) = turns.pop_front() {
        let mut order = order.clone();
        order.ask.no_queue |= probing;
        let place = candidate.to_string();
        let exit = match launch(&mut candidate, &order, signals).await? {
            Ok(attempt) => return Ok(attempt),
            Err(Setback::Failed(FailureKind::NoRoom, _)) if probing => {
                turns.push_back((false, candidate));
                continue;
            }
            Err(Setback::Failed(FailureKind::NoRoom, cause)) => Exit::new(NO_ROOM, cause),
            Err(Setback::Failed(_, cause)) => Exit::new(LAUNCH_FAILED, cause),
            Err(Setback::Refused(exit)) => exit,
            Err(Setback::Broken(error)) if turns.is_empty() => return Err(error.into()),
            Err(Setback::Broken(error)) => {
                console::warn(format!("skipping {place}: {error}"));
                continue;
            }
        };
        if exit.code == LAUNCH_FAILED && !turns.is_empty() {
            console::warn(format!("moving on from {place}: {exit}"));
        }
        setbacks.push((place, exit));
    }
    let code = setbacks.iter().map(|(_, exit)| exit.code).min().unwrap_or(LAUNCH_FAILED);
    let message = if let [(_, only)] = &setbacks[..] {
        only.to_string()
    } else {
        let causes: Vec<_> = setbacks.iter().map(|(place, exit)| format!("{place}: {exit}")).collect();
        format!("no pool could serve the request.\n{}", causes.join("\n"))
    };
    Err(Exit::new(code, message).into())
}

/// Tries one pool, as often as it allows. The outer error ends the whole request.
async fn launch(candidate: &mut Candidate, order: &Order, signals: &mut Signals) -> Result<Result<Attempt, Setback>> {
    let (mut tried, allowed) = (0, candidate.pool.launch_attempts());
    loop {
        tried += 1;
        let mut attempt = Attempt::new(candidate, order);
        let outcome = match attempt.pursue(signals).await {
            Ok(Ok(())) => return Ok(Ok(attempt)),
            Ok(Err(setback)) => Ok(setback),
            Err(error) => Err(error),
        };
        if let Err(error) = signals.unless_stopped(attempt.withdraw()).await {
            console::warn(format!("the request could not be withdrawn, and is left to lapse: {error:#}"));
            if error.is::<Exit>() {
                return Err(error);
            }
        }
        candidate.adopted.retain(|handle| verdict::is_served(&handle.node));
        match outcome? {
            Setback::Failed(FailureKind::Launch | FailureKind::Died, cause) if tried < allowed => {
                console::warn(format!("launch {tried} of {allowed} failed, trying again: {cause}"));
                sleep(RETRY_PAUSE).await;
            }
            setback => return Ok(Err(setback)),
        }
    }
}
