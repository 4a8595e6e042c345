//! What the watches have shown of the cluster. Admission reads the [`index`], and the keeper plans on a [`snapshot`].

pub mod abridge;
pub mod index;
mod reservations;
pub mod snapshot;

pub use index::{Change, Claim, Index, Room};
pub use snapshot::{Entry, Helper, Namespace, Snapshot, Workloads};
