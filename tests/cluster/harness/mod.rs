//! Drives `kubectl` and `kubectl nodepool` as processes, against the lab alone.
//!
//! ```ignore
//! let lab = Lab::shared();
//! let pool = lab.pool(json!({"limits": {"nodes": 2}, "labels": [pod_label("small")]}));
//! let (alice, bob) = (pool.user("alice"), pool.user("bob"));
//! let id = alice.request("small");
//! assert_eq!(alice.nodepool(format!("exec {id} -- sh -c 'echo hi'")).ok(), "hi");
//! bob.kubectl(format!("delete pod {id}")).fails("held by");
//! ```
//!
//! A test that not every lab can run, such as this one, has `#[needs(containers)]` or the like above `#[test]`.

mod actor;
mod autoscalers;
mod call;
mod lab;
mod neighbours;
mod pool;
mod relay;

use std::{
    thread,
    time::{Duration, Instant},
};

pub use actor::Actor;
pub use autoscalers::Autoscaler;
pub use call::{Call, Outcome, Running};
pub use lab::{Applied, Lab};
pub use neighbours::Neighbour;
pub use pool::{IMAGE, TestPool, container, pod_label};
pub use relay::{Link, Relay};

/// How long anything may take on a small, busy machine. Nothing that passes waits this long.
pub const PATIENCE: Duration = Duration::from_mins(3);

/// A DNS label that no other test, and no earlier run, uses.
pub fn unique(stem: &str) -> String {
    nodepool::names::node_id(stem, rand::random())
}

/// Fails if the lab lacks one of these. `#[needs(...)]` calls it.
#[track_caller]
pub fn require(needs: &[&str]) {
    let lacks = std::env::var("NODEPOOL_LAB_LACKS").unwrap_or_default();
    let unmet: Vec<_> = lacks.split(',').filter(|lack| needs.contains(lack)).collect();
    assert!(unmet.is_empty(), "this test needs what the lab lacks: {}", unmet.join(", "));
}

// Makes cargo compile the tests again when what `#[needs(...)]` reads has changed.
const _: [Option<&str>; 2] = [option_env!("NODEPOOL_LAB_LACKS"), option_env!("CI")];

/// Waits until `holds` is true.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

/// Waits until `look` finds something, and returns it.
#[track_caller]
pub fn wait_for<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "waited {PATIENCE:?} in vain for: {what}");
        // Each look starts a process, so long waits look less often.
        thread::sleep((start.elapsed() / 4).clamp(Duration::from_millis(50), Duration::from_secs(1)));
    }
}
