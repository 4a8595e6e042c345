//! Waiting for something that is out of reach: how long, how often to try, and what to tell the user.

use std::{
    fmt::Display,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use nodepool::values::Span;
use tokio::time::{Instant, sleep};

use crate::console;

const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// Since when something has been out of reach, if it is. All who use it share the one wait.
pub struct Outage {
    what: String,
    since: Mutex<Option<Instant>>,
}

impl Outage {
    pub fn of(what: impl Into<String>) -> Self {
        Self { what: what.into(), since: Mutex::default() }
    }

    fn since(&self) -> MutexGuard<'_, Option<Instant>> {
        self.since.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes note of a failed try, and pauses. False if even that try began after `patience` had run out.
    pub async fn wait(&self, cause: impl Display, tried: Instant, patience: Span) -> bool {
        if patience.0 == 0 {
            return false;
        }
        let since = *self.since().get_or_insert_with(|| {
            console::note(format!(
                "lost the connection to {}; trying again for up to {patience} ({cause:#})",
                self.what
            ));
            Instant::now()
        });
        if tried >= since + patience.into() {
            return false;
        }
        sleep((since.elapsed() / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
        true
    }

    /// It answers.
    pub fn end(&self) {
        if let Some(since) = self.since().take() {
            console::note(format!("reconnected to {} after {:.1} s", self.what, since.elapsed().as_secs_f64()));
        }
    }
}
