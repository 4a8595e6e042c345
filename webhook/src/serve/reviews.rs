//! `/mutate` and `/validate`. Nothing here calls the API server.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    Router,
    body::{Body, HttpBody},
    extract::State,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
    routing::post,
};
use jiff::Timestamp;
use nodepool::{
    admission::{self, MAX_REVIEW_BYTES, Review, Verdict},
    rules::Violation,
};
use tokio::{sync::Semaphore, time::timeout};
use tracing::{debug, debug_span, info};

use crate::Replica;

/// The API server gives up on a webhook after this long.
pub const BODY_DEADLINE: Duration = Duration::from_secs(10);
/// Nearly every review is smaller. Larger ones share [`LARGE_BYTES`] and are decoded one at a time.
const SMALL: usize = 32 << 10;
static LARGE_BYTES: Semaphore = Semaphore::const_new(2 * MAX_REVIEW_BYTES);
static LARGE_TURN: Semaphore = Semaphore::const_new(1);

#[derive(Clone, Copy)]
enum Stage {
    Mutate,
    Validate,
}

pub fn router(replica: Arc<Replica>) -> Router {
    let route = |stage| post(move |State(replica), body| answer(replica, stage, body));
    Router::new().route("/mutate", route(Stage::Mutate)).route("/validate", route(Stage::Validate)).with_state(replica)
}

async fn answer(replica: Arc<Replica>, stage: Stage, body: Body) -> Response {
    let leaving = replica.leaving.is_cancelled();
    let mut response = timeout(BODY_DEADLINE, read_and_decide(replica, stage, body))
        .await
        .unwrap_or_else(|_| (StatusCode::REQUEST_TIMEOUT, "the review did not arrive in time\n").into_response());
    if leaving {
        // So that the API server's next review goes to a replica that stays.
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

async fn read_and_decide(replica: Arc<Replica>, stage: Stage, body: Body) -> Response {
    let too_large = || {
        (StatusCode::PAYLOAD_TOO_LARGE, format!("a review may have at most {MAX_REVIEW_BYTES} bytes\n")).into_response()
    };
    let size = body.size_hint().exact().map_or(MAX_REVIEW_BYTES, |size| usize::try_from(size).unwrap_or(usize::MAX));
    if size > MAX_REVIEW_BYTES {
        return too_large();
    }
    let _room =
        if size > SMALL { LARGE_BYTES.acquire_many(u32::try_from(size).unwrap_or(u32::MAX)).await.ok() } else { None };
    let Ok(bytes) = axum::body::to_bytes(body, MAX_REVIEW_BYTES).await else { return too_large() };
    if bytes.len() <= SMALL {
        return decide(&replica, stage, &bytes);
    }
    let turn = LARGE_TURN.acquire().await;
    let decided = tokio::task::spawn_blocking(move || (decide(&replica, stage, &bytes), drop(turn)).0);
    decided.await.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
}

fn decide(replica: &Replica, stage: Stage, body: &[u8]) -> Response {
    let began = Instant::now();
    let (uid, verdict) = match Review::parse(body) {
        Ok(mut review) => {
            let _span = debug_span!("review", uid = review.uid).entered();
            let verdict = judge(replica, stage, &mut review);
            log(&review, &verdict);
            (review.uid, verdict)
        }
        Err(bad) => {
            let denials = vec![Violation::new(admission::INVALID, "", bad.to_string())];
            let Some(uid) = bad.uid else {
                return (StatusCode::BAD_REQUEST, format!("{}\n", denials[0])).into_response();
            };
            (uid, Verdict { denials, ..Verdict::default() })
        }
    };
    let response = ([(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))], verdict.response(&uid))
        .into_response();
    count(replica, stage, &verdict, began);
    response
}

fn judge(replica: &Replica, stage: Stage, review: &mut Review) -> Verdict {
    let index = &replica.caches.index;
    if let Stage::Mutate = stage {
        return admission::mutate(&index.read(), review);
    }
    let mut decision = admission::validate(&index.read(), review);
    let kept = decision.would_pass() && !review.is_dry_run();
    let shortfalls = decision.claim.take().map(|claim| index.write().claim(claim, kept, Timestamp::now()));
    decision.verdict(&shortfalls.unwrap_or_default())
}

fn broken_rules(verdict: &Verdict) -> Vec<&'static str> {
    let mut rules: Vec<_> = verdict.denials.iter().map(|denial| denial.rule).collect();
    rules.sort_unstable();
    rules.dedup();
    rules
}

/// Names and rule IDs only: a denial's text may quote the object.
fn log(review: &Review, verdict: &Verdict) {
    let (namespace, name, user, resource) =
        (&review.namespace, &review.name, &review.user.username, &review.resource.resource);
    if verdict.denials.is_empty() || review.is_dry_run() {
        debug!(namespace, name, user, resource, allowed = verdict.denials.is_empty(), "reviewed");
    } else {
        info!(namespace, name, user, resource, rules = broken_rules(verdict).join(","), "denied");
    }
}

fn count(replica: &Replica, stage: Stage, verdict: &Verdict, began: Instant) {
    let metrics = &replica.metrics;
    let stage = ("stage", if let Stage::Mutate = stage { "mutate" } else { "validate" });
    let word = match verdict {
        Verdict { denials, .. } if !denials.is_empty() => "denied",
        Verdict { warnings, .. } if !warnings.is_empty() => "warned",
        _ => "allowed",
    };
    metrics.admissions.get_or_create(&[stage, ("verdict", word)]).inc();
    for rule in broken_rules(verdict) {
        metrics.denials.get_or_create(&[("rule", rule)]).inc();
    }
    metrics.admission_seconds.get_or_create(&[stage]).observe(began.elapsed().as_secs_f64());
}
