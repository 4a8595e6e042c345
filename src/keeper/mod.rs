//! The keeper's decisions. [`plan`] turns a snapshot into actions; the webhook carries them out and tells the [`Ledger`].
//!
//! The keeper may die between any two writes, so nothing here depends on a step that the objects do not show. The
//! ledger only makes it more careful: it counts writes that the watches have not shown yet, and spaces out retries.

mod action;
mod demand;
mod endings;
mod heartbeats;
mod ledger;
mod namespaces;
mod plan_state;
mod pools;
mod queue;
mod retries;
mod sandboxes;
mod secrets;
mod stock;
mod turns;
mod upkeep;
mod vms;
mod warm;
mod writes;

pub use action::{Action, Chore, Event, NamespaceStep, PoolStep, Step, WARM_FAILED, WARM_REPLACED, WARM_UNWANTED, Why};
use jiff::Timestamp;
pub use ledger::{Ledger, Outcome, Receipt};
pub use secrets::secrets_of;
pub use writes::patch;

use crate::state::Snapshot;

/// What to do next. Call [`Ledger::observe`] with the same snapshot first.
pub fn plan(snapshot: &Snapshot, ledger: &Ledger, now: Timestamp) -> Vec<Action> {
    // 1. Lay out every node as it will be once our own writes show, and sum up what is in use.
    let mut plan = plan_state::PlanState::new(snapshot, ledger, now);
    // 2. Make sure that no earlier write, an old keeper's or one of ours that timed out, can still land.
    let fenced = upkeep::fence(&mut plan);
    // 3. End, fail, provision and mark the nodes that are ours.
    endings::run(&mut plan);
    upkeep::run(&mut plan);
    sandboxes::run(&mut plan);
    vms::run(&mut plan);
    // 4. Open gates in queue order, but only while all usage is known.
    if fenced && snapshot.unlisted.is_empty() {
        let queue = queue::serve(&mut plan);
        // 5. Keep warm nodes with whatever room is left.
        warm::run(&mut plan, &queue);
        secrets::run(&mut plan);
        // 6. Say how things stand.
        pools::report(&mut plan, &queue);
    }
    // 7. Set pools up and take them down, and let namespaces join and leave them.
    pools::run(&mut plan);
    namespaces::run(&mut plan);
    plan.actions
}
