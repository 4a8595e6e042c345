//! What clients, admins and bad luck do to the model cluster in a storm.

use nodepool::{
    Span,
    ask::Ask,
    keys,
    kinds::{Kind, NodeType},
    node::{Node, Tenure},
};
use rand::{
    Rng,
    seq::{IndexedRandom, SliceRandom},
};
use serde_json::json;

use super::{
    history::History,
    settings::{Settings, USERS},
};

/// A client and its request.
pub struct Job {
    pub pool: &'static str,
    pub user: &'static str,
    pub labels: Vec<&'static str>,
    pub ask: Ask,
    /// The places that it has yet to create.
    unsent: Vec<u32>,
    /// It has given up, been killed, or its request has failed, so it is owed nothing.
    pub is_over: bool,
    pub is_released: bool,
    /// One of its nodes was held, refused or sent again, so they need not all be alike.
    pub is_hampered: bool,
}

impl Job {
    pub fn is_sound(&self) -> bool {
        !self.is_over && !self.is_hampered
    }

    pub fn owns(&self, node: &Node) -> bool {
        node.ticket.as_ref().is_some_and(|ticket| ticket.id == self.ask.request_id)
    }
}

impl History {
    pub fn client(&mut self) {
        let at_work = self.cluster.nodes().filter(|node| node.tenure != Tenure::Warm && !node.deleting).count();
        if at_work >= if self.is_long { 8 } else { 5 } {
            self.release();
        } else {
            let rng = &mut self.rng;
            let pool = if rng.random_ratio(2, 3) { "a" } else { "b" };
            let offered = &["small", "small", "small", "big", "scratch", "k8s"][..if pool == "a" { 6 } else { 5 }];
            let size = *[1, 1, 2, 2, 3].choose(rng).unwrap();
            let ask = Ask {
                request_id: format!("job{}", self.jobs.len()),
                size,
                priority: rng.random_range(0..4),
                no_queue: rng.random_ratio(1, 8),
                preemptible: rng.random_ratio(3, 4),
                heartbeat: rng.random_ratio(1, 8).then(|| "never renewed".into()),
                ..Ask::default()
            };
            let labels = (0..size).map(|_| *offered.choose(rng).unwrap()).collect();
            let (user, is_over) = (*USERS.choose(rng).unwrap(), ask.heartbeat.is_some());
            self.jobs.push(Job {
                pool,
                user,
                labels,
                ask,
                unsent: (0..size).collect(),
                is_over,
                is_released: false,
                is_hampered: false,
            });
        }
        self.send(4);
    }

    /// Most often of something that runs, which keeps the queue moving.
    fn release(&mut self) {
        let any = self.rng.random_ratio(1, 3);
        let Some(id) = self.pick("releases", |node| node.tenure != Tenure::Warm && (any || !node.gated)) else {
            return;
        };
        let Some(job) = self.jobs.iter_mut().find(|job| job.owns(&self.cluster.objects[&id].node)) else {
            return self.cluster.delete(&id);
        };
        (job.is_over, job.is_released, job.unsent) = (true, true, Vec::new());
        self.cluster.ids(|node| job.owns(node)).iter().for_each(|id| self.cluster.delete(id));
    }

    /// Each client creates each of its remaining nodes with a chance of `fifths`.
    pub fn send(&mut self, fifths: u32) {
        for number in 0..self.jobs.len() {
            self.jobs[number].unsent.shuffle(&mut self.rng);
            while self.rng.random_ratio(fifths, 5)
                && let Some(index) = self.jobs[number].unsent.pop()
            {
                self.serial += 1;
                let Job { pool, user, ref labels, ref ask, .. } = self.jobs[number];
                let (label, id) = (labels[index as usize], format!("job{number}-{index}-{}", self.serial));
                // Every other client has a heartbeat on each node, as 0.1.0 does.
                let heartbeat = ask.heartbeat.clone().filter(|_| index == 0 || number % 2 == 1);
                let ask = Ask { index, heartbeat, ..ask.clone() };
                self.cluster.ask(pool, label, user, &id, &ask);
                self.note(|| format!("{user} creates {id}, {label} in {pool}, {ask:?}"));
            }
        }
    }

    pub fn pick(&mut self, what: &str, wanted: impl Fn(&Node) -> bool) -> Option<String> {
        let id = self.cluster.ids(|node| !node.deleting && wanted(node)).choose(&mut self.rng)?.clone();
        self.note(|| format!("someone {what} {id}"));
        Some(id)
    }

    /// What users, admins and bad luck do.
    pub fn meddle(&mut self) {
        self.serial += 1;
        let job = self.rng.random_range(0..self.jobs.len().max(1));
        match self.rng.random_range(0..15) {
            0 => {
                let settings = Settings::draw(&mut self.rng);
                self.note(|| format!("{settings:?}"));
                self.settings.push(settings);
                self.cluster.configure(settings.catalog());
                self.room_was_taken = true;
            }
            1 | 2 => {
                let (id, user) = (format!("own-{}", self.serial), USERS.choose(&mut self.rng).unwrap());
                self.note(|| format!("{user} creates {id}"));
                self.cluster.submit("a", user, &id);
            }
            3 => self.release(),
            // A retry with the same request ID.
            4 | 5 if job < self.jobs.len() => {
                self.jobs[job].unsent = (0..self.jobs[job].ask.size).collect();
                self.room_was_taken = true;
            }
            6 => {
                if let Some(id) = self.pick("kills", |node| node.kind() == Kind::Pod && !node.gated) {
                    self.cluster.kill(&id);
                }
            }
            7 => {
                if let Some(id) = self.pick("scales", |node| node.r#type == NodeType::Cluster) {
                    self.cluster.patch(&id, &json!({"spec": {"workers": self.rng.random_range(0..4)}}));
                    self.room_was_taken = true;
                }
            }
            8 => {
                if let Some(id) = self.pick("deletes the namespace of", |node| node.kind() == Kind::Sandbox) {
                    self.cluster.delete_namespace(&self.cluster.objects[&id].node.work_namespace());
                    self.deleted_by_hand.push(id);
                }
            }
            9 => {
                if let Some(id) = self.pick("strips the finalizer of", |node| node.kind() == Kind::Sandbox) {
                    self.cluster.patch(&id, &json!({"metadata": {"finalizers": null}}));
                }
            }
            10 => {
                if let Some(id) = self.pick("extends", |node| node.tenure == Tenure::Leased) {
                    self.cluster.annotate(&id, keys::TTL, "5h");
                }
            }
            11..14 => self.cling(),
            _ if self.rng.random_ratio(1, 2) => self.lose_a_minute(),
            _ => {}
        }
    }

    /// Clients that have not sent everything by now never will.
    fn lose_a_minute(&mut self) {
        self.note(|| "a minute passes".into());
        for job in self.jobs.iter_mut().filter(|job| !job.unsent.is_empty()) {
            (job.is_over, job.unsent) = (true, Vec::new());
        }
        self.keeper.catch_up(&self.cluster);
        self.cluster.now = Span(62).after(self.cluster.now);
        self.room_was_taken = true;
    }
}
