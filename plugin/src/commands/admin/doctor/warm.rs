//! Churn: warm nodes that are replaced again and again, with nobody using them. A keeper may not know of it, so this
//! goes by the keeper's Events, and by watching the stock for a moment to see what others end.

use std::{collections::BTreeSet, pin::pin, time::Duration};

use anyhow::Result;
use futures::{TryStreamExt, future::try_join_all};
use jiff::Timestamp;
use nodepool::api::Label;
use nodepool::node::{State, Tenure};
use nodepool::raw::{Json, keys};
use nodepool::values::Span;
use tokio::time::{Instant, timeout_at};

use super::{
    CheckReport,
    history::is_making_room,
    survey::{Survey, Surveyed},
};
use crate::cluster::{Update, Url};
use crate::nodes::{LEASED, Source};

/// How far back Events count.
const RECENT: Span = Span::minutes(5);
/// A full stock whose nodes are this old has settled, whatever happened before.
const SETTLED: Span = Span::minutes(1);
/// How long to wait for the first loss, for each further one, and in all.
const FIRST_LOSS: Duration = Duration::from_secs(3);
const NEXT_LOSS: Duration = Duration::from_secs(6);
const LONGEST_WATCH: Span = Span(15);

pub async fn check(survey: &Survey) -> CheckReport {
    let look = async |it: &Surveyed, report: &mut CheckReport| {
        let stocked: Vec<_> = it.pool.spec.labels.iter().filter(|label| label.min_ready > 0).collect();
        for (label, churn) in stocked.iter().zip(try_join_all(stocked.iter().map(|label| churn(it, label))).await?) {
            let Some(evidence) = churn else { continue };
            report.fail(
                format!("the warm nodes of label {:?} in pool {:?} churn: {evidence}", label.name, it.pool.name()),
                format!(
                    "find what changes or deletes them with `kubectl get events -n {}` and `kubectl get \
                     mutatingwebhookconfigurations`, and upgrade an older install; `minReady: 0` stops it meanwhile",
                    it.pool.namespace()
                ),
            );
            report.of_label(&label.name);
        }
        Ok(())
    };
    survey.each("no label's warm nodes are replaced again and again", look).await
}

/// How many nodes are too many to lose in `span`: more than `changes` of the label and its `maxReadyAge` explain.
fn too_many(label: &Label, span: Span, changes: u32) -> usize {
    let turns = label.max_ready_age.map_or(0, |age| span.0.div_ceil(age.0.max(1)));
    label.most_ready().saturating_mul(changes + turns) as usize + 2
}

/// What shows that the label churns, if it does.
async fn churn(it: &Surveyed, label: &Label) -> Result<Option<String>> {
    let now = Timestamp::now();
    let stock = it.nodes()?.map(|handle| &handle.node).filter(|node| node.label.as_ref() == Some(&label.name));
    let settled = stock.filter(|node| node.state() == State::Ready && SETTLED.after(node.created) < now);
    if settled.count() >= label.min_ready as usize {
        return Ok(None);
    }
    let replaced = it.history()?.replacements(&label.name, now.saturating_sub(Duration::from(RECENT))?);
    let last = replaced.iter().max_by_key(|incident| incident.at);
    if let Some(last) = last.filter(|_| replaced.len() >= too_many(label, RECENT, 4)) {
        return Ok(Some(format!(
            "the keeper has ended {} in {RECENT}, the last because {}",
            replaced.len(),
            last.cause
        )));
    }

    let (start, enough) = (Instant::now(), too_many(label, LONGEST_WATCH, 1));
    let mut lost = watch_losses(it, label, enough).await?;
    for id in if lost.len() < enough { BTreeSet::new() } else { lost.clone() } {
        let about = format!("involvedObject.name={id},reason=Released");
        let events = it.cluster.get(&Url::core("Event", it.pool.namespace()).with("fieldSelector", about)).await?;
        if events["items"].items().iter().any(is_making_room) {
            lost.remove(&id);
        }
    }
    Ok((lost.len() >= enough).then(|| format!("{} were deleted unused in {:.0?}", lost.len(), start.elapsed())))
}

/// The IDs of the label's nodes that are deleted while still warm, until there are `enough` or no more come.
async fn watch_losses(it: &Surveyed, label: &Label, enough: usize) -> Result<BTreeSet<String>> {
    let source = Source { cluster: it.cluster.clone(), pool: it.pool.clone(), kind: label.node_type().kind() };
    // Not by the label `warm`: to such a watch, a hand-over would look like a deletion.
    let selector = format!("{LEASED},{}={}", keys::LABEL, label.name);
    let mut changes = pin!(it.cluster.watch(source.url().labelled(selector), None));
    let (mut lost, end) = (BTreeSet::new(), Instant::now() + LONGEST_WATCH.into());
    let mut patience = Instant::now() + FIRST_LOSS;
    while lost.len() < enough {
        let (object, is_gone) = match timeout_at(patience.min(end), changes.try_next()).await {
            Ok(Ok(Some(Update::Put(object)))) => (object, false),
            Ok(Ok(Some(Update::Gone(object)))) => (object, true),
            Ok(Ok(Some(Update::Reset(_)))) => continue,
            Ok(Err(error)) if !error.is_not_found() => return Err(error.into()),
            _ => break,
        };
        let node = source.handle(object).node;
        if node.tenure == Tenure::Warm && (is_gone || node.deleting) && lost.insert(node.id) {
            patience = Instant::now() + NEXT_LOSS;
        }
    }
    Ok(lost)
}
