//! Follows workloads from the moment that they are let in until they give their room back.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque},
    sync::Arc,
};

use jiff::Timestamp;

use super::{Account, Day, Ended, Outcome, Totals, metered_resources, resources::USUAL};
use crate::api::Pool;
use crate::node::{Node, Tenure};
use crate::policy::{Catalog, Policy, Tenant, tenant::Tenants};
use crate::state::{Change, Entry, Snapshot, abridge};
use crate::values::Span;

/// How many ended workloads a replica remembers. The keeper needs those of the last minute.
pub const REMEMBERED: usize = 10_000;
/// How long a replica that is not the keeper keeps a log line, in case it must write it.
const LINES_KEPT: Span = Span(60);
const MAX_NAME: usize = 256;

/// What one replica has seen end.
#[derive(Default)]
pub struct Meter {
    history: History,
    lines: VecDeque<Ended>,
    /// The UIDs of the gated nodes that warm ones serve for. They are deleted, but nobody gave up.
    replaced: HashSet<String>,
}

/// What a snapshot does not show of the recent past. Cloning it is cheap.
#[derive(Clone, Default)]
pub struct History {
    past: VecDeque<Arc<Stretch>>,
    /// By UID: when the charge of a running workload last changed.
    resized: HashMap<String, Timestamp>,
    /// By UID: when a VM that runs once more joined the queue again.
    rejoined: HashMap<String, Timestamp>,
}

/// A time for which one workload held one charge.
struct Stretch {
    account: Account,
    charge: Vec<(String, f64)>,
    from: Timestamp,
    to: Timestamp,
    /// If it begins with the workload being let in: its wait, and whether it got a warm node.
    arrival: Option<(f64, bool)>,
}

/// Idle warm nodes are nobody's, and KubeVirt's pods are counted with their VM.
fn is_held(entry: &Entry) -> bool {
    entry.helper.is_none() && entry.node.tenure != Tenure::Warm && entry.node.is_charged()
}

/// A workload that is older than its pool has no stamp, and counts from when the pool came.
fn start(node: &Node, pool: &Pool) -> Timestamp {
    let pool_made = pool.metadata.creation_timestamp.as_ref().map(|time| time.0);
    node.started.unwrap_or(node.created.max(pool_made.unwrap_or_default()))
}

fn seconds(from: Timestamp, to: Timestamp) -> f64 {
    to.duration_since(from).as_secs_f64().max(0.0)
}

/// For how many seconds a workload had waited by `until`.
pub fn waited(entry: &Entry, until: Timestamp) -> f64 {
    let node = &entry.node;
    // The API server cuts the time of a create to whole seconds. Our first sight of the object tells the rest.
    let created = entry.seen.clamp(node.created, Span(1).after(node.created));
    let rejoined = node.waiting.as_ref().filter(|_| node.gated).and_then(|waiting| waiting.since);
    seconds(rejoined.or(node.asked_at).unwrap_or(created), until)
}

fn account(policy: &Policy, tenant: Tenant, node: &Node) -> Account {
    let name = |text: &str| {
        let mut text = text.to_owned();
        abridge::clip(&mut text, MAX_NAME);
        text
    };
    // Admission has checked a leased node's label, which may have left the pool since.
    let label = node.label.as_deref().filter(|label| node.tenure == Tenure::Leased || policy.offer(label).is_some());
    Account {
        pool: policy.pool.name().to_owned(),
        tenant: name(tenant.name()),
        user: name(node.user.as_ref().map_or("", |user| &user.username)),
        label: name(label.unwrap_or_default()),
    }
}

impl Meter {
    /// Takes note of one change of the index.
    pub fn note(&mut self, catalog: &Catalog, Change { old, new }: &Change, now: Timestamp) {
        let (uid, is_held_now) = (&old.node.uid, new.as_deref().is_some_and(is_held));
        match new {
            Some(new) if old.node.replaces.is_none() => self.replaced.extend(new.node.replaces.clone()),
            Some(_) => {}
            None => _ = old.node.replaces.as_ref().map(|asker| self.replaced.remove(asker)),
        }
        let is_same = |new: &Entry| new.node.charge == old.node.charge && new.node.started == old.node.started;
        if is_held(old) && is_held_now && new.as_deref().is_some_and(is_same) {
            return;
        }
        if let Some(policy) = catalog.pool_in(&old.node.namespace) {
            self.count(catalog, policy, old, new.as_deref(), now);
        }
        let History { resized, rejoined, .. } = &mut self.history;
        match new.as_deref().filter(|_| is_held_now) {
            Some(new) if is_held(old) && new.node.started == old.node.started => _ = resized.insert(uid.clone(), now),
            Some(_) if old.node.started.is_some() && old.node.tenure != Tenure::Warm => {
                resized.remove(uid);
                rejoined.insert(uid.clone(), old.node.waiting.as_ref().and_then(|it| it.since).unwrap_or(now));
            }
            _ => _ = (resized.remove(uid), rejoined.remove(uid)),
        }
    }

