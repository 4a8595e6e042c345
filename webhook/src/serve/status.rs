//! Probes and metrics, in plain HTTP.

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header},
    response::IntoResponse,
    routing::get,
};
use hyper::server::conn::http1;
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use tokio::{net::TcpListener, time::timeout};

use super::limit::ConnectionLimit;
use crate::replica::Replica;

/// One request a connection, and this long for it.
const DEADLINE: Duration = Duration::from_secs(5);
const MAX_CONNECTIONS: usize = 100;

/// Answers probes and scrapes, for ever.
pub async fn run(replica: Arc<Replica>, listener: TcpListener) {
    let router = Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
        .with_state(replica);
    let mut limit = ConnectionLimit::new(listener, MAX_CONNECTIONS);
    loop {
        let (stream, slot) = limit.accept().await;
        let service = TowerToHyperService::new(router.clone());
        let talk =
            http1::Builder::new().keep_alive(false).max_buf_size(8192).serve_connection(TokioIo::new(stream), service);
        tokio::spawn(async move { slot.evicted.run_until_cancelled(timeout(DEADLINE, talk)).await });
    }
}

async fn ready(State(replica): State<Arc<Replica>>) -> impl IntoResponse {
    let leaving = replica.leaving.is_cancelled().then_some("shutting down");
    match leaving.or(replica.caches.problem()).or(replica.identity.problem()) {
        Some(problem) => (StatusCode::SERVICE_UNAVAILABLE, format!("{problem}\n")),
        None => (StatusCode::OK, "ok\n".into()),
    }
}

async fn metrics(State(replica): State<Arc<Replica>>) -> impl IntoResponse {
    replica.metrics.cache_age_seconds.set(replica.caches.age().as_secs_f64());
    replica.metrics.certificate_expiry.set(replica.identity.expires().map_or(0, jiff::Timestamp::as_second));
    let text = replica.metrics.scrape(&replica.caches.snapshot());
    ([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
}
