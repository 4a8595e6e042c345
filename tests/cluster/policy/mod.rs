//! Users' own workloads under a pool's policy, in a namespace that the pool has adopted.

mod adoption;
mod doors;
mod grants;
mod oracles;
#[path = "../../offline/admission/pods.rs"]
pub mod pods;
pub mod proxy;
mod quota;
pub mod selectors;
pub mod site;
