//! Tests on the lab's real API server, as ordinary users. One binary, because linking is slow.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a test fails by panicking")]

#[macro_use]
extern crate lab_needs;

mod commands;
mod crowded;
mod guests;
mod harness;
mod migration;
mod neighbours;
mod operating;
mod policy;
mod pools;
mod sharing;
mod whole_install;
