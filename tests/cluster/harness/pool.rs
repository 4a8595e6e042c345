//! A pool of a test's own, so that tests run side by side.

use serde_json::{Value, json};

use super::{Actor, Applied, Lab, Neighbour, eventually, neighbours::NAMESPACE_LABELS, require, unique};

/// The one image that the lab has.
pub const IMAGE: &str = "localhost/busybox:lab";

/// A label whose node is an idle busybox pod.
pub fn pod_label(name: &str) -> Value {
    json!({"name": name, "pod": {"image": IMAGE}})
}

/// A pod's container by name. Injectors put theirs first.
#[track_caller]
pub fn container<'a>(pod: &'a Value, name: &str) -> &'a Value {
    let found = pod["spec"]["containers"].as_array().into_iter().flatten().find(|each| each["name"] == name);
    found.unwrap_or_else(|| panic!("no container {name:?} in {pod}"))
}

/// Deleted on drop, with its nodes.
pub struct TestPool {
    /// Also the name of the group of its users.
    pub name: String,
    pub namespace: String,
    _applied: Applied,
}

impl Lab {
    /// Makes a pool with a fresh name, and waits until it is ready. Unless `spec` says otherwise, its users are those of
    /// [`TestPool::user`] and its admin is [`TestPool::pool_admin`]. It lives beside [`Neighbour::USUAL`].
    #[track_caller]
    pub fn pool(&self, spec: Value) -> TestPool {
        self.pool_beside(Neighbour::USUAL, spec)
    }

    /// Like [`Lab::pool`], beside just these neighbours. A test that leaves out a usual one says why.
    #[track_caller]
    pub fn pool_beside(&self, neighbours: &[Neighbour], mut spec: Value) -> TestPool {
        let has_budget = neighbours.contains(&Neighbour::Budget);
        // Warm nodes must not be older than the budget, which needs the pool's namespace.
        let is_warm = spec["labels"].as_array().into_iter().flatten().any(|label| label["minReady"].is_number());
        let later = if has_budget && is_warm { spec.as_object_mut().unwrap().remove("labels") } else { None };
        let pool = self.unready_pool_beside(neighbours, &unique("pool"), spec);
        pool.await_ready();
        if has_budget {
            pool.set_roomy_budget();
        }
        if let Some(labels) = later {
            pool.edit(&json!({"labels": labels}));
        }
        pool
    }

    /// Like [`Lab::pool`], with a given name, no waiting, and so no [`Neighbour::Budget`].
    #[track_caller]
    pub fn unready_pool(&self, name: &str, spec: Value) -> TestPool {
        self.unready_pool_beside(Neighbour::USUAL, name, spec)
    }

    /// Like [`Lab::unready_pool`], beside just these neighbours.
    #[track_caller]
    pub fn unready_pool_beside(&self, neighbours: &[Neighbour], name: &str, mut spec: Value) -> TestPool {
        if !neighbours.is_empty() {
            require(&["neighbours"]);
        }
        for (field, group) in [("users", name.to_owned()), ("admins", format!("{name}-admins"))] {
            if spec[field].is_null() {
                spec[field] = json!([{"kind": "Group", "name": group}]);
            }
        }
        let namespace = spec["namespace"].as_str().unwrap_or(name).to_owned();
        let labels: Vec<_> = neighbours.iter().filter_map(|neighbour| neighbour.namespace_label()).collect();
        let metadata = json!({"name": name, "annotations": {NAMESPACE_LABELS: labels.join(",")}});
        let manifest =
            json!({"apiVersion": nodepool::keys::API_VERSION, "kind": "Pool", "metadata": metadata, "spec": spec});
        TestPool { name: name.into(), namespace, _applied: self.apply(&manifest) }
    }
}

impl TestPool {
    /// A user of this pool alone, whose `kubectl` works in its namespace. The user name is `STEM-POOL`.
    pub fn user(&self, stem: &str) -> Actor {
        Actor::named(&format!("{stem}-{}", self.name)).in_group(&self.name).in_namespace(&self.namespace)
    }

    /// One of the pool's `admins`, who is no administrator of the cluster.
    pub fn pool_admin(&self) -> Actor {
        self.user("admin").in_group(&format!("{}-admins", self.name))
    }

    /// The cluster's administrator, with `kubectl` working in the pool's namespace.
    pub fn cluster_admin(&self) -> Actor {
        Actor::admin().in_namespace(&self.namespace)
    }

    /// The Pool as it is stored now.
    #[track_caller]
    pub fn object(&self) -> Value {
        Actor::admin().kubectl(format!("get --raw /apis/{}/pools/{}", nodepool::keys::API_VERSION, self.name)).json()
    }

    /// Merges `spec` into the pool's, and waits until the keeper has seen it.
    #[track_caller]
    pub fn edit(&self, spec: &Value) {
        let patch = json!({"spec": spec}).to_string();
        Actor::admin().kubectl(format!("patch pools.nodepool.dev {} --type=merge -p", self.name)).arg(patch).ok();
        self.await_ready();
    }

    #[track_caller]
    pub fn await_ready(&self) {
        eventually(&format!("pool {} is ready", self.name), || {
            let pool = nodepool::api::Pool::read(&self.object()).unwrap();
            pool.is_ready() && pool.ready_condition().map(|ready| ready.observed_generation) == pool.metadata.generation
        });
    }
}
