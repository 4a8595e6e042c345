//! The admission webhook and the keeper. Every decision is in the crate `nodepool`; this one does the I/O.
//!
//! ```text
//! API server --watch--> caches --> Index --> serve   every replica answers reviews from memory
//!      ^                             |
//!      +--------writes-------- keeper (plan)         only the replica that holds the Lease
//! ```
//!
//! Each module uses only those above it:
//!
//! | Module | Holds |
//! |---|---|
//! | [`options`], [`metrics`], [`api`] | The command line, what is counted, and calls to an API server |
//! | [`vital`] | The tasks whose end is the end of the process |
//! | [`caches`], [`tls`] | The watches, and the serving certificate |
//! | [`replica`] | One of each of those, shared by every task |
//! | [`serve`], [`election`] | Reviews, probes and scrapes, and the Lease |
//! | [`keeper`] | Carrying out the plan, with one interface for provisioning a kind |

mod api;
mod caches;
mod election;
mod keeper;
mod metrics;
mod options;
mod replica;
mod serve;
mod tls;
mod vital;

use std::{
    net::{Ipv4Addr, UdpSocket},
    process::ExitCode,
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
use clap::Parser;
use nodepool::policy::{Accounts, Catalog};
use options::{LogFormat, Options};
use replica::Replica;
use tokio::{
    runtime,
    signal::unix::{SignalKind, signal},
};
use tokio_util::sync::CancellationToken;
use tracing::{error, info, level_filters::LevelFilter};
use tracing_subscriber::{filter::Targets, prelude::*};

/// A review is mostly small allocations, and takes a quarter less CPU than with the C library's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A review takes microseconds, so more threads would only cost memory.
const MAX_THREADS: usize = 4;

fn main() -> ExitCode {
    // The ZooKeeper client builds a second provider into rustls, which then has no default.
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but it is what the rest uses")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let options = Options::parse();
    start_logging(&options);
    match start(options) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            error!("{error:#}");
            ExitCode::FAILURE
        }
    }
}

fn start(options: Options) -> anyhow::Result<()> {
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    let main = runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build();
    let side = runtime::Builder::new_current_thread().max_blocking_threads(1).build()?;
    main.context("starting the runtime")?.block_on(run(options, side.handle().clone()))
}

fn start_logging(options: &Options) {
    // Only our own lines: the client library logs whole responses, which may be Secrets.
    let filter = Targets::new().with_target(env!("CARGO_CRATE_NAME"), options.log_level).with_default(LevelFilter::OFF);
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    let lines = match options.log_format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry().with(lines).with(filter).init();
}

async fn run(options: Options, large_reviews: runtime::Handle) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let (reviews, probes) = (serve::listen(options.listen)?, serve::listen(options.health_listen)?);
    let config = kube::Config::infer().await.context("finding the cluster; run in a pod, or set KUBECONFIG")?;

    let mut catalog = Catalog::default();
    catalog.accounts =
        Accounts { kubevirt: options.kubevirt_accounts.clone(), ..Accounts::installed_in(&options.namespace) };
    catalog.instancetypes = Some(std::collections::BTreeMap::new());
    catalog.host_addresses = host_addresses(&config);
    let replica = Arc::new(Replica {
        api: api::Api::new(config).context("building the client")?,
        caches: Arc::new(caches::Caches::new(catalog)),
        metrics: metrics::Metrics::new(),
        identity: Arc::default(),
        leaving: CancellationToken::new(),
        large_reviews,
        options,
    });
    info!(version = env!("CARGO_PKG_VERSION"), "starting");

    let closing = CancellationToken::new();
    let mut vital = vital::Tasks::default();
    vital.spawn("the watches", caches::run(replica.api.clone(), Arc::clone(&replica.caches)));
    vital.spawn(
        "the certificate",
        tls::run(replica.api.clone(), replica.options.clone(), Arc::clone(&replica.identity)),
    );
    vital.spawn("the probes", serve::status::run(Arc::clone(&replica), probes));
    let server = tokio::spawn(serve::run(Arc::clone(&replica), reviews, closing.clone()));
    let signals = async {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        info!("draining");
        replica.leaving.cancel();
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    };
    let life = async {
        // On this thread, so that a long plan never holds up a review.
        election::run(&replica, async |term| keeper::run(&replica, term).await).await;
        // The Service goes on sending reviews until every API server has heard that we are leaving.
        tokio::time::sleep(Duration::from(replica.options.drain)).await;
        closing.cancel();
        std::future::pending().await
    };
    tokio::select! {
        () = signals => anyhow::bail!("stopped by a second signal"),
        death = vital.first_death() => Err(death),
        served = server => served.context("the task for reviews has died")?,
        never = life => never,
    }
}

/// The API server's address, which in a pod is a Service's, and ours on the way to it.
fn host_addresses(config: &kube::Config) -> Vec<String> {
    let server = config.cluster_url.host().and_then(|host| host.parse::<Ipv4Addr>().ok());
    // Connecting a UDP socket picks the route, and sends nothing.
    let ours = server.and_then(|server| {
        let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).ok()?;
        socket.connect((server, 443)).and_then(|()| socket.local_addr()).ok()
    });
    server.map(|ip| ip.to_string()).into_iter().chain(ours.map(|address| address.ip().to_string())).collect()
}
