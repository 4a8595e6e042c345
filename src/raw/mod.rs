//! Raw JSON, which is how users' workloads are read and patched, so that no field that is newer than this code is lost.

pub(crate) mod decode;
pub mod draft;
pub mod json;
pub mod keys;
pub mod object;
pub mod split;

pub use decode::stored;
pub use draft::{Draft, FieldPath};
pub use json::{Json, Meta, to_text, to_value};
pub use object::Object;
pub use split::Splitter;
