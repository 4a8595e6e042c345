//! The client's half of a job: what it knows across sessions, and what it says in one.

use std::{collections::VecDeque, io, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytes::{Bytes, BytesMut};
use nodepool::values::names;
use tokio::{
    io::{AsyncReadExt, DuplexStream},
    time::{MissedTickBehavior, interval, timeout},
};

use super::{
    ABANDONED, Ending, Flow, Machine, TALKING,
    command::quoted,
    input::{self, Input},
    output::{Output, write_some},
    pace::{Pace, decompress},
    wire::{Decoder, MAX_PIECE, Message, Piece, State, ZERO},
};
use crate::cluster::{PING_EVERY, SILENCE};
use crate::console;

/// Time is counted in ticks, so that a client which was suspended does not take that for a silence.
const TICK: Duration = Duration::from_millis(250);
/// How long what the command left in the background gets to finish its output, as a `tee` would.
const STRAGGLERS: Duration = Duration::from_secs(2);
/// While that goes on writing, its time passes this many times slower.
const BUSY: u32 = 5;
/// How often the silence that is allowed may double, for a piece of stdin that takes longer than that to arrive.
const DOUBLINGS: u32 = 4;
/// How long the node gets to confirm that it has removed the job. If it does not, it removes it by itself later.
const FAREWELL: Duration = Duration::from_secs(1);
/// How much longer than its client a job waits: the client may notice a break long after the node did.
const MARGIN: Duration = Duration::from_mins(1);

/// How a session ended.
pub enum Close {
    Ended(Ending),
    Broken(anyhow::Error),
}

/// One job, over all of its sessions.
pub struct Job<'a> {
    name: String,
    definition: String,
    flow: Flow,
    input: Input<'a>,
    outputs: [Output<'a>; 2],
    pace: Pace,
    should_compress: bool,
    sessions: u32,
    /// How many sessions were told to start it.
    starts: u32,
    /// Whether a shell has run our script.
    pub has_answered: bool,
    pub may_have_started: bool,
    /// `None` until the job is known to have started.
    state: Option<State>,
    /// How long the node has been free to write since the command exited. A slow reader or link adds nothing.
    lingered: Duration,
    /// How many sessions in a row went silent while a piece of stdin was on its way.
    stalls: u32,
}

/// What one session has been told, and has said.
#[derive(Default)]
struct Session {
    calls: VecDeque<Bytes>,
    decoder: Decoder,
    buffer: BytesMut,
    has_gzip: bool,
    is_attached: bool,
    acked: [u32; 2],
    compresses: Option<bool>,
    has_marked: bool,
    /// Of the ping that times the stragglers, until it is answered: how many pieces had come at the one before.
    probe: Option<u32>,
    /// How many pieces had come at the last such ping.
    received: u32,
    quiet: Duration,
    since_ping: Duration,
}

impl Session {
    fn call(&mut self, line: impl AsRef<str>) {
        self.calls.push_back(format!("{}\n", line.as_ref()).into());
    }
}

impl<'a> Job<'a> {
    pub fn new(definition: String, input: Input<'a>, outputs: [Output<'a>; 2], flow: Flow) -> Self {
        Self {
            name: format!(".nodepool-job-{}", names::hex(&rand::random::<[u8; 12]>())),
            definition,
            flow,
            input,
            outputs,
            pace: Pace::default(),
            should_compress: false,
            sessions: 0,
            starts: 0,
            has_answered: false,
            may_have_started: false,
            state: None,
            lingered: Duration::ZERO,
            stalls: 0,
        }
    }

    /// The size of an output's ring, and how `dd` fills a slot. Either way a ring holds 4 MiB.
    fn ring(&self) -> (u32, String) {
        match self.flow {
            Flow::Live => (64, "bs=65536".into()),
            Flow::Bulk => (4, format!("bs={MAX_PIECE} iflag=fullblock")),
        }
    }

    /// Talks with one shell, until the job has ended or the shell is silent.
    pub async fn converse(
        &mut self,
        machine: &impl Machine,
        mut calls: DuplexStream,
        mut answers: DuplexStream,
    ) -> Result<Close> {
        let (mut session, _talking) = (self.open(machine), TALKING.token());
        let close = self.talk(machine, &mut session, &mut calls, &mut answers).await;
        if session.is_attached && !matches!(close, Ok(Close::Broken(_))) {
            session.call(if self.starts > 1 { "np_finish keep" } else { "np_finish" });
            let _ = timeout(FAREWELL, farewell(session, calls, answers)).await;
        }
        close
    }

    fn open(&mut self, machine: &impl Machine) -> Session {
        self.sessions += 1;
        self.input.rewind();
        let (mut session, (slots, reads), place) = (Session::default(), self.ring(), machine.place());
        let script = include_str!("node.sh").lines().map(str::trim).filter(|it| !it.is_empty() && !it.starts_with('#'));
        session.call(format!("eval {}", quoted(&script.collect::<Vec<_>>().join("\n"))));
        session.call(format!(
            "np_name={} np_session={} np_zero={ZERO} np_inputs={} np_slots={slots} np_reads='{reads}' np_patience={} \
             np_bases={} np_oom_counters={} np_is_users={}",
            self.name,
            self.sessions,
            input::SLOTS,
            (machine.patience() + MARGIN).as_secs().min(i32::MAX as u64),
            quoted(place.folders),
            quoted(place.oom_counters),
            if self.flow == Flow::Live { "yes" } else { "" },
        ));
        if self.state.is_none() {
            self.starts += 1;
            session.calls.push_back(self.definition.clone().into());
        }
        let [stdout, stderr] = [0, 1].map(|stream| ZERO + self.outputs[stream].received);
        let otherwise = if self.state.is_none() { "np_start" } else { "np_quit gone" };
        session.call(format!("np_find || {otherwise}; np_attach {stdout} {stderr}"));
        session
    }

    async fn talk(
        &mut self,
        machine: &impl Machine,
        session: &mut Session,
        calls: &mut DuplexStream,
        answers: &mut DuplexStream,
    ) -> Result<Close> {
        let mut ticks = interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            while let Some(message) = session.decoder.next(&mut session.buffer)? {
                if let Some(ending) = self.hear(machine, session, message)? {
                    return Ok(Close::Ended(ending));
                }
            }
            if let Some(ending) = self.ending() {
                return Ok(Close::Ended(ending));
            }
            if session.is_attached {
                self.say(session)?;
            }
            session.buffer.reserve(16 << 10);
            let [stdout, stderr] = &mut self.outputs;
            tokio::select! {
                count = answers.read_buf(&mut session.buffer) => match count? {
                    0 => return Ok(Close::Broken(anyhow!("the connection ended"))),
                    _ => session.quiet = Duration::ZERO,
                },
                sent = write_some(calls, &mut session.calls) => sent?,
                read = self.input.read(), if session.is_attached => read.context("cannot read the input")?,
                written = stdout.write() => written.map_err(console::write_failure)?,
                written = stderr.write() => written.map_err(console::write_failure)?,
                _ = ticks.tick() => {
                    self.tick(session);
                    let limit = SILENCE * (1 << self.stalls);
                    if session.quiet > limit {
                        self.stalls = DOUBLINGS.min(self.stalls + u32::from(session.is_attached && self.input.is_under_way()));
                        return Ok(Close::Broken(anyhow!("no answer in {limit:?}")));
                    }
                }
                () = ABANDONED.cancelled() => bail!("interrupted"),
            }
        }
    }

    fn hear(&mut self, machine: &impl Machine, session: &mut Session, message: Message) -> Result<Option<Ending>> {
        match message {
            Message::Hello { has_gzip } => (self.has_answered, session.has_gzip) = (true, has_gzip),
            Message::Unable(why) => return Ok(Some(Ending::Unable(why))),
            Message::Gone | Message::Bye => return Ok(Some(Ending::Lost)),
            Message::Piece(piece) => {
                machine.is_back();
                self.state.get_or_insert_default();
                self.take(piece)?;
            }
            Message::State(state) => {
                machine.is_back();
                session.is_attached = true;
                self.stalls = if self.input.note(&state) { 0 } else { self.stalls };
                if let Some(before) = session.probe.take() {
                    self.lingered += if before == self.received() { TICK } else { TICK / BUSY };
                }
                for (output, _) in self.outputs.iter_mut().zip(state.output_ended).filter(|(_, has_ended)| *has_ended) {
                    output.end();
                }
                self.state = Some(state);
            }
        }
        Ok(None)
    }

    fn take(&mut self, Piece { stream, is_compressed, bytes, took }: Piece) -> Result<()> {
        ensure!(self.outputs[stream].waiting() <= self.ring().0, "the node sent more than it was asked for");
        self.pace.note(bytes.len(), took);
        let bytes = if is_compressed { decompress(&bytes)?.into() } else { bytes };
        self.should_compress = self.flow == Flow::Bulk && self.pace.favours_compressing(&bytes);
        self.outputs[stream].take(bytes);
        Ok(())
    }

    fn ending(&self) -> Option<Ending> {
        let state = self.state.as_ref()?;
        if state.is_lost {
            return Some(Ending::Lost);
        }
        let code = state.code.filter(|_| self.outputs.iter().all(Output::has_ended))?;
        let left_running = state.output_ended != [true; 2];
        Some(Ending::Exited { code, ran_out_of_memory: state.ran_out_of_memory, left_running })
    }

    fn say(&mut self, session: &mut Session) -> io::Result<()> {
        let news = [0, 1].map(|stream| {
            let written = self.outputs[stream].written();
            let is_news = written > session.acked[stream];
            session.acked[stream] = session.acked[stream].max(written);
            is_news.then(|| (ZERO + written).to_string())
        });
        if news.iter().any(Option::is_some) {
            let [stdout, stderr] = news.map(Option::unwrap_or_default);
            session.call(format!("np_ack '{stdout}' '{stderr}'"));
        }
        let compresses = self.should_compress && session.has_gzip;
        // An earlier session may have left it either way.
        if session.compresses.replace(compresses).unwrap_or(self.sessions > 1 && !compresses) != compresses {
            session.call(if compresses { "np_compress on" } else { "np_compress" });
        }
        if self.lingered >= STRAGGLERS && !session.has_marked {
            session.has_marked = true;
            // Not the folder's name, which a job may well print.
            let mark = names::digest(&self.name).repeat(2);
            for (output, name) in self.outputs.iter_mut().zip(["o", "e"]).filter(|(output, _)| !output.has_ended()) {
                output.end_at(&mark);
                session.call(format!("np_mark {name} {mark}"));
            }
        }
        self.input.send(&mut session.calls, session.has_gzip)
    }

    fn tick(&self, session: &mut Session) {
        session.quiet += TICK;
        session.since_ping += TICK;
        if session.since_ping >= PING_EVERY && session.is_attached {
            session.since_ping = Duration::ZERO;
            session.call("np_ping");
        }
        let has_exited = self.state.as_ref().is_some_and(|state| state.code.is_some());
        let is_free = session.is_attached && session.probe.is_none() && self.outputs.iter().all(|it| it.waiting() == 0);
        if has_exited && is_free && self.flow == Flow::Live {
            session.probe = Some(std::mem::replace(&mut session.received, self.received()));
            session.call("np_ping");
        }
    }

    fn received(&self) -> u32 {
        self.outputs.iter().map(|output| output.received).sum()
    }

    /// Writes some of the output that has come, once there is any. It may be cancelled.
    pub async fn write(&mut self) -> Result<()> {
        let [stdout, stderr] = &mut self.outputs;
        tokio::select! {
            written = stdout.write() => written.map_err(console::write_failure),
            written = stderr.write() => written.map_err(console::write_failure),
        }
    }

    /// Writes all of it.
    pub async fn flush(&mut self) -> io::Result<()> {
        let [stdout, stderr] = &mut self.outputs;
        tokio::try_join!(stdout.flush(), stderr.flush()).map(drop)
    }
}

async fn farewell(mut session: Session, mut calls: DuplexStream, mut answers: DuplexStream) -> Result<()> {
    loop {
        while let Some(message) = session.decoder.next(&mut session.buffer)? {
            if message == Message::Bye {
                return Ok(());
            }
        }
        tokio::select! {
            count = answers.read_buf(&mut session.buffer) => ensure!(count? > 0, "the connection ended"),
            sent = write_some(&mut calls, &mut session.calls) => sent?,
        }
    }
}