    fn count(&mut self, catalog: &Catalog, policy: &Policy, old: &Entry, new: Option<&Entry>, now: Timestamp) {
        let (pool, last) = (&policy.pool, new.unwrap_or(old));
        let is_waiting = old.node.gated && old.node.started.is_none() && old.node.tenure != Tenure::Warm;
        // A list that follows a broken watch may show it finished, when it was last seen at its gate.
        let ran_unseen = is_waiting && !last.node.gated && !is_held(last) && last.node.started.is_some();
        let gave_up =
            is_waiting && new.is_none() && old.node.replaced_by.is_none() && !self.replaced.remove(&old.node.uid);
        let Some(entry) = [(is_held(old) || gave_up, old), (ran_unseen, last)].iter().find(|it| it.0).map(|it| it.1)
        else {
            return;
        };
        let node = &entry.node;
        let account = account(policy, Tenant::of(catalog, pool, node), node);
        let began = if gave_up { now } else { start(node, pool) };
        let ended = last.node.completed.filter(|_| ran_unseen).map_or(now, |at| at.min(now).max(began));
        if !new.is_some_and(is_held) {
            self.lines.drain(..self.lines.partition_point(|line| LINES_KEPT.after(line.at) < now));
            self.lines.drain(..self.lines.len().saturating_sub(REMEMBERED - 1));
            self.lines.push_back(Ended {
                at: now,
                namespace: node.namespace.clone(),
                id: node.id.clone(),
                uid: node.uid.clone(),
                account: account.clone(),
                tags: node.tags.clone(),
                was_warm: node.asked_at.is_some(),
                wait_seconds: self.history.wait(entry, began),
                duration_seconds: seconds(began, ended),
                outcome: Outcome::of(&last.node, pool, now),
            });
        }
        if !gave_up {
            let is_usual = node.charge.keys().all(|resource| USUAL.contains(&resource.as_str()));
            let named = if is_usual { BTreeSet::new() } else { metered_resources(catalog, policy) };
            let stretch = self.history.stretch(entry, pool, account, &named, ended);
            let past = &mut self.history.past;
            past.drain(..past.len().saturating_sub(REMEMBERED - 1));
            past.push_back(Arc::new(stretch));
        }
    }

    /// The workloads that have ended since the last call, but not before `since`.
    pub fn take_ended(&mut self, since: Timestamp) -> Vec<Ended> {
        std::mem::take(&mut self.lines).into_iter().filter(|line| line.at >= since).collect()
    }

    /// What goes with a snapshot of the same moment.
    pub fn history(&self) -> History {
        self.history.clone()
    }
}

impl History {
    fn wait(&self, entry: &Entry, began: Timestamp) -> f64 {
        match self.rejoined.get(&entry.node.uid) {
            Some(since) => seconds(*since, began),
            None if entry.node.started.is_none() && !entry.node.gated => 0.0,
            None => waited(entry, began),
        }
    }

    fn stretch(
        &self,
        entry: &Entry,
        pool: &Pool,
        account: Account,
        named: &BTreeSet<String>,
        to: Timestamp,
    ) -> Stretch {
        let node = &entry.node;
        let (began, resized) = (start(node, pool), self.resized.get(&node.uid).copied());
        let charge =
            node.charge.positive().filter(|(resource, _)| USUAL.contains(resource) || named.contains(*resource));
        Stretch {
            account,
            charge: charge.map(|(resource, amount)| (resource.to_owned(), amount.approximate())).collect(),
            from: resized.unwrap_or(began),
            to,
            arrival: resized.is_none().then(|| (self.wait(entry, began), node.asked_at.is_some())),
        }
    }

    /// What was used from `from` up to `to`.
    pub fn between(&self, snapshot: &Snapshot, from: Timestamp, to: Timestamp) -> BTreeMap<Account, Totals> {
        let (catalog, mut rows) = (&*snapshot.catalog, BTreeMap::<Account, Totals>::new());
        let mut add = |stretch: &Stretch| {
            if let Some(totals) = stretch.within(from, to) {
                rows.entry(stretch.account.clone()).or_default().add(&totals);
            }
        };
        for stretch in &self.past {
            add(stretch);
        }
        let mut tenants = Tenants::new(catalog);
        for (namespace, workloads) in &snapshot.workloads {
            let Some(policy) = catalog.pool_in(namespace) else { continue };
            let named = metered_resources(catalog, policy);
            for entry in workloads.values().filter(|entry| is_held(entry)) {
                let account = account(policy, tenants.of(&policy.pool, entry.node.user.as_ref()), &entry.node);
                add(&self.stretch(entry, &policy.pool, account, &named, Timestamp::MAX));
            }
        }
        rows
    }

    /// Brings a day up to `until`, or to its end. Returns what was added; with nothing, there is nothing to write.
    pub fn add_to(&self, day: &mut Day, snapshot: &Snapshot, until: Timestamp) -> BTreeMap<Account, Totals> {
        let until = until.min(day.end()).max(day.through);
        let added = self.between(snapshot, day.through, until);
        day.add(&added);
        day.through = until;
        added
    }
}

impl Stretch {
    fn within(&self, from: Timestamp, to: Timestamp) -> Option<Totals> {
        let held = seconds(self.from.max(from), self.to.min(to));
        let arrival = self.arrival.filter(|_| (from..to).contains(&self.from));
        let (wait, was_warm) = arrival.unwrap_or_default();
        (held > 0.0 || arrival.is_some()).then(|| Totals {
            seconds: self.charge.iter().map(|(resource, amount)| (resource.clone(), amount * held)).collect(),
            jobs: arrival.is_some().into(),
            warm_hits: was_warm.into(),
            wait_seconds: wait,
            longest_wait_seconds: wait,
        })
    }
}
