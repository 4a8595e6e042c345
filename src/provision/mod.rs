//! The objects that nodepool creates: a request's own, and those that the keeper makes for a node or a pool.

pub mod access;
pub mod ask;
pub mod joining;
pub mod pool_namespace;
pub mod runner_roles;
pub mod sandbox;
pub mod user_roles;
