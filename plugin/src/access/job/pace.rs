//! How fast a link is, and whether compressing helps. On a fast link gzip would be what everything waits for.

use std::{
    io::{self, Read},
    time::Duration,
};

use flate2::{
    Compression,
    read::{GzDecoder, GzEncoder},
};

use super::wire::MAX_PIECE;

/// In bytes a second: well under what BusyBox's gzip takes in.
const SLOW: u128 = 8 << 20;
/// The time of a smaller piece is mostly the link's latency.
const SAMPLE: usize = 32 << 10;
/// After this many pieces that were too small to tell, the link is measured afresh.
const MEMORY: u32 = 64;

/// The speed of one direction. Each piece counts as much as all before it.
#[derive(Default)]
pub struct Pace {
    bytes: u128,
    micros: u128,
    unmeasured: u32,
}

impl Pace {
    pub fn note(&mut self, bytes: usize, took: Duration) {
        if bytes >= SAMPLE {
            *self = Self {
                bytes: self.bytes / 2 + bytes as u128,
                micros: self.micros / 2 + took.as_micros() + 1,
                unmeasured: 0,
            };
        } else {
            self.unmeasured = self.unmeasured.saturating_add(1);
        }
    }

    fn bytes_a_second(&self) -> Option<u128> {
        (self.bytes * 1_000_000).checked_div(self.micros)
    }

    /// About a second's worth, so that a slow link still shows signs of life, and a break loses little.
    pub fn piece_size(&self) -> usize {
        let size = self.bytes_a_second().and_then(|size| usize::try_from(size).ok());
        size.map_or(4 * SAMPLE, |size| size.clamp(SAMPLE, MAX_PIECE))
    }

    /// Whether data like this would arrive sooner if it were compressed.
    pub fn favours_compressing(&self, data: &[u8]) -> bool {
        let is_slow = self.unmeasured < MEMORY && self.bytes_a_second().is_some_and(|speed| speed < SLOW);
        is_slow && data.get(..SAMPLE).is_some_and(|sample| compress(sample).is_ok_and(|it| it.len() < SAMPLE * 4 / 5))
    }
}

pub fn compress(data: &[u8]) -> io::Result<Vec<u8>> {
    let mut out = Vec::new();
    GzEncoder::new(data, Compression::fast()).read_to_end(&mut out).map(|_| out)
}

pub fn decompress(data: &[u8]) -> io::Result<Vec<u8>> {
    let mut out = Vec::new();
    match GzDecoder::new(data).take(MAX_PIECE as u64 + 1).read_to_end(&mut out)? {
        ..=MAX_PIECE => Ok(out),
        _ => Err(io::Error::other("the node sent a piece that is too large")),
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngCore, SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn only_data_that_shrinks_is_compressed_and_only_on_a_slow_link() {
        let (text, mut noise) = (b"a line of a log\n".repeat(4096), vec![0; 1 << 16]);
        StdRng::seed_from_u64(1).fill_bytes(&mut noise);
        let mut pace = Pace::default();
        assert!(!pace.favours_compressing(&text));
        pace.note(MAX_PIECE, Duration::from_millis(10));
        assert!(!pace.favours_compressing(&text));
        pace.note(MAX_PIECE, Duration::from_secs(1));
        assert!(pace.favours_compressing(&text) && !pace.favours_compressing(&noise));
        (0..MEMORY).for_each(|_| pace.note(100, Duration::ZERO));
        assert!(!pace.favours_compressing(&text), "the link may have become faster");
    }

    #[test]
    fn a_piece_cannot_unpack_to_more_than_a_piece() {
        assert_eq!(decompress(&compress(&vec![0; MAX_PIECE]).unwrap()).unwrap().len(), MAX_PIECE);
        assert!(decompress(&compress(&vec![0; MAX_PIECE + 1]).unwrap()).unwrap_err().to_string().contains("too large"));
    }
}
