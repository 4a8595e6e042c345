//! The pools and quotas of a history, and their limits as plain numbers that owe nothing to the keeper's sums.

use std::{cell::RefCell, collections::HashMap, rc::Rc};

use nodepool::{
    api::{Pool, PoolQuota},
    catalog::Catalog,
    keys,
    node::{Health, Node},
};
use rand::Rng;
use serde_json::{Value, json};

pub const USERS: [&str; 3] = ["ann", "bob", "cy"];
pub const LIMITS: [&str; 8] = [
    "nodes of a",
    "cpu of a",
    "nodes of b",
    "nodes of all",
    "cpu of the team",
    "ann's nodes",
    "bob's nodes",
    "cy's nodes",
];

/// An amount for each of [`LIMITS`].
pub type Tally = [u32; LIMITS.len()];

/// A pool with a label of each type. `big` and a new `k8s` take two CPUs, the others one. `labels` is merged in by name.
pub fn pool(name: &str, spec: &Value, labels: &Value) -> Pool {
    let machine = json!({"image": "disk"});
    let mut all = json!({
        "small": {"pod": {"image": "shell"}},
        "big": {"pod": {"image": "shell"}, "resources": {"requests": {"cpu": "2"}}},
        "scratch": {"namespace": {}},
        "isolated": {"pod": {"image": "shell", "ownNamespace": true}},
        "vm": {"vm": machine},
        "k8s": {"cluster": {"controlPlane": machine, "workers": {"count": 1}}},
    });
    json_patch::merge(&mut all, labels);
    all.as_object_mut().unwrap().iter_mut().for_each(|(name, label)| label["name"] = name.as_str().into());
    let labels: Vec<_> = all.as_object().unwrap().values().collect();
    let mut whole = json!({"defaults": {"requests": {"cpu": "1"}}, "labels": labels});
    json_patch::merge(&mut whole, spec);
    let metadata =
        json!({"name": name, "uid": format!("{name}-uid"), "generation": 1, "finalizers": [keys::FINALIZER]});
    Pool::read(&json!({"metadata": metadata, "spec": whole})).unwrap()
}

pub fn quota(name: &str, spec: &Value) -> PoolQuota {
    PoolQuota::read(&json!({"metadata": {"name": name}, "spec": spec})).unwrap()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Settings {
    nodes: u32,
    /// `minReady` of `small` in pool `a`. With two, `scratch` in pool `b` has one too.
    warm: u32,
    image: bool,
    pub launch_cap: bool,
    /// Whether pool `a` is shared fairly, with a guarantee for the team that it reclaims at once.
    pub fair: bool,
    /// Which set of quotas.
    quotas: usize,
}

/// The nodes of all, the team's CPU and each user's nodes.
const QUOTAS: [[u32; 3]; 4] = [[9, 9, 9], [4, 9, 9], [6, 9, 2], [5, 4, 3]];
const CPU_OF_A: u32 = 6;
const NODES_OF_B: u32 = 3;

impl Settings {
    pub fn draw(rng: &mut impl Rng) -> Self {
        Self {
            nodes: [2, 3, 5][rng.random_range(0..3)],
            warm: rng.random_range(0..3),
            image: rng.random(),
            launch_cap: rng.random_ratio(1, 4),
            fair: rng.random(),
            quotas: rng.random_range(0..QUOTAS.len()),
        }
    }

    pub fn limits(self) -> Tally {
        let [all, team, each] = QUOTAS[self.quotas];
        [self.nodes, CPU_OF_A, NODES_OF_B, all, team, each, each, each]
    }

    /// Pool, label and `minReady`.
    pub fn stock(self) -> [(&'static str, &'static str, u32); 2] {
        [("a", "small", self.warm), ("b", "scratch", self.warm / 2)]
    }

    pub fn catalog(self) -> Rc<Catalog> {
        thread_local!(static KNOWN: RefCell<HashMap<Settings, Rc<Catalog>>> = RefCell::default());
        KNOWN.with_borrow_mut(|known| Rc::clone(known.entry(self).or_insert_with(|| Rc::new(self.build()))))
    }

    fn build(self) -> Catalog {
        let [all, team, each] = QUOTAS[self.quotas];
        let mut a =
            json!({"limits": {"nodes": self.nodes, "cpu": CPU_OF_A}, "maxLaunching": self.launch_cap.then_some(1)});
        if self.fair {
            (a["sharing"], a["reclaim"]) = ("Fair".into(), json!({"after": "0", "minRuntime": "0", "notice": "1s"}));
        }
        let (members, guarantee) = (json!([{"kind": "Group", "name": "team"}]), json!({"nodes": 2, "cpu": 4}));
        let small = json!({"minReady": self.warm, "pod": {"image": format!("shell:{}", self.image)}});
        let a_labels = json!({"small": small, "isolated": null, "vm": null});
        let b_labels = json!({"scratch": {"minReady": self.warm / 2}, "isolated": null, "vm": null, "k8s": null});
        Catalog::new(
            vec![pool("a", &a, &a_labels), pool("b", &json!({"limits": {"nodes": NODES_OF_B}}), &b_labels)],
            vec![
                quota("all", &json!({"limits": {"nodes": all}})),
                quota("team", &json!({"users": members, "limits": {"cpu": team}, "guarantee": guarantee})),
                quota("each", &json!({"perUser": true, "limits": {"nodes": each}})),
            ],
        )
    }
}

pub fn cpu_of(label: &str) -> u32 {
    if matches!(label, "big" | "k8s") { 2 } else { 1 }
}

pub fn tally(pool: &str, user: Option<&str>, nodes: u32, cpu: u32) -> Tally {
    let (a, b) = (u32::from(pool == "a"), u32::from(pool == "b"));
    let [ann, bob, cy] = USERS.map(|name| u32::from(user == Some(name)));
    [a * nodes, a * cpu, b * nodes, nodes, (ann + bob) * cpu, ann * nodes, bob * nodes, cy * nodes]
}

fn size(node: &Node, workers: Option<u32>) -> Tally {
    let label = node.label.as_deref().unwrap_or_default();
    let cpu = if label == "k8s" { 1 + workers.unwrap() } else { cpu_of(label) };
    tally(&node.namespace, node.user.as_ref().map(|user| user.username.as_str()), 1, cpu)
}

/// What a node takes now.
pub fn taken(node: &Node) -> Tally {
    if node.gated || matches!(node.health, Health::Finished(_)) || node.stuck.as_ref().is_some_and(|it| it.empty) {
        return Tally::default();
    }
    size(node, node.sandbox.as_ref().and_then(|sandbox| sandbox.status.workers))
}

/// What a gated node, or a cluster that was scaled out, waits for.
pub fn wanted(node: &Node) -> Tally {
    if matches!(node.health, Health::Finished(_)) || node.deleting {
        return Tally::default();
    }
    let (whole, has) = (size(node, node.sandbox.as_ref().map(|sandbox| sandbox.workers_wanted)), taken(node));
    std::array::from_fn(|limit| whole[limit].saturating_sub(has[limit]))
}

pub fn sum(tallies: impl IntoIterator<Item = Tally>) -> Tally {
    tallies.into_iter().fold(Tally::default(), |sum, one| std::array::from_fn(|limit| sum[limit] + one[limit]))
}

/// The indexes of the limits that `more` on top of `used` would break.
pub fn broken(used: Tally, more: Tally, limits: Tally) -> Vec<usize> {
    (0..LIMITS.len()).filter(|&limit| more[limit] > 0 && used[limit] + more[limit] > limits[limit]).collect()
}
