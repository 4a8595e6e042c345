//! A read-only page on loopback, which shows what the caller's credentials can see.

mod legacy;
mod view;

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use axum::{
    Router,
    extract::{Query, Request, State},
    http::{HeaderMap, HeaderValue, StatusCode, header, uri::Authority},
    middleware::{self, Next},
    response::{Html, IntoResponse, Response},
    routing::get,
};
use legacy::List;
use tokio::{
    net::TcpListener,
    sync::{mpsc, oneshot},
};
use view::{Chart, View};

use crate::cluster::Flags;
use crate::console;
use crate::nodes::Fleet;
use crate::signals::Signals;

/// However many tabs and scripts ask, the cluster is read at most this often; with none, not at all.
const FRESH_FOR: Duration = Duration::from_secs(1);
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; frame-ancestors 'none'";
const JSON: [(header::HeaderName, &str); 1] = [(header::CONTENT_TYPE, "application/json")];

/// Serve a live, read-only page of pools, tenants, usage, the queue and nodes, to this machine alone
#[derive(clap::Args)]
#[command(after_help = "It also answers Zuul Nodepool's /node-list, /request-list, /label-list and /ready.

Examples:
  kubectl nodepool dashboard
  kubectl nodepool dashboard --contexts east,west --port 0")]
pub struct Args {
    /// The port on 127.0.0.1; 0 takes a free one
    #[arg(long, default_value_t = 8005)]
    port: u16,
}

type Reading = Result<Arc<View>, String>;

/// Handlers ask the one task that talks to the clusters.
#[derive(Clone)]
struct Reader(mpsc::Sender<oneshot::Sender<Reading>>);

impl Args {
    pub async fn run(self, flags: &Flags) -> Result<()> {
        let fleet = Fleet::open(flags, None).await?;
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, self.port));
        let listener = TcpListener::bind(address).await;
        let listener = listener.with_context(|| format!("cannot listen on {address}; choose another --port"))?;
        let mut signals = Signals::catch()?;
        console::line(format!("http://{}/", listener.local_addr()?))?;
        console::note("Anyone on this machine can read it. Stop it with Ctrl-C.");
        let (reader, questions) = mpsc::channel(64);
        tokio::select! {
            served = axum::serve(listener, router(Reader(reader))) => served?,
            () = answer(questions, &fleet, flags.only_namespace()) => {}
            _ = signals.next() => {}
        }
        Ok(())
    }
}

async fn answer(mut questions: mpsc::Receiver<oneshot::Sender<Reading>>, fleet: &Fleet, namespace: Option<&str>) {
    let (mut last, mut chart): (Option<(Reading, Instant)>, _) = (None, Chart::default());
    while let Some(question) = questions.recv().await {
        let (reading, at) = if let Some(fresh) = last.take().filter(|(_, at)| at.elapsed() < FRESH_FOR) {
            fresh
        } else {
            let view = View::read(fleet, namespace, &mut chart).await;
            (view.map(Arc::new).map_err(|it| format!("{it:#}")), Instant::now())
        };
        let _ = question.send(reading.clone());
        last = Some((reading, at));
    }
}

impl Reader {
    async fn view(&self) -> Result<Arc<View>, (StatusCode, String)> {
        let (question, answer) = oneshot::channel();
        let _ = self.0.send(question).await;
        let reading = answer.await.unwrap_or_else(|_| Err("the dashboard is stopping".into()));
        reading.map_err(|error| (StatusCode::SERVICE_UNAVAILABLE, error))
    }
}

fn router(reader: Reader) -> Router {
    let asset = |kind: &'static str, text: &'static str| get(([(header::CONTENT_TYPE, kind)], text));
    let list = |list: List| get(move |reader, query, headers| legacy_list(list, reader, query, headers));
    Router::new()
        .route("/", get(Html(include_str!("page.html"))))
        .route("/page.css", asset("text/css", include_str!("page.css")))
        .route("/page.js", asset("text/javascript; charset=utf-8", include_str!("page.js")))
        .route("/state", get(state))
        .route("/ready", get(ready))
        .route("/node-list", list(List::Nodes))
        .route("/request-list", list(List::Requests))
        .route("/label-list", list(List::Labels))
        .layer(middleware::from_fn(guard))
        .with_state(reader)
}

async fn state(State(reader): State<Reader>) -> impl IntoResponse {
    reader.view().await.map(|view| (JSON, view.state()))
}

async fn ready(State(reader): State<Reader>) -> impl IntoResponse {
    reader.view().await.map(|_| "OK")
}

async fn legacy_list(
    list: List,
    State(reader): State<Reader>,
    Query(query): Query<legacy::Query>,
    headers: HeaderMap,
) -> Result<Response, (StatusCode, String)> {
    let view = reader.view().await?;
    let table = list.table(&view, &query).map_err(|error| (StatusCode::BAD_REQUEST, error))?;
    let accepted = headers.get(header::ACCEPT).and_then(|value| value.to_str().ok()).unwrap_or_default();
    Ok(if accepted.contains("application/json") {
        (JSON, table.json()).into_response()
    } else {
        table.text().into_response()
    })
}

/// Any web site can point a name of its own at 127.0.0.1, and would then be allowed to read what we serve.
async fn guard(request: Request, next: Next) -> Response {
    let host = request.headers().get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let is_local =
        |host: Authority| ["127.0.0.1", "localhost", "[::1]"].iter().any(|it| host.host().eq_ignore_ascii_case(it));
    if !host.is_some_and(is_local) {
        return (StatusCode::FORBIDDEN, "this page is served only as 127.0.0.1 or localhost\n").into_response();
    }
    let mut response = next.run(request).await;
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, CONTENT_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
