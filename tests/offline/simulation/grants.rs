//! Histories of users' Roles: three users make and delete pods under the same few names, while the keeper's watch lags,
//! its writes are refused, lost or late, and it is replaced. The model's authorizer reads nothing but rules and bindings.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::rbac::v1::Role;
use nodepool::{
    api::{Pool, User},
    catalog::Catalog,
    index::Index,
    json::Json,
    node::{Node, Tenure},
    provision::user_roles::{ROLE_SIZE, Roles, Scope, Write},
};
use rand::{Rng, SeedableRng, rngs::SmallRng, seq::IndexedRandom};
use serde_json::json;

use super::{
    seeds,
    settings::{self, USERS},
};

const HISTORIES: u64 = 500;
const NAMES: [&str; 3] = ["build", "db", "web"];

/// A safeguard that a test leaves out, to show that the check notices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Lapse {
    OpensUnchecked,
    NoFence,
    WritesPastItsTerm,
}

/// The API server, for one namespace.
#[derive(Default)]
pub struct Server {
    pods: BTreeMap<String, Node>,
    /// Each change of a pod, and whether it is still there.
    log: Vec<(Node, bool)>,
    pub roles: BTreeMap<String, Role>,
    /// The user that each Role is bound to.
    bindings: BTreeMap<String, String>,
    serial: u32,
}

impl Server {
    fn next(&mut self) -> String {
        self.serial += 1;
        self.serial.to_string()
    }

    fn put(&mut self, pod: Node) {
        self.log.push((pod.clone(), true));
        self.pods.insert(pod.id.clone(), pod);
    }

    /// Makes a write, and tells `roles` the answer. `false` for a conflict.
    pub fn write(&mut self, pool: &Pool, write: Write, roles: &mut Roles) -> bool {
        let fresh = self.next();
        let mut role = match write {
            Write::Create(mut role) => {
                role.metadata.name = role.metadata.generate_name.as_ref().map(|start| format!("{start}{fresh}"));
                role
            }
            Write::Replace(role) if self.has(&role) => role,
            Write::Delete(metadata) if self.has(&Role { metadata: metadata.clone(), rules: None }) => {
                self.roles.remove(metadata.name.as_ref().unwrap());
                roles.forget(&metadata.name.unwrap());
                return true;
            }
            Write::Bind(binding) if self.roles.contains_key(binding["roleRef"]["name"].text()) => {
                self.bindings
                    .insert(binding["roleRef"]["name"].text().into(), binding["subjects"][0]["name"].text().into());
                roles.record_binding(binding["metadata"]["name"].text());
                return true;
            }
            _ => return false,
        };
        role.metadata.resource_version = Some(fresh);
        self.roles.insert(role.metadata.name.clone().unwrap(), role.clone());
        roles.record(pool, role);
        true
    }

    fn has(&self, role: &Role) -> bool {
        let stored = self.roles.get(role.metadata.name.as_ref().unwrap());
        stored.is_some_and(|it| it.metadata.resource_version == role.metadata.resource_version)
    }

    /// As RBAC decides: a rule with no names is for all.
    pub fn allows(&self, user: &str, resource: &str, name: &str) -> bool {
        let bound = self.roles.iter().filter(|(role, _)| self.bindings.get(*role).is_some_and(|to| to == user));
        bound.flat_map(|(_, role)| role.rules.iter().flatten()).any(|rule| {
            let names = rule.resource_names.as_deref().unwrap_or_default();
            rule.resources.iter().flatten().any(|it| it == resource)
                && (names.is_empty() || names.iter().any(|it| it == name))
        })
    }
}

struct Keeper {
    index: Index,
    seen: usize,
    roles: Option<Roles>,
}

struct History {
    rng: SmallRng,
    pool: Pool,
    server: Server,
    keeper: Keeper,
    /// The keeper before, which was paused.
    former: Option<Keeper>,
    /// Writes that are still on their way.
    late: Vec<Write>,
    fault_percent: u32,
    lapse: Option<Lapse>,
}

