//! Choosing the stand-ins for other add-ons that a test's pool lives beside. `docs/lab.md` says what each does.
//!
//! ```ignore
//! let pool = lab.pool(spec); // beside `Neighbour::USUAL`
//! let pool = lab.pool_beside(&[Neighbour::OpenShift, Neighbour::Multiarch], spec); // beside just these
//! ```

use serde_json::{Value, json};

use super::{Actor, Lab, TestPool, eventually};

/// The annotation of a Pool whose labels the lab puts on its namespace, and on those of its sandboxes.
pub const NAMESPACE_LABELS: &str = "lab.test/namespace-labels";

/// A stand-in that acts on the pools that ask for it. Azure Workload Identity is not here: it goes by the pod's label.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Neighbour {
    /// Before our webhook, puts `istio-proxy` first and adds an init container and a volume.
    Istio,
    /// After our webhook, does the same with `linkerd-proxy`.
    Linkerd,
    /// Sets the defaults of `restricted-v2`, and refuses what that forbids.
    OpenShift,
    /// Annotates each placed pod by updating its status.
    Multus,
    /// Annotates each placed pod as `eks:vpc-resource-controller`.
    Eks,
    /// Gates each pod; then adds a node affinity and opens that gate.
    Multiarch,
    /// Gates each pod, and leaves it so until [`TestPool::resume_multiarch`].
    StalledMultiarch,
    /// A roomy ResourceQuota, and a LimitRange that defaults `ephemeral-storage`, in the pool's namespace.
    Budget,
}

impl Neighbour {
    /// What [`Lab::pool`] gives.
    pub const USUAL: &[Self] = &[Self::Istio, Self::Linkerd, Self::Multus, Self::Eks, Self::Budget];
    /// The usual ones that leave a pod's spec, and so its containers and its charge, as it is.
    pub const WITHOUT_INJECTORS: &[Self] = &[Self::Multus, Self::Eks];
    /// All that let a pod of any label run.
    pub const CROWD: &[Self] = &[Self::Istio, Self::Linkerd, Self::Multus, Self::Eks, Self::Multiarch, Self::Budget];

    pub(super) fn namespace_label(self) -> Option<&'static str> {
        match self {
            Self::Istio => Some("istio-injection=enabled"),
            Self::Linkerd => Some("linkerd.io/inject=enabled"),
            Self::OpenShift => Some("lab.test/scc=enabled"),
            Self::Multus => Some("lab.test/multus=enabled"),
            Self::Eks => Some("lab.test/eks=enabled"),
            Self::Multiarch => Some("lab.test/multiarch=enabled"),
            Self::StalledMultiarch => Some("lab.test/multiarch=stalled"),
            Self::Budget => None,
        }
    }
}

impl Lab {
    /// A user who is bound to `cluster-admin`, and is in neither administrators' group.
    pub fn admin_by_binding(&self) -> Actor {
        self.user("owner@lab.test", &[])
    }

    /// What drains EKS's node groups. It may delete and evict pods everywhere.
    pub fn eks_node_manager(&self) -> Actor {
        self.user("eks:node-manager", &[])
    }
}

impl TestPool {
    /// Makes or replaces the namespace's ResourceQuota, and waits until it is in force.
    #[track_caller]
    pub fn set_resource_quota(&self, hard: &Value) {
        self.cluster_admin().apply(&budget("ResourceQuota", &json!({"hard": hard}))).ok();
        eventually("the ResourceQuota is in force", || {
            let quota = self.cluster_admin().get("resourcequota budget").unwrap();
            quota["status"]["hard"] == quota["spec"]["hard"] && quota["status"]["used"].is_object()
        });
    }

    /// Makes or replaces the namespace's LimitRange, with one entry such as `{"type": "Container", "default": …}`.
    #[track_caller]
    pub fn set_limit_range(&self, limit: &Value) {
        self.cluster_admin().apply(&budget("LimitRange", &json!({"limits": [limit]}))).ok();
    }

    /// Lets [`Neighbour::StalledMultiarch`] open its gates in the pool's namespace.
    #[track_caller]
    pub fn resume_multiarch(&self) {
        Actor::admin()
            .kubectl(format!("label namespace {} --overwrite lab.test/multiarch=enabled", self.namespace))
            .ok();
    }

    #[track_caller]
    pub(super) fn set_roomy_budget(&self) {
        self.set_limit_range(&json!({"type": "Container", "defaultRequest": {"ephemeral-storage": "1Mi"}}));
        self.set_resource_quota(&json!({"pods": "1k", "requests.ephemeral-storage": "1Ti"}));
    }
}

fn budget(kind: &str, spec: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "budget"}, "spec": spec})
}
