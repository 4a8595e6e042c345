//! What the keeper's Events say of nodes that may be long gone. Every release of the keeper posts these.

use std::collections::BTreeMap;

use jiff::Timestamp;
use nodepool::keeper::{WARM_FAILED, WARM_REPLACED, WARM_UNWANTED};
use nodepool::raw::Json;
use nodepool::values::names;
use serde_json::Value;

use crate::cluster::wording;

/// The nodes of one pool, by ID.
#[derive(Default)]
pub struct History(BTreeMap<String, Life>);

/// What happened to one node.
#[derive(Default)]
struct Life {
    admitted: bool,
    ready: Option<Timestamp>,
    failed: Option<Incident>,
    /// The keeper ended it while it was warm.
    replaced: Option<Incident>,
}

/// When something happened, and why.
#[derive(Clone)]
pub struct Incident {
    pub at: Timestamp,
    pub cause: String,
}

/// Whether a `Released` Event tells of a warm node that went because it was not wanted, and not for a fault.
pub fn is_making_room(event: &Value) -> bool {
    action(event) == Some(WARM_UNWANTED)
}

fn action(event: &Value) -> Option<&str> {
    event["action"].some_text().or_else(|| wording::action_of_0_1_0(event["message"].text()))
}

impl History {
    pub fn of(events: &[Value]) -> Self {
        let mut lives = BTreeMap::<_, Life>::new();
        for event in events {
            let life = lives.entry(event["involvedObject"]["name"].text().to_owned()).or_default();
            let (at, message) = (event["lastTimestamp"].text().parse().unwrap_or_default(), event["message"].text());
            let incident = |cause: &str| Some(Incident { at, cause: cause.to_owned() });
            match (event["reason"].text(), action(event)) {
                ("Admitted", _) => life.admitted = true,
                ("Ready", _) => life.ready = Some(at),
                ("Failed", _) => life.failed = incident(message),
                ("Released", Some(WARM_FAILED)) if life.ready.is_none() => {
                    life.failed = incident(message.trim_start_matches("the warm node failed: "));
                }
                ("Released", Some(WARM_FAILED | WARM_REPLACED)) => life.replaced = incident(message),
                _ => {}
            }
        }
        Self(lives)
    }

    /// An Event does not name a label, but a node's ID begins with it.
    fn of_label(&self, label: &str) -> impl Iterator<Item = &Life> {
        self.0.iter().filter(move |(id, _)| names::is_id_of(id, label)).map(|(_, life)| life)
    }

    /// The label's warm nodes that the keeper has replaced after `since`, though they had not failed to start.
    pub fn replacements(&self, label: &str, since: Timestamp) -> Vec<&Incident> {
        self.of_label(label).filter_map(|life| life.replaced.as_ref()).filter(|it| it.at > since).collect()
    }

    /// When a node of the label last became ready.
    pub fn last_ready(&self, label: &str) -> Option<Timestamp> {
        self.of_label(label).filter_map(|life| life.ready).max()
    }

    /// The label's nodes that were let in, and failed after `since` without ever being ready.
    pub fn failed_launches(&self, label: &str, since: Timestamp) -> Vec<&Incident> {
        let launches = self.of_label(label).filter(|life| life.admitted && life.ready.is_none());
        launches.filter_map(|life| life.failed.as_ref()).filter(|it| it.at > since).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_labels_own_faults_count_against_it() {
        let events = [
            ("small-1", "Released", "the warm node was too old, or its label changed"),
            ("small-2", "Released", "the warm node gave way to a waiting request"),
            ("small-3", "Released", "there were more warm nodes than minReady"),
            ("small-4", "Released", "its lease ended"),
            ("small-arm-5", "Released", "the warm node was too old, or its label changed"),
            ("small-6", "Admitted", ""),
            ("small-6", "Released", "the warm node failed: ErrImagePull"),
            ("small-7", "Failed", "there is no room"),
            ("small-8", "Admitted", ""),
            ("small-8", "Ready", ""),
            ("small-8", "Failed", "OOMKilled"),
        ];
        let at = Timestamp::from_second(100).unwrap();
        let history = History::of(&events.map(|(id, reason, message)| {
            json!({"involvedObject": {"name": id}, "reason": reason, "message": message, "lastTimestamp": at})
        }));
        let causes = |incidents: Vec<&Incident>| incidents.iter().map(|it| it.cause.clone()).collect::<Vec<_>>();
        assert_eq!(causes(history.replacements("small", Timestamp::MIN)), [events[0].2]);
        assert_eq!(causes(history.failed_launches("small", Timestamp::MIN)), ["ErrImagePull"]);
        assert!(history.replacements("small", at).is_empty() && history.failed_launches("small", at).is_empty());
        assert_eq!((history.last_ready("small"), history.last_ready("small-arm")), (Some(at), None));
    }
}
