//! A job's stdout or stderr on its way from the node. The node keeps each piece until it has been written here.

use std::{collections::VecDeque, future::pending, io};

use bytes::{Buf, Bytes};
use tokio::io::{AsyncWrite, AsyncWriteExt};

/// The client's end of one stream.
pub struct Output<'a> {
    sink: &'a mut (dyn AsyncWrite + Unpin),
    unwritten: VecDeque<Bytes>,
    /// How many pieces have come.
    pub received: u32,
    has_ended: bool,
    /// The mark that ends the stream, once the node has been asked to write it.
    mark: Option<Bytes>,
    /// What may be the beginning of the mark.
    held_back: Bytes,
}

impl<'a> Output<'a> {
    pub fn new(sink: &'a mut (dyn AsyncWrite + Unpin)) -> Self {
        Self { sink, unwritten: VecDeque::new(), received: 0, has_ended: false, mark: None, held_back: Bytes::new() }
    }

    /// How many pieces the node may forget.
    pub fn written(&self) -> u32 {
        self.received.saturating_sub(self.waiting())
    }

    /// How many pieces wait for the reader.
    pub fn waiting(&self) -> u32 {
        u32::try_from(self.unwritten.len()).unwrap_or(u32::MAX)
    }

    /// Whether nothing more will come.
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    pub fn end_at(&mut self, mark: &str) {
        self.mark = Some(mark.to_owned().into());
    }

    pub fn end(&mut self) {
        self.has_ended = true;
        let rest = std::mem::take(&mut self.held_back);
        self.push(rest);
    }

    pub fn take(&mut self, mut piece: Bytes) {
        self.received += 1;
        if self.has_ended {
            return;
        }
        if let Some(mark) = &self.mark {
            piece = [std::mem::take(&mut self.held_back), piece].concat().into();
            let found = piece.windows(mark.len()).position(|window| window == mark);
            let rest = piece.split_off(found.unwrap_or(piece.len().saturating_sub(mark.len())));
            if found.is_some() { self.has_ended = true } else { self.held_back = rest }
        }
        self.push(piece);
    }

    fn push(&mut self, bytes: Bytes) {
        self.unwritten.extend(Some(bytes).filter(|bytes| !bytes.is_empty()));
    }

    /// Writes some of what has come, once there is any. It may be cancelled.
    pub async fn write(&mut self) -> io::Result<()> {
        write_some(&mut self.sink, &mut self.unwritten).await
    }

    /// Writes all that has come.
    pub async fn flush(&mut self) -> io::Result<()> {
        while !self.unwritten.is_empty() {
            self.write().await?;
        }
        self.sink.flush().await
    }
}

/// Writes from the front of `queue`, or waits for ever if it is empty. It may be cancelled.
pub async fn write_some(sink: &mut (impl AsyncWrite + Unpin), queue: &mut VecDeque<Bytes>) -> io::Result<()> {
    let Some(front) = queue.front_mut() else { return pending().await };
    if sink.write_buf(front).await? == 0 {
        return Err(io::ErrorKind::WriteZero.into());
    }
    if !front.has_remaining() {
        queue.pop_front();
    }
    Ok(())
}
