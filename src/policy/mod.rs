//! What admins have configured, and what follows from it: each label's offer, the rules and the limits.

pub mod catalog;
mod identity;
mod references;
pub mod rules;
pub mod schedule;
pub mod template;
pub mod tenant;
pub mod usage;

pub use catalog::{Accounts, Catalog, Findings, Offer, Policy, validate_pool, validate_quota};
pub use identity::{identity_labels, labels_of, nodepool_labels};
pub use rules::{Violation, Workload};
pub use tenant::Tenant;
pub use usage::{Limit, Scope, Shortfall, Usage};
