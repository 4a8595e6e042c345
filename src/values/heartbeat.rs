//! What a client writes to show that it is alive. The keeper takes any text, and notices only that it changes.

use std::{fmt, str::FromStr};

use jiff::Timestamp;

use super::Span;

/// One beat: `2026-01-01T10:00:00Z run-x7k2p9qd 1m`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Heartbeat {
    /// When it was sent, by the API server's clock.
    pub at: Timestamp,
    /// Tells the sending process from any other.
    pub sender: String,
    /// How long the sender goes on trying without a connection.
    pub patience: Span,
}

impl Heartbeat {
    /// How the name of a sender begins that leaves as soon as it has its nodes.
    pub const REQUEST: &str = "request";

    /// Whether its sender would take it off once the nodes are ready.
    pub fn ends_when_served(&self) -> bool {
        self.sender.starts_with(Self::REQUEST)
    }
}

impl fmt::Display for Heartbeat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3} {} {}", self.at, self.sender, self.patience)
    }
}

/// Any other text, such as the bare time that 0.1.0 writes, is an error.
impl FromStr for Heartbeat {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let [at, sender, patience] = text.splitn(3, ' ').collect::<Vec<_>>()[..] else { return Err(()) };
        Ok(Self { at: at.parse().map_err(drop)?, sender: sender.into(), patience: patience.parse().map_err(drop)? })
    }
}