impl History {
    fn new(seed: u64, lapse: Option<Lapse>) -> Self {
        let pool = settings::pool(
            "ci",
            &json!({"users": USERS.map(|name| json!({"kind": "User", "name": name}))}),
            &json!({}),
        );
        let (server, keeper) = (Server::default(), Self::elect(&pool));
        let rng = SmallRng::seed_from_u64(seed);
        let mut history = Self { rng, pool, server, keeper, former: None, late: Vec::new(), fault_percent: 25, lapse };
        // So that some histories cross from one Role to the next.
        let crowd = if seed.is_multiple_of(20) { ROLE_SIZE - 1 } else { 0 };
        (0..crowd).for_each(|number| history.create(USERS[0], &format!("crowd-{number}")));
        history
    }

    fn elect(pool: &Pool) -> Keeper {
        Keeper { index: Index::new(Catalog::new(vec![pool.clone()], Vec::new())), seen: 0, roles: None }
    }

    fn create(&mut self, user: &str, name: &str) {
        let tenure = if self.rng.random() { Tenure::Leased } else { Tenure::Plain };
        let user = Some(User { username: user.into(), groups: Vec::new() });
        let (id, uid, pool_uid) = (name.into(), self.server.next(), Some(self.pool.uid().into()));
        self.server.put(Node {
            id,
            namespace: "ci".into(),
            uid,
            tenure,
            user,
            pool_uid,
            gated: true,
            ..Node::default()
        });
    }

    fn watch(&mut self, most: usize) {
        for (pod, is_there) in self.server.log[self.keeper.seen..].iter().take(most) {
            self.keeper.seen += 1;
            if *is_there {
                self.keeper.index.put(pod.clone(), None, Timestamp::UNIX_EPOCH);
            } else {
                self.keeper.index.remove(pod.kind(), "ci", &pod.id);
            }
        }
    }

    /// Returns what the keeper then knows: nothing, if a write is in doubt.
    fn send(&mut self, mut roles: Roles, writes: Vec<Write>, refusals_count: bool) -> Option<Roles> {
        let mut is_sure = true;
        for write in writes {
            match self.rng.random_ratio(self.fault_percent, 100).then(|| self.rng.random_range(0..3)) {
                None => is_sure &= self.server.write(&self.pool, write, &mut roles),
                Some(0) => is_sure &= !refusals_count,
                Some(fault) => {
                    is_sure = false;
                    if fault == 1 {
                        self.server.write(&self.pool, write, &mut Roles::default());
                    } else {
                        self.late.push(write);
                    }
                }
            }
        }
        is_sure.then_some(roles)
    }

    /// What the executor does under a pool's lock.
    fn align(&mut self, scope: Scope, opening: Option<&Node>) {
        if self.keeper.roles.is_none() {
            let mut found = Roles::default();
            self.server.roles.values().for_each(|role| found.record(&self.pool, role.clone()));
            self.server.bindings.keys().for_each(|name| found.record_binding(name));
            let fences = if self.lapse == Some(Lapse::NoFence) { Vec::new() } else { found.fences("term") };
            self.keeper.roles = self.send(found, fences, true);
        }
        for _ in 0..2 {
            let Some(roles) = self.keeper.roles.take() else { return };
            let writes = roles.writes(self.keeper.index.snapshot(), &self.pool, scope, opening);
            self.keeper.roles = self.send(roles, writes, false);
        }
    }

    fn open_gates(&mut self) {
        let gated = self.keeper.index.snapshot().entries().map(|entry| entry.node.clone()).filter(|pod| pod.gated);
        for pod in gated.collect::<Vec<_>>() {
            if !self
                .keeper
                .roles
                .as_ref()
                .is_some_and(|it| it.is_settled(self.keeper.index.snapshot(), &self.pool, &pod))
            {
                self.align(Scope::Arrivals, Some(&pod));
            }
            let is_safe = self.keeper.roles.as_ref().is_some_and(|roles| roles.is_shut_to_others(&pod));
            if (is_safe || self.lapse == Some(Lapse::OpensUnchecked)) && self.server.pods.get(&pod.id) == Some(&pod) {
                self.server.put(Node { gated: false, ..pod });
            }
        }
    }

