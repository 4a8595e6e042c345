//! Stand-ins for the autoscalers that empty machines. The lab has one node, so they act only when a test says, and take
//! each pod of its pool to have a machine to itself.

use nodepool::json::Json;
use serde_json::{Value, json};

use super::{Actor, TestPool};

#[derive(Clone, Copy, Debug)]
pub enum Autoscaler {
    Karpenter,
    ClusterAutoscaler,
}

impl Autoscaler {
    fn account(self) -> Actor {
        Actor::named(match self {
            Self::Karpenter => "system:serviceaccount:karpenter:karpenter",
            Self::ClusterAutoscaler => "system:serviceaccount:kube-system:cluster-autoscaler",
        })
    }

    /// Whether it leaves the pod's machine alone, with its default settings.
    fn spares(self, pod: &Value) -> bool {
        match self {
            Self::Karpenter => pod.annotation("karpenter.sh/do-not-disrupt") == Some("true"),
            Self::ClusterAutoscaler => match pod.annotation("cluster-autoscaler.kubernetes.io/safe-to-evict") {
                Some("true") => false,
                Some("false") => true,
                _ => !has_controller(pod) || pod["spec"]["volumes"].items().iter().any(is_on_local_disk),
            },
        }
    }
}

fn has_controller(pod: &Value) -> bool {
    pod["metadata"]["ownerReferences"].items().iter().any(|owner| owner["controller"] == true)
}

fn is_on_local_disk(volume: &Value) -> bool {
    volume["hostPath"].is_object() || volume["emptyDir"].is_object() && volume["emptyDir"]["medium"] != "Memory"
}

impl TestPool {
    /// Has the autoscaler evict each running pod of the pool's namespace that it does not spare. Returns their names.
    #[track_caller]
    pub fn shrink(&self, autoscaler: Autoscaler) -> Vec<String> {
        let (account, pods) = (autoscaler.account(), format!("/api/v1/namespaces/{}/pods", self.namespace));
        let mut evicted = Vec::new();
        for pod in account.kubectl(format!("get --raw {pods}?fieldSelector=status.phase=Running")).items() {
            if pod["metadata"]["deletionTimestamp"].is_null() && !autoscaler.spares(&pod) {
                let name = pod["metadata"]["name"].text();
                let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
                account.kubectl(format!("create --raw {pods}/{name}/eviction -f -")).stdin(eviction.to_string()).ok();
                evicted.push(name.to_owned());
            }
        }
        evicted
    }
}
