//! Finding pools and nodes, in one cluster or several.
//!
//! ```text
//! Fleet -> Site (a cluster and its pools) -> Source (one kind in one pool) -> Handle (one node)
//! ```

pub mod cache;
mod find;
mod fleet;
mod handle;
pub mod record;
mod source;

pub use find::{Finder, Target, find, find_all};
pub use fleet::{Fleet, Site, may_use, no_access};
pub use handle::Handle;
pub use source::Source;

/// Calls in flight at once. Each takes a connection of its own, and a TLS handshake costs more than most calls.
pub const CONCURRENCY: usize = 8;
