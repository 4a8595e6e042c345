//! The TLS listener. Whatever clients send or withhold, it stays within its memory and goes on answering reviews.

mod body;
mod limit;
mod listen;
mod pace;
mod reviews;
pub mod status;

use std::{pin::pin, sync::Arc};

use axum::Router;
use hyper::{
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use limit::{ConnectionLimit, Slot};
pub use listen::listen;
use pace::{EXCHANGE, Paced};
use tokio::{
    net::{TcpListener, TcpStream},
    time::timeout,
};
use tokio_rustls::TlsAcceptor;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::replica::Replica;

/// Each can make us keep about 80 KiB. An API server has 200 writes in flight at most, unless it is told otherwise.
const MAX_CONNECTIONS: usize = 600;
const MAX_HEADER_BYTES: usize = 8 << 10;

/// Answers reviews until `closing`, and then finishes those that have begun.
pub async fn run(replica: Arc<Replica>, listener: TcpListener, closing: CancellationToken) -> anyhow::Result<()> {
    let mut config = rustls::ServerConfig::builder_with_provider(Arc::new(crate::tls::crypto()))
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_cert_resolver(replica.identity.clone());
    // The API server never resumes a session.
    config.send_tls13_tickets = 0;
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    let (acceptor, router) = (TlsAcceptor::from(Arc::new(config)), reviews::router(replica));
    let (mut limit, connections) = (ConnectionLimit::new(listener, MAX_CONNECTIONS), TaskTracker::new());
    while let Some((stream, slot)) = closing.run_until_cancelled(limit.accept()).await {
        let evicted = slot.evicted.clone();
        let talk = converse(stream, acceptor.clone(), router.clone(), slot, closing.child_token());
        connections.spawn(evicted.run_until_cancelled_owned(talk));
    }
    connections.close();
    let _ = timeout(EXCHANGE, connections.wait()).await;
    Ok(())
}

async fn converse(
    stream: TcpStream,
    acceptor: TlsAcceptor,
    router: Router,
    slot: Arc<Slot>,
    closing: CancellationToken,
) {
    let _ = stream.set_nodelay(true);
    let Ok(Ok(stream)) = timeout(EXCHANGE, acceptor.accept(stream)).await else { return };
    let router = TowerToHyperService::new(router);
    let service = service_fn(|request| {
        slot.note_request();
        router.call(request)
    });
    let mut builder = http1::Builder::new();
    builder.max_buf_size(MAX_HEADER_BYTES).writev(false).auto_date_header(false);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(Paced::new(stream)), service));
    if closing.run_until_cancelled(&mut connection).await.is_none() && !slot.is_unused() {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}
