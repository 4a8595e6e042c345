//! Tests that disturb the install that all the others share.
//!
//! Each waits until no other runs. Tests start in the order of their names, so in this module they wait just once.

mod failover;
mod kubevirt;
mod outage;
mod removal;
mod upgrade;
