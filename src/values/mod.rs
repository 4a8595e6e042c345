//! Small values that the rest is written in: amounts, lengths of time, names and problems.

pub mod amounts;
mod heartbeat;
pub mod names;
mod problem;
mod quantity;
mod ratio;
mod span;

pub use amounts::{Amounts, NODES, is_device};
pub use heartbeat::Heartbeat;
pub use problem::Problem;
pub use quantity::{BadQuantity, Quantity};
pub use ratio::Ratio;
pub use span::{BadSpan, Span};
