//! A user who keeps what is not theirs to keep, and tries to get ahead in the queue.

use nodepool::{
    ask::Ask,
    keys,
    kinds::Kind,
    node::{Node, State, Tenure},
};
use rand::Rng;
use serde_json::json;

use super::{
    checks::{Breach, Checked},
    history::History,
    settings::{self, Tally, broken, sum, taken},
};

impl History {
    /// Makes one node hard to end.
    pub fn cling(&mut self) {
        let trick = self.rng.random_range(0..4);
        let what = ["holds, for a guest who is refused,", "has provisioning refused for", "pins", "pins"][trick];
        let Some(id) = self.pick(what, |node| node.tenure == Tenure::Leased && (trick == 1 || !node.gated)) else {
            return;
        };
        let node = &self.cluster.objects[&id].node;
        self.room_was_taken = true;
        if trick >= 2 {
            // By a finalizer, a grace period of years or a dead machine: to the keeper they are alike.
            let name = if node.kind() == Kind::Sandbox { node.work_namespace() } else { id };
            self.cluster.pinned.insert(name);
            return;
        }
        self.jobs.iter_mut().filter(|job| job.owns(node)).for_each(|job| job.is_hampered = true);
        if trick == 0 {
            let hold = json!({"reason": "mine", "ttl": "1h", "for": [{"kind": "User", "name": "nobody"}]});
            self.cluster.annotate(&id, keys::HOLD, hold.to_string());
        }
        self.unprovisionable.push(id);
    }

    /// While one other request waits for the pool, gives up a place of a served request and at once sends it again.
    pub fn try_to_jump_the_queue(&mut self) -> Checked {
        let waiting: Vec<_> = self.cluster.nodes().filter(|node| settings::wanted(node) != Tally::default()).collect();
        let is_only_one = |job: &&super::people::Job| {
            job.is_sound()
                && waiting.len() == job.labels.len()
                && waiting.iter().all(|node| node.gated && job.owns(node))
        };
        let Some(patient) = self.jobs.iter().find(is_only_one).filter(|job| !job.ask.no_queue) else { return Ok(()) };
        let (pool, demand) = (patient.pool, sum(waiting.iter().map(|node| settings::wanted(node))));
        let is_place = |node: &&Node| node.index() == Some(1) && node.namespace == pool && node.state() == State::InUse;
        let Some(place) = self.cluster.nodes().find(is_place) else { return Ok(()) };
        let job = self.jobs.iter().find(|job| job.owns(place)).unwrap();
        let is_endless = |node: &Node| node.tenure == Tenure::Plain || node.deleting;
        if !job.is_sound() || job.ask.no_queue || job.ask.priority > patient.ask.priority {
            return Ok(());
        }
        // Another tenant's turn may well come first.
        if self.settings.last().unwrap().fair && pool == "a" && (job.user == "cy") != (patient.user == "cy") {
            return Ok(());
        }
        if self.cluster.nodes().any(is_endless) || !self.cluster.pinned.is_empty() {
            return Ok(());
        }
        let (first, old, user, label) = (waiting[0].id.clone(), place.id.clone(), job.user, job.labels[1]);
        let ask = Ask { index: 1, ..job.ask.clone() };
        self.jobs.iter_mut().filter(|job| job.ask.request_id == ask.request_id).for_each(|job| job.is_hampered = true);
        self.note(|| format!("{user} gives up {old} and sends it again"));
        self.cluster.now = nodepool::Span(1).after(self.cluster.now);
        self.cluster.delete(&old);
        self.cluster.catch_up();
        self.cluster.ask(pool, label, user, "again", &ask);
        self.settle()?;

        let is_gated = |id: &str| self.cluster.objects.get(id).map(|it| it.node.gated && it.node.failure.is_none());
        let limits = self.settings.last().unwrap().limits();
        let lacks = broken(sum(self.cluster.nodes().filter(|it| it.tenure != Tenure::Warm).map(taken)), demand, limits);
        let has_passed = self.cluster.objects.get("again").is_some_and(|it| !it.node.gated)
            && is_gated(&first) == Some(true)
            && lacks == [if pool == "a" { 0 } else { 2 }];
        if has_passed { Err(Breach::Passed(first)) } else { Ok(()) }
    }
}
