//! VM and cluster nodes. The guests are real; KubeVirt's controller is the lab's stand-in.
//!
//! No label here is called `vm` or `k8s`: the lab's own pool offers those to everyone, and would serve them.

mod clusters;
mod schema;
mod vms;

use serde_json::{Value, json};

use crate::harness::{TestPool, eventually};

/// The one container disk that the stand-in boots.
const GUEST: &str = "localhost/guest:lab";

fn vm_label(name: &str, mut settings: Value) -> Value {
    settings["image"] = GUEST.into();
    json!({"name": name, "vm": settings})
}

/// Waits until nothing that was made for a node is left, in the pool's namespace or beside it.
fn await_nothing_left(pool: &TestPool) {
    let admin = pool.cluster_admin();
    eventually("nothing is left of the nodes", || {
        let kinds = "virtualmachines,virtualmachineinstances,nodesandboxes,pods,services,secrets,roles";
        let namespaces =
            admin.kubectl(format!("get namespaces -o name -l nodepool.dev/pool={},nodepool.dev/sandbox", pool.name));
        admin.kubectl(format!("get {kinds} -o name")).ok().is_empty() && namespaces.ok().is_empty()
    });
}
