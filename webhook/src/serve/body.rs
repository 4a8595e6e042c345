//! Receives a review. Small ones never wait; large ones share a bounded amount of memory.

use std::time::Duration;

use axum::{
    body::{Body, HttpBody},
    http::StatusCode,
    response::{IntoResponse, Response},
};
use http_body_util::BodyExt;
use nodepool::admission::MAX_REVIEW_BYTES;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::timeout,
};

/// Nearly every review is smaller.
const SMALL: usize = 32 << 10;
/// The API server has the whole body before it sends any, so it never pauses.
const STALL: Duration = Duration::from_secs(3);
/// An update of the largest pod that people write. These do not wait behind what is larger still.
const MEDIUM: usize = 256 << 10;
static MEDIUM_LANE: Lane = Lane::new(16 * MEDIUM);
static LARGE_LANE: Lane = Lane::new(MAX_REVIEW_BYTES);

struct Lane {
    /// Taken as the bytes arrive, so that announcing a large body reserves nothing.
    bytes: Semaphore,
    /// Lets one body finish without its share, so that several half-read ones cannot wait for each other.
    overdraft: Semaphore,
}

impl Lane {
    const fn new(bytes: usize) -> Self {
        Self { bytes: Semaphore::const_new(bytes), overdraft: Semaphore::const_new(1) }
    }
}

/// A whole body, and its share of memory.
#[derive(Default)]
pub struct Received {
    pub bytes: Vec<u8>,
    shares: Vec<SemaphorePermit<'static>>,
    overdrawn: bool,
}

/// Why a body was not read.
pub enum Refusal {
    TooLarge,
    Unfinished,
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        match self {
            Self::TooLarge => {
                (StatusCode::PAYLOAD_TOO_LARGE, format!("a review may have at most {MAX_REVIEW_BYTES} bytes\n"))
            }
            Self::Unfinished => (StatusCode::REQUEST_TIMEOUT, "the review did not arrive in time\n".into()),
        }
        .into_response()
    }
}

impl Received {
    /// Reads a body to its end.
    pub async fn read(mut body: Body) -> Result<Self, Refusal> {
        let announced = body.size_hint().exact().map(|size| usize::try_from(size).unwrap_or(usize::MAX));
        let most = announced.unwrap_or(MAX_REVIEW_BYTES);
        if most > MAX_REVIEW_BYTES {
            return Err(Refusal::TooLarge);
        }
        let (mut received, lane) = (Self::default(), if most <= MEDIUM { &MEDIUM_LANE } else { &LARGE_LANE });
        while !body.is_end_stream() {
            let Some(frame) = timeout(STALL, body.frame()).await.or(Err(Refusal::Unfinished))? else { break };
            let data = frame.or(Err(Refusal::Unfinished))?.into_data().unwrap_or_default();
            let size = received.bytes.len() + data.len();
            if size > most {
                return Err(Refusal::TooLarge);
            }
            if size > received.bytes.capacity() {
                received.grow(lane, size.next_power_of_two().max(SMALL).min(most)).await;
            }
            received.bytes.extend_from_slice(&data);
        }
        Ok(received)
    }

    /// Whether it is quick to decide.
    pub fn is_small(&self) -> bool {
        self.bytes.len() <= SMALL
    }

    async fn grow(&mut self, lane: &'static Lane, capacity: usize) {
        let more = capacity.saturating_sub(self.bytes.capacity().max(SMALL));
        if more > 0 && !self.overdrawn {
            let (share, overdrawn) = tokio::select! {
                biased;
                share = lane.bytes.acquire_many(u32::try_from(more).unwrap_or(u32::MAX)) => (share, false),
                share = lane.overdraft.acquire() => (share, true),
            };
            self.shares.extend(share);
            self.overdrawn = overdrawn;
        }
        self.bytes.reserve_exact(capacity - self.bytes.len());
    }
}
