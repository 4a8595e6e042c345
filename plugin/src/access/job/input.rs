//! A job's stdin on its way to the node. Each piece is kept here until the node has it.

use std::{collections::VecDeque, future::pending, io};

use bytes::{BufMut, Bytes, BytesMut};
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    time::Instant,
};

use super::{
    pace::{Pace, compress},
    wire::{State, ZERO},
};

/// The size of the node's ring. One slot stays free, for a piece that a broken session left half written.
pub const SLOTS: u32 = 5;

/// The client's end of stdin.
pub struct Input<'a> {
    /// `None` once it has ended.
    source: Option<&'a mut (dyn AsyncRead + Unpin)>,
    /// Whether a piece waits until it is full.
    is_bulk: bool,
    filling: BytesMut,
    /// The pieces from number `have` on, each with whether it is compressed.
    kept: VecDeque<(Bytes, bool)>,
    have: u32,
    fed: u32,
    /// How many of `kept` this session has been sent.
    sent: usize,
    has_told_end: bool,
    pace: Pace,
    /// When the link began on the first of `kept`.
    began: Instant,
}

impl<'a> Input<'a> {
    pub fn new(source: Option<&'a mut (dyn AsyncRead + Unpin)>, is_bulk: bool) -> Self {
        let (filling, kept, pace) = Default::default();
        Self {
            source,
            is_bulk,
            filling,
            kept,
            have: 0,
            fed: 0,
            sent: 0,
            has_told_end: false,
            pace,
            began: Instant::now(),
        }
    }

    /// Begins a session.
    pub fn rewind(&mut self) {
        (self.sent, self.has_told_end) = (0, false);
    }

    /// Reads more, once there is room for it. It may be cancelled.
    pub async fn read(&mut self) -> io::Result<()> {
        let room = self.pace.piece_size().saturating_sub(self.filling.len());
        let Some(source) = self.source.as_mut().filter(|_| room > 0) else { return pending().await };
        self.filling.reserve(room);
        if source.read_buf(&mut (&mut self.filling).limit(room)).await? == 0 {
            self.source = None;
        }
        Ok(())
    }

    /// Whether the node lacks a piece that was sent.
    pub fn is_under_way(&self) -> bool {
        !self.kept.is_empty()
    }

    /// Forgets what the node has, and returns whether that is more than it was.
    pub fn note(&mut self, state: &State) -> bool {
        let had = self.have;
        while self.have < state.have
            && let Some((bytes, _)) = self.kept.pop_front()
        {
            self.pace.note(bytes.len(), self.began.elapsed());
            (self.have, self.sent, self.began) = (self.have + 1, self.sent.saturating_sub(1), Instant::now());
        }
        self.fed = self.fed.max(state.fed.min(self.have));
        if state.stdin_ended {
            (self.source, self.filling, self.kept, self.sent, self.has_told_end) =
                (None, BytesMut::new(), VecDeque::new(), 0, true);
        }
        self.have > had
    }

    /// Adds to `calls` whatever the node has room for.
    pub fn send(&mut self, calls: &mut VecDeque<Bytes>, may_compress: bool) -> io::Result<()> {
        let is_whole = !self.is_bulk || self.source.is_none() || self.filling.len() >= self.pace.piece_size();
        if !self.filling.is_empty() && is_whole && self.number(self.kept.len()) - ZERO - self.fed < SLOTS - 1 {
            let data = self.filling.split().freeze();
            let is_compressed = may_compress && self.pace.favours_compressing(&data);
            self.kept.push_back((if is_compressed { compress(&data)?.into() } else { data }, is_compressed));
        }
        while let Some((bytes, is_compressed)) = self.kept.get(self.sent) {
            if self.sent == 0 {
                self.began = Instant::now();
            }
            let (number, suffix) = (self.number(self.sent), if *is_compressed { ".z" } else { "" });
            let [take, give] =
                [format!("np_take {number} {} {suffix}\n", bytes.len()), format!("np_give {}\n", number + 1)];
            calls.extend([take.into(), bytes.clone(), give.into()]);
            self.sent += 1;
        }
        if self.source.is_none() && self.filling.is_empty() && !self.has_told_end {
            calls.push_back(format!("np_give {} last\n", self.number(self.kept.len())).into());
            self.has_told_end = true;
        }
        Ok(())
    }

    fn number(&self, at: usize) -> u32 {
        ZERO + self.have + u32::try_from(at).unwrap_or(SLOTS)
    }
}
