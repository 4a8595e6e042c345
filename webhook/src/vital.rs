//! The tasks that a replica cannot do without. One that went on with a frozen cache would still look ready.

use anyhow::anyhow;
use futures::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};

/// Tasks that are meant to run for ever.
#[derive(Default)]
pub struct Tasks(FuturesUnordered<BoxFuture<'static, anyhow::Error>>);

impl Tasks {
    /// Starts one.
    pub fn spawn(&mut self, purpose: &'static str, task: impl Future<Output: Send> + Send + 'static) {
        let death = tokio::spawn(task).map(move |end| match end {
            Ok(_) => anyhow!("the task for {purpose} has ended"),
            Err(error) => anyhow!("the task for {purpose} has died: {error}"),
        });
        self.0.push(death.boxed());
    }

    /// Waits until one has returned or panicked.
    pub async fn first_death(&mut self) -> anyhow::Error {
        self.0.next().await.unwrap_or_else(|| anyhow!("no task was started"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_task_that_panics_or_returns_is_named() {
        let mut tasks = Tasks::default();
        tasks.spawn("the probes", std::future::pending::<()>());
        tasks.spawn("the watches", async { panic!("on purpose") });
        assert!(tasks.first_death().await.to_string().starts_with("the task for the watches has died"));
        tasks.spawn("the certificate", async {});
        assert_eq!(tasks.first_death().await.to_string(), "the task for the certificate has ended");
    }
}
