//! One running copy of the webhook.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::api::Api;
use crate::caches::Caches;
use crate::metrics::Metrics;
use crate::options::Options;
use crate::tls::Identity;

/// What every task of a replica shares.
pub struct Replica {
    pub api: Api,
    pub caches: Arc<Caches>,
    pub metrics: Metrics,
    pub identity: Arc<Identity>,
    /// Cancelled on the first signal: the replica gives up the Lease and stops being ready, but goes on answering.
    pub leaving: CancellationToken,
    /// One thread, so that large reviews hold up no small one, and take the same memory in turn.
    pub large_reviews: tokio::runtime::Handle,
    pub options: Options,
}
