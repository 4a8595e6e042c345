//! Decides which members a cluster should gain or lose, and what its status is.

use jiff::Timestamp;

use super::CONTROL_PLANE;
use crate::api::{Member, Phase, SandboxStatus};
use crate::node::Health;
use crate::values::Span;

/// A worker whose Node has not been Ready for this long is taken for dead.
const UNREADY: Span = Span::minutes(5);
/// How long a later worker may take to join.
const JOINING: Span = Span::minutes(20);
/// A worker is not replaced while younger than this, so one that cannot start does not churn.
const SHORTEST_LIFE: Span = Span(30);
const MAX_LOG: usize = 2000;

/// One member, as the host cluster, the guest and the cluster itself show it.
#[derive(Clone, Debug, Default)]
pub struct Seen {
    pub name: String,
    pub created: Timestamp,
    pub deleting: bool,
    pub draining: bool,
    pub vm: Health,
    pub progress: Progress,
    /// Whether its Node is Ready, and since when that has been so. `None` if it has none, or the API does not answer.
    pub node: Option<(bool, Timestamp)>,
}

/// What a guest says of itself.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Progress {
    #[default]
    Silent,
    Doing(String),
    Done,
    /// With the end of its log.
    Failed(String),
}

/// What to do about a cluster's members, and the status to report.
#[derive(Debug, Default, PartialEq)]
pub struct Tending {
    pub add: u32,
    /// Workers to empty, and then delete.
    pub drain: Vec<String>,
    /// Workers to delete at once.
    pub discard: Vec<String>,
    pub status: SandboxStatus,
}

impl Progress {
    /// Reads a guest's report. Its holder is root there, so it is cut short, and cleaned of control characters and of
    /// anything shaped like a join token: it ends up in a status that every user of the pool can read.
    pub fn read(report: &str) -> Self {
        let clean = |line: &str| {
            let pieces = line.split_inclusive(|c: char| !c.is_ascii_alphanumeric() && c != '.');
            let hide = |piece: &str| match piece.split_once('.') {
                Some((id, secret))
                    if id.len() == 6 && secret.chars().take_while(char::is_ascii_alphanumeric).count() == 16 =>
                {
                    format!("[token]{}", &secret[16..])
                }
                _ => piece.to_owned(),
            };
            pieces.map(hide).collect::<String>().replace(char::is_control, " ")
        };
        let mut lines = report.lines().map(clean);
        match lines.next().as_deref() {
            None => Self::Silent,
            Some("done") => Self::Done,
            Some("failed") => {
                let log: Vec<char> = lines.collect::<Vec<_>>().join("\n").chars().collect();
                Self::Failed(log[log.len().saturating_sub(MAX_LOG)..].iter().collect())
            }
            Some(doing) => Self::Doing(doing.chars().take(60).collect()),
        }
    }
}

impl Seen {
    fn failure(&self, now: Timestamp) -> Option<String> {
        let cause = match (&self.vm, &self.progress, self.node) {
            (Health::Stuck { cause, .. } | Health::Finished(cause), ..) => cause.clone(),
            (_, Progress::Failed(log), _) => format!("its set-up failed; its log ends:\n{log}"),
            _ if self.name == CONTROL_PLANE => return None,
            (_, _, Some((false, since))) if now >= UNREADY.after(since) => {
                format!("its Node has not been Ready for {UNREADY}")
            }
            (_, Progress::Doing(doing), None) if now >= JOINING.after(self.created) => {
                format!("still {doing} after {JOINING}")
            }
            _ => return None,
        };
        Some(format!("{}: {cause}", self.name))
    }

    /// What it is still doing; `None` once it is Ready.
    fn doing(&self) -> Option<&str> {
        match (&self.vm, &self.progress, self.node) {
            (_, Progress::Done, Some((true, _))) => None,
            (_, Progress::Done, _) => Some("waiting for its Node to be Ready"),
            (_, Progress::Doing(doing), _) | (Health::Starting(doing) | Health::Troubled { cause: doing, .. }, ..) => {
                Some(doing)
            }
            _ => Some("running cloud-init"),
        }
    }
}

