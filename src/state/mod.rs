//! What the watches have shown of the cluster. Admission reads the [`index`], and the keeper plans on a [`snapshot`].

pub mod index;
pub mod snapshot;

pub use index::{Claim, Index};
pub use snapshot::{Entry, Helper, Namespace, Snapshot};
