//! The keeper's rules, one at a time, on the simulation's model cluster.

pub mod bench;
mod endings;
mod fairness;
mod heartbeats;
mod leases;
mod ledger;
mod namespaces;
mod neighbours;
mod pools;
mod queue;
mod quotas;
mod reclaim;
mod sandboxes;
mod scale;
mod secrets;
mod sizing;
mod stalls;
mod warm;
