//! Nodes that should have gone, and what holds them.

use jiff::Timestamp;
use nodepool::node::FORCE_AFTER;

use super::{
    CheckReport, LOGS,
    report::some_of,
    survey::{Survey, Surveyed},
};

/// More are only counted.
const SHOWN: usize = 10;

pub async fn check(survey: &Survey) -> CheckReport {
    let look = async |it: &Surveyed, report: &mut CheckReport| {
        let (pool, now) = (it.pool.name(), Timestamp::now());
        let ours = it.all()?.iter().filter(|handle| it.owns(handle)).map(|handle| &handle.node);
        let overdue: Vec<_> = ours.filter(|node| node.is_overdue(&it.pool.spec.lease, now)).collect();
        for node in overdue.iter().take(SHOWN) {
            let cause = node.held_up_by().unwrap_or_else(|| "the keeper has not deleted it".into());
            let message = format!("the node {} of pool {pool:?} is stuck: {cause}", node.id);
            if node.is_emptied() {
                report.warn(message, "mend or remove what it names, and the node goes by itself");
            } else if node.stuck.is_some() {
                report.fail(message, "remove that cause; the keeper keeps trying");
            } else {
                report.fail(message, format!("the keeper should have ended it within {FORCE_AFTER}; see `{LOGS}`"));
            }
        }
        let more: Vec<_> = overdue.iter().skip(SHOWN).map(|node| &node.id).collect();
        if !more.is_empty() {
            let message = format!("pool {pool:?} has more stuck nodes: {}", some_of(&more));
            report.fail(message, format!("`kubectl nodepool list --pool {pool} -o wide` says what holds each"));
        }
        Ok(())
    };
    survey.each("no node is stuck past its end", look).await
}
