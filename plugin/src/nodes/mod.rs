//! Finding pools and nodes, in one cluster or several.
//!
//! ```text
//! Fleet -> ClusterPools -> Source (one kind in one pool) -> Handle (one node)
//! ```

pub mod cache;
mod find;
mod fleet;
mod handle;
mod source;
mod vigil;

pub use find::{Finder, Target, find, find_all};
pub use fleet::{ClusterPools, Fleet, Listing, may_use, no_access};
use futures::{StreamExt, TryStreamExt, stream};
pub use handle::Handle;
pub use source::Source;
pub use vigil::Vigil;

/// The label selector for held and warm nodes.
pub const LEASED: &str = "nodepool.dev/leased=true";
/// Calls in flight at once. Each takes a connection of its own, and a TLS handshake costs more than most calls.
pub const CONCURRENCY: usize = 8;

/// Makes the calls, [`CONCURRENCY`] at a time, and gives their answers in order.
pub async fn concurrently<T>(calls: impl IntoIterator<Item: Future<Output = T>>) -> Vec<T> {
    stream::iter(calls).buffered(CONCURRENCY).collect().await
}

/// As [`concurrently`], up to the first error.
pub async fn try_concurrently<T, E>(
    calls: impl IntoIterator<Item: Future<Output = Result<T, E>>>,
) -> Result<Vec<T>, E> {
    stream::iter(calls).buffered(CONCURRENCY).try_collect().await
}
