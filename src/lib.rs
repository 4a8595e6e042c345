//! Every type and decision of nodepool, as pure functions: no client, clock, async or I/O.

pub mod access;
pub mod admission;
pub mod amounts;
pub mod api;
pub mod ask;
pub mod catalog;
mod decode;
pub mod documents;
pub mod draft;
pub mod home;
pub mod import;
pub mod index;
pub mod json;
pub mod keeper;
pub mod keys;
pub mod kinds;
pub mod names;
pub mod node;
pub mod object;
pub mod preview;
mod problem;
mod quantity;
pub mod rules;
pub mod snapshot;
mod span;
pub mod template;
pub mod usage;

pub use amounts::Amounts;
pub use problem::Problem;
pub use quantity::{BadQuantity, Quantity};
pub use span::{BadSpan, Span};
