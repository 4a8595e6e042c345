//! Usage, from stored objects as a watch would show them.

mod days;
mod endings;
mod failover;
mod totals;

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use nodepool::api::Kind;
use nodepool::metering::{Account, Ended, Meter, Totals};
use nodepool::policy::Catalog;
use nodepool::raw::keys;
use nodepool::state::Index;
use serde_json::{Value, json};

use crate::simulation::settings;

/// So many seconds after 23:50 on the last day of January.
fn at(seconds: i64) -> Timestamp {
    "2026-01-31T23:50:00Z".parse::<Timestamp>().unwrap() + SignedDuration::from_secs(seconds)
}

/// One replica's view of the pool `ci`, in which `ann` is of the team `web`.
struct Replica {
    index: Index,
    meter: Meter,
}

impl Replica {
    fn new() -> Self {
        let pool = settings::pool("ci", &json!({"limits": {"example.com/gpu": 4}}), &json!({}));
        let team = settings::quota("web", &json!({"users": [{"kind": "User", "name": "ann"}]}));
        let mut index = Index::new(Catalog::new(vec![pool], vec![team]));
        index.take_changes();
        Self { index, meter: Meter::default() }
    }

    fn see(&mut self, second: i64, object: &Value) {
        let kind = Kind::ALL.into_iter().find(|kind| object["kind"] == kind.name()).unwrap();
        self.index.apply(kind, object, at(second));
        self.note(second);
    }

    fn lose(&mut self, second: i64, name: &str) {
        self.index.retain(|node| node.id != name);
        self.note(second);
    }

    fn note(&mut self, second: i64) {
        for change in self.index.take_changes() {
            self.meter.note(self.index.catalog(), &change, at(second));
        }
    }

    fn between(&self, from: i64, to: i64) -> BTreeMap<Account, Totals> {
        self.meter.history().between(self.index.snapshot(), at(from), at(to))
    }

    fn ended(&mut self) -> Vec<Ended> {
        self.meter.take_ended(Timestamp::MIN)
    }
}

/// The rows' totals as one.
fn sum<'a>(rows: impl IntoIterator<Item = (&'a Account, &'a Totals)>) -> Totals {
    rows.into_iter().fold(Totals::default(), |mut sum, (_, totals)| {
        sum.add(totals);
        sum
    })
}

/// A requested pod of two CPUs, at its gate.
fn asked(name: &str, user: &str, second: i64) -> Value {
    json!({
        "kind": "Pod",
        "metadata": {
            "name": name, "namespace": "ci", "uid": format!("{name}-uid"), "creationTimestamp": at(second),
            "labels": {keys::LABEL: "small", keys::LEASED: "true", keys::REQUEST: name},
            "annotations": {keys::HOLDER: user, keys::POOL_UID: "ci-uid"},
        },
        "spec": {"schedulingGates": [{"name": keys::GATE}], "containers": [{"resources": {"requests": {"cpu": "2"}}}]},
    })
}

fn with(object: &Value, patch: &Value) -> Value {
    let mut object = object.clone();
    json_patch::merge(&mut object, patch);
    object
}

fn annotated(object: &Value, annotations: &Value) -> Value {
    with(object, &json!({"metadata": {"annotations": annotations}}))
}

fn let_in(pod: &Value, second: i64) -> Value {
    with(&annotated(pod, &json!({keys::STARTED: at(second)})), &json!({"spec": {"schedulingGates": null}}))
}
