//! Follows a pod's log over as many connections as it takes. A log has no pings and no offsets, so each line's time
//! says where to go on, and a connection that has been silent for a while is replaced.

use std::collections::{HashMap, VecDeque};

use anyhow::{Result, anyhow};
use http_body_util::BodyExt;
use jiff::Timestamp;
use nodepool::raw::Json;
use tokio::time::{Instant, sleep, timeout};

use crate::access::tunnel;
use crate::cluster::{ApiError, Outage, SILENCE, Url};
use crate::console;
use crate::exit::Exit;
use crate::nodes::Handle;

/// Which lines have been printed.
#[derive(Default)]
struct Printed {
    /// Nothing older is wanted.
    floor: Option<Timestamp>,
    /// The times of the lines from [`Printed::resume_at`] on. Stdout's and stderr's may be a little out of order.
    recent: VecDeque<Timestamp>,
    /// How many lines of each time this connection will repeat.
    repeats: HashMap<Timestamp, usize>,
}

impl Printed {
    /// A whole second, since that is all that the API server takes.
    fn resume_at(&self) -> Option<Timestamp> {
        Timestamp::from_second(self.recent.back().or(self.floor.as_ref())?.as_second() - 1).ok()
    }

    /// Begins a connection that starts at the time that this returns.
    fn resume(&mut self) -> Option<Timestamp> {
        self.repeats.clear();
        self.recent.iter().for_each(|at| *self.repeats.entry(*at).or_default() += 1);
        self.resume_at()
    }

    fn is_new(&mut self, at: Timestamp) -> bool {
        if let Some(count @ 1..) = self.repeats.get_mut(&at) {
            *count -= 1;
            return false;
        }
        if self.floor.is_some_and(|floor| at < floor) {
            return false;
        }
        self.recent.push_back(at);
        while self.recent.front().is_some_and(|old| old.as_second() < at.as_second() - 2) {
            self.recent.pop_front();
        }
        true
    }
}

struct Follower<'a> {
    handle: &'a Handle,
    shows_times: bool,
    printed: Printed,
    /// The first connection asked for a part of the log, and where that begins is not known yet.
    lacks_floor: bool,
    outage: Outage,
    has_answered: bool,
}

/// Prints `part` of the `log` and all that comes after, until its container has ended.
pub async fn print(handle: &Handle, log: &Url, part: Url, is_whole: bool, shows_times: bool) -> Result<()> {
    let (cluster, began) = (handle.cluster(), handle.cluster().now());
    let (printed, outage) = (Printed::default(), Outage::of(format!("the log of {}", handle.node.id)));
    let mut follower = Follower { handle, shows_times, printed, lacks_floor: !is_whole, outage, has_answered: false };
    let (mut url, mut is_last) = (part, false);
    loop {
        let tried = Instant::now();
        match follower.read(url.clone().with("timestamps", true).with("follow", !is_last)).await {
            Ok(true) if is_last => return Ok(()),
            Ok(false) => {}
            // The API server also ends a log in good order when it has lost the kubelet.
            Ok(true) => match has_ended(handle, log).await? {
                None => return Ok(()),
                Some(true) => is_last = true,
                Some(false) => sleep(std::time::Duration::from_millis(300)).await,
            },
            Err(error) => {
                let refusal = error.downcast_ref::<ApiError>().filter(|error| !cluster.may_pass(error));
                if is_last && refusal.is_some_and(|error| error.is_not_found() || error.is_forbidden()) {
                    return Ok(());
                }
                let is_final = refusal.is_some() || (error.is::<Exit>() && !error.is::<ApiError>());
                if is_final || !follower.outage.wait(&error, tried, cluster.flags().patience(true)).await {
                    return Err(error);
                }
            }
        }
        if follower.has_answered {
            if std::mem::take(&mut follower.lacks_floor) {
                follower.printed.floor = Some(began);
            }
            url = follower.printed.resume().into_iter().fold(log.clone(), |url, at| url.with("sinceTime", at));
        }
    }
}

/// Whether the log's container has ended, or will at once. `None` if its pod has gone.
async fn has_ended(handle: &Handle, log: &Url) -> Result<Option<bool>> {
    let pod = match handle.cluster().get(&handle.pod_url()).await {
        Err(error) if error.is_not_found() || error.is_forbidden() => return Ok(None),
        pod => pod?,
    };
    let statuses = ["containerStatuses", "initContainerStatuses", "ephemeralContainerStatuses"];
    let mut statuses = statuses.iter().flat_map(|list| pod["status"][list].items());
    let name = log.value("container").unwrap_or_default();
    let status = statuses.find(|status| name.is_empty() || status["name"] == name);
    Ok(Some(status.is_none_or(|status| status["state"]["running"].is_null())))
}

impl Follower<'_> {
    /// Prints what one connection gives. False if it went silent, and true if the server ended it.
    async fn read(&mut self, url: Url) -> Result<bool> {
        let mut body = self.handle.cluster().stream(&url).await.map_err(tunnel::refusal)?;
        self.has_answered = true;
        self.outage.end();
        let mut unfinished = Vec::new();
        loop {
            let Ok(frame) = timeout(SILENCE, body.frame()).await else { return Ok(false) };
            let Some(frame) = frame else {
                // A line with no end is whole only once nothing can be added to it.
                return self.print(&unfinished, url.value("follow") == Some("false")).map(|_| true);
            };
            let frame = frame.map_err(|error| anyhow!(error).context("the log broke off"))?;
            unfinished.extend(frame.data_ref().into_iter().flatten());
            let done = self.print(&unfinished, false)?;
            unfinished.drain(..done);
        }
    }

    /// Prints the new lines, and returns how many bytes it has dealt with.
    fn print(&mut self, bytes: &[u8], is_all: bool) -> Result<usize> {
        let end =
            if is_all { bytes.len() } else { bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1) };
        let mut text = Vec::new();
        for line in bytes[..end].split_inclusive(|byte| *byte == b'\n') {
            let stamp = line.split(|byte| *byte == b' ').next().unwrap_or_default();
            // The kubelet's own complaints have no time.
            let Some(at) = str::from_utf8(stamp).ok().and_then(|stamp| stamp.parse().ok()) else {
                text.extend(line);
                continue;
            };
            if std::mem::take(&mut self.lacks_floor) {
                self.printed.floor = Some(at);
            }
            if self.printed.is_new(at) {
                text.extend(if self.shows_times { line } else { line.get(stamp.len() + 1..).unwrap_or_default() });
            }
        }
        console::print(text).map(|()| end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_line_is_printed_once_wherever_the_connection_breaks() {
        let log = [1000, 5100, 5100, 5090, 5100, 6500, 9000].map(|it| Timestamp::from_millisecond(it).unwrap());
        for at in 0..log.len() {
            let mut printed = Printed::default();
            let mut shown: Vec<_> = log[..at].iter().filter(|line| printed.is_new(**line)).collect();
            let since = printed.resume();
            shown.extend(log.iter().filter(|line| Some(**line) >= since && printed.is_new(**line)));
            assert_eq!(shown, log.iter().collect::<Vec<_>>(), "broken at {at}");
        }
    }
}
