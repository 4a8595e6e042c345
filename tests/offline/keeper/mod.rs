//! The keeper's rules, one at a time, on the simulation's model cluster.

mod bench;
mod endings;
mod heartbeats;
mod leases;
mod ledger;
mod neighbours;
mod pools;
mod queue;
mod quotas;
mod sandboxes;
mod scale;
mod secrets;
mod stalls;
mod warm;
