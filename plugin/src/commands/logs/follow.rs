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

/// No time is longer than this.
const MAX_STAMP: usize = 40;

/// Which lines have been printed.
#[derive(Default)]
struct Printed {
    shows_times: bool,
    /// The first connection asked for a part of the log, and where that begins is not known yet.
    lacks_floor: bool,
    /// Nothing older is wanted.
    floor: Option<Timestamp>,
    /// The time of each line of the last seconds, and how much of it was printed. Stdout's and stderr's lines may be a
    /// little out of order.
    recent: VecDeque<(Timestamp, usize)>,
    /// Those of `recent` that this connection has yet to repeat, by their time, with how much of each was printed.
    repeats: HashMap<Timestamp, VecDeque<usize>>,
    /// The beginning of a line, until its time is whole.
    stamp: Vec<u8>,
    /// Within a line: how much more of it is to be left out.
    skip: Option<usize>,
}

impl Printed {
    /// Begins a connection that starts at the time that this returns: a whole second, as the API server wants.
    fn resume(&mut self) -> Option<Timestamp> {
        (self.repeats, self.stamp, self.skip) = Default::default();
        self.recent.iter().for_each(|(at, count)| self.repeats.entry(*at).or_default().push_back(*count));
        Timestamp::from_second(self.recent.back().map(|(at, _)| *at).or(self.floor)?.as_second() - 1).ok()
    }

    /// What is new in the next bytes of the connection.
    fn sift(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut text = Vec::new();
        for mut part in bytes.split_inclusive(|byte| *byte == b'\n') {
            let is_line_end = part.ends_with(b"\n");
            while let (None, Some((byte, rest))) = (self.skip, part.split_first()) {
                self.stamp.push(*byte);
                part = rest;
                if byte.is_ascii_whitespace() || self.stamp.len() > MAX_STAMP {
                    self.skip = Some(self.begin_line(&mut text));
                }
            }
            if let Some(skip) = &mut self.skip {
                let fresh = part.get(*skip..).unwrap_or_default();
                *skip = skip.saturating_sub(part.len());
                text.extend(fresh);
                self.recent.back_mut().into_iter().for_each(|(_, count)| *count += fresh.len());
            }
            self.skip = self.skip.filter(|_| !is_line_end);
        }
        text
    }

    /// Returns how much of the line to leave out.
    fn begin_line(&mut self, text: &mut Vec<u8>) -> usize {
        let stamp = std::mem::take(&mut self.stamp);
        // The kubelet's own complaints have no time.
        let Ok(at) = String::from_utf8_lossy(&stamp).trim_end().parse::<Timestamp>() else {
            text.extend(stamp);
            return 0;
        };
        if std::mem::take(&mut self.lacks_floor) {
            self.floor = Some(at);
        }
        if let Some(count) = self.repeats.get_mut(&at).and_then(VecDeque::pop_front) {
            return count;
        }
        if self.floor.is_some_and(|floor| at < floor) {
            return usize::MAX;
        }
        self.recent.push_back((at, 0));
        while self.recent.front().is_some_and(|(old, _)| old.as_second() < at.as_second() - 2) {
            self.recent.pop_front();
        }
        text.extend(stamp.iter().filter(|_| self.shows_times));
        0
    }
}

struct Follower<'a> {
    handle: &'a Handle,
    printed: Printed,
    outage: Outage,
    has_answered: bool,
}

/// Prints `part` of the `log` and all that comes after, until its container has ended.
pub async fn print(handle: &Handle, log: &Url, part: Url, is_whole: bool, shows_times: bool) -> Result<()> {
    let (cluster, began) = (handle.cluster(), handle.cluster().now());
    let (printed, outage) = (
        Printed { shows_times, lacks_floor: !is_whole, ..Printed::default() },
        Outage::of(format!("the log of {}", handle.node.id)),
    );
    let mut follower = Follower { handle, printed, outage, has_answered: false };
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
            if std::mem::take(&mut follower.printed.lacks_floor) {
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
        loop {
            let Ok(frame) = timeout(SILENCE, body.frame()).await else { return Ok(false) };
            let Some(frame) = frame else { return Ok(true) };
            let frame = frame.map_err(|error| anyhow!(error).context("the log broke off"))?;
            frame.data_ref().map_or(Ok(()), |bytes| console::print(self.printed.sift(bytes)))?;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_byte_is_printed_once_wherever_the_connection_breaks() {
        let lines = [
            (1000, "a\n"),
            (5100, "b b\n"),
            (5100, "\n"),
            (5090, "d\n"),
            (5100, "eee\n"),
            (6500, "f\n"),
            (9000, "no end"),
        ];
        let log = |since: Option<Timestamp>| {
            let stamped = lines.iter().map(|(at, text)| (Timestamp::from_millisecond(*at).unwrap(), text));
            stamped
                .filter(|(at, _)| Some(*at) >= since)
                .flat_map(|(at, text)| format!("{at} {text}").into_bytes())
                .collect::<Vec<_>>()
        };
        for (shows_times, whole) in [(true, log(None)), (false, lines.map(|(_, text)| text).concat().into_bytes())] {
            for at in 0..=log(None).len() {
                let mut printed = Printed { shows_times, ..Printed::default() };
                let first = printed.sift(&log(None)[..at]);
                let rest = log(printed.resume());
                assert_eq!([first, printed.sift(&rest)].concat(), whole, "broken at {at}");
            }
        }
    }
}
