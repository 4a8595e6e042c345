//! `/mutate` and `/validate`. Nothing here calls the API server.
//!
//! A review does not say what its user may do. So the API server asks its own authorizer, in a match condition, and
//! sends the reviews of the cluster's admins to the same routes under `/admin`.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    Router,
    body::Body,
    extract::State,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
    routing::post,
};
use jiff::Timestamp;
use nodepool::admission::{self, Review, Target, Verdict};
use nodepool::policy::Violation;
use nodepool::state::Room;
use tokio::time::{sleep, timeout};
use tracing::{debug, debug_span, info};

use super::{
    body::{Received, Refusal},
    pace::EXCHANGE,
};
use crate::replica::Replica;

/// The pauses, in milliseconds, of a review whose room is contested. After a second it is let in, to wait at its gate
/// if the others do come: so a review that the API server never sent can delay a workload, but not deny it.
const PAUSES: [u64; 8] = [5, 10, 20, 40, 75, 150, 300, 400];
/// A review that is ahead of our watches goes on to these. The API server waits ten seconds in all.
const LONGER_PAUSES: [u64; 8] = [500; 8];

/// What a review may still be put off for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Patience {
    Anything,
    Watches,
    Spent,
}

#[derive(Clone, Copy)]
enum Stage {
    Mutate,
    Validate,
}

#[derive(Clone, Copy)]
struct Route {
    stage: Stage,
    administrator: bool,
}

/// The four routes.
pub fn router(replica: Arc<Replica>) -> Router {
    let routes = |administrator| {
        let route = |stage| post(move |State(replica), body| answer(replica, Route { stage, administrator }, body));
        Router::new().route("/mutate", route(Stage::Mutate)).route("/validate", route(Stage::Validate))
    };
    routes(false).nest("/admin", routes(true)).with_state(replica)
}

async fn answer(replica: Arc<Replica>, route: Route, body: Body) -> Response {
    let leaving = replica.leaving.is_cancelled();
    let answered = timeout(EXCHANGE, read_and_decide(replica, route, body)).await;
    let mut response = answered.unwrap_or(Err(Refusal::Unfinished)).into_response();
    if leaving {
        // So that the API server's next review goes to a replica that stays.
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

async fn read_and_decide(replica: Arc<Replica>, route: Route, body: Body) -> Result<Response, Refusal> {
    let body = Arc::new(Received::read(body).await?);
    let longer = LONGER_PAUSES.map(|pause| (pause, Patience::Watches));
    let mut pauses = PAUSES.map(|pause| (pause, Patience::Anything)).into_iter().chain(longer);
    loop {
        let (pause, patience) = pauses.next().unwrap_or((0, Patience::Spent));
        let decided = if body.is_small() {
            decide(&replica, route, &body, patience)
        } else {
            let (side, replica, body) = (&replica.large_reviews, Arc::clone(&replica), Arc::clone(&body));
            let decided = side.spawn_blocking(move || decide(&replica, route, &body, patience));
            decided.await.unwrap_or_else(|_| Some(StatusCode::INTERNAL_SERVER_ERROR.into_response()))
        };
        match decided {
            Some(response) => return Ok(response),
            None => sleep(Duration::from_millis(pause)).await,
        }
    }
}

/// `None` if it should be put off. Nothing but the body is kept meanwhile.
fn decide(
    replica: &Replica,
    Route { stage, administrator }: Route,
    body: &Received,
    patience: Patience,
) -> Option<Response> {
    let began = Instant::now();
    let (uid, verdict) = match Review::parse(&body.bytes) {
        Ok(mut review) => {
            review.administrator = administrator;
            let _span = debug_span!("review", uid = review.uid).entered();
            let verdict = judge(replica, stage, &mut review, patience)?;
            log(&review, &verdict);
            (review.uid, verdict)
        }
        Err(bad) => {
            let denials = vec![Violation::new(admission::INVALID, "", bad.to_string())];
            let Some(uid) = bad.uid else {
                return Some((StatusCode::BAD_REQUEST, format!("{}\n", denials[0])).into_response());
            };
            (uid, Verdict { denials, ..Verdict::default() })
        }
    };
    let response = ([(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))], verdict.response(&uid))
        .into_response();
    count(replica, stage, &verdict, began);
    Some(response)
}

fn judge(replica: &Replica, stage: Stage, review: &mut Review, patience: Patience) -> Option<Verdict> {
    let index = &replica.caches.index;
    // Validating a template only warns, and is asked for in every pool.
    let can_be_early = matches!(stage, Stage::Mutate) || review.target() != Target::Template;
    if can_be_early && patience != Patience::Spent && admission::is_early(&index.read(), review) {
        return None;
    }
    if let Stage::Mutate = stage {
        return Some(admission::mutate(&index.read(), review));
    }
    let (decision, mut room) = (admission::validate(&index.read(), review), Room::Free);
    let verdict = decision.settle(review, |claim, kept| {
        room = index.write().find_room(claim, kept, Timestamp::now());
        if let Room::Taken(short) = &room { short.clone() } else { Vec::new() }
    });
    let waits = patience == Patience::Anything && matches!(room, Room::Contested(_)) && verdict.denials.is_empty();
    (!waits).then_some(verdict)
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