/// `status.workers` is how many workers are charged, and there are never more than that.
pub fn tend(status: &SandboxStatus, wanted: u32, mut members: Vec<Seen>, now: Timestamp) -> Tending {
    members.sort_by_key(|member| (member.name != CONTROL_PLANE, member.created, member.name.clone()));
    let started = status.phase == Some(Phase::Ready);
    let failed = |message: String| Tending {
        status: SandboxStatus { phase: Some(Phase::Failed), message, ..status.clone() },
        ..Tending::default()
    };
    let Some((leader, workers)) =
        members.split_first().filter(|(first, _)| first.name == CONTROL_PLANE && !first.deleting)
    else {
        return failed("its control plane was deleted".into());
    };
    // Until it has been ready, any failure is the label's, and another worker would only meet it again.
    let fatal =
        leader.failure(now).or_else(|| workers.iter().filter(|_| !started).find_map(|worker| worker.failure(now)));
    if let Some(cause) = fatal {
        return failed(cause);
    }

    let mut tending = Tending::default();
    let (charged, existing) = (status.workers.unwrap_or(0), u32::try_from(workers.len()).unwrap_or(u32::MAX));
    let target = wanted.min(charged);
    let (mut staying, mut notes) = (vec![leader], Vec::new());
    for worker in workers {
        let surplus = worker.draining || staying.len() > target as usize;
        match worker.failure(now) {
            _ if worker.deleting => notes.push(format!("{}: leaving", worker.name)),
            Some(cause) => {
                tending
                    .discard
                    .extend((surplus || now >= SHORTEST_LIFE.after(worker.created)).then(|| worker.name.clone()));
                notes.push(cause);
            }
            None if surplus => {
                tending.drain.push(worker.name.clone());
                notes.push(format!("{}: draining", worker.name));
            }
            None => staying.push(worker),
        }
    }
    tending.add = target.saturating_sub(existing);
    notes.extend(staying.iter().filter_map(|member| Some(format!("{}: {}", member.name, member.doing()?))).take(5));
    notes.extend((tending.add > 0).then(|| "adding workers".to_owned()));
    tending.status = SandboxStatus {
        phase: Some(if started || notes.is_empty() { Phase::Ready } else { Phase::Building }),
        message: notes.join("; "),
        workers: Some(charged.min(wanted.max(existing))),
        members: staying
            .iter()
            .map(|member| Member { name: member.name.clone(), ready: member.doing().is_none() })
            .collect(),
        ..status.clone()
    };
    tending
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: u32) -> Timestamp {
        Span(seconds).after(Timestamp::UNIX_EPOCH)
    }

    fn ready(name: &str, created: u32) -> Seen {
        let node = Some((true, at(created)));
        Seen {
            name: name.into(),
            created: at(created),
            vm: Health::Ready,
            progress: Progress::Done,
            node,
            ..Seen::default()
        }
    }

    fn tended(phase: Phase, charged: u32, wanted: u32, workers: &[Seen]) -> Tending {
        let status = SandboxStatus { phase: Some(phase), workers: Some(charged), ..SandboxStatus::default() };
        tend(&status, wanted, [workers, &[ready(CONTROL_PLANE, 0)]].concat(), at(1000))
    }

    #[test]
    fn it_is_ready_only_once_every_member_is() {
        let joining =
            Seen { progress: Progress::Doing("running kubeadm join".into()), node: None, ..ready("worker-a", 990) };
        let building = tended(Phase::Building, 1, 1, &[joining]).status;
        assert_eq!(
            (building.phase, building.message.as_str()),
            (Some(Phase::Building), "worker-a: running kubeadm join")
        );
        assert_eq!(tended(Phase::Building, 1, 1, &[]).status.phase, Some(Phase::Building));
        assert_eq!(tended(Phase::Building, 1, 1, &[ready("worker-a", 1)]).status.phase, Some(Phase::Ready));
    }

    #[test]
    fn it_grows_only_as_far_as_it_is_charged() {
        assert_eq!(tended(Phase::Ready, 2, 5, &[ready("worker-a", 1)]).add, 1);
        let leaving = Seen { deleting: true, ..ready("worker-b", 2) };
        assert_eq!(tended(Phase::Ready, 2, 2, &[ready("worker-a", 1), leaving]).add, 0);
    }

    #[test]
    fn it_shrinks_from_the_newest_and_is_charged_until_that_has_gone() {
        let shrinking = tended(Phase::Ready, 2, 1, &[ready("worker-a", 9), ready("worker-b", 1)]);
        assert_eq!((shrinking.drain, shrinking.status.workers), (vec!["worker-a".to_owned()], Some(2)));
        assert_eq!(tended(Phase::Ready, 2, 1, &[ready("worker-b", 1)]).status.workers, Some(1));
    }

    #[test]
    fn a_failed_worker_fails_a_launch_but_is_replaced_later() {
        let failed = [Seen { progress: Progress::Failed("no route".into()), ..ready("worker-a", 1) }];
        let launch = tended(Phase::Building, 1, 1, &failed).status;
        assert_eq!(launch.phase, Some(Phase::Failed));
        assert_eq!(launch.message, "worker-a: its set-up failed; its log ends:\nno route");

        let later = tended(Phase::Ready, 1, 1, &failed);
        assert_eq!((later.discard, later.status.phase), (vec!["worker-a".to_owned()], Some(Phase::Ready)));
        let hung = Seen { node: Some((false, at(1))), ..ready("worker-a", 1) };
        assert_eq!(tended(Phase::Ready, 1, 1, &[hung]).discard, ["worker-a"]);
    }

    #[test]
    fn a_silent_api_costs_no_worker() {
        let unseen = Seen { node: None, ..ready("worker-a", 1) };
        assert_eq!(tended(Phase::Ready, 1, 1, &[unseen]).discard, [""; 0]);
    }

    #[test]
    fn a_report_loses_its_tokens_and_control_characters() {
        let report = Progress::read("failed\n--token=abcdef.0123456789abcdef failed\x1b[2J\n");
        assert_eq!(report, Progress::Failed("--token=[token] failed [2J".into()));
    }
}