    fn replace_keeper(&mut self) {
        let former = std::mem::replace(&mut self.keeper, Self::elect(&self.pool));
        let unsent =
            former.roles.iter().flat_map(|it| it.writes(former.index.snapshot(), &self.pool, Scope::Departures, None));
        self.late.extend(unsent);
        self.former = Some(former);
        self.watch(usize::MAX);
    }

    fn step(&mut self) {
        let (user, name) = (*USERS.choose(&mut self.rng).unwrap(), *NAMES.choose(&mut self.rng).unwrap());
        match self.rng.random_range(0..20) {
            0..7 => match self.server.pods.remove(name) {
                Some(gone) => self.server.log.push((gone, false)),
                None => self.create(user, name),
            },
            7..11 => {
                let most = self.rng.random_range(1..6);
                self.watch(most);
            }
            11..15 => self.open_gates(),
            15 => self.align(Scope::Departures, None),
            16 => self.align(Scope::Spares, None),
            17 => self.replace_keeper(),
            18 if !self.late.is_empty() => {
                let write = self.late.swap_remove(self.rng.random_range(0..self.late.len()));
                self.server.write(&self.pool, write, &mut Roles::default());
            }
            19 if self.lapse == Some(Lapse::WritesPastItsTerm) && self.former.is_some() => {
                let current = std::mem::replace(&mut self.keeper, self.former.take().unwrap());
                (0..2).for_each(|_| self.align(Scope::Departures, None));
                self.keeper = current;
            }
            _ => {}
        }
    }

    /// Each user with each pod past its gate that they can enter, and whether it is theirs.
    fn entries(&self) -> Vec<(&str, &str, bool)> {
        let pairs = self.server.pods.values().filter(|pod| !pod.gated).flat_map(|pod| USERS.map(|user| (user, pod)));
        let open = pairs
            .filter(|(user, pod)| ["pods/log", "pods/exec"].iter().any(|way| self.server.allows(user, way, &pod.id)));
        open.map(|(user, pod)| (user, pod.id.as_str(), pod.user.as_ref().unwrap().username == user)).collect()
    }

    /// The first entry into another's pod.
    fn storm(&mut self) -> Option<String> {
        (0..150).find_map(|_| {
            self.step();
            self.entries()
                .into_iter()
                .find(|(.., is_theirs)| !is_theirs)
                .map(|(user, pod, _)| format!("{user} enters {pod}"))
        })
    }

    fn calm(&mut self) {
        self.fault_percent = 0;
        for write in std::mem::take(&mut self.late) {
            self.server.write(&self.pool, write, &mut Roles::default());
        }
        // A pool's set-up reads the Roles again, and so finds one that a late write made.
        self.keeper.roles = None;
        for _ in 0..2 {
            self.watch(usize::MAX);
            self.open_gates();
            self.align(Scope::Spares, None);
        }
    }
}

#[test]
fn a_stale_grant_never_opens_a_later_pod_and_everyone_enters_their_own() {
    for seed in seeds(HISTORIES) {
        let mut history = History::new(seed, None);
        assert_eq!(history.storm(), None, "history {seed}");
        history.calm();
        let entries = history.entries();
        assert!(
            entries.len() == history.server.pods.len() && entries.iter().all(|it| it.2),
            "history {seed}: {entries:?}"
        );

        let pods = std::mem::take(&mut history.server.pods);
        history.server.log.extend(pods.into_values().map(|pod| (pod, false)));
        history.calm();
        assert!(history.server.roles.is_empty(), "history {seed} leaves a Role");
    }
}

#[test]
fn without_any_one_safeguard_a_stale_grant_opens_a_later_pod() {
    for lapse in [Lapse::OpensUnchecked, Lapse::NoFence, Lapse::WritesPastItsTerm] {
        let harm = (0..4 * HISTORIES).find_map(|seed| History::new(seed, Some(lapse)).storm());
        assert!(harm.is_some(), "no history shows the harm of {lapse:?}");
    }
}
