//! The TLS listener. Connections that send no review cannot crowd out those that do.

mod reviews;
pub mod status;

use std::{
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use axum::Router;
use hyper::{
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    net::{TcpListener, TcpStream},
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::warn;

use crate::Replica;

/// The API server gives up on a webhook after this long.
const HANDSHAKE: Duration = Duration::from_secs(10);
/// Longer than the 90 s after which the API server drops an idle connection, so that we never close one as it sends.
/// That holds for an unused one too: in a burst it opens spares, and keeps them for later.
const IDLE: Duration = Duration::from_mins(2);
/// At about 40 KiB each, these fit well within the memory limit.
const MAX_CONNECTIONS: usize = 1500;
const MAX_HEADER_BYTES: usize = 16 << 10;

pub async fn run(replica: Arc<Replica>, listener: TcpListener, closing: CancellationToken) -> anyhow::Result<()> {
    let mut config = rustls::ServerConfig::builder_with_provider(Arc::new(crate::crypto()))
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_cert_resolver(replica.identity.clone());
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    let (acceptor, router) = (TlsAcceptor::from(Arc::new(config)), reviews::router(replica));
    let connections = TaskTracker::new();
    // Connections that have sent no review yet. When we are full, the oldest of them makes way.
    let mut newcomers = std::collections::VecDeque::<Arc<Probation>>::new();
    while let Some(accepted) = closing.run_until_cancelled(listener.accept()).await {
        let stream = match accepted {
            Ok((stream, _)) => stream,
            Err(error) => {
                warn!("accepting a connection: {error}");
                sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        newcomers.retain(|probation| Arc::strong_count(probation) > 1 && !probation.passed.load(Ordering::Relaxed));
        if connections.len() >= MAX_CONNECTIONS {
            let Some(oldest) = newcomers.pop_front() else { continue };
            oldest.over.cancel();
        }
        let probation = Arc::new(Probation::default());
        newcomers.push_back(Arc::clone(&probation));
        connections.spawn(converse(stream, acceptor.clone(), router.clone(), probation, closing.clone()));
    }
    connections.close();
    let _ = timeout(reviews::BODY_DEADLINE, connections.wait()).await;
    Ok(())
}

#[derive(Default)]
struct Probation {
    passed: AtomicBool,
    over: CancellationToken,
}

async fn converse(
    stream: TcpStream,
    acceptor: TlsAcceptor,
    router: Router,
    probation: Arc<Probation>,
    closing: CancellationToken,
) {
    let _ = stream.set_nodelay(true);
    let handshake = probation.over.run_until_cancelled(timeout(HANDSHAKE, acceptor.accept(stream)));
    let Some(Ok(Ok(stream))) = handshake.await else { return };
    let router = TowerToHyperService::new(router);
    let service = service_fn(|request| {
        probation.passed.store(true, Ordering::Relaxed);
        router.call(request)
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(IDLE).max_buf_size(MAX_HEADER_BYTES).writev(false);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
    tokio::select! {
        _ = &mut connection => return,
        () = probation.over.cancelled() => {}
        () = closing.cancelled() => {}
    }
    if probation.passed.load(Ordering::Relaxed) {
        tokio::select! {
            biased;
            _ = &mut connection => return,
            () = closing.cancelled() => connection.as_mut().graceful_shutdown(),
        }
        let _ = connection.await;
    }
}
