//! What the node's half of a job says. A node is not trusted, so everything has a bound.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use bytes::{Bytes, BytesMut};

/// The number of a stream's first piece.
pub const ZERO: u32 = 1_000_000_000;
/// The most that one piece holds.
pub const MAX_PIECE: usize = 1 << 20;
/// A VM's login scripts may print long lines of their own.
const MAX_LINE: usize = 64 << 10;
const MAX_ANNOUNCED: usize = 256;

/// One message of a node.
#[derive(Debug, PartialEq)]
pub enum Message {
    Hello {
        has_gzip: bool,
    },
    /// The job did not start, for this reason, and cannot.
    Unable(String),
    /// The job's folder is not there.
    Gone,
    Piece(Piece),
    State(State),
    Bye,
}

/// The next piece of stdout or stderr.
#[derive(Debug, PartialEq)]
pub struct Piece {
    /// 0 is stdout, and 1 is stderr.
    pub stream: usize,
    pub is_compressed: bool,
    pub bytes: Bytes,
    /// How long its bytes took to arrive.
    pub took: Duration,
}

/// How far the job has got. Every piece of a stream that has ended was sent before this.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct State {
    /// How many pieces of stdin the node has, and how many of those the command has been given.
    pub have: u32,
    pub fed: u32,
    pub stdin_ended: bool,
    pub output_ended: [bool; 2],
    pub code: Option<u8>,
    /// The kernel killed a process of the node for want of memory while the command ran.
    pub ran_out_of_memory: bool,
    /// One of the job's own processes died, or could not write.
    pub is_lost: bool,
}

/// Reads the messages of one session.
#[derive(Default)]
pub struct Decoder {
    is_greeted: bool,
    /// The stream, compression and size of the pieces that are announced.
    announced: VecDeque<(usize, bool, usize)>,
    /// While their bytes come: since when the next one has.
    arriving: Option<Instant>,
}

impl Decoder {
    /// Takes the next whole message from the front of `buffer`.
    pub fn next(&mut self, buffer: &mut BytesMut) -> Result<Option<Message>> {
        loop {
            if let Some((since, &(stream, is_compressed, size))) = self.arriving.zip(self.announced.front()) {
                if buffer.len() < size {
                    buffer.reserve(size - buffer.len());
                    return Ok(None);
                }
                self.announced.pop_front();
                self.arriving = (!self.announced.is_empty()).then(Instant::now);
                let (bytes, took) = (buffer.split_to(size).freeze(), since.elapsed());
                return Ok(Some(Message::Piece(Piece { stream, is_compressed, bytes, took })));
            }
            let Some(end) = buffer.iter().position(|byte| *byte == b'\n') else {
                ensure!(buffer.len() <= MAX_LINE, "the node sent a line that is too long");
                return Ok(None);
            };
            let line = buffer.split_to(end + 1);
            let line = String::from_utf8_lossy(&line);
            let message = self.read(line.trim_end()).with_context(|| format!("the node sent {:.80}", line.trim()))?;
            if message.is_some() {
                return Ok(message);
            }
        }
    }

    fn read(&mut self, line: &str) -> Result<Option<Message>> {
        Ok(Some(match line.split(' ').collect::<Vec<_>>()[..] {
            ["nodepool-job", ref tools @ ..] => {
                self.is_greeted = true;
                Message::Hello { has_gzip: tools.contains(&"gzip") }
            }
            _ if !self.is_greeted => return Ok(None),
            ["unable", ref why @ ..] => Message::Unable(why.join(" ")),
            ["gone"] => Message::Gone,
            ["bye"] => Message::Bye,
            ["piece", name, size] => {
                let size = size.parse()?;
                ensure!(size <= 2 * MAX_PIECE && self.announced.len() < MAX_ANNOUNCED, "that is too much");
                self.announced.push_back((name.starts_with('e').into(), name.split('.').nth(2).is_some(), size));
                return Ok(None);
            }
            ["data"] => {
                self.arriving = Some(Instant::now());
                return Ok(None);
            }
            ["state", have, fed, code, ref flags @ ..] => Message::State(State {
                have: have.parse::<u32>()?.saturating_sub(ZERO),
                fed: fed.parse::<u32>()?.saturating_sub(ZERO),
                stdin_ended: flags.contains(&"i.end"),
                output_ended: ["o.end", "e.end"].map(|flag| flags.contains(&flag)),
                // ksh counts a signal from 256.
                code: flags
                    .contains(&"exited")
                    .then(|| code.parse::<u16>())
                    .transpose()?
                    .map(|code| u8::try_from(code).unwrap_or(code.to_le_bytes()[0] | 128)),
                ran_out_of_memory: flags.contains(&"oom"),
                is_lost: flags.contains(&"lost"),
            }),
            _ => anyhow::bail!("that is no part of a job's protocol"),
        }))
    }
}
