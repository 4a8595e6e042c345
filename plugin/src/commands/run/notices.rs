//! What a job's log should say while the command runs: that its node is about to end, or that a neighbour has died.

use std::{cell::Cell, future::pending};

use futures::future::join_all;
use nodepool::values::Span;
use tokio::time::timeout;

use crate::commands::describe::last_lines;
use crate::console;
use crate::nodes::{Handle, Vigil};

/// The warning comes this long before the end, or when a quarter of a short lease is left.
const NOTICE: Span = Span::minutes(5);

/// One of the `--with` nodes.
struct Neighbour {
    name: String,
    vigil: Vigil,
    is_mourned: Cell<bool>,
}

/// The nodes of a job.
pub struct Notices {
    main: Vigil,
    neighbours: Vec<Neighbour>,
}

impl Notices {
    pub fn new<'a>(main: &Vigil, neighbours: impl Iterator<Item = (&'a str, &'a Handle)>) -> Self {
        let neighbours = neighbours.map(|(name, it)| Neighbour {
            name: name.into(),
            vigil: Vigil::over(it),
            is_mourned: false.into(),
        });
        Self { main: main.clone(), neighbours: neighbours.collect() }
    }

    /// Runs `work`, and tells what happens meanwhile.
    pub async fn during<T>(&self, work: impl Future<Output = T>) -> T {
        let telling = async {
            let neighbours = join_all(self.neighbours.iter().map(Neighbour::watch));
            tokio::join!(warn_of_lease(self.main.clone()), warn_of_reclaim(self.main.clone()), neighbours);
            pending().await
        };
        tokio::select! {
            outcome = work => outcome,
            never = telling => never,
        }
    }

    /// After a failure: tells of a death that the watch has not shown yet.
    pub async fn look_again(&self) {
        join_all(self.neighbours.iter().map(Neighbour::mourn)).await;
    }
}

impl Neighbour {
    async fn watch(&self) {
        let mut vigil = self.vigil.clone();
        while !self.is_mourned.get() {
            vigil.changed().await;
            if vigil.looks_lost() {
                self.mourn().await;
            }
        }
    }

    async fn mourn(&self) {
        if let Err(cause) = self.vigil.ensure_alive().await {
            let log = last_lines(&self.vigil.last_seen()).await.unwrap_or_default();
            let lines = log.lines().flat_map(|line| ["\n  ", line]).collect::<String>();
            if !self.is_mourned.replace(true) {
                let heading = if lines.is_empty() { "" } else { "\nIts last log lines:" };
                console::warn(format!("--with {}: {cause}{heading}{lines}", self.name));
            }
        }
    }
}

/// Warns once for each end that the lease has, since it may be extended.
async fn warn_of_lease(mut vigil: Vigil) {
    let mut warned_of = None;
    loop {
        let handle = vigil.last_seen();
        let (node, now) = (&handle.node, handle.cluster().now());
        let end = node.expires(&handle.pool().spec.lease).filter(|end| warned_of != Some(*end) && node.hold.is_none());
        let Some(end) = end else {
            vigil.changed().await;
            continue;
        };
        let notice = NOTICE.min(Span(Span::between(node.lease_start().unwrap_or(now), end).0.div_ceil(4)));
        match Span::between(now, end) {
            left if left > notice => _ = timeout(Span(left.0 - notice.0).into(), vigil.changed()).await,
            left => {
                let id = &node.id;
                console::warn(format!(
                    "the lease of {id} ends in {left}, and the job with it; lengthen it with `kubectl nodepool extend {id}`"
                ));
                warned_of = Some(end);
            }
        }
    }
}

/// Tells of each notice, and when one is taken back.
async fn warn_of_reclaim(mut vigil: Vigil) {
    let mut told = None;
    loop {
        let handle = vigil.last_seen();
        let (id, notice) = (&handle.node.id, &handle.node.reclaimed);
        match notice {
            _ if *notice == told => {}
            Some(notice) => console::warn(format!(
                "{id} will be reclaimed in {}, and the job with it: the tenant {:?} needs its guarantee back",
                Span::between(handle.cluster().now(), notice.at),
                notice.tenant
            )),
            None => console::note(format!("{id} is no longer to be reclaimed")),
        }
        told.clone_from(notice);
        vigil.changed().await;
    }
}
