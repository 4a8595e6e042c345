//! Tests of the decisions, with no cluster. One binary, because linking is slow.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a test fails by panicking")]

mod admission;
mod documents;
mod fuzzed;
mod generated;
mod import;
mod keeper;
mod kubevirt;
mod metering;
mod released;
mod simulation;
