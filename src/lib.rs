//! Every type and decision of nodepool, as pure functions: no client, clock, async or I/O.

pub mod amounts;
pub mod api;
pub mod ask;
pub mod documents;
pub mod import;
pub mod json;
pub mod keys;
pub mod kinds;
pub mod names;
pub mod node;
pub mod object;
mod problem;
mod quantity;
mod span;

pub use amounts::Amounts;
pub use problem::Problem;
pub use quantity::{BadQuantity, Quantity};
pub use span::{BadSpan, Span};
