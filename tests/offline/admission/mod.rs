//! Admission, driven through the same bytes that the API server sends and gets.

mod access;
mod authors;
pub mod desk;
mod gates;
mod injection;
mod joining;
mod limit_range;
mod memory;
mod neighbours;
mod network;
pub mod pods;
mod pools;
mod power;
mod previews;
mod properties;
mod quota;
mod reviews;
mod rules;
mod runners;
mod stamps;
mod tenants;
mod updates;
mod user_roles;
pub mod vms;
mod workspace;
