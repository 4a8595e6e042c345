//! Runs the plan, again and again, for as long as this replica is the keeper.

mod executor;
mod kinds;
mod leftovers;
mod namespaces;
mod pools;
mod report;
mod runner_roles;
mod secrets;
mod usage;
mod user_roles;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use executor::Executor;
use jiff::Timestamp;
use nodepool::keeper::{self, Ledger};
use report::SoundLabels;
use tokio::{task::JoinSet, time::sleep};
use user_roles::UserRoles;

use crate::election::Term;
use crate::replica::Replica;

/// Leases end and retries fall due without any event.
const TICK: Duration = Duration::from_millis(500);
/// What planning for some hundred nodes takes.
const SLOW_PLAN: Duration = Duration::from_micros(200);
/// About what a write takes, so a lone request waits no longer for it.
const BATCH: Duration = Duration::from_millis(5);

/// Plans, acts and keeps the record of usage until the term is over.
pub async fn run(replica: &Arc<Replica>, term: &Term) {
    replica.caches.refresh().await;
    let roles = Arc::new(UserRoles::new(Arc::clone(replica), term.clone()));
    tokio::select! {
        () = plan_and_act(replica, term, &roles) => {}
        () = roles.follow() => {}
        () = usage::run(replica, term) => {}
    }
}

async fn plan_and_act(replica: &Arc<Replica>, term: &Term, roles: &Arc<UserRoles>) {
    let caches = &replica.caches;
    let mut ledger = Ledger::new(&term.epoch, &caches.snapshot(), Timestamp::now());
    // Dropped with this future, which stops every action that has not been sent yet.
    let mut running = JoinSet::new();
    let (mut finished, sound) = (Vec::new(), SoundLabels::default());
    loop {
        let (snapshot, now, began) = (caches.snapshot(), Timestamp::now(), Instant::now());
        finished.extend(std::iter::from_fn(|| running.try_join_next()));
        for done in finished.drain(..) {
            // An action that has panicked would never finish, and its node never be written again.
            let (receipt, outcome) = done.unwrap_or_else(|died| std::panic::resume_unwind(died.into_panic()));
            ledger.finish(&receipt, outcome, &snapshot, now);
        }
        ledger.observe(&snapshot, now);
        if !caches.age().is_zero() {
            ledger.note_blindness(now);
        }
        let actions = if caches.problem().is_none() { keeper::plan(&snapshot, &ledger, now) } else { Vec::new() };
        // After the snapshot: whatever it shows existed within our term, so the next keeper's list has it and fences it.
        if !term.is_current() {
            return;
        }
        for action in actions {
            let receipt = ledger.begin(&action, &snapshot, now);
            let (api, epoch, catalog) = (replica.api.clone(), term.epoch.clone(), Arc::clone(&snapshot.catalog));
            let (replica, roles, sound) = (Arc::clone(replica), Arc::clone(roles), Arc::clone(&sound));
            let executor = Executor { api, catalog, epoch, replica, roles, sound };
            running.spawn(async move { (receipt, executor.carry_out(&action).await) });
        }
        drop(snapshot);
        let spent = began.elapsed();
        replica.metrics.plan_seconds.observe(spent.as_secs_f64());
        if spent > SLOW_PLAN {
            // A large cluster's events are taken in batches, with at most a third of one core.
            sleep(BATCH.max(spent * 2)).await;
        }
        tokio::select! {
            () = caches.changed.notified() => {}
            Some(done) = running.join_next() => finished.push(done),
            () = sleep(TICK) => {}
        }
    }
}
