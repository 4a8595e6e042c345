//! A pod's container or a VM, as a job sees it: how to connect, and whether a broken connection is worth another.

use std::time::Duration;

use anyhow::{Result, anyhow};
use nodepool::values::Span;
use tokio::time::Instant;

use super::{
    job::{self, Place, Streams},
    pod_exec::Container,
    ssh,
};
use crate::cluster::{ApiError, Outage};
use crate::exit::{CutOff, Exit, NO_SSH_CONNECTION};
use crate::nodes::{Handle, Vigil};

/// `/dev/shm` is in every container, whatever its user and even on a read-only root.
const CONTAINER: Place = Place {
    folders: "/dev/shm /var/tmp /tmp",
    oom_counters: "/sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control",
};
/// systemd empties `/dev/shm` of a user's files when their last session ends.
const VM: Place = Place { folders: "/var/tmp /tmp /dev/shm", oom_counters: "/proc/vmstat" };

/// A way to start commands on a machine.
pub enum Route {
    Exec(Container),
    Ssh(ssh::Session),
}

/// One machine of a node.
pub struct Machine {
    pub route: Route,
    pub vigil: Vigil,
    /// A node that had failed before we came is tried once, and was not taken from anyone.
    had_failed: bool,
    patience: Span,
    outage: Outage,
}

impl Machine {
    pub fn new(route: Route, handle: &Handle) -> Self {
        Self {
            route,
            vigil: Vigil::over(handle),
            had_failed: handle.node.failure_message().is_some(),
            patience: handle.cluster().flags().patience(true),
            outage: Outage::of(&handle.node.id),
        }
    }

    /// Fails with the cause if the node has gone or died since we came.
    pub async fn ensure_alive(&self) -> Result<(), CutOff> {
        if self.had_failed { Ok(()) } else { self.vigil.ensure_alive().await }
    }
}

impl job::Machine for Machine {
    fn place(&self) -> &Place {
        match self.route {
            Route::Exec(_) => &CONTAINER,
            Route::Ssh(_) => &VM,
        }
    }

    fn patience(&self) -> Duration {
        self.patience.into()
    }

    async fn connect(&self, command: &[String], streams: Streams<'_>) -> Result<u8> {
        match &self.route {
            Route::Exec(container) => container.exec(command, streams, false).await,
            Route::Ssh(session) => session.exec(command, streams).await,
        }
    }

    fn is_back(&self) {
        self.outage.end();
    }

    async fn recover(&self, cause: anyhow::Error, tried: Instant, has_answered: bool) -> Result<()> {
        let cluster = self.vigil.last_seen().cluster().clone();
        let is_refusal = cause.downcast_ref::<ApiError>().is_some_and(|error| !cluster.may_pass(error));
        self.ensure_alive().await?;
        if self.had_failed || (is_refusal && !has_answered) {
            return Err(cause);
        }
        if self.outage.wait(&cause, tried, self.patience).await {
            return Ok(());
        }
        self.vigil.ensure_ready().await?;
        let message = format!(
            "gave up on {} after {} without a connection, so how the command ended is not known; allow longer with \
             --reconnect-timeout: {cause:#}",
            self.vigil.last_seen().node.id,
            self.patience
        );
        Err(match self.route {
            Route::Ssh(_) if !has_answered => CutOff { code: NO_SSH_CONNECTION, message }.into(),
            _ if cause.is::<Exit>() && !has_answered => cause,
            _ => anyhow!(message),
        })
    }
}
